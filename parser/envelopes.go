package parser

import (
	"iter"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// EnvelopeOf names the one among a format's envelopes that a whole record is surely in, or returns "".
func EnvelopeOf(whole []byte, traits Traits) string {
	if e := envelope.Recognize(whole, traits.Envelopes); e != nil {
		return e.Name
	}
	return ""
}

// EventSource is what a change event says of the table that it is from.
type EventSource = envelope.Source

// Sources yields the source of each change event in a message, if the envelope has the parameter source_table.
func (p *Parser) Sources(message, key []byte) iter.Seq[EventSource] {
	return p.format.Envelope.Sources(message, key, plainJSON)
}

var plainJSON = json.Rows(names.Options{Separator: "."}, true, false)

// Wrappings yields each key of a whole record whose value is not null, with the
// value of the JSON parser's parameter unwrap that it needs, or "".
func Wrappings(whole []byte) iter.Seq2[string, string] { return json.Wrappings(whole) }

// bindKey returns a decoder of keys that gives them the names that the envelope's rows have.
func (p *Parser) bindKey(fields []record.Field) record.Decoder {
	if e := &p.format.Envelope; e.TranslatesKeys() && (len(fields) > 1 || !fields[0].Whole) {
		return e.TranslateKeys(p.keys.Bind, fields, plainJSON)
	}
	return p.keys.Bind(fields)
}
