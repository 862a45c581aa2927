package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

const (
	pruneInterval = 10 * time.Minute
	// sliceRows is how many rows one transaction prunes or merges, unless that runs into a timeout.
	sliceRows = 10_000
	// slicePause leaves the server, and the connection, to others.
	slicePause = 50 * time.Millisecond
)

// maintain accounts for each frame once it has ended, and prunes what is old.
func maintain(ctx context.Context, db *database) {
	var frameEnd time.Time
	pruning, ids, rejects := pruner{db: db}, idPruner{db: db}, rejectsPruner{db: db}
	for {
		pause := time.Second
		if slices.Contains([]bool{ids.step(ctx), rejects.step(ctx), pruning.step(ctx)}, true) {
			pause = slicePause
		}
		frame, now := db.snapshot.Load().Frame, time.Now()
		// Frames are counted from 1970, as in _frame_at. Looking twice in each
		// allows for a server whose clock differs from ours.
		if end := now.Add(frame/2 - time.Duration(now.UnixNano())%(frame/2)).Round(0); !end.Equal(frameEnd) {
			recordQuietFrame(ctx, db)
			frameEnd = end
		}
		if !sleep(ctx, min(time.Until(frameEnd)+time.Millisecond, pause)) {
			return
		}
	}
}

func recordQuietFrame(ctx context.Context, db *database) {
	db.try(ctx, "record a quiet frame", db.call("_record_quiet_frame()"))
}

// pruner prunes and merges history in slices, so that any backlog of it gets done under a statement_timeout.
type pruner struct {
	db  *database
	due time.Time
	// halvings counts the slices of the present round that were too large.
	halvings int
}

// step does a slice if one is due, and reports whether another follows.
func (p *pruner) step(ctx context.Context) (more bool) {
	if time.Now().Before(p.due) {
		return false
	}
	rows := sliceRows >> p.halvings
	var err error
	worked := p.db.try(ctx, "prune the history", func(ctx context.Context, tx pgx.Tx) error {
		err = tx.QueryRow(ctx, "SELECT "+p.db.qualify("_prune")+"($1)", rows).Scan(&more)
		return err
	})
	switch {
	case worked && more:
		return true
	case pg.ExceedsLimit(err) && rows > 1:
		p.halvings++
		return true
	}
	p.db.try(ctx, "prune the deleted keys", p.pruneDeletions)
	p.due, p.halvings = time.Now().Add(pruneInterval), 0
	return false
}

// pruneDeletions lifts the timeouts, since it compares all keys with all rejects, and a slice would take as long.
func (p *pruner) pruneDeletions(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN ('statement_timeout', 'transaction_timeout')")
	if err != nil {
		return err
	}
	return p.db.call("_prune_deletions()")(ctx, tx)
}
