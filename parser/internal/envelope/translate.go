package envelope

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// WholeEvent are the fields that the decoder given to [Envelope.Translate] must be bound to.
var WholeEvent = []record.Field{{Whole: true}}

// Translate returns the decoder of the rows that the events stand for.
func (e *Envelope) Translate(events record.Decoder, fields []record.Field, bind BindRows) Rows {
	t := &translator{
		Rows: bind(fields, *cmp.Or(e.inner, &Envelope{Declined: true}), e.Unwrap), envelope: e, fields: fields,
		events: events, event: record.Row{Values: make([]record.Value, 1)}, after: make([]record.Value, len(fields)),
		other: newLookup(fields, Envelope{Declined: true}, e.Unwrap, bind), sourceTypes: newLookup(fields, Envelope{Declined: true}, "", bind),
	}
	if t.settings, t.keySlot = &e.settings, -1; e.keyField != "" {
		t.keySlot, _ = t.Match(e.keyField)
	}
	return t
}

type translator struct {
	Rows     // of each change's row
	envelope *Envelope
	fields   []record.Field
	keySlot  int // of the envelope's keyField, or -1

	events record.Decoder
	event  record.Row
	document
	taken int // how many of its changes

	other, sourceTypes lookup // of a change's before or cleared, and of the event's types

	declared *string // the latest types that DeclaredBy was asked about

	within  bool // Rows may have more to give
	pending bool // after is the next row
	after   []record.Value
	joined  []byte
}

// SetMetadata implements [record.MetadataReader].
func (t *translator) SetMetadata(of record.Metadata) { setMetadata(t.events, of) }

func setMetadata(d record.Decoder, of record.Metadata) {
	if reader, ok := d.(record.MetadataReader); ok {
		reader.SetMetadata(of)
	}
}

// CommitTime implements [record.CommitTimer].
func (t *translator) CommitTime() (micros int64, ok bool) { return t.commitTime() }

func (t *translator) Begin(ctx context.Context, message []byte) error {
	t.taken, t.within, t.pending = len(t.changes), false, false
	return t.events.Begin(ctx, message)
}

func (t *translator) Next(row *record.Row) bool {
	switch {
	case t.pending:
		t.pending = false
		copy(row.Values, t.after)
		return t.finish(row, record.Insert, nil)
	case t.within && t.Rows.Next(row):
		return t.finish(row, row.Op, row.Err)
	}
	for t.within = false; ; {
		for t.taken == len(t.changes) {
			if !t.events.Next(&t.event) {
				return false
			}
			if err := t.read(); err != nil {
				t.changes = append(t.changes[:0], change{})
				t.taken = 1
				return t.finish(row, record.Insert, err)
			}
		}
		if t.taken++; t.fill(&t.changes[t.taken-1], row) {
			return true
		}
	}
}

// read lists the changes of the current event.
func (t *translator) read() error {
	t.taken = 0
	switch {
	case t.event.Err != nil:
		return t.event.Err
	case t.event.Op == record.Delete: // a null in Connect's wrapper
		t.open(nil)
		t.changes = append(t.changes, change{op: record.Delete})
		return nil
	}
	if t.open(t.event.Values[0].Bytes); !t.envelope.matches(&t.document) {
		if t.envelope.skips != nil && t.envelope.skips(&t.document) {
			return nil
		}
		if other := t.recognize(All); other != nil {
			return fault.InvalidEnvelope.Errorf("the record is in %s", other.advice())
		}
		return fault.InvalidEnvelope.Errorf("the record is not in %s%s", fault.Public(t.envelope.Title), t.envelope.mismatchHint)
	}
	if err := t.envelope.translate(&t.document); err != nil || t.types == nil {
		return err
	}
	return t.sourceTypes.read(t.types)
}

// fill gives a change's first row, unless it changes nothing that is loaded.
func (t *translator) fill(c *change, row *record.Row) bool {
	switch {
	case c.row == nil:
		clear(row.Values)
		return t.finish(row, c.op, nil)
	case !c.row.isObject():
		return t.finish(row, c.op, fault.InvalidEnvelope.Errorf("the event's row is %.40q, not a JSON object", []byte(c.row)))
	case c.partial && slices.ContainsFunc(t.fields, func(f record.Field) bool { return f.Whole }):
		return t.finish(row, c.op, c.doubt)
	}
	if !readFirst(t.Rows, t.join(c.row, c.extra), row) {
		return false
	}
	err := row.Err
	if t.within = t.envelope.inner != nil; t.within {
		c.creates = row.Creates
		return t.finish(row, row.Op, err)
	}
	if c.partial && err != nil && fault.CodeOf(err) == fault.NoMatch {
		return false
	}
	if err == nil {
		err = t.convertAll(row.Values)
	}
	if err != nil || c.op != record.Insert {
		return t.finish(row, c.op, err)
	}
	if supersedes, err := t.complete(c, row.Values); err != nil || !supersedes {
		return t.finish(row, c.op, err)
	}
	t.pending = true
	copy(t.after, row.Values)
	for i, before := range t.other.values {
		if before.Kind != record.Absent {
			row.Values[i] = before
		}
	}
	return t.finish(row, record.Supersede, nil)
}

// join returns one object with the members of both. It lasts until the next call.
func (t *translator) join(object, extra value) value {
	if extra == nil {
		return object
	}
	t.joined = append(t.joined[:0], bytes.TrimSpace(object[:len(object)-1])...)
	if len(t.joined) > 1 {
		t.joined = append(t.joined, ',')
	}
	t.joined = append(t.joined, extra[1:]...)
	return t.joined
}

// complete settles the columns that a row lacks, and reports whether any is known as it was before.
func (t *translator) complete(c *change, values []record.Value) (supersedes bool, err error) {
	other := c.before
	if other == nil {
		other = c.cleared
	}
	if err := t.other.read(other); err != nil {
		return false, err
	}
	if err := t.convertAll(t.other.values); err != nil {
		return false, err
	}
	for i := range values {
		v, field, known := &values[i], &t.fields[i], t.other.values[i].Kind != record.Absent
		supersedes = supersedes || known && c.before != nil && !field.Whole
		switch {
		case v.Kind != record.Absent, i == t.keySlot:
		case known && c.cleared != nil:
			v.Kind = record.Null
		case known && c.omitted == omittedIsUnchanged:
			*v = t.other.values[i]
		case field.HasDefault: // it may well be the target's own
		case c.omitted == omittedIsUnchanged:
			v.Unavailable = true
		case c.omitted == omittedIsNull:
			v.Kind = record.Null
		case c.omitted == omittedInDoubt:
			return false, fault.Errorf("the update lacks column %q: %w", fault.Public(field.Name), c.doubt)
		}
	}
	return supersedes, nil
}

// finish sets all of a row of the current change but its values.
func (t *translator) finish(row *record.Row, op record.Op, reason error) bool {
	c := &t.changes[t.taken-1]
	if c.framing != nil {
		row.Set(c.raw, c.framing, reason)
	} else {
		row.Set(t.event.Raw, t.event.Framing, reason)
	}
	if row.Schema = t.event.Schema; reason == nil {
		row.Op, row.Creates = op, c.creates
	}
	return true
}
