package sink

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// Dedupe skips a row whose id has been loaded lately.
//
// A writer stores the ids of its rows before it writes them, and then removes those that it has not
// loaded. The store's unique index makes a concurrent load of the same id wait for the outcome.
type Dedupe struct {
	// By names the values that make up an id.
	By     []string
	Window time.Duration
	Store  IDStore
}

// IDStore holds the ids that a load has loaded. Each method is given them in order.
type IDStore interface {
	// Add fails with a unique violation if it has one of the ids already.
	Add(ctx context.Context, tx pgx.Tx, ids []ID) error
	// Find visits those that it has, with the time at which they were added and the present one.
	Find(ctx context.Context, tx pgx.Tx, ids []ID, visit func(id ID, added, now time.Time)) error
	// Remove removes those that were added by a time, or all of them for the zero time.
	Remove(ctx context.Context, tx pgx.Tx, ids []ID, addedBy time.Time) error
}

// Looking an id up costs half as much as adding it, and most are new. So a writer with many
// looks up only those that it has just added itself, until that has proved to be too few.
const (
	fewIDs       = 2000
	recentClaims = 4
	waryClaims   = 16
	maxConflicts = 20
)

// claims is what a layout remembers of its earlier claims.
type claims struct {
	recent [recentClaims][]ID
	// wary is for how many more all ids are looked up.
	wary int
}

// suspects returns the ids that a recent claim had too.
func (c *claims) suspects(ids []ID) (found []ID) {
	for _, recent := range c.recent {
		for rest := ids; len(rest) > 0 && len(recent) > 0; {
			switch order := rest[0].compare(recent[0]); {
			case order < 0:
				rest = rest[1:]
			case order > 0:
				recent = recent[1:]
			default:
				found, rest = append(found, rest[0]), rest[1:]
			}
		}
	}
	slices.SortFunc(found, ID.compare)
	return slices.Compact(found)
}

// claimIDs skips the rows in [from, to) whose ids are stored, and stores the ids of the others, which it returns.
func (w *Writer) claimIDs(ctx context.Context, c *Chunk, from, to int) (rows []idRow, err error) {
	w.rows, rows = w.rows[:0], make([]idRow, 0, to-from)
	for _, r := range c.ids {
		if r.row >= from && r.row < to && c.Rows[r.row].Loadable() {
			rows = append(rows, r)
		}
	}
	for range maxConflicts {
		ids := distinct(rows)
		suspects := w.claims.suspects(ids)
		sought := suspects
		if len(ids) <= fewIDs || w.claims.wary > 0 {
			sought, w.claims.wary = ids, max(0, w.claims.wary-1)
		}
		found, err := w.skipStored(ctx, c, rows, sought)
		if err != nil {
			return nil, err
		}
		if found > len(suspects) {
			w.claims.wary = waryClaims
		}
		if found > 0 {
			rows = slices.DeleteFunc(rows, func(r idRow) bool { return c.Rows[r.row].skipped })
			ids = distinct(rows)
		}
		if err := w.addIDs(ctx, ids); pg.Code(err) != pgerrcode.UniqueViolation {
			return rows, err
		}
		w.claims.wary = waryClaims
	}
	return nil, fault.TransactionConflict.New("other connections keep loading the same ids")
}

func distinct(rows []idRow) []ID {
	ids := make([]ID, len(rows))
	for i := range rows {
		ids[i] = rows[i].ID
	}
	return slices.Compact(ids)
}

// skipStored skips the rows whose ids are among those sought and are in the window, and removes
// the stored ids that a row has outlasted. It returns how many it found.
func (w *Writer) skipStored(ctx context.Context, c *Chunk, rows []idRow, sought []ID) (found int, err error) {
	if len(sought) == 0 {
		return 0, nil
	}
	var expired []ID
	var expiredBy time.Time
	d := w.method.Dedupe
	err = d.Store.Find(ctx, w.tx, sought, func(id ID, added, now time.Time) {
		found++
		end := added.Add(d.Window)
		i, _ := slices.BinarySearchFunc(rows, id, func(r idRow, id ID) int { return r.compare(id) })
		for ; i < len(rows) && rows[i].ID == id; i++ {
			// A retry that has waited in Kafka for longer than the window is one still.
			if row := &c.Rows[rows[i].row]; now.Before(end) || row.Message.Timestamp >= 0 && row.Message.Timestamp < end.UnixMilli() {
				row.skipped = true
				w.Skipped++
			} else if expired = append(expired, id); added.After(expiredBy) {
				expiredBy = added
			}
		}
	})
	if err != nil || len(expired) == 0 {
		return found, err
	}
	slices.SortFunc(expired, ID.compare)
	return found, d.Store.Remove(ctx, w.tx, slices.Compact(expired), expiredBy)
}

// addIDs has a savepoint of its own, since it runs none of the user's SQL and so has no session to reset.
func (w *Writer) addIDs(ctx context.Context, ids []ID) error {
	if len(ids) == 0 {
		return nil
	}
	if _, err := w.tx.Exec(ctx, "SAVEPOINT vkconf"); err != nil {
		return err
	}
	switch failure := w.method.Dedupe.Store.Add(ctx, w.tx, ids); {
	case pg.Code(failure) == pgerrcode.UniqueViolation:
		_, err := w.tx.Exec(ctx, undo)
		return cmp.Or(err, failure)
	case failure != nil:
		return failure
	}
	w.kept++
	copy(w.claims.recent[1:], w.claims.recent[:])
	w.claims.recent[0] = ids
	_, err := w.tx.Exec(ctx, "RELEASE vkconf")
	return err
}

// writeDistinct is write for a layout that skips duplicates.
func (w *Writer) writeDistinct(ctx context.Context, c *Chunk, from, to int) (reached int, err error) {
	rows, err := w.claimIDs(ctx, c, from, to)
	if err != nil {
		return 0, fatalError{fmt.Errorf("storing the ids of --dedupe-by: %w", err)}
	}
	w.repeats = w.repeats[:0]
	for same := range byID(rows) {
		if len(same) > 1 {
			w.repeats = append(w.repeats, same)
		}
	}
	if reached, err = w.write(ctx, c, from, to); err != nil {
		return 0, err
	}
	var unused []ID
	for same := range byID(rows) {
		if !slices.ContainsFunc(same, func(r idRow) bool { return r.row < reached && c.Rows[r.row].Loadable() }) {
			unused = append(unused, same[0].ID)
		}
	}
	if len(unused) > 0 {
		err = w.method.Dedupe.Store.Remove(ctx, w.tx, unused, time.Time{})
	}
	return reached, err
}

// byID yields the sorted rows of each id.
func byID(rows []idRow) iter.Seq[[]idRow] {
	return func(yield func([]idRow) bool) {
		for start, end := 0, 1; start < len(rows); end++ {
			if end == len(rows) || rows[end].ID != rows[start].ID {
				if !yield(rows[start:end]) {
					return
				}
				start = end
			}
		}
	}
}
