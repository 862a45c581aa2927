package sink

import (
	"context"

	"github.com/vkconf/vkconf/internal/fault"
)

// strategy is a way of writing rows. Its methods run under a savepoint, which an error undoes.
type strategy interface {
	// write gives each of the rows its outcome, or fails.
	write(ctx context.Context, w *Writer, c *Chunk, rows []int) (outcome, error)
	// rehearse runs write's statements with no rows.
	rehearse(ctx context.Context, w *Writer, c *Chunk) error
}

// strategyFor returns the shortest way that will do for a chunk.
func (l *Layout) strategyFor(c *Chunk) strategy {
	switch {
	case l.method.Keyed:
		return keyedWrite{}
	case l.method.Transform != "":
		return transformWrite{}
	case l.directColumns(c) != nil:
		return appendWrite{copyDirect}
	default:
		return appendWrite{insertStaged}
	}
}

// outcome is what became of the rows that were not simply loaded. It counts only once the savepoint is released.
type outcome struct {
	// diverted counts the inserts that a trigger or a rule dealt with.
	diverted int64
	// skipped failed the condition, or a trigger suppressed them; outdated lost to the stored row.
	skipped, outdated []int
	refused           map[int]*Refusal
}

func (o *outcome) refuse(row int, refusal *Refusal) {
	if o.refused == nil {
		o.refused = map[int]*Refusal{}
	}
	o.refused[row] = refusal
}

var superseded = Refusal{Code: fault.Superseded, Reason: "superseded: its key has since been deleted, or the stored row is not known to be older"}

func (w *Writer) settle(c *Chunk, o *outcome) {
	w.Diverted += o.diverted
	for _, rows := range [][]int{o.skipped, o.outdated} {
		for _, row := range rows {
			c.Rows[row].skipped = true
			w.Skipped++
		}
	}
	for row, refusal := range o.refused {
		c.Rows[row].Refusal = refusal
	}
	if w.method.Replay != nil {
		for _, row := range o.outdated {
			c.Rows[row].Refusal = new(superseded)
		}
	}
}
