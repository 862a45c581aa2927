package envelope

import "github.com/vkconf/vkconf/parser/record"

// Part is a place in an event: [Whole], or one of its outermost keys, which each envelope numbers from 1.
type Part uint8

// Whole is the event itself. Parts is more than any Part.
const (
	Whole   Part = 0
	other   Part = 14 // any key that the envelope does not read
	nowhere Part = 15 // the source of a row with no values
	Parts        = 16
)

// Role says what a format must keep of a key's value.
type Role uint8

// The roles.
const (
	Marker Role = iota // only that it is there
	Row                // where it starts, so that a row can be read from it
	Scalar             // its value
)

// PartOf returns the part that one of an event's outermost keys names.
func (e *Envelope) PartOf(key []byte) (Part, Role) {
	switch p := e.partOf(key); {
	case int(p) < len(e.rowKeys):
		return p, Row
	case e.scalars.has(p):
		return p, Scalar
	default:
		return p, Marker
	}
}

// KeyOf returns the key of a part that holds a row, or "" for [Whole].
func (e *Envelope) KeyOf(p Part) string { return e.rowKeys[p] }

// Event is the outline of one event.
type Event struct {
	// Tombstone is true of a null in Connect's wrapper.
	Tombstone bool
	// creates is set by an envelope that knows the row to be new.
	creates bool

	seen, objects, nulls partSet
	scalars              [Parts]record.Value // valid for the parts that were seen
}

type partSet uint16

func (s partSet) has(p Part) bool { return s&(1<<p) != 0 }

// Reset starts the outline of another event.
func (e *Event) Reset() { e.Tombstone, e.creates, e.seen, e.objects, e.nulls = false, false, 0, 0, 0 }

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

// Scalar returns the empty slot for the value of a part whose role is [Scalar].
func (e *Event) Scalar(p Part) *record.Value {
	e.scalars[p] = record.Value{}
	return &e.scalars[p]
}

func (e *Event) holds(p Part) bool { return e.seen.has(p) && !e.nulls.has(p) }

// step is one row of an event.
type step struct {
	op   record.Op
	from Part
}
