// Package json is KafkaJSONParser. A message holds one object, several, or an
// array of them, and each is a record.
package json

import (
	"bytes"
	"fmt"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/debezium"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// mostOccurrences bounds start_point_occurrence, which each replayed record is padded to.
const mostOccurrences = 10_000

type options struct {
	naming                        names.Options
	flattenMaps, flattenArrays    bool
	omitEmpty                     bool
	rejectEmpty, rejectDuplicates bool
	envelope                      format.Envelope
	terminator                    []byte

	startPoint      string
	startOccurrence int
}

// Configure implements [format.Configure].
func Configure(p *params.Reader, _ format.OpenRegistry) (format.Format, error) {
	o := options{
		naming: names.Options{
			Separator:    names.ReadSeparator(p),
			Alphanumeric: p.Bool("suppress_nonalphanumeric_key_chars", false),
		},
		flattenMaps:   p.Bool("flatten_maps", true),
		flattenArrays: p.Bool("flatten_arrays", false),
		omitEmpty:     p.Bool("omit_empty_keys", false),
		rejectEmpty:   p.Bool("reject_on_empty_key", false),
		terminator:    []byte(p.String("record_terminator", "")),
		startPoint:    p.String("start_point", ""),
	}
	o.rejectDuplicates, o.naming.LastKeyWins = names.ReadDuplicates(p)
	if name := p.Choice("envelope", "none", "none", "connect", "debezium"); name != "none" {
		o.envelope = format.Envelope(name)
	}
	decimals := p.Choice("decimal_handling_mode", "", "precise", "double", "string")
	if o.envelope == format.Debezium {
		o.naming.Control = debezium.DeletedKey
	} else if decimals != "" {
		p.Refuse("decimal_handling_mode", "needs envelope='debezium'")
	}
	p.Bool("enable_chunker", false) // tunes Vertica's speed, and means nothing here

	switch occurrence := p.Count("start_point_occurrence", 0); {
	case occurrence > 0 && o.startPoint == "":
		p.Refuse("start_point_occurrence", "needs start_point")
	case occurrence > mostOccurrences:
		p.Refuse("start_point_occurrence", fmt.Sprintf("must be at most %d", mostOccurrences))
	default:
		o.startOccurrence = int(occurrence)
	}
	if o.envelope != "" && o.startPoint != "" {
		p.Refuse("start_point", "cannot be used with envelope, which says where the record starts")
	}
	if bytes.ContainsAny(o.terminator[:min(1, len(o.terminator))], "{[") {
		p.Refuse("record_terminator", "must not begin as a record does, with { or [")
	}
	return format.Format{
		Terminator: string(o.terminator), Envelope: o.envelope, Bind: o.bind, LastKeyWins: o.naming.LastKeyWins,
		DecimalStrings: decimals == "string" || decimals == "double",
	}, nil
}

func (o options) bind(fields []record.Field) (record.Decoder, error) {
	if o.envelope == format.Debezium {
		return debezium.Decode(o.newDecoder(fields)), nil
	}
	return o.newDecoder(fields), nil
}

func (o options) newDecoder(fields []record.Field) *decoder {
	matcher := names.New(fields, o.naming)
	return &decoder{
		options:      o,
		Noticer:      matcher,
		matcher:      matcher,
		inArray:      &format.Affixes{Before: []byte("["), After: []byte("]")},
		restOfArray:  &format.Affixes{Before: []byte("[")},
		schemas:      schemas{byText: cache.New[string, *schema](format.SchemaMemory)},
		atStartPoint: o.startPointFraming(),
	}
}
