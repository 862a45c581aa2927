// Package json is KafkaJSONParser. A message holds one object, several, or an
// array of them, and each is a record.
package json

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"unicode"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// maxOccurrences bounds start_point_occurrence, which each replayed record is padded to.
const maxOccurrences = 10_000

type options struct {
	naming                        names.Options
	flattenMaps, flattenArrays    bool
	omitEmpty                     bool
	rejectEmpty, rejectDuplicates bool
	envelope                      envelope.Envelope
	unwrapping                    string // the parameter unwrap
	formats                       format.Table
	terminator                    []byte
	// schemaRegistry is nil unless the spec names one. It only gives types and names.
	schemaRegistry record.Registry
	side           format.Side

	startPoint      string
	startOccurrence int
	explode         explode.Options
}

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{
	Name: "KafkaJSONParser", Alias: "FJSONPARSER", Configure: configure, SchemaType: schemaType,
	Signature: &format.Signature{Name: "JSON", Matches: isJSON},
	Key:       &format.Key{Name: "json", Matches: isObject, Bind: bindKey},
	Traits:    format.Traits{Envelopes: envelope.All, TypesFromRegistry: true},
}

var opening = regexp.MustCompile(`^\x{feff}?(?:[\[\s]*\{\s*["}]|\s*\[\s*\]\s*$)`)

// isJSON also looks for control characters behind a schema id, where binary data may begin as JSON does.
func isJSON(message []byte) bool {
	text, prefixed := format.Opening(message)
	return opening.Match(text) && (!prefixed || !bytes.ContainsFunc(text, func(r rune) bool { return r < ' ' && !unicode.IsSpace(r) }))
}

func configure(p *params.Reader, env format.Env) (format.Format, error) {
	o := options{
		naming: names.Options{
			Separator:    names.ReadSeparator(p),
			Alphanumeric: p.Bool("suppress_nonalphanumeric_key_chars", false),
		},
		formats:       env.Formats,
		flattenMaps:   p.Bool("flatten_maps", true),
		flattenArrays: p.Bool("flatten_arrays", false),
		omitEmpty:     p.Bool("omit_empty_keys", false),
		rejectEmpty:   p.Bool("reject_on_empty_key", false),
		terminator:    []byte(p.String("record_terminator", "")),
		startPoint:    p.String("start_point", ""),
	}
	o.rejectDuplicates, o.naming.LastKeyWins = names.ReadDuplicates(p)
	o.envelope = envelope.Read(p, envelope.All)
	o.naming.Control = o.envelope.ControlKey
	o.explode = explode.Read(p, o.naming.Separator, &o.envelope)
	o.unwrapping = p.Choice("unwrap", "", unwrapNone, unwrapAvro, unwrapMongoDB)
	o.envelope.Unwrap = cmp.Or(o.envelope.Unwrap, o.unwrapping)
	p.Bool("enable_chunker", false) // tunes Vertica's speed, and means nothing here

	switch occurrence := p.Count("start_point_occurrence", 0); {
	case occurrence > 0 && o.startPoint == "":
		p.Refuse("start_point_occurrence", "needs start_point")
	case occurrence > maxOccurrences:
		p.Refuse("start_point_occurrence", fmt.Sprintf("must be at most %d", maxOccurrences))
	default:
		o.startOccurrence = int(occurrence)
	}
	if o.envelope.Name != "" && o.startPoint != "" {
		p.Refuse("start_point", "cannot be used with envelope, which says where the record starts")
	}
	if bytes.ContainsAny(o.terminator[:min(1, len(o.terminator))], "{[") {
		p.Refuse("record_terminator", "must not begin as a record does, with { or [")
	}
	var err error
	o.schemaRegistry, err = env.ReadRegistry(p)
	return format.Format{
		Terminator: string(o.terminator), Envelope: o.envelope, Bind: o.bind, LastKeyWins: o.naming.LastKeyWins, Registry: o.schemaRegistry,
		Exploded: o.explode.Path,
	}, err
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	if err := o.envelope.CheckSourceTable(); err != nil {
		return nil, err
	}
	if o.explode.Path != "" {
		return o.explode.Bind(fields, o.bindExploded, Rows(o.naming, o.flattenMaps, o.flattenArrays))
	}
	return o.decode(fields), nil
}

func (o options) newDecoder(fields []record.Field) *decoder {
	matcher := names.New(fields, o.naming)
	d := &decoder{
		options:      o,
		fields:       fields,
		unwraps:      o.unwrapping == unwrapAvro || o.unwrapping == unwrapMongoDB,
		Noticer:      matcher,
		matcher:      matcher,
		inArray:      &format.Affixes{Before: []byte("["), After: []byte("]")},
		restOfArray:  &format.Affixes{Before: []byte("[")},
		schemas:      schemas{byText: cache.New[string, *schema](format.SchemaMemory)},
		atStartPoint: o.startPointFraming(),
	}
	if o.schemaRegistry != nil {
		d.registry = format.NewSchemas(o.schemaRegistry, o.side, newRegistered)
	}
	return d
}
