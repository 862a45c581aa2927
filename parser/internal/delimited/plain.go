package delimited

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// splitPlain is a faster split for the usual record: one line of at least a word, with no quote,
// no escape and the right number of fields. It declines any other.
func (d *decoder) splitPlain(start int, values []record.Value) (end int, ok bool) {
	if !d.uniform || !d.lines || len(d.columns) == 0 {
		return 0, false
	}
	line := d.rest[start:]
	if i := bytes.IndexByte(line, '\n'); i >= 0 {
		line = line[:i]
	}
	line = bytes.TrimSuffix(line, []byte{'\r'})
	if len(line) < 8 || d.escape.in(line) || d.quote.in(line) {
		return 0, false
	}
	if d.ends = slices.Grow(d.ends[:0], len(d.columns))[:len(d.columns)]; findDelimiters(d.ends, line, byte(d.delimiter)) != len(d.ends)-1 {
		return 0, false
	}
	d.ends[len(d.ends)-1] = len(line)
	from, columns := 0, d.columns[:len(d.ends)]
	for n, to := range d.ends {
		v, field := &values[columns[n].slot], line[from:to]
		if from = to + 1; d.trim != none || len(field) == len(d.null) {
			d.setBare(v, d.trim.off(field))
		} else {
			v.Kind, v.Bytes, v.Unit, v.Scale, v.Int = record.Text, field, record.NoUnit, 0, 0
		}
	}
	return start + len(line), true
}

// findDelimiters fills places, or as many of them as the line has delimiters for, and returns
// how many. It takes a word at a time; the last one overlaps the one before.
func findDelimiters(places []int, line []byte, delimiter byte) (count int) {
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	for i, last := 0, len(line)-8; i < len(line); i += 8 {
		from := min(i, last)
		differs := binary.LittleEndian.Uint64(line[from:]) ^ uint64(delimiter)*ones
		for found := ^(differs&lows + lows | differs | lows) >> (8 * (i - from) & 63); found != 0; found &= found - 1 {
			if count == len(places) {
				return count
			}
			places[count] = i + bits.TrailingZeros64(found)/8
			count++
		}
	}
	return count
}
