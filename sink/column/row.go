package column

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// Column is an encoder, with what [AppendBinary] needs to do the commonest values without a call.
type Column struct {
	Encode Encoder
	inline inline
	limit  int // of a text, in characters
}

// inline is a type whose usual values AppendBinary writes itself.
type inline uint8

const (
	viaEncoder inline = iota
	neverBinary
	inlineInt4
	inlineInt8
	inlineText
)

// NewColumn is [New] with a function that is called once for each key
// that a composite type has no field for. The path starts within the column, as
// in address.zip, and has no array indexes. It reports 1,000 keys at most.
func NewColumn(t *Type, rules record.Rules, format string, leftOut func(path string)) (c Column, err error) {
	c.Encode, err = newReporting(t, rules, format, leftOut)
	switch {
	case !HasBinary(t):
		c.inline = neverBinary
	case t.OID == pgtype.TextOID, t.OID == pgtype.VarcharOID, t.OID == pgtype.BPCharOID:
		c.inline, c.limit = inlineText, lengthLimit(t)
	case rules.Changes: // whose numbers may mean something else
	case t.OID == pgtype.Int4OID:
		c.inline = inlineInt4
	case t.OID == pgtype.Int8OID:
		c.inline = inlineInt8
	}
	return c, err
}

// AppendBinary appends values as the fields of a binary COPY, and returns how many. It stops
// before one that is absent, or whose encoder does anything but write it unaltered in binary.
func AppendBinary(buf []byte, columns []Column, values []record.Value) (out []byte, count int) {
	const lengthSize, room = 4, 4 + 8
	order := binary.BigEndian
	columns = columns[:len(values)]
	for i := range values {
		c, v, at := &columns[i], &values[i], len(buf)
		buf = slices.Grow(buf, room)
		field := (*[room]byte)(buf[at : at+room])
		switch c.inline {
		case inlineText:
			if text := v.Bytes; hasText(v.Kind) && len(text) <= c.limit && isPlain(text) {
				order.PutUint32(field[:], uint32(len(text)))
				buf = append(buf[:at+lengthSize], text...)
				continue
			}
		case inlineInt4, inlineInt8:
			n, ok := v.Int, v.Kind == record.Int
			if hasText(v.Kind) {
				n, ok = shortNatural(v.Bytes)
			}
			if ok && c.inline == inlineInt8 {
				order.PutUint32(field[:], 8)
				order.PutUint64(field[lengthSize:], uint64(n))
				buf = buf[:at+lengthSize+8]
				continue
			} else if ok && n == int64(int32(n)) {
				order.PutUint64(field[:], 4<<32|uint64(uint32(n)))
				buf = buf[:at+lengthSize+4]
				continue
			}
		case neverBinary:
			return buf, i
		case viaEncoder:
		}

		switch v.Kind {
		case record.Absent:
			return buf, i
		case record.Null:
			buf = order.AppendUint32(buf, math.MaxUint32)
		default:
			encoded, outcome, err := c.Encode(buf[:at+lengthSize], v)
			if buf = encoded; outcome != Binary || err != nil {
				return buf[:at], i
			}
			order.PutUint32(buf[at:], uint32(len(buf)-at-lengthSize))
		}
	}
	return buf, len(values)
}
