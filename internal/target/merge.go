package target

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// changeColumns lead the named table of a keyed load.
const changeColumns = `vkconf_row integer, vkconf_op smallint, vkconf_absent bytea,
	vkconf_topic text, vkconf_partition integer, vkconf_offset bigint`

// merge applies staged rows by their keys, with the result of applying them one
// at a time, and returns those that were older than the stored row.
func (w *Writer) merge(ctx context.Context, c *Chunk, rows []int) (outdated []int, err error) {
	if err := w.nameChanges(ctx, c, rows); err != nil {
		return nil, err
	}
	rounds, oneByOne, err := w.order(ctx, c, rows)
	if err != nil {
		return nil, err
	}
	for _, round := range rounds {
		if _, err := w.execOne(ctx, w.applyChanges(c, round, among("vkconf_row", round))); err != nil {
			return nil, err
		}
	}
	if len(oneByOne) > 0 {
		w.singly += len(oneByOne)
		loop := fmt.Sprintf(eachChange, w.named.name, among("vkconf_row", oneByOne), w.applyChanges(c, oneByOne, probedRow))
		if _, err := w.execOne(ctx, "DO "+pg.Literal(loop)); err != nil {
			return nil, err
		}
	}
	found, _ := w.tx.Query(ctx, "DELETE FROM "+findings.name+" RETURNING numbers[1]")
	return pgx.CollectRows(found, pgx.RowTo[int])
}

const eachChange = `
#variable_conflict use_column
DECLARE
	vkconf_case record;
BEGIN
	FOR vkconf_case IN SELECT ctid AS place FROM %s WHERE %s ORDER BY vkconf_row LOOP
		%s;
	END LOOP;
END`

// nameChanges fills the named table from the stage. Of a deletion, only the key is computed.
func (w *Writer) nameChanges(ctx context.Context, c *Chunk, rows []int) error {
	for _, op := range []record.Op{record.Insert, record.Delete, record.Supersede, record.Truncate} {
		alike := c.withOp(rows, op)
		if len(alike) == 0 && op != record.Insert {
			continue
		}
		values := []string{"vkconf_row", fmt.Sprint(op), "vkconf_absent", "vkconf_topic", "vkconf_partition", "vkconf_offset"}
		for _, v := range w.namedValues() {
			isSlot := v.sql == pg.Name(v.name)
			if op != record.Insert && !isSlot && (op == record.Truncate || !slices.Contains(w.method.Key, v.name)) {
				v.sql = "NULL"
			}
			values = append(values, v.sql)
		}
		insert := fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", w.named.name, commaList(values), w.parsedRows(c, among("n", alike)))
		if _, err := w.execOne(ctx, insert); err != nil {
			return err
		}
		if op == record.Supersede {
			// The row as it was before an update is a deletion only if the key has changed.
			_, err := w.execOne(ctx, fmt.Sprintf(`
				DELETE FROM %[1]s AS before WHERE vkconf_op = %d AND NOT EXISTS (
					SELECT FROM %[1]s AS after WHERE after.vkconf_row = before.vkconf_row + 1 AND (%[3]s) <> (%s))`,
				w.named.name, op, w.keyOf("before"), w.keyOf("after")))
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// keyOf lists the key's columns in a relation.
func (l *Layout) keyOf(relation string) string {
	columns := make([]string, len(l.method.Key))
	for i, name := range l.method.Key {
		columns[i] = relation + "." + pg.Name(name)
	}
	return commaList(columns)
}
