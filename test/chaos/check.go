package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// row is anything that is stored, as text: a table's row, a reject, or an exported message.
type row struct{ Key, Value string }

// expected has the values that each key may have. There is one, unless the model cannot know yet.
type expected map[string][]string

// tally is the result of a check.
type tally struct {
	messages int64
	// lost and changed count keys. Doubled and stray count the rows that are too many, with a known key and without.
	lost, doubled, changed, stray int64
	// miscounted are vkconf's own totals that differ from the model's.
	miscounted int64
	examples   []string
}

func (t *tally) note(count *int64, format string, args ...any) {
	if *count++; *count <= 3 {
		t.examples = append(t.examples, fmt.Sprintf(format, args...))
	}
}

func (t *tally) compare(want expected, stored []row) {
	seen := make(map[string]bool, len(stored))
	for _, got := range stored {
		switch values := want[got.Key]; {
		case values == nil:
			t.note(&t.stray, "stray %s: %q", got.Key, got.Value)
		case seen[got.Key]:
			t.note(&t.doubled, "doubled %s: %q", got.Key, got.Value)
		case !slices.Contains(values, got.Value):
			t.note(&t.changed, "changed %s: got %q, want %q", got.Key, got.Value, values[0])
		}
		seen[got.Key] = true
	}
	for key := range want {
		if !seen[key] {
			t.note(&t.lost, "lost %s: %q", key, want[key][0])
		}
	}
}

func (t *tally) wrongRows() int64 { return t.lost + t.doubled + t.changed + t.stray }

func (t *tally) String() string {
	return fmt.Sprintf("%d lost, %d doubled, %d changed, %d stray", t.lost, t.doubled, t.changed, t.stray)
}

// mismatchError is the check's failure. Any other error is not the check's doing.
type mismatchError struct {
	mode string
	tally
}

func (e *mismatchError) Error() string {
	return fmt.Sprintf("%s does not match its model: %s\n  %s", e.mode, &e.tally, strings.Join(e.examples, "\n  "))
}

func (t *tally) mismatch(mode string) error {
	if t.wrongRows()+t.miscounted == 0 {
		return nil
	}
	return &mismatchError{mode, *t}
}

type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

func selectRows(ctx context.Context, db querier, sql string) ([]row, error) {
	rows, _ := db.Query(ctx, sql)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[row])
}
