// Package parser turns the bytes of messages into rows of values.
//
// A [Parser] is a checked PARSER call. Bound to the fields that a load wants,
// it gives a decoder that fills one reused row without allocating. The package
// does no I/O: a schema registry comes in as an interface.
package parser

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/key"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/internal/rename"
	"github.com/vkconf/vkconf/parser/record"
)

// OpenRegistry returns the schema registry that a call's schema_registry_*
// parameters describe, keyed by their whole names. It must do no I/O.
type OpenRegistry func(settings map[string]string) (record.Registry, error)

// Parser is a format with its parameters. It is safe for concurrent use.
type Parser struct {
	name   string
	rules  record.Rules
	format format.Format
	keys   key.Format
	// separator is the parameter key_separator.
	separator string
}

// New checks a call, whose name may be in any letter case.
// It uses open only if the call names a schema registry.
func New(call loadspec.Call, open OpenRegistry) (*Parser, error) {
	definition := formats.Find(call.Name)
	if definition.Name == "" {
		var known []string
		for _, d := range formats {
			known = append(known, d.Names()...)
		}
		return nil, params.Unknown("parser", call.Name, known)
	}
	call.Name = definition.Name
	p, env := params.Read(call), format.Env{OpenRegistry: open, Formats: formats}
	rules := readRules(p)
	configured, err := definition.Configure(p, env)
	if len(definition.Envelopes) > 0 {
		rules.Debezium = configured.Envelope.ReadModes(p)
	}
	keys, keyErr := key.Configure(p, env, definition, configured)
	if refusal := p.Finish(); refusal != nil {
		if definition.Verbatim {
			refusal = fmt.Errorf("%w (KafkaParser, a load spec's default, loads each message whole; to split it into fields, use --parser DELIMITED)", refusal)
		}
		return nil, refusal
	}
	if err = cmp.Or(err, keyErr); err != nil {
		return nil, fmt.Errorf("%s: %w", call.Name, err)
	}
	rules.Changes = configured.Envelope.Changes
	rules.LastKeyWins, rules.Producer = configured.LastKeyWins, configured.Envelope.Producer
	return &Parser{name: call.Name, rules: rules, format: configured, keys: keys, separator: names.ReadSeparator(p)}, nil
}

// Rules returns the parameters that every parser takes. They are for the code that
// encodes the values: a decoder does not apply them.
func (p *Parser) Rules() record.Rules { return p.rules }

// Positional reports whether fields are taken by position and not by name.
func (p *Parser) Positional() bool { return p.format.Positional }

// Separator returns what joins the keys of a path in a field's name.
func (p *Parser) Separator() string { return p.separator }

// Exploded returns the name of the array whose elements are rows, or "". If there is one, a decoder is a [record.Exploder].
func (p *Parser) Exploded() string { return p.format.Exploded }

// CheckReplayable refuses a reject that is an element of an array which this parser does not explode.
// It could take the element's record, or the lines around that, for new records.
func (p *Parser) CheckReplayable(reject []byte) error {
	if path := explode.PathOf(reject); path != "" && path != p.Exploded() {
		return fault.InvalidRecord.Errorf("it is one element of the array %.100q, which the parser no longer explodes; set explode back to replay it", path)
	}
	return nil
}

// Width returns the number of fields in each record, or 0 if the parameters do not fix it.
func (p *Parser) Width() int { return p.format.Width }

// ControlKey returns the key among a record's own that is its envelope's, and not data, or "".
func (p *Parser) ControlKey() string { return p.format.Envelope.ControlKey }

// Changes reports whether records are change events, whose rows may have any [record.Op].
func (p *Parser) Changes() bool { return p.rules.Changes }

// NamesRecords reports whether a schema may give a record's type a name.
func (p *Parser) NamesRecords() bool {
	return p.format.Registry != nil || TraitsOf(p.name).NeedsSchema()
}

// EmptyIsRecord reports whether an empty message, unlike a null one, may hold a
// record. It then goes to the decoder like any other.
func (p *Parser) EmptyIsRecord() bool { return p.format.EmptyIsRecord }

// Terminator returns what ends a record within a message, or "" if nothing does.
func (p *Parser) Terminator() string { return p.format.Terminator }

// Bind returns a new decoder that fills one slot for each of the fields.
func (p *Parser) Bind(fields []record.Field) (record.Decoder, error) {
	for _, field := range fields {
		if len(field.Options) > 0 && !p.format.FieldOptions {
			return nil, fmt.Errorf("%s: column %q has a DELIMITER, NULL, ENCLOSED BY, ESCAPE or TRIM option, "+
				"which this parser cannot apply; remove it", p.name, field.Name)
		}
		if len(field.From) > 0 && p.format.Positional {
			return nil, fmt.Errorf("%s: column %q names its field, and this parser takes fields by position; list them in their order", p.name, field.Name)
		}
	}
	bind := p.format.Bind
	if rename.Needed(fields) {
		bind = func(fields []record.Field) (record.Decoder, error) { return rename.Bind(fields, p.format.Bind) }
	}
	decoder, err := bind(fields)
	if err != nil {
		// A reason that would reject a record here rejects the load's parameters.
		return nil, fault.ConfigError.Wrap(fmt.Errorf("%s: %w", p.name, err))
	}
	return decoder, nil
}

// BindKey returns a new decoder of message keys, which gives exactly one row for
// each. A key that is a record fills the fields by name, and any other needs a
// single field. A null key is rejected.
//
// Where key_format is not given, a key that begins with { is JSON, one behind a
// schema id is Avro if the values are, and any other is text. But a single
// field that takes the whole key then always takes it as text.
func (p *Parser) BindKey(fields []record.Field) (record.Decoder, error) {
	if len(fields) == 0 {
		return nil, errors.New("no column is named to take the message's key")
	}
	if rename.Needed(fields) {
		return rename.BindKey(fields, p.bindKey), nil
	}
	return p.bindKey(fields), nil
}

// ShardReader finds in a message's key the table that Debezium routed it from.
type ShardReader = key.ShardReader

// ShardFields returns the names that such a field has.
func ShardFields() []string { return slices.Clone(key.ShardFields) }

// BindShards returns a new reader of those fields.
func (p *Parser) BindShards() *ShardReader { return p.keys.BindShards() }
