package record

import "github.com/vkconf/vkconf/internal/fault"

// MaxDepth is how deeply a record's objects and arrays may nest.
const MaxDepth = 200

// Op is what a record asks of the table.
type Op uint8

// The operations. A load that only appends skips and counts all but Insert.
const (
	Insert Op = iota
	// Delete may have no values at all. Then the message's key says which row.
	Delete
	// Supersede is a row as it was before an update. The decoder's next row is
	// the rest of the same record: the row as it is now, or the reason to reject it.
	Supersede
	// Truncate empties the table. It has no values.
	Truncate
	// Skip is a record that gives no row, as when its exploded array is empty. It has no values.
	Skip
)

// Row is one parsed record. A decoder fills the same Row again and again.
type Row struct {
	// Values has one slot for each field that the decoder was bound to.
	// Their bytes last until the decoder's next call.
	Values []Value
	Op     Op
	// Creates is true of an insert that the source says is of a new row. It may have been delivered before.
	Creates bool

	// Schema is the full name of the record's type, or nil if it has none. It never changes once it is handed out.
	Schema []byte

	// Raw is the record as it stood in the message. Unlike Values, it lasts as
	// long as the message does, since the server may refuse the row much later.
	Raw []byte
	// Framing makes Raw a message again. It is nil when Raw is one already.
	Framing Framing

	// Err says why the record is rejected. Values mean nothing when it is set.
	Err error
}

// Set sets all of the row but its values and schema, as an insert. A reason rejects it.
func (r *Row) Set(raw []byte, framing Framing, reason error) {
	r.Op, r.Creates, r.Raw, r.Framing, r.Err = Insert, false, raw, framing, nil
	if reason != nil {
		clear(r.Values)
		r.Err = fault.Mark(fault.Record, reason)
	}
}

// Framing is what a record needs around it to be parsed alone, such as a
// header line or a schema id. It never changes once a decoder has handed it out.
type Framing interface {
	// Wrap returns a new message that holds just the record raw.
	Wrap(raw []byte) []byte
}
