package sink

import (
	"encoding/binary"
	"slices"
	"sync"
	"unsafe"

	"github.com/vkconf/vkconf/parser/record"
)

// Chunk is a bounded run of records in offset order, each with its outcome.
// It is finished before it is written, so any of its rows can be sent again.
type Chunk struct {
	Rows []Row
	// assumeDeletes gives an empty chunk the statements of one that has deletions.
	assumeDeletes bool

	// data holds the rows in binary COPY's form, but for the length words of
	// absent keys and of text. While forms shows neither, the bytes go to the server as they are.
	data  []byte
	forms []fieldForms // for each slot
	// allHaveValues is true if forms is known to have someValue for every slot.
	allHaveValues bool
	// times are when the source committed each row, in a load that keeps a history.
	times []int64
	// ids are those of the rows of a load that skips duplicates. They are sorted once the chunk is finished.
	ids []idRow
	// reasons counts the bytes of the rejected rows' reasons.
	reasons int
	// nulled holds the fields whose text the server refused, under a rule that makes them NULL.
	nulled map[cell]bool
	search search
	// ahead is all of its changes, if they have been read ahead and not yet used.
	ahead   *changeSet
	buffers changeBuffers
}

// Origin says where a record came from. It points into a run that is not yet released.
type Origin struct {
	Run     *record.Run
	Message *record.Message
	Ordinal int32 // in its message, from 1
	Op      record.Op
	Creates bool // as in [record.Row]
	Raw     []byte
	Framing record.Framing
}

// Row is one record of a [Chunk].
type Row struct {
	Origin
	// Refusal is set when the record is rejected.
	Refusal *Refusal
	// Altered counts the values that a rule cut, stripped or made NULL.
	Altered int32

	start, end int32 // in the chunk's data; empty unless the record was encoded
	skipped    bool
}

// Stage is how far a rejected record came, and so what a replay must do with its bytes.
type Stage uint8

// The stages. A rejects table shows the last two as a record_ordinal of 0 and -1.
const (
	Filtered   Stage = iota
	Unfiltered       // the whole message, as Kafka gave it
	Unreadable       // a whole Kafka batch, which cannot be replayed
)

// Rejected reports whether the row belongs in a rejects table. The first half
// of an update does not: if its key cannot be read, no such row was ever loaded.
func (r *Row) Rejected() bool {
	return r.Refusal != nil && r.Op != record.Supersede
}

// Loadable reports whether the row is neither rejected nor skipped.
func (r *Row) Loadable() bool {
	return r.Refusal == nil && r.end > r.start && !r.skipped
}

type cell struct{ row, slot int }

// fieldForms says which forms a slot takes among a chunk's rows.
type fieldForms uint8

const (
	someValue       fieldForms = 1 << iota // a binary value, or NULL
	someDefault                            // an absent key, whose default the server computes
	someText                               // text that the server converts
	someUnavailable                        // a value that a change event could not give
)

// A field's length word is its size, or one of these.
const (
	nullField        = -1
	defaultField     = -2
	unavailableField = -3

	lengthSize = 4
)

// textField turns the size of a text into its length word, and back.
func textField(size int) int { return unavailableField - 1 - size }

func appendLength(buf []byte, length int) []byte {
	return binary.BigEndian.AppendUint32(buf, uint32(length))
}

func appendField(buf, value []byte) []byte {
	return append(appendLength(buf, len(value)), value...)
}

// appendValue appends NULL for nil.
func appendValue(buf, value []byte) []byte {
	if value == nil {
		return appendLength(buf, nullField)
	}
	return appendField(buf, value)
}

// cutField splits the first field off encoded fields.
func cutField(fields []byte) (length int, value, rest []byte) {
	length, rest = int(int32(binary.BigEndian.Uint32(fields))), fields[lengthSize:]
	size := max(length, textField(length), 0)
	return length, rest[:size], rest[size:]
}

// Chunks are shared by all loads, so that an idle one holds no buffers.
var chunkPool = sync.Pool{New: func() any { return new(Chunk) }}

// maxPooledBytes keeps one huge message from pinning its buffer for ever.
const maxPooledBytes = 8 << 20

// NewChunk returns an empty chunk for the layout's rows.
func (l *Layout) NewChunk() *Chunk {
	c := chunkPool.Get().(*Chunk)
	if cap(c.Rows) == 0 { // growing by steps would leave several times its size as garbage
		c.Rows, c.data = make([]Row, 0, l.lastRows+l.lastRows/16), make([]byte, 0, l.lastBytes+l.lastBytes/16)
	}
	c.forms = make([]fieldForms, len(l.slots))
	for i := range l.slots {
		if s := &l.slots[i]; s.whenAbsentForm == someDefault && s.column != nil && !s.column.insertable {
			c.forms[i] = someDefault // not named even when there are no rows
		}
	}
	return c
}

// Recycle ends the chunk's use.
func (c *Chunk) Recycle() {
	if cap(c.data) <= maxPooledBytes {
		clear(c.Rows)
		*c = Chunk{Rows: c.Rows[:0], data: c.data[:0], ids: c.ids[:0], buffers: c.buffers}
		chunkPool.Put(c)
	}
}

// Size returns about how much memory the chunk takes, its messages aside.
func (c *Chunk) Size() int {
	return len(c.data) + c.reasons + len(c.Rows)*int(unsafe.Sizeof(Row{}))
}

// Reject adds a record that cannot be loaded, or a message that did not reach the parser.
func (c *Chunk) Reject(stage Stage, origin *Origin, cause error) {
	refusal := newRefusal(stage, cause)
	c.reasons += 3 * len(refusal.Reason) // its cause holds copies
	c.Rows = append(c.Rows, Row{Origin: *origin, Refusal: refusal})
}

// Skip adds a record, or a message without one, that a rule skips.
func (c *Chunk) Skip(origin *Origin) {
	c.Rows = append(c.Rows, Row{Origin: *origin})
}

// MessageStart returns the first row from i on that begins a message, or else
// the number of rows.
func (c *Chunk) MessageStart(i int) int {
	for i < len(c.Rows) && (c.Rows[i].Ordinal > 1 || c.EndsMidRecord(i)) {
		i++
	}
	return min(i, len(c.Rows))
}

// messageBoundary returns the last start of a message in (from, end], or else the next after it.
func (c *Chunk) messageBoundary(from, end int) int {
	for i := end; i > from; i-- {
		if i == len(c.Rows) || c.Rows[i].Ordinal <= 1 && !c.EndsMidRecord(i) {
			return i
		}
	}
	return c.MessageStart(end)
}

// EndsMidRecord reports whether the first n rows end with the first half of an
// update, which must be written together with the second.
func (c *Chunk) EndsMidRecord(n int) bool {
	return n > 0 && c.Rows[n-1].Op == record.Supersede
}

func (c *Chunk) hasText() bool {
	return slices.ContainsFunc(c.forms, func(f fieldForms) bool { return f&someText != 0 })
}

// loadable appends to rows the numbers of the loadable rows in [from, to).
func (c *Chunk) loadable(rows []int, from, to int) []int {
	for i := from; i < to; i++ {
		if c.Rows[i].Loadable() {
			rows = append(rows, i)
		}
	}
	return rows
}

// fields returns a row's encoded fields, without their count.
func (c *Chunk) fields(row int) []byte {
	return c.data[c.Rows[row].start+2 : c.Rows[row].end]
}

// leavesOut reports whether no row has the slot's key, so that its column can
// be left to its default by not naming it.
func (c *Chunk) leavesOut(slot int) bool {
	return c.forms[slot] == someDefault
}
