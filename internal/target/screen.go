package target

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
)

// screenAndLoad finds in sets the rows that the server would refuse, rejects
// them, and loads the others. It fails as a plain load does if it missed one.
func (w *Writer) screenAndLoad(ctx context.Context, c *Chunk, rows []int) error {
	from, to := rows[0], rows[len(rows)-1]+1
	if err := w.emptyTemporary(ctx, refusalsTable, refusalsColumns); err != nil {
		return unblamable{err}
	}
	if err := w.screenConversions(ctx, c, rows); err != nil {
		return err
	}
	if err := w.screenExpressions(ctx, c, c.loadable(nil, from, to)); err != nil {
		return err
	}
	remaining := c.loadable(nil, from, to)
	suspects, err := w.screenConstraints(ctx, c, remaining)
	if err == nil {
		err = w.loadAround(ctx, c, remaining, suspects)
	}
	w.wary = err != nil || len(suspects) > 0 || len(remaining) < len(rows) || len(c.nulled) > 0
	return err
}

// inspect stages rows for work, and leaves no trace of either.
func (w *Writer) inspect(ctx context.Context, c *Chunk, rows []int, work func() error) error {
	if err := w.emptyTemporary(ctx, w.stage.name, w.stage.columns); err != nil {
		return unblamable{err}
	}
	return w.tentatively(ctx, func() error {
		if err := w.copyToStage(ctx, c, rows); err != nil {
			return err
		}
		return work()
	})
}

// screenConversions tries each distinct text that the server is to convert.
func (w *Writer) screenConversions(ctx context.Context, c *Chunk, rows []int) error {
	if !slices.ContainsFunc(c.forms, func(f fieldForms) bool { return f&someText != 0 }) {
		return nil
	}
	return w.inspect(ctx, c, rows, func() error {
		for i, s := range w.slots {
			if c.forms[i]&someText == 0 {
				continue
			}
			refused, err := w.probe(ctx,
				fmt.Sprintf("SELECT array_agg(n) AS numbers, %[1]s AS text FROM %s WHERE %[1]s IS NOT NULL GROUP BY 2", w.stagedText(c, i), w.stage.name),
				"PERFORM "+s.typ.fromText("vkconf_case.text"))
			if err != nil {
				return err
			}
			for row, refusal := range refused {
				if w.rules.NullOnTypeError && refusal.Code != pgerrcode.StringDataRightTruncationDataException {
					c.null(row, i)
				} else {
					c.refuseColumn(row, fmt.Sprintf("column %d (%s)", i+1, s.name), refusal)
				}
			}
		}
		return nil
	})
}

// screenExpressions tries each expression on each row.
func (w *Writer) screenExpressions(ctx context.Context, c *Chunk, rows []int) error {
	if len(w.computed) == 0 {
		return nil
	}
	return w.inspect(ctx, c, rows, func() error {
		for _, e := range w.computed {
			refused, err := w.probeRows(ctx, fmt.Sprintf("PERFORM (%s) FROM %s", e.sql, w.parsedRows(c, probedRow)))
			if err != nil {
				return err
			}
			for row, refusal := range refused {
				c.refuseColumn(row, "column "+e.column.Name, refusal)
			}
		}
		return nil
	})
}

var errAcquitted = errors.New("a suspected row can be loaded")

// loadAround loads the rows that are not suspects, then has the server refuse
// each suspect in its own words, so that a wrong guess can cost only time.
func (w *Writer) loadAround(ctx context.Context, c *Chunk, rows, suspects []int) error {
	const mostRounds = 3
	for round := 0; round < mostRounds && len(suspects) > 0; round++ {
		if err := w.emptyTemporary(ctx, w.stage.name, w.stage.columns); err != nil {
			return unblamable{err}
		}
		others := slices.DeleteFunc(slices.Clone(rows), func(row int) bool {
			_, suspected := slices.BinarySearch(suspects, row)
			return suspected
		})
		var counted int64
		var refused map[int]*pgconn.PgError
		err := w.atomically(ctx, func() (err error) {
			if counted, err = w.send(ctx, c, others); err != nil {
				return err
			}
			if refused, err = w.trySuspects(ctx, c, suspects); err == nil && len(refused) < len(suspects) {
				return errAcquitted // and it must load in its turn, not after the others
			}
			return err
		})
		if errors.Is(err, errAcquitted) {
			suspects = slices.DeleteFunc(slices.Clone(suspects), func(row int) bool { return refused[row] == nil })
			continue
		}
		if err != nil {
			return err
		}
		w.Diverted += max(0, int64(len(others))-counted)
		for row, refusal := range refused {
			c.Rows[row].Refusal = refusalOf(refusal)
		}
		return nil
	}
	return w.load(ctx, c, rows)
}

func (w *Writer) trySuspects(ctx context.Context, c *Chunk, suspects []int) (map[int]*pgconn.PgError, error) {
	if _, err := w.tx.Exec(ctx, "DELETE FROM "+w.stage.name); err != nil {
		return nil, err
	}
	if err := w.copyToStage(ctx, c, suspects); err != nil {
		return nil, err
	}
	return w.probeRows(ctx, w.insertStaged(c, probedRow))
}

func (c *Chunk) null(row, slot int) {
	if c.nulled == nil {
		c.nulled = map[cell]bool{}
	}
	c.nulled[cell{row, slot}] = true
	c.Rows[row].Altered++
}

// refuseColumn rejects a row for the first of its columns that fails.
func (c *Chunk) refuseColumn(row int, column string, err *pgconn.PgError) {
	if c.Rows[row].Refusal == nil {
		refusal := refusalOf(err)
		refusal.Reason = column + ": " + refusal.Reason
		c.Rows[row].Refusal = refusal
	}
}
