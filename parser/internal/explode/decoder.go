package explode

import (
	"bytes"
	"context"
	"errors"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

type decoder struct {
	Options
	fields  []record.Field
	sources []source // one for each field
	// takesRecord and takesElement are true if a field takes that whole.
	takesRecord, takesElement bool

	parent envelope.Rows
	row    record.Row // the parent's
	array  int        // a slot of row

	elements Elements
	element  Element
	values   []record.Value // the element's
	whole    int            // a slot of values, or -1
	within   bool           // the parent may have more elements
	position int

	unwinder unwinder
	metadata record.Metadata
	framings
	noticing
	ofParent map[string]bool // the parent's keys that no field takes, in lower case
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { d.metadata = of }

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	if d.within, d.replayed = false, (label{}); d.metadata.Replayed {
		d.replayed, message = cutLabel(message, d.Path)
	}
	return record.Begin(ctx, d.parent, message, d.metadata)
}

func (d *decoder) Next(row *record.Row) bool {
	if d.within && d.nextElement(row) {
		return true
	}
	if d.position = 0; !d.parent.Next(&d.row) {
		return false
	}
	row.Schema = d.row.Schema
	reason, array := d.row.Err, &d.row.Values[d.array]
	switch {
	case reason != nil, d.row.Op != record.Insert:
	case array.Kind == record.Absent && d.empty == "":
		reason = fault.MissingValue.Errorf("the record has no field %q to explode; if that stands for an empty array, give explode_empty='skip' or 'keep'", fault.Public(d.Path))
	case array.Kind == record.Absent, array.Kind == record.Null:
	case array.Kind != record.Nested || array.Bytes[0] != '[':
		reason = fault.InvalidValue.Errorf("the field %q is %.40q, and explode needs an array", fault.Public(d.Path), array.AppendText(nil))
	default:
		if reason = d.open(array); reason == nil && d.nextElement(row) {
			return true
		}
	}
	d.withoutElement(row, reason)
	return true
}

func (d *decoder) open(field *record.Value) error {
	array, err := d.elements.Open(d.row.Raw, field)
	if err != nil {
		return err
	}
	if d.enter(d.Path, &d.row, array); d.replayed.isCut {
		d.position = d.replayed.position - 1
	}
	d.unwinder.record = nil
	return nil
}

// withoutElement gives the one row of a record that is rejected, or has no element.
func (d *decoder) withoutElement(row *record.Row, reason error) {
	d.position = 0
	clear(d.values)
	clear(row.Values)
	raw, framing := d.ofRecord(d.Path, &d.row)
	row.Set(raw, framing, reason)
	switch {
	case reason != nil:
	case d.row.Op != record.Insert:
		row.Op = d.row.Op
	case d.empty != keepEmpty:
		row.Op = record.Skip
	default:
		for slot, s := range d.sources {
			if s.parent >= 0 {
				row.Values[slot] = d.row.Values[s.parent]
			} else if s.kind != named {
				row.Values[slot].Kind = record.Null
			}
		}
	}
}

func (d *decoder) nextElement(row *record.Row) bool {
	for found := false; !found; found = d.replayed.position == 0 || d.replayed.position == d.position {
		d.element = Element{}
		if d.within = d.elements.NextElement(d.values, &d.element); !d.within {
			return false
		}
		d.position++
	}
	reason := d.checkElement()
	if reason == nil {
		reason = d.merge(row.Values)
	}
	if reason != nil {
		reason = fault.Errorf("element %d of %q: %w", d.position, fault.Public(d.Path), reason)
	}
	raw, framing := d.ofElement(d.Path, &d.row, &d.element, d.position)
	row.Set(raw, framing, reason)
	row.Schema = d.row.Schema
	return true
}

// checkElement rejects an element of which nothing would be loaded.
func (d *decoder) checkElement() error {
	switch e := &d.element; {
	case e.Err != nil && errors.Is(e.Err, names.ErrNoMatch):
		d.onValue = nil
		return fault.NoMatch.New("no column takes any of its fields")
	case e.Err != nil || e.Value.Kind == record.Absent:
		d.onValue = nil
		return e.Err
	case d.whole >= 0:
		d.values[d.whole] = e.Value
		return nil
	default:
		d.noticeValue(&e.Value)
		return fault.NoMatch.Errorf("it is %.40q, which has no fields, and no column takes the field %q", e.Value.AppendJSON(nil), fault.Public(d.Path))
	}
}

func (d *decoder) merge(values []record.Value) error {
	for slot, s := range d.sources {
		switch v := &values[slot]; {
		case s.kind == position:
			*v = record.Value{Kind: record.Int, Int: int64(d.position)}
		case s.kind == wholeElement:
			*v = d.values[d.whole]
		case s.kind == wholeRecord:
			*v = d.unwinder.unwind(d.row.Values[s.parent].Bytes, &d.values[d.whole])
		case s.parent < 0:
			*v = d.values[s.element]
		case s.element < 0 || d.values[s.element].Kind == record.Absent:
			*v = d.row.Values[s.parent]
		default:
			*v = d.values[s.element]
			if other := &d.row.Values[s.parent]; other.Kind != record.Absent && !equal(v, other) {
				name := fault.Public(d.fields[slot].Name)
				return fault.DuplicateField.Errorf("it and its record both have the field %q; load the element's as %s%s, or list that as a FILLER, and %q is then the record's",
					name, fault.Public(d.prefix), name, name)
			}
		}
	}
	return nil
}

func equal(a, b *record.Value) bool {
	return a.Kind == b.Kind && a.Int == b.Int && a.Unit == b.Unit && a.Scale == b.Scale && bytes.Equal(a.Bytes, b.Bytes)
}

// Position implements [record.Exploder].
func (d *decoder) Position() int { return d.position }

// FromElement implements [record.Exploder].
func (d *decoder) FromElement(slot int) bool {
	s := d.sources[slot]
	return s.kind != named || s.element >= 0 && d.values[s.element].Kind != record.Absent && (s.parent < 0 || d.row.Values[s.parent].Kind == record.Absent)
}

// unwinder gives a whole record with one element in place of its array.
type unwinder struct {
	finder record.Decoder
	array  [1]record.Value
	row    record.Row
	// record is nil until it has been split into what comes before and after the array.
	record, before, after []byte
	text                  []byte
}

func (u *unwinder) unwind(whole []byte, element *record.Value) record.Value {
	if u.record == nil {
		u.record, u.before, u.row.Values = whole, nil, u.array[:]
		_ = u.finder.Begin(context.Background(), whole) // JSON needs nothing from outside
		u.finder.Next(&u.row)
		if from, found := offsetOf(whole, u.array[0].Bytes); found {
			u.before, u.after = whole[:from], whole[from+len(u.array[0].Bytes):]
		}
	}
	if u.before == nil { // the writer's schema has the array under an alias
		return record.Value{Kind: record.Nested, Bytes: whole}
	}
	u.text = append(element.AppendJSON(append(u.text[:0], u.before...)), u.after...)
	return record.Value{Kind: record.Nested, Bytes: u.text}
}
