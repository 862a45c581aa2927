package json

import (
	"bytes"
	"context"
	"errors"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// decoder finds the records of a message.
type decoder struct {
	options
	record.Noticer                     // the matcher
	fields                             []record.Field
	unwraps                            bool
	guard                              envelope.Guard
	matcher                            *names.Matcher
	inArray, restOfArray, atStartPoint *format.Affixes

	registry   *format.Schemas[registered] // nil if there is none
	registered *registered                 // the message's schema in it, if it has one
	metadata   record.Metadata
	frame      format.Frame
	glue       format.Glue

	message []byte
	first   int   // where the text begins, past any schema id, BOM and spaces
	next    int   // where to read on
	within  bool  // next is at an element of an outer array
	starts  []int // with a start point: where each record under it begins
	started int   // how many of starts are done
	refusal error // why the whole message is rejected

	// Of the current record:
	values   []record.Value
	mayWrap  bool   // a field has taken an object or an array
	plain    []byte // a copy of it with its values unwrapped
	problem  error  // what rejects it, although its syntax is good
	scratch  []byte // the values that are not in the message as they stand
	rendered []byte // the nested values that had logical types in them
	key      []byte // the last key that had escapes
	// explodedShape is that of the array to be exploded.
	explodedShape *shape

	template template
	schemas  schemas
	audit    audit
	event    event
}

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.message, d.within, d.refusal = message, false, nil
	d.first = 0
	if at(message, 0) != '{' {
		d.cutPrefix()
	}
	d.first = d.skipGap(d.first)
	d.next = d.first
	if d.startPoint != "" {
		d.refusal = d.findStarts()
	}
	if d.registry != nil {
		return d.findRegistered(ctx)
	}
	return nil
}

// skipGap skips what may stand between records.
func (d *decoder) skipGap(i int) int {
	for i < len(d.message) && d.message[i] != '{' {
		switch rest := d.message[i:]; {
		case len(d.terminator) > 0 && bytes.HasPrefix(rest, d.terminator):
			i += len(d.terminator)
		case bytes.HasPrefix(rest, []byte(format.BOM)):
			i += len(format.BOM)
		case rest[0] == ' ' || rest[0] == '\n' || rest[0] == '\r' || rest[0] == '\t':
			i++
		default:
			return i
		}
	}
	return i
}

func (d *decoder) Next(row *record.Row) bool {
	found := d.nextRecord(row)
	if found && d.registry != nil {
		d.describe(row)
	}
	return found
}

func (d *decoder) nextRecord(row *record.Row) bool {
	if d.startPoint != "" {
		return d.nextAtStartPoint(row)
	}
	for !d.within && at(d.message, d.next) == '[' {
		if d.next, d.within = enter(d.message, d.next, ']'); !d.within {
			d.next = d.skipGap(d.next)
		}
	}
	switch {
	case d.within:
		d.nextElement(row)
	case d.next < len(d.message):
		d.nextObject(row)
	default:
		return false
	}
	return true
}

func (d *decoder) nextObject(row *record.Row) {
	start, end := d.next, broken
	if d.message[start] == '{' {
		end = d.record(start, nil, row)
	}
	if end != broken {
		// Stray text right after an object may be the rest of it, cut off by a
		// brace too many. Then the object may be incomplete too.
		d.next = d.skipGap(end)
		if c := at(d.message, d.next); d.next == len(d.message) || c == '{' || c == '[' || d.separates(d.message[end:d.next]) {
			return
		}
	}

	// Only a terminator says where the next record starts after a broken one.
	end = len(d.message)
	if i := bytes.Index(d.message[start:], d.terminator); len(d.terminator) > 0 && i >= 0 {
		end = start + i
	}
	d.next = d.skipGap(end)
	reason := d.brokenRecord(start, end)
	if start == d.first {
		start = 0 // what passed for a schema id may show what the message really is
	}
	row.Set(d.message[start:end], nil, reason)
}

func (d *decoder) separates(gap []byte) bool {
	return bytes.IndexByte(gap, '\n') >= 0 || len(d.terminator) > 0 && bytes.Contains(gap, d.terminator)
}

func (d *decoder) nextElement(row *record.Row) {
	start := d.next
	d.next, d.within = advance(d.message, d.record(start, d.inArray, row), ']')
	switch {
	case d.next == broken, d.within && (d.next == len(d.message) || d.message[d.next] == ']'):
		row.Set(d.message[start:], d.restOfArray, d.brokenArray(start))
		d.next, d.within = len(d.message), false
	case !d.within:
		d.next = d.skipGap(d.next)
	}
}

// record fills row from the value at start, unless its syntax is broken.
func (d *decoder) record(start int, framing record.Framing, row *record.Row) (end int) {
	d.startRow(row.Values)
	var tombstone bool
	switch {
	case d.envelope.Wrapper:
		tombstone, end = d.payload(start)
	case d.envelope.HasEvents():
		end = d.outline(start)
	case d.envelope.Translates():
		tombstone, end = d.wholeEvent(start)
	default:
		end = d.body(start, d.converted().shape)
	}
	if end == broken {
		return broken
	}
	if row.Set(d.message[start:end], framing, d.problem); tombstone {
		row.Op = record.Delete
	}
	return end
}

func (d *decoder) startRow(values []record.Value) {
	d.problem, d.scratch, d.rendered = nil, d.scratch[:0], d.rendered[:0]
	d.values, d.mayWrap = values, false
	d.matcher.Start(values)
}

// body fills the row from the object that holds a record's keys.
func (d *decoder) body(start int, s *shape) (end int) {
	if d.unwraps {
		return d.unwrappedBody(start, s)
	}
	return d.plainBody(start, s)
}

func (d *decoder) plainBody(start int, s *shape) (end int) {
	if isObject := at(d.message, start) == '{'; isObject && s == nil {
		end = d.rootObject(start)
	} else if isObject {
		end = d.object(start, d.matcher.Root(), s, 0)
	} else if end = skipValue(d.message, start, 0); end != broken {
		d.fail(notAnObject(d.message[start:end]))
	}
	if end == broken || d.problem != nil {
		return end
	}
	if d.matcher.WantsWhole() {
		d.matcher.SetWhole(d.nested(start, end, d.matcher.Root(), s))
	}
	if d.problem == nil {
		d.problem = d.check(d.message[start:end])
		envelope.DropPlaceholders(d.values)
	}
	return end
}

func (d *decoder) check(body []byte) error {
	if d.rejectEmpty || d.rejectDuplicates {
		if err := d.auditKeys(body); err != nil {
			return err
		}
	}
	// These come first, so that --evolve adds no column for an event's keys.
	if d.guard.Alert && d.event.filled == envelope.Whole {
		if err := d.guard.Check(body, d.values); err != nil {
			return err
		}
	}
	if d.mayWrap && d.unwrapping == "" {
		if err := d.checkWrapped(); err != nil {
			return err
		}
	}
	err := d.matcher.Finish()
	if err != nil && errors.Is(err, names.ErrNoMatch) {
		return d.noMatch(body)
	}
	return err
}

// fail rejects the current record. The first reason stands.
func (d *decoder) fail(reason error) {
	if d.problem == nil {
		d.problem = reason
	}
}
