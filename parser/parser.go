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
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/internal/avro"
	"github.com/vkconf/vkconf/parser/internal/delimited"
	"github.com/vkconf/vkconf/parser/internal/fixedwidth"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/internal/key"
	"github.com/vkconf/vkconf/parser/internal/protobuf"
	"github.com/vkconf/vkconf/parser/internal/regex"
	"github.com/vkconf/vkconf/parser/internal/verbatim"
	"github.com/vkconf/vkconf/parser/record"
)

var formats = []struct {
	name      string
	configure format.Configure
}{
	{"DELIMITED", delimited.Configure},
	{"FIXEDWIDTH", fixedwidth.Configure},
	{"FCSVPARSER", delimited.ConfigureCSV},
	{"FDELIMITEDPARSER", delimited.ConfigureFlex},
	{"FREGEXPARSER", regex.Configure},
	{"KafkaParser", verbatim.Configure},
	{"KafkaJSONParser", json.Configure},
	{"FJSONPARSER", json.Configure},
	{"KafkaAvroParser", avro.Configure},
	{"FAVROPARSER", avro.Configure},
	{"KafkaProtobufParser", protobuf.Configure},
}

// OpenRegistry returns the schema registry that a call's schema_registry_*
// parameters describe, keyed by their whole names. It must do no I/O.
type OpenRegistry func(settings map[string]string) (record.Registry, error)

// Parser is a format with its parameters. It is safe for concurrent use.
type Parser struct {
	name   string
	rules  record.Rules
	format format.Format
	keys   key.Format
}

// New checks a call, whose name may be in any letter case.
// It uses open only if the call names a schema registry.
func New(call loadspec.Call, open OpenRegistry) (*Parser, error) {
	var known []string
	for _, f := range formats {
		if strings.EqualFold(f.name, call.Name) {
			call.Name = f.name
			return configure(call, f.configure, open)
		}
		known = append(known, f.name)
	}
	return nil, params.Unknown("parser", call.Name, known)
}

func configure(call loadspec.Call, with format.Configure, open OpenRegistry) (*Parser, error) {
	p := params.Read(call)
	rules := readRules(p)
	configured, err := with(p, format.OpenRegistry(open))
	keys, keyErr := key.Configure(p, format.OpenRegistry(open), configured)
	if refusal := p.Finish(); refusal != nil {
		if call.Name == "KafkaParser" {
			refusal = fmt.Errorf("%w (KafkaParser, a load spec's default, loads each message whole; to split it into fields, use --parser DELIMITED)", refusal)
		}
		return nil, refusal
	}
	if err = cmp.Or(err, keyErr); err != nil {
		return nil, fmt.Errorf("%s: %w", call.Name, err)
	}
	rules.Changes, rules.DecimalStrings = configured.Envelope == format.Debezium, configured.DecimalStrings
	rules.LastKeyWins = configured.LastKeyWins
	return &Parser{name: call.Name, rules: rules, format: configured, keys: keys}, nil
}

// Rules returns the parameters that every parser takes. They are for whoever
// encodes the values: a decoder does not apply them.
func (p *Parser) Rules() record.Rules { return p.rules }

// Positional reports whether fields are taken by position and not by name.
func (p *Parser) Positional() bool { return p.format.Positional }

// Changes reports whether records are change events, whose rows may have any [record.Op].
func (p *Parser) Changes() bool { return p.rules.Changes }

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
	}
	decoder, err := p.format.Bind(fields)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", p.name, err)
	}
	return decoder, nil
}

// BindKey returns a new decoder of message keys, which gives exactly one row for
// each. A key that is a record fills the fields by name, and any other needs a
// single field. A null key is rejected.
//
// Where key_format is not given, a key that opens with { is JSON, one behind a
// schema id is Avro if the values are, and any other is text. But a single
// field that takes the whole key then always takes it as text.
func (p *Parser) BindKey(fields []record.Field) (record.Decoder, error) {
	if len(fields) == 0 {
		return nil, errors.New("no column is named to take the message's key")
	}
	return p.keys.Bind(fields), nil
}
