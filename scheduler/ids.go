package scheduler

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// idPruneInterval is shorter than history's, since a load with --dedupe-by stores an id for each row.
const idPruneInterval = time.Minute

// idPruner prunes, in slices, the ids whose windows have ended.
type idPruner struct {
	db  *database
	due time.Time
}

// step does a slice if one is due, and reports whether another follows.
func (p *idPruner) step(ctx context.Context) (more bool) {
	if time.Now().Before(p.due) {
		return false
	}
	worked := p.db.try(ctx, "prune the ids of --dedupe-by", func(ctx context.Context, tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT "+p.db.qualify("_prune_ids")+"()").Scan(&more)
	})
	if worked && more {
		return true
	}
	p.due = time.Now().Add(idPruneInterval)
	return false
}
