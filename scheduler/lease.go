package scheduler

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

var errLeadLost = errors.New("lost the lead")

// lease is the leader's lock. An open transaction holds it, which works through
// a transaction pooler and ends the moment that the process dies. The
// transaction has no id and no snapshot, so it holds back no vacuum.
type lease struct {
	// held is done, with the cause, once the lock may be someone else's.
	held    context.Context
	lose    context.CancelCauseFunc
	stopped chan struct{}
}

// takeLease returns no lease while another instance leads, unless both share the lead.
func takeLease(ctx context.Context, in *instance, shared bool) (*lease, error) {
	timely, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	tx, err := in.db.pool.BeginTx(timely, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return nil, err
	}
	won, err := tryLock(timely, in.db, tx, shared)
	if won {
		err = in.db.transact(timely, unsynced(in.db.call("_take_over($1, $2)", in.id, in.config.Version)))
	}
	if !won || err != nil {
		pg.Rollback(ctx, tx)
		return nil, err
	}

	l := &lease{stopped: make(chan struct{})}
	l.held, l.lose = context.WithCancelCause(ctx)
	go func() {
		defer close(l.stopped)
		defer pg.Rollback(ctx, tx)
		for sleep(l.held, heartbeatInterval) {
			if err := renew(ctx, tx); err != nil {
				l.lose(fmt.Errorf("%w: %w", errLeadLost, err))
			}
		}
	}()
	return l, nil
}

func tryLock(ctx context.Context, db *database, tx pgx.Tx, shared bool) (won bool, err error) {
	try := "pg_try_advisory_xact_lock"
	if shared {
		try += "_shared"
	}
	_, err = tx.Exec(ctx, setTimeouts+"; SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'")
	if err == nil {
		err = tx.QueryRow(ctx, "SELECT "+try+"(class, object) FROM "+db.qualify("_lock_key")+"('leader')").Scan(&won)
	}
	return won, err
}

// renew fails on a primary that has been made read-only: its lock means nothing
// on the writable host, and the offsets there may be older.
func renew(ctx context.Context, tx pgx.Tx) error {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	// A simple query, since the extended protocol's portal would keep its snapshot.
	results, err := tx.Conn().PgConn().Exec(ctx, "SELECT current_setting('default_transaction_read_only'), 'vkconf holds the lead'").ReadAll()
	if err == nil && string(results[0].Rows[0][0]) == "on" {
		return errors.New("the database has been made read-only")
	}
	return err
}

func (l *lease) release() {
	l.lose(nil)
	<-l.stopped
}
