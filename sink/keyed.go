package sink

import (
	"context"
	"errors"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// keyedWrite applies rows to the stored ones with their keys, with the result of applying them one at a time.
type keyedWrite struct{}

// fewRows is where a search for a refused row stops halving, since going row by row finds it at once.
const fewRows = 16

func (keyedWrite) write(ctx context.Context, w *Writer, c *Chunk, rows []int) (result outcome, err error) {
	if err := w.readTraits(ctx); err != nil {
		return result, err
	}
	rowByRow := w.seesOrder() || c.search.hasScreened() && len(rows) <= fewRows
	if rowByRow && w.shorten(c, rows, len(rows)) {
		return result, errRangeTooLong
	}
	for len(rows) > 0 && err == nil {
		n := slices.IndexFunc(rows, func(row int) bool { return c.Rows[row].Op == record.Truncate })
		switch {
		case n == 0:
			n, err = 1, w.afterTrial(ctx, func() error { return w.truncate(ctx, c, rows[0], &result) })
		case n < 0:
			n = len(rows)
			fallthrough
		default:
			err = w.applyChanges(ctx, c, rows[:n], rowByRow, &result)
		}
		rows = rows[n:]
	}
	return result, err
}

// seesOrder is true if a chunk's net effect may differ from that of its changes in ways that no query would show.
func (w *Writer) seesOrder() bool {
	return w.traits.SeesOrder || w.traits.OtherConflicts || w.table.needsInsert
}

func (w *Writer) applyChanges(ctx context.Context, c *Chunk, rows []int, rowByRow bool, result *outcome) error {
	set, err := w.readChanges(ctx, c, rows, result)
	if err == nil && w.method.Replay != nil {
		err = set.dropSuperseded(ctx)
	}
	if err != nil || len(set.changes) == 0 {
		return err
	}
	if !rowByRow {
		err = set.applyNetEffect(ctx)
		rowByRow = errors.Is(err, errNoProof)
	}
	if rowByRow {
		err = set.applyAll(ctx)
	}
	if err != nil {
		return err
	}
	if err := set.noteDeletions(ctx); err != nil {
		return err
	}
	return set.writeApplied(ctx)
}

// rehearse runs the set statements even where rows go one by one: a loop would plan none of its own.
func (keyedWrite) rehearse(ctx context.Context, w *Writer, c *Chunk) error {
	if err := w.readTraits(ctx); err != nil {
		return err
	}
	set, err := w.readChanges(ctx, c, nil, new(outcome))
	if err != nil {
		return err
	}
	return set.rehearse(ctx, c.assumeDeletes)
}

var errRangeTooLong = errors.New("too many changes must be applied row by row; a shorter range is needed")

// shorten is told how many versions of one row some rows may pile up, each of which its next
// change must walk. It reports whether they must be tried again as a shorter range.
func (w *Writer) shorten(c *Chunk, rows []int, versions int) bool {
	first, last := rows[0], rows[len(rows)-1]
	if versions <= maxVersions {
		if w.versions += versions; versions <= maxVersions/2 {
			w.maxRows = min(2*w.maxRows, maxWindow)
		}
		return false
	}
	w.maxRows = max(1, (last-first+1)*maxVersions/versions)
	if c.MessageStart(first+w.maxRows) > last {
		w.versions += versions
		return false
	}
	return true
}
