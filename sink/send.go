package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// sent is what became of rows that the server took. It counts only once the savepoint is released.
type sent struct {
	diverted int64
	// filtered failed the condition; outdated were older than what is stored;
	// denied met a stored row that row-level security lets nobody change.
	filtered, outdated, denied []int
}

// emptyScratch readies the temporary tables that sending a chunk's rows takes.
func (w *Writer) emptyScratch(ctx context.Context, c *Chunk) error {
	switch {
	case w.directColumns(c) != nil:
		return nil
	case w.method.Keyed:
		if err := w.define(ctx, w.keyJSON); err != nil {
			return err
		}
		return w.empty(ctx, w.stage, w.named, findings)
	case w.method.Transform != "":
		return w.empty(ctx, w.stage, w.named)
	default:
		return w.empty(ctx, w.stage)
	}
}

// send writes rows into the table the shortest way.
func (w *Writer) send(ctx context.Context, c *Chunk, rows []int) (result sent, err error) {
	if columns := w.directColumns(c); columns != nil {
		counted, err := w.copyDirect(ctx, c, rows, columns)
		return sent{diverted: int64(len(rows)) - counted}, err
	}
	if err := w.copyToStage(ctx, c, rows); err != nil {
		return result, err
	}
	if w.method.Where != "" {
		if result.filtered, err = w.filter(ctx, c, rows); err != nil {
			return result, err
		}
		rows = without(rows, result.filtered)
	}

	switch {
	case w.method.Keyed:
		err = w.merge(ctx, c, rows, &result)
	case w.method.Transform != "":
		err = w.transform(ctx, c, rows)
	default:
		var counted int64
		counted, err = w.execOne(ctx, w.insertStaged(c, w.staged(among("n", rows))))
		result.diverted = max(0, int64(len(rows))-counted)
	}
	return result, err
}

// filter returns the staged rows that fail the condition. It does not apply to
// deletions, which hold nothing but a key.
func (w *Writer) filter(ctx context.Context, c *Chunk, rows []int) ([]int, error) {
	found, _ := w.tx.Query(ctx, fmt.Sprintf("SELECT vkconf_row FROM %s WHERE (%s) IS NOT TRUE ORDER BY 1",
		w.parsedRows(c, among("n", c.withOp(rows, record.Insert))), w.method.Where))
	return pgx.CollectRows(found, pgx.RowTo[int])
}

var (
	superseded = &Refusal{Code: fault.Superseded, Reason: "superseded: its key has since been deleted, or the stored row is not known to be older"}
	denied     = &Refusal{Code: fault.RowSecurity, Reason: "row-level security has no policy that lets the stored row be changed", SQLState: pgerrcode.InsufficientPrivilege}
)

func (w *Writer) settle(c *Chunk, result sent) {
	w.Diverted += result.diverted
	for _, row := range slices.Concat(result.filtered, result.outdated) {
		c.Rows[row].end = c.Rows[row].start
		w.Skipped++
	}
	for _, row := range result.denied {
		c.Rows[row].Refusal = denied
	}
	if w.method.Replay {
		for _, row := range result.outdated {
			c.Rows[row].Refusal = superseded
		}
	}
}

// execOne runs SQL that holds a user's expressions. The extended protocol
// makes sure that it is one statement.
func (w *Writer) execOne(ctx context.Context, sql string) (int64, error) {
	tag, err := w.tx.Conn().PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return tag.RowsAffected(), err
}

// among returns the condition that a column holds one of the row numbers. A
// bitmap costs the same for each row, where a list would be searched.
func among(column string, rows []int) string {
	if len(rows) == 0 {
		return column + " < 0" // not false, so that the statement is still planned in full
	}
	first, last := slices.Min(rows), slices.Max(rows)
	bitmap := make([]byte, (last-first)/8+1)
	for _, row := range rows {
		bitmap[(row-first)/8] |= 1 << ((row - first) % 8)
	}
	return fmt.Sprintf(`CASE WHEN %[1]s BETWEEN %d AND %d THEN get_bit(E'\\x%x'::bytea, %[1]s - %[2]d) = 1 END`, column, first, last, bitmap)
}

// without returns the rows that are not among the sorted others.
func without(rows, others []int) []int {
	return slices.DeleteFunc(slices.Clone(rows), func(row int) bool {
		_, found := slices.BinarySearch(others, row)
		return found
	})
}
