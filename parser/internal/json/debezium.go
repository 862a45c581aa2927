package json

import (
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/debezium"
	"github.com/vkconf/vkconf/parser/record"
)

// event is the change event in hand.
type event struct {
	outline debezium.Event
	schema  *schema
	starts  [debezium.Images]int
}

// outline notes the parts of the event at start, with or without Connect's wrapper.
func (d *decoder) outline(start int) (end int) {
	e := &d.event
	*e = event{schema: &noSchema}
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
	e.starts[debezium.Whole] = i
	if at(b, i) != '{' {
		return skipValue(b, i, 0)
	}
	var more bool
	for i, more = enter(b, i, '}'); more; i, more = advance(b, i, '}') {
		quoted, escaped, value := scanKey(b, i)
		if i = skipValue(b, value, 1); i == broken {
			return broken
		}
		part := debezium.PartOf(d.unquoteKey(quoted, escaped))
		switch repeated := e.outline.Note(part, b[value] == '{', b[value] == 'n'); {
		case repeated && part <= debezium.Deleted && !d.naming.LastKeyWins:
			d.fail(fault.Errorf("the change event repeats the key %s; reject_on_duplicate=false takes the last", fault.Public(quoted)))
		case part < debezium.Images:
			e.starts[part] = value
		case part == debezium.Op:
			e.outline.Op = d.whole(value, d.matcher.Root(), nil)
		case part == debezium.Deleted:
			e.outline.Deleted = d.whole(value, d.matcher.Root(), nil)
		}
	}
	return i
}

// Event implements [debezium.Events].
func (d *decoder) Event() *debezium.Event { return &d.event.outline }

// Fill implements [debezium.Events].
func (d *decoder) Fill(image debezium.Part, values []record.Value) error {
	s := d.event.schema.shape
	if s != nil && image == debezium.Before {
		s = memberOf(s, "before")
	} else if s != nil && image == debezium.After {
		s = memberOf(s, "after")
	}
	d.startRow(values)
	if body, _ := d.body(d.event.starts[image], s); d.problem == nil {
		d.problem = d.check(body)
	}
	if !d.event.schema.given() {
		markUntyped(values)
	}
	return d.problem
}

func markUntyped(values []record.Value) {
	for i := range values {
		values[i].Untyped = true
	}
}
