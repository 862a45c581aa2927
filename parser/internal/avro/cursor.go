package avro

import (
	"encoding/binary"
	"math/bits"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Nulls and empty records take no bytes, so a few bytes could ask for endless
// work. Each field and item therefore spends from a budget that the data earns.
const (
	baseBudget    = 1 << 16
	budgetPerByte = 64
)

var (
	errCutOff   = fault.InvalidAvro.New("the data is cut off")
	errOverflow = fault.InvalidAvro.New("a number is too large for its type")
	errNegative = fault.InvalidAvro.New("a length is negative")
	errTooMany  = fault.TooLarge.Errorf("it has more values than the limit of %d for each byte", budgetPerByte)
)

// cursor reads Avro's binary encoding. After an error every read gives zero, so
// only loops need check for one.
type cursor struct {
	data   []byte
	at     int
	budget int
	err    error
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.err = err
	}
	c.at = len(c.data)
}

func (c *cursor) rest() []byte { return c.data[c.at:] }

// finish fails unless all of the data has been read.
func (c *cursor) finish() {
	if left := len(c.rest()); left > 0 {
		c.fail(fault.InvalidAvro.Errorf("%d of its %d bytes are left over", left, len(c.data)))
	}
}

const continuationBits = 0x8080808080808080

// varintSize returns the size of the varint that a word begins with, or 9 if it is longer than the word.
func varintSize(word uint64) int { return bits.TrailingZeros64(^word&continuationBits)/8 + 1 }

// varintValue reads that varint, with no branch that depends on its size.
func varintValue(word uint64) uint64 {
	lasts := ^word & continuationBits
	word &= lasts ^ (lasts - 1)
	word = word&0x007f007f007f007f | word&0x7f007f007f007f00>>1
	word = word&0x00003fff00003fff | word&0x3fff00003fff0000>>2
	return word&0x000000000fffffff | word&0x0fffffff00000000>>4
}

func unzigzag(n uint64) int64 { return int64(n>>1) ^ -int64(n&1) }

func (c *cursor) long() int64 {
	if c.at+8 <= len(c.data) {
		word := binary.LittleEndian.Uint64(c.data[c.at : c.at+8])
		if size := varintSize(word); size <= 8 {
			c.at += size
			return unzigzag(varintValue(word))
		}
	}
	n, size := binary.Varint(c.rest())
	switch {
	case size == 0:
		c.fail(errCutOff)
	case size < 0:
		c.fail(errOverflow)
	default:
		c.at += size
	}
	return n
}

func (c *cursor) int() int64 {
	n := c.long()
	if n != int64(int32(n)) {
		c.fail(errOverflow)
	}
	return n
}

func (c *cursor) take(size int64) []byte {
	if size < 0 {
		c.fail(errNegative)
		return nil
	}
	if size > int64(len(c.data)-c.at) {
		c.fail(errCutOff)
		return nil
	}
	start := c.at
	c.at += int(size)
	return c.data[start:c.at]
}

func (c *cursor) bytes() []byte { return c.take(c.long()) }

// littleEndian reads a number of 4 or 8 bytes.
func (c *cursor) littleEndian(size int64) uint64 {
	var wide [8]byte
	copy(wide[:], c.take(size))
	return binary.LittleEndian.Uint64(wide[:])
}

// choice reads which of so many branches or symbols is meant.
func (c *cursor) choice(of int, what fault.Public) (index int, ok bool) {
	n := c.long()
	if c.err == nil && uint64(n) >= uint64(of) {
		c.fail(fault.InvalidAvro.Errorf("it asks for %s %d, and the schema has %d", what, n, of))
	}
	return int(n), c.err == nil
}

// nothing stands in for the branch of a union that could not be read.
var nothing = &node{means: record.Value{Kind: record.Null}}

// resolve returns the branch in use if n is a union, and else n.
func (c *cursor) resolve(n *node) *node {
	if n.layout == asUnion {
		n = c.branch(n)
	}
	return n
}

func (c *cursor) branch(union *node) *node {
	if i, ok := c.choice(len(union.branches), "union branch"); ok {
		return union.branches[i]
	}
	return nothing
}

// enter reports whether a record, array or map may be read within depth others.
func (c *cursor) enter(n *node, depth int) bool {
	if depth >= record.MaxDepth {
		c.fail(format.ErrTooDeep)
	}
	return c.spend(len(n.fields))
}

func (c *cursor) spend(values int) bool {
	if c.budget -= values; c.budget < 0 {
		c.fail(errTooMany)
	}
	return c.err == nil
}

// more reports whether an array or a map has another item. They come in
// blocks, and left counts what remains of the current one; it starts at zero.
func (c *cursor) more(left *int64) bool {
	if *left == 0 {
		if *left = c.long(); *left == 0 {
			return false
		}
		if *left < 0 {
			*left = -*left
			c.long() // the block's size in bytes
		}
	}
	*left--
	return c.spend(1)
}

// skip skips a value, and checks all that says where it ends.
func (c *cursor) skip(n *node, depth int) {
	switch n = c.resolve(n); n.layout {
	case asNull, asName, asUnion:
	case asBoolean:
		c.take(1)
	case asInt, asLong, asEnum:
		c.long()
	case asFloat:
		c.take(4)
	case asDouble:
		c.take(8)
	case asBytes, asBigDecimal:
		c.bytes()
	case asVariableDecimal:
		c.long()
		c.bytes()
	case asFixed, asUUID, asDuration:
		c.take(int64(n.size))
	case asRecord:
		for i, ok := 0, c.enter(n, depth); ok && i < len(n.fields); i, ok = i+1, c.err == nil {
			c.skip(n.fields[i].node, depth+1)
		}
	case asArray, asMap:
		for left, ok := int64(0), c.enter(n, depth); ok && c.more(&left); {
			if n.layout == asMap {
				c.bytes()
			}
			c.skip(n.items, depth+1)
		}
	}
}
