package record

import (
	"context"
	"errors"

	"github.com/vkconf/vkconf/internal/fault"
)

// Field is one thing that a load wants from each record.
type Field struct {
	Name string
	// From, unless empty, are the keys that fill it in place of its name: the first that has a value.
	From []string
	// Exploded is for a format's own use. It marks the array whose elements become rows.
	Exploded bool
	// Whole makes the field take the whole record as JSON. It has no position.
	Whole bool
	// Numeric is true if the field's column takes only numbers. It helps to tell a header from a row.
	Numeric bool
	// Holds says whether the field's column is meant for nested values.
	Holds Holds
	// HasDefault is true if the field's column has a default.
	HasDefault bool
	// TakesSimilar lets a key fill the field if it has the same words, as unitPrice and
	// "unit price" have, or if PostgreSQL would cut it to the field's name.
	TakesSimilar bool
	// UnsetIsNull is for an upsert, where an absent field keeps its stored value. It makes the field
	// null where a record with a schema has no value for it: an unset Protobuf field, another
	// branch of a union, or a missing element of a map or an array.
	UnsetIsNull bool
	// Options override the parser's parameters for this field: delimiter,
	// null, enclosed_by, escape and trim.
	Options map[string]string
}

// Holds is what a column is meant for.
type Holds uint8

// A JSON column holds Anything, and an array of text Scalars.
const (
	Anything Holds = iota
	Scalar
	Scalars
)

// Decoder turns messages into rows. It serves one goroutine.
type Decoder interface {
	// Begin starts on a message, which it never changes. It fails only for a
	// cause outside the message, such as a schema registry that is down.
	// An error in the message itself comes from Next, as a Row with Err.
	Begin(ctx context.Context, message []byte) error
	// Next fills row with the message's next record, and reports whether there
	// was one. The caller makes row.Values, with one slot for each field.
	Next(row *Row) bool
}

// Noticer is a [Decoder] that can report the keys that no field takes.
// The decoders of the formats that match fields by name are Noticers.
type Noticer interface {
	// OnUnmatched, called before the first message, sets a function for Next to
	// call once for each outermost key that fills no field, nor any flattened
	// from it, the first time that its value is not null. It reports 1,000 at
	// most. The sample lasts until the function returns.
	OnUnmatched(notify func(name string, sample *Value))
	// Match returns the slot of the field that an outermost key fills, or -1.
	// Unmatched is the name by which OnUnmatched would report the key, or "".
	Match(key string) (slot int, unmatched string)
	// OnLeftOut is like OnUnmatched, for the other keys whose values are stored nowhere:
	// those within a flattened key, and those whose field went to a key of
	// exactly its name. They are named by their paths, and call for no new column.
	OnLeftOut(notify func(path string))
	// RejectLeftOut, called before the first message, rejects every record that
	// has a value, other than null, which is stored nowhere. The notices come first.
	RejectLeftOut()
}

// PositionField is the field that takes the position of an exploded element.
const PositionField = "kafka_element"

// Exploder is a [Decoder] that may give a row for each element of an array.
// Its methods are about the row that Next has just filled.
type Exploder interface {
	// Position counts from 1. It is 0 for a row that is no element.
	Position() int
	// FromElement reports whether a slot's value is the element's own, and not one that its record gives all of them.
	FromElement(slot int) bool
}

// ErrHeaderLine is the reason to reject a record that is a header.
var ErrHeaderLine = fault.InvalidHeader.New("the record is a header, since it only names the columns")

// ErrNewHeader comes from [Decoder.Begin] when a message has a header that changes
// the layout of the messages after it. A load must stop there. The message itself
// can still be read, by a caller that does not go on to the next ones.
var ErrNewHeader = errors.New("the header has changed")
