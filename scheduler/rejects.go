package scheduler

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// slicePages is how much of a rejects table one transaction goes through, unless that runs into a timeout.
const slicePages = 512

// rejectsPruner deletes the rejects that are past their microbatches' retention. A
// rejects table need have no index, so it goes through each by its pages.
type rejectsPruner struct {
	db  *database
	due time.Time
	// tables are those that are left of the present round. The first is done up to page.
	tables   []schema.PrunedRejects
	page     int64
	halvings int
}

// step does a slice if one is due, and reports whether another follows.
func (p *rejectsPruner) step(ctx context.Context) (more bool) {
	if len(p.tables) == 0 && time.Now().After(p.due) {
		p.due = time.Now().Add(pruneInterval)
		p.db.try(ctx, "list the rejects to prune", func(ctx context.Context, tx pgx.Tx) (err error) {
			p.tables, err = p.db.schema.RejectsToPrune(ctx, tx)
			return err
		})
	}
	if len(p.tables) == 0 {
		return false
	}
	table, pages := p.tables[0], int64(slicePages>>p.halvings)
	var err error
	worked := p.db.try(ctx, "prune the rejects in "+table.Name, func(ctx context.Context, tx pgx.Tx) error {
		err = p.db.schema.PruneRejects(ctx, tx, table.Name, p.page, p.page+pages)
		return err
	})
	switch {
	case worked && p.page+pages < table.Pages:
		p.page += pages
	case pg.ExceedsLimit(err) && pages > 1:
		p.halvings++
	default:
		p.tables, p.page, p.halvings = p.tables[1:], 0, 0
	}
	return len(p.tables) > 0
}
