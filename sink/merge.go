package sink

import (
	"context"
	"errors"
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
// at a time.
func (w *Writer) merge(ctx context.Context, c *Chunk, rows []int, result *sent) error {
	if err := w.nameChanges(ctx, c, rows, result.filtered); err != nil {
		return err
	}
	rounds, rest, err := w.order(ctx, c, rows)
	if err != nil {
		return err
	}
	if w.rowByRow = len(rest) >= rowByRowRange/2; len(rest) > 2*rowByRowRange {
		return errRangeTooLong
	}
	for _, round := range rounds {
		if _, err := w.execOne(ctx, w.applyChanges(c, round, among("vkconf_row", round))); err != nil {
			return err
		}
	}
	if len(rest) > 0 {
		w.appliedRowByRow += len(rest)
		loop := fmt.Sprintf(eachChange, w.named.name, among("vkconf_row", rest), w.applyChanges(c, rest, probedRow))
		if _, err := w.execOne(ctx, "DO "+pg.Literal(loop)); err != nil {
			return err
		}
	}
	found, _ := w.tx.Query(ctx, "DELETE FROM "+findings.name+" RETURNING numbers[1], code IS NOT NULL")
	var row int
	var denied bool
	_, err = pgx.ForEachRow(found, []any{&row, &denied}, func() error {
		if denied {
			result.denied = append(result.denied, row)
		} else {
			result.outdated = append(result.outdated, row)
		}
		return nil
	})
	return err
}

var errRangeTooLong = errors.New("too many changes must be applied row by row; a shorter range is needed")

const eachChange = `
#variable_conflict use_column
DECLARE
	vkconf_case record;
BEGIN
	FOR vkconf_case IN SELECT ctid AS place FROM %s WHERE %s ORDER BY vkconf_row LOOP
		%s;
	END LOOP;
END`

// nameChanges fills the named table from the stage.
func (w *Writer) nameChanges(ctx context.Context, c *Chunk, rows, filtered []int) error {
	for _, op := range []record.Op{record.Insert, record.Delete, record.Supersede, record.Truncate} {
		if err := w.name(ctx, c, op, c.withOp(rows, op)); err != nil {
			return err
		}
	}
	if len(c.withOp(rows, record.Supersede)) == 0 {
		return nil
	}
	// The row as it was before an update is a deletion only if the key has
	// changed, and then also if the new row fails the condition.
	if err := w.name(ctx, c, onlyCompared, slices.DeleteFunc(slices.Clone(filtered), func(row int) bool { return !c.EndsMidRecord(row) })); err != nil {
		return err
	}
	_, err := w.execOne(ctx, fmt.Sprintf(`
		DELETE FROM %[1]s AS before WHERE vkconf_op = %d OR vkconf_op = %d AND NOT EXISTS (
			SELECT FROM %[1]s AS after WHERE after.vkconf_row = before.vkconf_row + 1 AND (%[4]s) <> (%s))`,
		w.named.name, onlyCompared, record.Supersede, w.keyOf("before"), w.keyOf("after")))
	return err
}

// onlyCompared marks a named row that is there just for its key.
const onlyCompared record.Op = 255

// name adds rows to the named table. Of any but an upsert, only the key is computed.
func (w *Writer) name(ctx context.Context, c *Chunk, op record.Op, rows []int) error {
	if len(rows) == 0 && op != record.Insert {
		return nil
	}
	values := []string{"vkconf_row", fmt.Sprint(op), "vkconf_absent", "vkconf_topic", "vkconf_partition", "vkconf_offset"}
	for _, v := range w.namedValues() {
		isSlot := v.sql == pg.Name(v.name)
		if op != record.Insert && !isSlot && (op == record.Truncate || !slices.Contains(w.method.Key, v.name)) {
			v.sql = "NULL"
		}
		values = append(values, v.sql)
	}
	_, err := w.execOne(ctx, fmt.Sprintf("INSERT INTO %s SELECT %s FROM %s", w.named.name, commaList(values), w.parsedRows(c, among("n", rows))))
	return err
}

// matches is true where the relations stored and change have the same key.
func (l *Layout) matches() string {
	return fmt.Sprintf("(%s) = (%s)", l.keyOf("stored"), l.keyOf("change"))
}

// keyOf lists the key's columns in a relation.
func (l *Layout) keyOf(relation string) string {
	columns := make([]string, len(l.method.Key))
	for i, name := range l.method.Key {
		columns[i] = relation + "." + pg.Name(name)
	}
	return commaList(columns)
}
