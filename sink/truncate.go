package sink

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/pg"
)

// truncate deletes every row, or holds it. A replay never does: it is older than some of them.
func (w *Writer) truncate(ctx context.Context, c *Chunk, row int, result *outcome) error {
	if w.method.Replay != nil {
		result.outdated = append(result.outdated, row)
		return nil
	}
	d, table, r := w.method.Deletions, w.table.sqlName()+" AS stored", &c.Rows[row]
	origin := fmt.Sprintf("%s, %d, %d", pg.Literal(r.Run.Topic), r.Run.Partition, r.Message.Offset)
	statements := []string{"DELETE FROM " + table}
	if w.holds() {
		if err := w.define(ctx, w.keyJSON); err != nil {
			return err
		}
		var columns []string
		for _, name := range w.method.Key {
			columns = append(columns, pg.Name(name))
		}
		key := w.jsonKey(func(place int) string { return "stored." + columns[place] })
		statements[0] = d.note(key+", "+origin+", true, NULL", fmt.Sprintf(" FROM (SELECT %s FROM %s OFFSET 0) AS stored", commaList(columns), table))
	} else if w.table.rowSecurity {
		statements = append(statements, "DO "+pg.Literal(fmt.Sprintf("BEGIN IF EXISTS (SELECT FROM %s) THEN RAISE SQLSTATE '%s'; END IF; END", table, deniedState)))
	}
	if d != nil {
		statements = append(statements, d.note(everyKey+", "+origin+", false, NULL", ""))
	}
	for _, statement := range statements {
		if err := w.exec(ctx, statement); err != nil {
			return err
		}
	}
	return w.closeHistory(ctx, c.timeOf(row))
}
