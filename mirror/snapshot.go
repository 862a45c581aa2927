package mirror

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
)

// admitSnapshot prepares a table for a snapshot's row, and reports false if a later snapshot has replaced that one.
//
// A connector that is stopped during its first snapshot takes another, and says nothing of the rows that were
// deleted in between, so the table is emptied. A later snapshot may have only some rows, which only a person knows.
func (t *target) admitSnapshot(ctx context.Context, b *batch, e *event) (bool, error) {
	first := b.state.FirstSnapshot
	if e.snapshot <= t.Snapshot {
		return e.snapshot == t.Snapshot, nil
	}
	choice := b.options.Config.OnNewSnapshot
	switch isAgain := t.Snapshot != 0 || t.XID != 0; {
	case !isAgain:
	case choice == "merge" && first != nil && e.snapshot > *first:
		t.Exact = false
	case first == nil, e.snapshot <= *first, choice == "replace":
		if err := t.restart(ctx, b, e.micros); err != nil {
			return false, err
		}
	default:
		return false, fault.NewSnapshot.Wrap(fmt.Errorf("the connector has taken another snapshot of table %s; if that has all of its rows, run: %s; "+
			"if it was filtered, give merge in place of replace", t.Name(), b.options.command("--on-new-snapshot replace")))
	}
	t.Snapshot = e.snapshot
	return true, nil
}

func (t *target) restart(ctx context.Context, b *batch, micros int64) error {
	b.event(slog.LevelInfo, fault.TableChanged, "emptied table %s for a new snapshot", t.Target)
	return t.empty(ctx, b, micros)
}

// endSnapshot empties the tables that had rows only in an abandoned snapshot, once the first whole one is loaded.
func (b *batch) endSnapshot(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(b.targets)) {
		if t := b.targets[name]; t.Snapshot != 0 && t.Snapshot < *b.state.FirstSnapshot && t.XID == 0 {
			if err := t.restart(ctx, b, b.state.CommitMicros); err != nil {
				return err
			}
			t.Snapshot = *b.state.FirstSnapshot
			b.touch(t)
		}
	}
	return nil
}
