package target

import (
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// parsedRows returns a relation of the staged rows that meet a condition, in
// order: their number as vkconf_row, and each slot's final value by its name.
func (l *Layout) parsedRows(c *Chunk, condition string) string {
	values := []string{"n AS vkconf_row"}
	if l.method.Keyed {
		values = append(values, "absent AS vkconf_absent", "vkconf_topic", "vkconf_partition", "vkconf_offset")
	}
	for i, s := range l.slots {
		value := fmt.Sprintf("v%d", i)
		switch {
		case !s.binary:
			value = s.typ.fromText(value)
		case c.forms[i]&someText != 0:
			value = fmt.Sprintf("coalesce(%s, %s)", value, s.typ.fromText(l.stagedText(c, i)))
		}
		if c.forms[i]&someDefault != 0 && !c.leavesOut(i) && !l.method.Keyed {
			value = fmt.Sprintf("CASE get_bit(absent, %d) WHEN 1 THEN %s ELSE %s END", i, s.column.defaultValue(), value)
		}
		values = append(values, value+" AS "+pg.Name(s.name))
	}
	return fmt.Sprintf("(SELECT %s FROM (SELECT * FROM %s WHERE %s ORDER BY n) AS staged) AS parsed",
		commaList(values), l.stage.name, condition)
}

// stored returns the columns that a chunk fills, with their values as SQL over parsedRows.
func (l *Layout) stored(c *Chunk) []computed {
	var stored []computed
	for i, s := range l.slots {
		if s.column != nil && !c.leavesOut(i) {
			stored = append(stored, computed{s.column, pg.Name(s.name)})
		}
	}
	return append(stored, l.computed...)
}

// insertStaged returns the statement that moves the staged rows that meet a
// condition into the table.
func (l *Layout) insertStaged(c *Chunk, condition string) string {
	var columns, values []string
	for _, s := range l.stored(c) {
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, "("+s.sql+")")
	}
	return l.insertInto(columns, values) + " FROM " + l.parsedRows(c, condition)
}

// insertInto begins an INSERT ... SELECT. Like COPY, it takes identity values as they come.
func (l *Layout) insertInto(columns, values []string) string {
	into := l.table.sqlName() + " AS stored"
	if len(columns) > 0 {
		into += " (" + commaList(columns) + ")"
	}
	return fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s", into, commaList(values))
}
