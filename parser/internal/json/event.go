package json

import (
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// event is the current event.
type event struct {
	outline envelope.Event
	schema  *schema
	starts  [envelope.Parts]int
	filled  envelope.Part // where the last row came from
}

// outline notes the parts of the event at start, with or without Connect's wrapper.
func (d *decoder) outline(start int) (end int) {
	e := &d.event
	e.outline.Reset()
	e.schema = d.converted()
	payload, s, end := d.unwrap(start)
	if s == nil {
		return d.outlinePayload(start)
	}
	if e.outline.Tombstone = d.message[payload] == 'n'; !e.outline.Tombstone {
		e.schema = s
		d.fail(s.err)
		d.outlinePayload(payload)
	}
	return end
}

func (d *decoder) outlinePayload(i int) (end int) {
	b, e := d.message, &d.event
	e.starts[envelope.Whole] = i
	if at(b, i) != '{' {
		return skipValue(b, i, 0)
	}
	var more bool
	for i, more = enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		quoted, escaped, value := scanKey(b, i)
		if i = skipValue(b, value, 1); i == broken {
			return broken
		}
		part, role := d.envelope.PartOf(d.unquoteKey(quoted, escaped))
		switch repeated := e.outline.Note(part, b[value] == '{', b[value] == 'n'); {
		case repeated && role != envelope.Marker && !d.naming.LastKeyWins:
			d.fail(fault.DuplicateField.Errorf("the change event repeats the key %s; reject_on_duplicate=false takes the last", fault.Public(quoted)))
		case role == envelope.Row:
			e.starts[part] = value
		case role == envelope.Scalar:
			*e.outline.Scalar(part) = d.whole(value, d.matcher.Root(), nil)
		}
	}
	return i
}

// Event implements [envelope.Outliner].
func (d *decoder) Event() *envelope.Event { return &d.event.outline }

// Fill implements [envelope.Outliner].
func (d *decoder) Fill(from envelope.Part, values []record.Value) error {
	s := d.event.schema.shape
	if d.event.filled = from; s != nil && from != envelope.Whole {
		s = memberOf(s, d.envelope.KeyOf(from))
	}
	d.startRow(values)
	d.body(d.event.starts[from], s)
	d.markUntyped(values, d.event.schema)
	return d.problem
}

// JSONOf implements [envelope.Outliner].
func (d *decoder) JSONOf(part envelope.Part) []byte {
	start := d.event.starts[part]
	return d.message[start:skipValue(d.message, start, 0)]
}

// markUntyped marks the values of a change event that came with no schema.
func (d *decoder) markUntyped(values []record.Value, s *schema) {
	if d.envelope.Changes && !s.given() {
		for i := range values {
			values[i].Untyped = true
		}
	}
}
