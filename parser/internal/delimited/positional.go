package delimited

import (
	"bytes"
	"context"
	"slices"
	"unicode/utf8"

	"github.com/vkconf/vkconf/parser/record"
)

// positionalDecoder loads fields by position. It halts at a header that has
// the columns' names in another order, since the rows after it would be swapped.
type positionalDecoder struct {
	*flexDecoder
	names []string
	// mayBegin has the bytes that such a header can begin with, which rules out most rows at once.
	mayBegin [256]bool
}

func newPositionalDecoder(flex *flexDecoder) *positionalDecoder {
	d := &positionalDecoder{flexDecoder: flex}
	for _, c := range d.columns {
		d.names = append(d.names, string(c.name))
	}
	for b := range d.mayBegin {
		begins := func(c column) bool { return len(c.name) > 0 && bytes.EqualFold(c.name[:1], []byte{byte(b)}) }
		d.mayBegin[b] = b >= utf8.RuneSelf || b == ' ' || char(b) == d.quote || slices.ContainsFunc(d.columns, begins)
	}
	return d
}

func (d *positionalDecoder) Begin(_ context.Context, message []byte) (err error) {
	d.message, d.rest = message, message
	if d.lines && len(message) > 0 && !d.mayBegin[message[0]] && !char('\n').in(message[:len(message)-1]) {
		return nil
	}
	rowsFirst := false
	for start, found := d.findRecord(); found && err == nil; start, found = d.findRecord() {
		if d.mayBegin[d.rest[start]] && d.reordersColumns(start) {
			listed, _, _ := d.readNames(start)
			err = newHeaderError(d.names, listed, rowsFirst)
		}
		d.rest, rowsFirst = d.rest[d.skipRecord(start):], true
	}
	d.rest = message
	return err
}

// reordersColumns reports whether the record at i has only columns' names, and two or more of them out of place.
func (d *positionalDecoder) reordersColumns(i int) bool {
	d.text = d.text[:0]
	var cell record.Value
	moved, previous := 0, -1
	for place, more := 0, true; more; place++ {
		i, more, _ = d.field(i, &d.dialect, &cell)
		at := slices.IndexFunc(d.columns, func(c column) bool { return bytes.EqualFold(c.name, cell.Bytes) })
		if at < 0 || at == previous {
			return false
		}
		if previous = at; at != place {
			moved++
		}
	}
	return moved > 1
}
