package sink

import (
	"context"
	"errors"
	"slices"
)

// repeat is the rows of a range that share an id. The first that loads makes the rest duplicates.
type repeat struct {
	rows []int
	// sent is how many of them go to the server.
	sent int
}

// maxGuesses is how often a range is written before it is split.
const maxGuesses = 4

var errWrongGuess = errors.New("other rows of an id must be written")

// writeFirsts writes the first row of each id. Only then does it show whether that row loads. If not, it
// undoes the range and sends all the rows of that id, to find the one to stop at, so each keeps its turn.
func (w *Writer) writeFirsts(ctx context.Context, c *Chunk, rows []int) (result outcome, err error) {
	repeats := w.repeatsAmong(c, rows)
	for range maxGuesses {
		var duplicates []int
		for _, r := range repeats {
			duplicates = append(duplicates, r.rows[r.sent:]...)
		}
		slices.Sort(duplicates)
		result = outcome{}
		if sent := without(rows, duplicates); len(sent) > 0 {
			err = w.atomically(ctx, func() (err error) {
				if result, err = w.writeRows(ctx, c, sent); err == nil && revise(repeats, &result) {
					return errWrongGuess
				}
				return err
			})
		}
		if !errors.Is(err, errWrongGuess) {
			result.skipped = append(result.skipped, duplicates...)
			return result, err
		}
		if err := w.emptyFilled(ctx); err != nil {
			return result, err
		}
	}
	return result, errWrongGuess
}

// repeatsAmong needs all the rows before these to have their outcomes.
func (w *Writer) repeatsAmong(c *Chunk, rows []int) (repeats []repeat) {
	first, last := rows[0], rows[len(rows)-1]
	for _, same := range w.repeats {
		r := repeat{sent: 1}
		for _, each := range same {
			if each.row > last {
				break
			}
			switch {
			case !c.Rows[each.row].Loadable():
			case each.row < first:
				r.sent = 0
			default:
				r.rows = append(r.rows, each.row)
			}
		}
		if len(r.rows) > r.sent {
			repeats = append(repeats, r)
		}
	}
	return repeats
}

// revise reports whether an outcome calls for other rows to be sent.
func revise(repeats []repeat, result *outcome) (changed bool) {
	keptOut := slices.Concat(result.skipped, result.outdated)
	slices.Sort(keptOut)
	isLoaded := func(row int) bool {
		_, found := slices.BinarySearch(keptOut, row)
		return !found && result.refused[row] == nil
	}
	for i := range repeats {
		r := &repeats[i]
		needed := slices.IndexFunc(r.rows[:r.sent], isLoaded) + 1
		if needed == 0 && r.sent > 0 {
			needed = len(r.rows)
		}
		r.sent, changed = needed, changed || needed != r.sent
	}
	return changed
}
