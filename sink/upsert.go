package sink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// mergesAfterMiss is how many loads go to merge after ON CONFLICT has
// failed, so that a topic of hot keys seldom pays for both.
const mergesAfterMiss = 8

var errOutdated = errors.New("some row is older than the stored one")

// upsertAtOnce tries one INSERT ... ON CONFLICT, which is much less work
// than merge. It counts only if it applied every row, and then it gave the
// same result. A key that comes twice, an outdated row and any refusal undo it.
func (w *Writer) upsertAtOnce(ctx context.Context, c *Chunk, rows []int) (done bool, err error) {
	if !w.arePlainUpserts(c, rows) {
		return false, nil
	}
	if w.merges > 0 {
		w.merges--
		return false, nil
	}
	if err := w.readTraits(ctx); err != nil {
		return false, fatalError{err}
	}
	action := w.onConflict(c)
	if w.traits.OrderSensitive || w.traits.NoOnConflict || action == "" {
		return false, nil
	}
	if err := w.empty(ctx, w.stage); err != nil {
		return false, err
	}
	// With no key twice, only another unique index or an expression could tell the order, which takes a sort.
	staged := w.stage.name
	if len(w.traits.OtherUnique) > 0 || len(w.computed) > 0 {
		staged = w.staged("true")
	}
	err = w.atomically(ctx, func() error {
		if err := w.copyToStage(ctx, c, rows); err != nil {
			return err
		}
		applied, err := w.execOne(ctx, w.insertStaged(c, staged)+action)
		if err == nil && applied < int64(len(rows)) {
			return errOutdated
		}
		return err
	})
	if errors.Is(err, errOutdated) || rowError(err) != nil {
		w.merges = mergesAfterMiss
		return false, nil //nolint:nilerr // merge will meet any real refusal again
	}
	w.rowByRow = false
	return true, err
}

// arePlainUpserts reports whether each row sets the same columns of its key, and nothing else applies.
func (l *Layout) arePlainUpserts(c *Chunk, rows []int) bool {
	m := &l.method
	return m.Keyed && !m.KeepStored && !m.Replay && m.Where == "" && !l.holds() && !l.table.needsInsert &&
		!slices.ContainsFunc(c.forms, func(f fieldForms) bool { return f&someDefault != 0 && f != someDefault }) &&
		!slices.ContainsFunc(rows, func(row int) bool { return c.Rows[row].Op != record.Insert })
}

// onConflict is empty if there is nothing to update, or if each update would use up a sequence's number.
func (l *Layout) onConflict(c *Chunk) string {
	stored := l.stored(c)
	var key, assignments []string
	for i := range l.table.Columns {
		column := &l.table.Columns[i]
		switch name := pg.Name(column.Name); {
		case slices.Contains(l.method.Key, column.Name):
			key = append(key, name)
		case !slices.ContainsFunc(stored, func(s computed) bool { return s.column == column }):
			if strings.Contains(column.defaultSQL, "nextval") {
				return ""
			}
		case !column.AlwaysIdentity:
			assignments = append(assignments, name+" = excluded."+name)
		}
	}
	if len(assignments) == 0 {
		return ""
	}
	action := fmt.Sprintf(" ON CONFLICT (%s) DO UPDATE SET %s", commaList(key), commaList(assignments))
	if l.method.Version != "" {
		action += fmt.Sprintf(" WHERE (excluded.%[1]s >= stored.%[1]s) IS NOT FALSE", pg.Name(l.method.Version))
	}
	return action
}
