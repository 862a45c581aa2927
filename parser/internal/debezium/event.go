// Package debezium turns Debezium's change events into rows, whichever format they come in.
package debezium

import (
	"bytes"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// Part is a place in an event.
type Part uint8

// The parts. A row is filled from one of the first [Images].
const (
	Whole Part = iota // the event itself, in the unwrapped form
	Before
	After
	Op
	Deleted
	source
	clock
	eventCount
	collections
	ddl
	other
	nowhere

	Images = Op
)

// DeletedKey marks a deletion in the unwrapped form.
const DeletedKey = "__deleted"

// PartOf returns the part that one of an event's outermost keys names.
func PartOf(key []byte) Part {
	switch string(key) {
	case "before":
		return Before
	case "after":
		return After
	case "op":
		return Op
	case DeletedKey:
		return Deleted
	case "source":
		return source
	case "ts_ms", "ts_us", "ts_ns":
		return clock
	case "event_count":
		return eventCount
	case "data_collections":
		return collections
	case "ddl":
		return ddl
	default:
		return other
	}
}

// Event is the outline of one event. The zero Event has no keys.
type Event struct {
	// Tombstone is true of a null in Connect's wrapper.
	Tombstone bool
	// Op and Deleted are the values of those parts, where they are scalars.
	Op, Deleted record.Value

	seen, objects, nulls parts
}

type parts uint16

func (s parts) has(p Part) bool { return s&(1<<p) != 0 }

// Note records that the event has the part, in place of any earlier one.
func (e *Event) Note(p Part, object, null bool) (repeated bool) {
	repeated = e.seen.has(p)
	e.seen |= 1 << p
	e.objects &^= 1 << p
	e.nulls &^= 1 << p
	if object {
		e.objects |= 1 << p
	}
	if null {
		e.nulls |= 1 << p
	}
	return repeated
}

// step is one row of an event.
type step struct {
	op   record.Op
	from Part
}

// appendSteps appends the rows that the event stands for.
func (e *Event) appendSteps(steps []step) ([]step, error) {
	images := e.objects | e.nulls
	switch {
	case e.Tombstone:
		return append(steps, step{record.Delete, nowhere}), nil
	case e.seen.has(Deleted):
		op, err := e.unwrappedOp()
		return append(steps, step{op, Whole}), err
	case e.seen.has(Op) && (e.objects.has(source) || images.has(Before) || images.has(After)):
		return e.appendChange(steps)
	case e.seen == 1<<clock, // a heartbeat
		e.seen.has(eventCount) && e.seen.has(collections), // the start or end of a transaction
		e.seen.has(ddl) && e.objects.has(source):          // a change of the schema
		return steps, nil
	default:
		return append(steps, step{record.Insert, Whole}), nil
	}
}

func (e *Event) unwrappedOp() (record.Op, error) {
	var spelled [8]byte
	switch text := e.Deleted.AppendText(spelled[:0]); {
	case bytes.EqualFold(text, []byte("true")):
		return record.Delete, nil
	case bytes.EqualFold(text, []byte("false")), e.nulls.has(Deleted):
		return record.Insert, nil
	default:
		return 0, fault.Errorf("the change event's %s is %.40q, not true or false", fault.Public(DeletedKey), string(text))
	}
}

func (e *Event) appendChange(steps []step) ([]step, error) {
	switch op := e.Op.Bytes; string(op) {
	case "r", "c", "u":
		if !e.holds(After) {
			return nil, fault.Errorf(`the change event has op %q, but no row under "after"`, fault.Public(op))
		}
		if op[0] == 'u' && e.holds(Before) {
			steps = append(steps, step{record.Supersede, Before})
		}
		return append(steps, step{record.Insert, After}), nil
	case "d":
		if !e.holds(Before) { // only the message's key says which row
			return append(steps, step{record.Delete, nowhere}), nil
		}
		return append(steps, step{record.Delete, Before}), nil
	case "t":
		return append(steps, step{record.Truncate, nowhere}), nil
	case "m":
		return steps, nil
	default:
		return nil, fault.Errorf("the change event has op %.40q; Debezium's are r, c, u, d, t and m", e.Op.AppendText(nil))
	}
}

func (e *Event) holds(p Part) bool { return e.seen.has(p) && !e.nulls.has(p) }
