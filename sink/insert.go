package sink

import (
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// staged returns the stage's rows that meet a condition, in order.
func (l *Layout) staged(condition string) string {
	return fmt.Sprintf("(SELECT * FROM %s WHERE %s ORDER BY n)", l.stage.name, condition)
}

func (l *Layout) parsedRows(c *Chunk, condition string) string {
	return l.parsed(c, l.staged(condition))
}

// parsed returns a relation of some staged rows: their number as vkconf_row,
// and each slot's final value by its name.
func (l *Layout) parsed(c *Chunk, staged string) string {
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
	return fmt.Sprintf("(SELECT %s FROM %s AS staged) AS parsed", commaList(values), staged)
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

// insertStaged returns the statement that moves some staged rows into the table.
func (l *Layout) insertStaged(c *Chunk, staged string) string {
	var columns, values []string
	for _, s := range l.stored(c) {
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, "("+s.sql+")")
	}
	return l.insertInto(columns, values) + " FROM " + l.parsed(c, staged)
}

// insertInto begins an INSERT ... SELECT. Like COPY, it takes identity values as they come.
func (l *Layout) insertInto(columns, values []string) string {
	into := l.table.sqlName() + " AS stored"
	if len(columns) > 0 {
		into += " (" + commaList(columns) + ")"
	}
	return fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s", into, commaList(values))
}
