package sink

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// rowColumns are what a chunk's rows are staged as:
//
//	vkconf_op      what the record asks for
//	vkconf_absent  a bit for each slot, set where the record had no key
//	v<slot>        the slot's binary value, if it has a binary form
//	t<slot>        the text that is sent in its place, if any row has one
func (l *Layout) rowColumns(c *Chunk) []stageColumn {
	columns := []stageColumn{{"vkconf_op", integerType}, {"vkconf_absent", byteaType}}
	for i, s := range l.slots {
		if s.binary {
			columns = append(columns, stageColumn{fmt.Sprint("v", i), s.typ})
		}
		if l.hasText(c, i) {
			columns = append(columns, stageColumn{fmt.Sprint("t", i), textType})
		}
	}
	return columns
}

// stageRows sends some of a chunk's rows as they were encoded.
func (w *Writer) stageRows(ctx context.Context, c *Chunk, rows []int) (relation, error) {
	s := w.newStage("rows", w.rowColumns(c)...)
	s.ordered = true
	absent := make([]byte, (len(w.slots)+7)/8)
	for _, row := range rows {
		s.addRow(row)
		s.addInteger(int(c.Rows[row].Op))
		s.addValue(absent)
		absentAt, fields := len(s.data)-len(absent), c.fields(row)
		for i := range w.slots {
			length, value, rest := cutField(fields)
			fields = rest
			var binary, text []byte
			switch {
			case length >= 0:
				binary = value
			case length == defaultField, length == unavailableField:
				s.data[absentAt+i/8] |= 1 << (i % 8)
			case length != nullField && !c.nulled[cell{row, i}]:
				text = value
			}
			if w.slots[i].binary {
				s.addValue(binary)
			}
			if w.hasText(c, i) {
				s.addValue(text)
			}
		}
	}
	return w.send(ctx, s)
}

func (l *Layout) hasText(c *Chunk, slot int) bool {
	return !l.slots[slot].binary || c.forms[slot]&someText != 0
}

// parsed returns a relation of staged rows, with each slot's final value by its name.
func (l *Layout) parsed(c *Chunk, staged string) string {
	values := []string{"vkconf_row", "vkconf_op"}
	for i, s := range l.slots {
		value := fmt.Sprint("v", i)
		switch converted := s.typ.fromText(fmt.Sprint("t", i)); {
		case !s.binary:
			value = converted
		case l.hasText(c, i):
			value = fmt.Sprintf("coalesce(%s, %s)", value, converted)
		}
		if c.forms[i]&someDefault != 0 && !c.leavesOut(i) && !l.method.Keyed {
			value = fmt.Sprintf("CASE get_bit(vkconf_absent, %d) WHEN 1 THEN %s ELSE %s END", i, s.column.defaultValue(), value)
		}
		values = append(values, value+" AS "+pg.Name(s.name))
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS staged) AS parsed", commaList(values), staged)
}

// stored returns the columns that a chunk fills, with their values as SQL over parsed.
func (l *Layout) stored(c *Chunk) []computed {
	var stored []computed
	for i, s := range l.slots {
		if s.column != nil && !c.leavesOut(i) {
			stored = append(stored, computed{column: s.column, sql: pg.Name(s.name), slots: []int{i}})
		}
	}
	return append(stored, l.computed...)
}

// stagePassing stages those of some rows that meet the load's condition, and returns the others.
func (w *Writer) stagePassing(ctx context.Context, c *Chunk, rows []int) (staged relation, filtered []int, err error) {
	if staged, err = w.stageRows(ctx, c, rows); err != nil || w.method.Where == "" {
		return staged, nil, err
	}
	filtered, err = w.numbers(ctx, fmt.Sprintf("SELECT vkconf_row FROM %s WHERE (%s) IS NOT TRUE ORDER BY 1", w.parsed(c, staged.sql), w.method.Where), staged)
	if len(filtered) > 0 {
		// OFFSET keeps the statement's expressions from being tried on the rows left out.
		staged.sql = fmt.Sprintf("(SELECT * FROM %s AS staged WHERE %s IS NOT TRUE OFFSET 0)", staged.sql, among(filtered))
	}
	return staged, filtered, err
}

// among returns the condition that vkconf_row is one of some sorted numbers. A
// bitmap costs the same for each row, where a list would be searched.
func among(rows []int) string {
	first, last := rows[0], rows[len(rows)-1]
	bitmap := make([]byte, (last-first)/8+1)
	for _, row := range rows {
		bitmap[(row-first)/8] |= 1 << ((row - first) % 8)
	}
	return fmt.Sprintf(`CASE WHEN vkconf_row BETWEEN %d AND %d THEN get_bit(E'\\x%x'::bytea, vkconf_row - %[1]d) = 1 END`, first, last, bitmap)
}
