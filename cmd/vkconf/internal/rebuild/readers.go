package rebuild

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// A query finds the new table by its name, but sees it as of its own snapshot. So no snapshot may
// be older than the shadow table's last batch, or it could see fewer rows there, or none.

// transaction is another session's.
type transaction struct {
	ID  string
	PID int32
}

// It lists the transactions, among the given ones if any, that have a snapshot or a lock on the tables. A vacuum has no
// queries, another load takes a new snapshot for each, and a writer that waits for the holder has read nothing yet.
// These columns show for all roles' sessions.
const selectOlder = `
WITH locks AS MATERIALIZED (SELECT * FROM pg_catalog.pg_locks)
SELECT virtualxid, pid FROM locks JOIN pg_catalog.pg_stat_activity USING (pid), %s('batch') AS batch, %s(0) AS rebuild
WHERE virtualxid = virtualtransaction AND (virtualxid = ANY ($1::text[])) IS NOT FALSE
  AND datname = current_database() AND usesysid IS NOT NULL AND pid NOT IN (pg_backend_pid(), $2::integer)
  AND (backend_xmin IS NOT NULL AND pid NOT IN (SELECT pid FROM locks WHERE locktype = 'advisory' AND classid::integer IN (batch.class, rebuild.class))
       OR pid IN (SELECT pid FROM locks WHERE relation = ANY ($3::text[]::regclass[]) AND granted))
  AND pid NOT IN (SELECT pid FROM pg_catalog.pg_stat_progress_vacuum)
  AND pid NOT IN (SELECT pid FROM locks WHERE CASE WHEN NOT granted THEN $2 = ANY (pg_blocking_pids(pid)) END)
ORDER BY pid`

// findOlder lists those that are in the way now or, unless afresh, keeps those of the list that still are.
func (s *swapper) findOlder(ctx context.Context, holder int32, afresh bool) (err error) {
	var ids, tables []string
	if !afresh {
		ids = []string{}
		for _, t := range s.older {
			ids = append(ids, t.ID)
		}
	}
	for _, table := range s.tables {
		tables = append(tables, sqlName(table), sqlName(inSchema(table, s.stored.ShadowSchema)))
	}
	rows, _ := s.DB.Query(ctx, fmt.Sprintf(selectOlder, s.inConfig("_lock_key"), s.inConfig("_rebuild_lock_key")), ids, holder, tables)
	s.older, err = pgx.CollectRows(rows, pgx.RowToStructByPos[transaction])
	return err
}

// outlastOlder waits for them while tx holds up the microbatch. If that has not moved since the last try, newer ones do not count.
func (s *swapper) outlastOlder(ctx context.Context, tx pgx.Tx, wait time.Duration) error {
	var holder int32
	if err := tx.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&holder); err != nil {
		return err
	}
	afresh := s.older == nil || s.batches != s.progress.batches.Load()
	s.batches = s.progress.batches.Load()
	for began := time.Now(); ; afresh = false {
		if err := s.findOlder(ctx, holder, afresh); err != nil || len(s.older) == 0 {
			return err
		}
		if time.Since(began) > wait {
			return errReaders
		}
		if err := sleep(ctx, 5*time.Millisecond+time.Since(began)/4); err != nil {
			return err
		}
	}
}

// awaitOlder waits for them while both tables go on loading. With none known, a lock was not to be had, and it waits for a while.
func (s *swapper) awaitOlder(ctx context.Context, wait time.Duration) error {
	if s.older == nil {
		s.progress.say("Waiting to swap, since another session holds a lock.")
		return errors.Join(sleep(ctx, wait), s.catchUp(ctx))
	}
	for began := time.Now(); len(s.older) > 0; {
		var pids []string
		for _, t := range s.older {
			pids = append(pids, fmt.Sprint(t.PID))
		}
		s.progress.say("Waiting to swap until the transactions of these server processes end: %s.", strings.Join(pids, ", "))
		if err := sleep(ctx, min(100*time.Millisecond+time.Since(began)/4, time.Second)); err != nil {
			return err
		}
		if err := s.catchUp(ctx); err != nil {
			return err
		}
		if err := s.findOlder(ctx, 0, false); err != nil {
			return err
		}
	}
	return nil
}
