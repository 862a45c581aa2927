package sink

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// mayCopyDirect is false if every chunk must be staged.
func (l *Layout) mayCopyDirect() bool {
	return !l.table.needsInsert && len(l.computed) == 0 && !l.method.Keyed && l.method.Where == "" && l.method.Transform == ""
}

// unorderedDefaults vary, but not with the rows before. They are spelt as the server prints them.
var unorderedDefaults = []string{"now()", "CURRENT_TIMESTAMP", "CURRENT_DATE", "LOCALTIMESTAMP", "CURRENT_USER", "gen_random_uuid()"}

// StoresRowsAsSent is true if no expression, condition, rule, policy or default could make a row depend on earlier ones.
// A sequence does: its readers may count on its numbers being committed in order.
func (l *Layout) StoresRowsAsSent() bool {
	return l.mayCopyDirect() && !slices.ContainsFunc(l.table.Columns, func(c Column) bool {
		return c.DefaultVaries() && !slices.Contains(unorderedDefaults, c.defaultSQL)
	})
}

// directColumns returns the columns that a COPY straight into the table names,
// or none if the chunk must be staged.
func (l *Layout) directColumns(c *Chunk) []string {
	if !l.mayCopyDirect() {
		return nil
	}
	var columns []string
	for i, s := range l.slots {
		switch {
		case l.omits(c, i):
		case s.column == nil || !s.binary || c.forms[i]&(someDefault|someText) != 0:
			return nil
		default:
			columns = append(columns, pg.Name(s.name))
		}
	}
	return columns
}

// omits reports whether a direct COPY does without a slot. It needs no filler, unless the server must check its text.
func (l *Layout) omits(c *Chunk, slot int) bool {
	return c.leavesOut(slot) || l.slots[slot].column == nil && !l.hasText(c, slot)
}

// copyDirect sends rows straight into the table.
func copyDirect(ctx context.Context, w *Writer, c *Chunk, rows []int) (outcome, error) {
	columns := w.directColumns(c)
	counted, err := w.copyIn(ctx, fmt.Sprintf("%s (%s)", w.table.sqlName(), commaList(columns)), w.copyData(c, rows, columns))
	return outcome{diverted: int64(len(rows)) - counted}, err
}

func (w *Writer) copyData(c *Chunk, rows []int, columns []string) []byte {
	if len(columns) == len(w.slots) && c.adjoin(rows) {
		return c.data[c.Rows[rows[0]].start:c.Rows[rows[len(rows)-1]].end]
	}
	data := w.scratch[:0]
	for _, row := range rows {
		data = binary.BigEndian.AppendUint16(data, uint16(len(columns)))
		fields := c.fields(row)
		for i := range w.slots {
			_, _, rest := cutField(fields)
			if !w.omits(c, i) {
				data = append(data, fields[:len(fields)-len(rest)]...)
			}
			fields = rest
		}
	}
	w.scratch = data
	return data
}

// adjoin reports whether there are rows, and nothing lies between their bytes.
func (c *Chunk) adjoin(rows []int) bool {
	for i := 1; i < len(rows); i++ {
		if c.Rows[rows[i-1]].end != c.Rows[rows[i]].start {
			return false
		}
	}
	return len(rows) > 0
}

func (w *Writer) copyIn(ctx context.Context, into string, rows []byte) (int64, error) {
	conn := w.tx.Conn().PgConn()
	data := io.MultiReader(strings.NewReader(copyHeader), bytes.NewReader(rows), strings.NewReader(copyTrailer))
	tag, err := conn.CopyFrom(ctx, data, "COPY "+into+" FROM STDIN (FORMAT binary)")
	return tag.RowsAffected(), err
}
