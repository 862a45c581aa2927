package scheduler

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/schema"
)

const (
	// A table is left alone for countPauseFactor times as long as its count takes, up to maxCountPause.
	countPauseFactor = 50
	maxCountPause    = 5 * time.Minute
	countTimeouts    = "SET LOCAL statement_timeout = '10s'; SET LOCAL lock_timeout = '200ms'"
)

// countPace is when a table is next counted.
type countPace struct {
	due  time.Time
	took time.Duration
}

// countTables keeps the open rejects and the exports' lag up to date. Anyone may delete
// from those tables, so only a count can tell. Since it may take long, it takes a batch's connection.
func countTables(ctx context.Context, in *instance) {
	db, paces := in.db, map[string]countPace{}
	var pruned time.Time
	keepMeasuring(ctx, in, false, func() {
		var tables []schema.CountedTable
		if time.Since(pruned) > pruneInterval {
			db.try(ctx, "prune the status", db.call("_prune_status()"))
			pruned = time.Now()
		}
		if !db.tryInSchema(ctx, "list the tables to count", func(ctx context.Context, tx pgx.Tx) (err error) {
			tables, err = schema.ReadCountedTables(ctx, tx)
			return err
		}) || len(tables) == 0 {
			return
		}
		_, release, err := db.slots.acquire(ctx, db.snapshot.Load().Frame)
		if err != nil {
			return
		}
		defer release()

		before, counted := paces, true
		paces = map[string]countPace{}
		for _, table := range tables {
			name := table.Schema + "." + table.Name
			pace, began := before[name], time.Now()
			if began.After(pace.due) {
				counted = countTable(ctx, db, table) && counted
				// One slow count may be the server's fault.
				took := time.Since(began)
				pace = countPace{began.Add(min(countPauseFactor*min(took, pace.took), maxCountPause)), took}
			}
			paces[name] = pace
		}
		if counted {
			db.tryInSchema(ctx, "store the time of a count", func(ctx context.Context, tx pgx.Tx) error {
				_, err := tx.Exec(ctx, "INSERT INTO stream_measurements VALUES ('tables', now()) ON CONFLICT (subject) DO UPDATE SET measured_at = now()")
				return err
			})
		}
	})
}

// countTable stores a count that fails as unknown, and reports whether it stored anything.
func countTable(ctx context.Context, db *database, table schema.CountedTable) bool {
	if table.Export == 0 {
		return db.try(ctx, "count the rejects", func(ctx context.Context, tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, countTimeouts); err != nil {
				return err
			}
			return db.call("_count_rejects($1)", table.Microbatches)(ctx, tx)
		})
	}
	var backlog export.Backlog
	_ = db.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) { // the export itself reports what is wrong with its table
		if _, err = tx.Exec(ctx, countTimeouts); err == nil {
			backlog, err = export.Count(ctx, tx, table.Schema, table.Name)
		}
		return err
	})
	return db.try(ctx, "store an export's lag", db.call("_store_backlog($1, $2, $3, $4)", table.Export, backlog.Rows, backlog.LowestID, backlog.HighestID))
}
