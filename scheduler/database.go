package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

const (
	// lockTimeout is how long a statement waits for a lock. Waiting longer would
	// keep a connection from the other microbatches, and hide the wait from stream_status.
	lockTimeout = 2 * time.Second
	// idleTimeout is how long the server lets a frozen instance keep its locks.
	idleTimeout = 10 * time.Second
	// silenceTimeout is how long a connection may carry nothing while both ends wait.
	silenceTimeout = 5 * time.Second
)

var (
	timeoutSettings = []string{"lock_timeout", "idle_in_transaction_session_timeout"}
	setTimeouts     = fmt.Sprintf("SET LOCAL %s = %d; SET LOCAL %s = %d", timeoutSettings[0], lockTimeout.Milliseconds(), timeoutSettings[1], idleTimeout.Milliseconds())
)

var errSilent = fault.DatabaseUnavailable.New("the connection to the database has gone silent")

// errReplaced ends the work that was planned before a restore or a failover. The heartbeat then has the instance start afresh.
var errReplaced = fmt.Errorf("the database has been restored or restarted: %w", schema.ErrStale)

// database is an instance's way to its config schema and its targets.
type database struct {
	pool   *pgxpool.Pool
	schema schema.Schema
	logger *slog.Logger
	slots  *slots
	// snapshot is the latest that the instance leads under.
	snapshot atomic.Pointer[schema.Overview]
	// failing holds the tasks of try whose failure has been logged, until they work again.
	failing sync.Map
}

// txFunc is the work of a transaction. It must use the context that it is given.
type txFunc func(context.Context, pgx.Tx) error

// transact runs work in a transaction that times out on everything but the server's own work.
func (db *database) transact(ctx context.Context, work txFunc) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	beginning := time.AfterFunc(2*silenceTimeout, func() { abort(errSilent) })
	defer beginning.Stop()

	err := pg.Transact(ctx, db.pool, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// Behind a pooler, the backend is not the one that the connection began with.
		results, err := tx.Conn().PgConn().Exec(ctx, "SELECT pg_backend_pid(), "+db.qualify("_installation")+"(); "+setTimeouts).ReadAll()
		if beginning.Stop(); err != nil {
			return err
		}
		if string(results[0].Rows[0][1]) != db.snapshot.Load().Installation {
			return errReplaced
		}
		go db.watchBackend(ctx, string(results[0].Rows[0][0]), abort)
		go db.watchWaits(ctx, string(results[0].Rows[0][0]))
		return work(ctx, tx)
	})
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	db.resetIfDemoted(err)
	return err
}

// backendWaits is empty while a backend works, and stays the same while it is gone or waits for its client.
const backendWaits = `
SELECT coalesce((
    SELECT CASE WHEN wait_event_type = 'Client' THEN concat('waits', state_change, bytes_processed) ELSE '' END
    FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid) WHERE pid = $1::text::integer), 'gone')`

// watchBackend aborts a transaction whose bytes vanish on the way. No timeout
// could tell that from a slow trigger, but the server can, on another connection.
func (db *database) watchBackend(ctx context.Context, pid string, abort context.CancelCauseFunc) {
	for before := ""; sleep(ctx, silenceTimeout); {
		var now string
		// The transaction's end must not cancel this, which would cost a connection.
		timely, cancel := context.WithTimeout(context.WithoutCancel(ctx), silenceTimeout)
		err := db.pool.QueryRow(timely, backendWaits, pid).Scan(&now)
		if cancel(); err != nil {
			continue
		}
		if now != "" && now == before {
			abort(errSilent)
		}
		before = now
	}
}

// resetIfDemoted closes the connections to a primary that has become read-only,
// so that new ones look for the writable host.
func (db *database) resetIfDemoted(err error) {
	if pg.Code(err) == pgerrcode.ReadOnlySQLTransaction {
		db.pool.Reset()
	}
}

// inSlot runs a transaction once a connection is free, unless stop comes first.
func (db *database) inSlot(ctx, stop context.Context, work txFunc) error {
	_, release, err := db.slots.acquire(stop, db.snapshot.Load().Frame)
	if err != nil {
		return err
	}
	defer release()
	return db.transact(ctx, work)
}

func (db *database) readMicrobatch(ctx, stop context.Context, id int64) (*schema.Microbatch, []schema.Position, error) {
	_, release, err := db.slots.acquire(stop, db.snapshot.Load().Frame)
	if err != nil {
		return nil, nil, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(ctx, 2*silenceTimeout)
	defer cancel()
	return db.schema.Snapshot(ctx, db.pool, id)
}

// try runs a task that no load depends on, and reports whether it worked.
// It logs a failure once, unless the heartbeat will.
func (db *database) try(ctx context.Context, task string, work txFunc) bool {
	err := db.transact(withStatus(ctx, nil), unsynced(work))
	if err == nil {
		db.failing.Delete(task)
	} else if ctx.Err() == nil && !couldNotConnect(err) && !errors.Is(err, errReplaced) {
		if _, logged := db.failing.Swap(task, true); !logged {
			db.logger.Warn("could not "+task, "error", err)
		}
	}
	return err == nil
}

// setUnsynced is for bookkeeping, which a missing synchronous standby must not hold up: it has to report just that.
const setUnsynced = "SET LOCAL synchronous_commit = off"

func unsynced(work txFunc) txFunc {
	return func(ctx context.Context, tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, setUnsynced); err != nil {
			return err
		}
		return work(ctx, tx)
	}
}

func couldNotConnect(err error) bool {
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	return refused
}

// call is the work of calling one of the config schema's functions.
func (db *database) call(function string, args ...any) txFunc {
	return func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT "+pg.Name(string(db.schema))+"."+function, args...)
		return err
	}
}

func (db *database) qualify(name string) string {
	return pg.Name(string(db.schema), name)
}
