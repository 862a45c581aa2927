package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/pg"
)

// appendWrite adds rows to the table, by copyDirect or by insertStaged.
type appendWrite struct {
	add func(ctx context.Context, w *Writer, c *Chunk, rows []int) (outcome, error)
}

func (a appendWrite) rehearse(ctx context.Context, w *Writer, c *Chunk) error {
	_, err := a.add(ctx, w, c, nil)
	return err
}

var errFalsePositive = errors.New("a candidate for rejection can be loaded")

// write, when it screens, adds the rows that are not candidates for rejection. Then it has the
// server refuse each candidate with its own error, so that a wrong guess costs only time.
func (a appendWrite) write(ctx context.Context, w *Writer, c *Chunk, rows []int) (result outcome, err error) {
	var candidates []int
	if c.search.screening {
		if candidates, err = w.findCandidates(ctx, c, rows); err != nil {
			return result, err
		}
	}
	const maxTries = 3
	for try := 0; try < maxTries && len(candidates) > 0; try++ {
		var refused map[int]*pgconn.PgError
		err := w.atomically(ctx, func() (err error) {
			if result, err = a.add(ctx, w, c, without(rows, candidates)); err != nil {
				return err
			}
			if refused, err = w.tryCandidates(ctx, c, candidates); err == nil && len(refused) < len(candidates) {
				return errFalsePositive // and it must load in its turn, not after the others
			}
			return err
		})
		if !errors.Is(err, errFalsePositive) {
			for row, refusal := range refused {
				result.refuse(row, refusalOf(refusal))
			}
			return result, err
		}
		candidates = slices.DeleteFunc(candidates, func(row int) bool { return refused[row] == nil })
	}
	if !c.search.screening {
		return a.add(ctx, w, c, rows)
	}
	err = w.afterTrial(ctx, func() (err error) {
		result, err = a.add(ctx, w, c, rows)
		return err
	})
	return result, err
}

func insertStaged(ctx context.Context, w *Writer, c *Chunk, rows []int) (outcome, error) {
	staged, filtered, err := w.stagePassing(ctx, c, rows)
	if err != nil {
		return outcome{}, err
	}
	var columns, values []string
	for _, s := range w.stored(c) {
		columns, values = append(columns, pg.Name(s.column.Name)), append(values, "("+s.sql+")")
	}
	tag, err := w.run(ctx, fmt.Sprintf("%s SELECT %s FROM %s", w.insertInto(columns), commaList(values), w.parsed(c, staged.sql)), staged, nil)
	return outcome{skipped: filtered, diverted: max(0, int64(len(rows)-len(filtered))-tag.RowsAffected())}, err
}

// insertInto begins an INSERT. Like COPY, it takes identity values as they come.
func (l *Layout) insertInto(columns []string) string {
	into := l.table.sqlName()
	if len(columns) > 0 {
		into += " (" + commaList(columns) + ")"
	}
	return "INSERT INTO " + into + " OVERRIDING SYSTEM VALUE"
}

// without returns the rows that are not among the sorted others.
func without(rows, others []int) []int {
	return slices.DeleteFunc(slices.Clone(rows), func(row int) bool {
		_, found := slices.BinarySearch(others, row)
		return found
	})
}
