package sink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/parser/record"
)

// screenAndLoad finds in sets the rows that the server would refuse, rejects
// them, and loads the others. It fails as a plain load does if it missed one.
func (w *Writer) screenAndLoad(ctx context.Context, c *Chunk, rows []int) error {
	from, to := rows[0], rows[len(rows)-1]+1
	if err := w.empty(ctx, findings); err != nil {
		return err
	}
	if err := w.screenConversions(ctx, c, rows); err != nil {
		return err
	}
	if err := w.screenExpressions(ctx, c, c.loadable(nil, from, to)); err != nil {
		return err
	}
	remaining := c.loadable(nil, from, to)
	candidates, err := w.screenConstraints(ctx, c, remaining)
	if err == nil {
		err = w.loadAround(ctx, c, remaining, candidates)
	}
	w.screenFirst = err != nil || len(candidates) > 0 || len(remaining) < len(rows) || len(c.nulled) > 0
	return err
}

// inspect stages rows for work, and leaves no trace of either.
func (w *Writer) inspect(ctx context.Context, c *Chunk, rows []int, work func() error) error {
	if err := w.empty(ctx, w.stage); err != nil {
		return err
	}
	return w.withRollback(ctx, func() error {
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
				if w.rules.NullOnTypeError && s.role == noRole && refusal.Code != pgerrcode.StringDataRightTruncationDataException {
					c.null(row, i)
				} else {
					c.refusePart(row, fmt.Sprintf("column %d (%s)", i+1, s.name), s.name, refusal)
				}
			}
		}
		return nil
	})
}

// screenExpressions tries the condition on each row, and each expression on the rows that meet it.
func (w *Writer) screenExpressions(ctx context.Context, c *Chunk, rows []int) error {
	type trial struct{ label, column, statement string }
	var trials []trial
	if w.method.Where != "" {
		trials = append(trials, trial{"the where condition", "", fmt.Sprintf("PERFORM (%s) FROM %s", w.method.Where, w.parsedRows(c, probedRow))})
	}
	for _, e := range w.computed {
		statement := fmt.Sprintf("PERFORM (%s) FROM %s WHERE %s", e.sql, w.parsedRows(c, probedRow), w.condition())
		trials = append(trials, trial{"column " + e.column.Name, e.column.Name, statement})
	}
	if len(trials) == 0 {
		return nil
	}
	return w.inspect(ctx, c, rows, func() error {
		for _, t := range trials {
			refused, err := w.probeRows(ctx, c.withOp(rows, record.Insert), t.statement)
			if err != nil {
				return err
			}
			for row, refusal := range refused {
				c.refusePart(row, t.label, t.column, refusal)
			}
		}
		return nil
	})
}

func (l *Layout) condition() string {
	return "(" + cmp.Or(l.method.Where, "true") + ")"
}

var errFalsePositive = errors.New("a candidate for rejection can be loaded")

// loadAround loads the rows that are not candidates for rejection, then has the server refuse
// each candidate with its own error, so that a wrong guess costs only time.
func (w *Writer) loadAround(ctx context.Context, c *Chunk, rows, candidates []int) error {
	const maxTries = 3
	for try := 0; try < maxTries && len(candidates) > 0; try++ {
		if err := w.empty(ctx, w.stage); err != nil {
			return err
		}
		var result sent
		var refused map[int]*pgconn.PgError
		err := w.atomically(ctx, func() (err error) {
			if result, err = w.send(ctx, c, without(rows, candidates)); err != nil {
				return err
			}
			if refused, err = w.tryCandidates(ctx, c, candidates); err == nil && len(refused) < len(candidates) {
				return errFalsePositive // and it must load in its turn, not after the others
			}
			return err
		})
		if errors.Is(err, errFalsePositive) {
			candidates = slices.DeleteFunc(slices.Clone(candidates), func(row int) bool { return refused[row] == nil })
			continue
		}
		if err != nil {
			return err
		}
		w.settle(c, result)
		for row, refusal := range refused {
			c.Rows[row].Refusal = refusalOf(refusal)
		}
		return nil
	}
	return w.load(ctx, c, rows)
}

func (w *Writer) tryCandidates(ctx context.Context, c *Chunk, candidates []int) (map[int]*pgconn.PgError, error) {
	// The other rows' triggers have just run.
	if _, err := w.session.resetSettings(ctx, nil, "DELETE FROM "+w.stage.name); err != nil {
		return nil, err
	}
	if err := w.copyToStage(ctx, c, candidates); err != nil {
		return nil, err
	}
	return w.probeRows(ctx, candidates, w.insertStaged(c, w.staged(probedRow)))
}

func (c *Chunk) null(row, slot int) {
	if c.nulled == nil {
		c.nulled = map[cell]bool{}
	}
	c.nulled[cell{row, slot}] = true
	c.Rows[row].Altered++
}
