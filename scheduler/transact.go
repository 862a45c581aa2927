package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

const (
	// lockPatience is how long a statement waits for a lock. Waiting longer would
	// keep a connection from the other microbatches, and hide the wait from stream_status.
	lockPatience = 2 * time.Second
	// freezePatience is how long the server lets a silent instance keep its locks.
	freezePatience = 10 * time.Second
	// silencePatience is how long a connection may carry nothing while both ends wait.
	silencePatience = 5 * time.Second
)

var impatient = fmt.Sprintf("SET LOCAL lock_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %d",
	lockPatience.Milliseconds(), freezePatience.Milliseconds())

var errSilent = fault.Mark(fault.Transient, errors.New("the connection to the database has gone silent"))

// errReplaced ends the work that was planned before a restore or a failover. The pulse then has the instance start afresh.
var errReplaced = fmt.Errorf("the database has been restored or restarted: %w", schema.ErrStale)

// transact runs work in a transaction that waits for ever on nothing but the
// server's own labour. work must use the context that it is given.
func (in *instance) transact(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	beginning := time.AfterFunc(2*silencePatience, func() { abort(errSilent) })
	defer beginning.Stop()

	err := pg.Transact(ctx, in.Pool, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// Behind a pooler, the backend is not the one that greeted the connection.
		results, err := tx.Conn().PgConn().Exec(ctx, "SELECT pg_backend_pid(), "+in.qualify("_installation")+"(); "+impatient).ReadAll()
		if beginning.Stop(); err != nil {
			return err
		}
		if string(results[0].Rows[0][1]) != *in.installation.Load() {
			return errReplaced
		}
		go in.watchBackend(ctx, string(results[0].Rows[0][0]), abort)
		return work(ctx, tx)
	})
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	in.dropIfDemoted(err)
	return err
}

// backendWaits is empty while a backend works, and stays the same while it is gone or waits for its client.
const backendWaits = `
SELECT coalesce((
    SELECT CASE WHEN wait_event_type = 'Client' THEN concat('waits', state_change, bytes_processed) ELSE '' END
    FROM pg_stat_activity LEFT JOIN pg_stat_progress_copy USING (pid) WHERE pid = $1::text::integer), 'gone')`

// watchBackend aborts a transaction whose bytes vanish on the way. No timeout
// could tell that from a slow trigger, but the server can, on another connection.
func (in *instance) watchBackend(ctx context.Context, pid string, abort context.CancelCauseFunc) {
	for before := ""; sleep(ctx, silencePatience); {
		var now string
		// The transaction's end must not cancel this, which would cost a connection.
		timely, cancel := context.WithTimeout(context.WithoutCancel(ctx), silencePatience)
		err := in.Pool.QueryRow(timely, backendWaits, pid).Scan(&now)
		if cancel(); err != nil {
			continue
		}
		if now != "" && now == before {
			abort(errSilent)
		}
		before = now
	}
}

// dropIfDemoted closes the connections to a primary that has become read-only,
// so that new ones look for the writable host.
func (in *instance) dropIfDemoted(err error) {
	if pg.Code(err) == pgerrcode.ReadOnlySQLTransaction {
		in.Pool.Reset()
	}
}

func (in *instance) exec(ctx context.Context, sql string, args ...any) error {
	return in.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		for i, arg := range args {
			if text, isText := arg.(string); isText {
				args[i] = storableIn(tx, text)
			}
		}
		_, err := tx.Exec(ctx, sql, args...)
		return err
	})
}

// chore runs one statement that no load depends on, and reports whether it
// worked. It logs a failure once, unless the pulse will: the database is out of reach.
func (in *instance) chore(ctx context.Context, what, sql string, args ...any) bool {
	err := in.exec(ctx, sql, args...)
	if err == nil {
		in.failingChores.Delete(what)
	} else if ctx.Err() == nil && !couldNotConnect(err) && !errors.Is(err, errReplaced) {
		if _, logged := in.failingChores.Swap(what, true); !logged {
			in.Logger.Warn("could not "+what, "error", err)
		}
	}
	return err == nil
}

func (in *instance) qualify(name string) string {
	return pg.Name(string(in.Schema), name)
}
