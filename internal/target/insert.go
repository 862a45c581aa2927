package target

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// parsedRows returns a relation of the staged rows that meet a condition, in
// order: their number as vkconf_row, and each slot's final value by its name.
func (l *Layout) parsedRows(c *Chunk, condition string) string {
	values := []string{"n AS vkconf_row"}
	for i, s := range l.slots {
		value := fmt.Sprintf("v%d", i)
		switch {
		case !s.binary:
			value = s.typ.fromText(value)
		case c.forms[i]&someText != 0:
			value = fmt.Sprintf("coalesce(%s, %s)", value, s.typ.fromText(l.stagedText(c, i)))
		}
		if c.forms[i]&someDefault != 0 && !c.leavesOut(i) {
			value = fmt.Sprintf("CASE get_bit(defaults, %d) WHEN 1 THEN %s ELSE %s END", i, s.defaultSQL(), value)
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
// condition into the table. Like COPY, it takes identity values as they come.
func (l *Layout) insertStaged(c *Chunk, condition string) string {
	var columns, values []string
	for _, s := range l.stored(c) {
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, "("+s.sql+")")
	}
	into := l.table.sqlName()
	if len(columns) > 0 {
		into += " (" + commaList(columns) + ")"
	}
	return fmt.Sprintf("INSERT INTO %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s", into, commaList(values), l.parsedRows(c, condition))
}

// send writes rows into the table the shortest way, and returns how many the
// server counted. If the chunk is staged, the stage must be empty.
func (w *Writer) send(ctx context.Context, c *Chunk, rows []int) (int64, error) {
	if columns := w.directColumns(c); columns != nil {
		return w.copyDirect(ctx, c, rows, columns)
	}
	if err := w.copyToStage(ctx, c, rows); err != nil {
		return 0, err
	}
	return w.execOne(ctx, w.insertStaged(c, "true"))
}

// execOne runs SQL that holds a user's expressions. The extended protocol
// makes sure that it is one statement.
func (w *Writer) execOne(ctx context.Context, sql string) (int64, error) {
	tag, err := w.tx.Conn().PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return tag.RowsAffected(), err
}
