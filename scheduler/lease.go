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

// takeLead returns no lease while another instance leads, unless both share the lead.
func (in *instance) takeLead(ctx context.Context, shared bool) (*lease, error) {
	timely, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	tx, err := in.Pool.BeginTx(timely, pgx.TxOptions{IsoLevel: pgx.ReadCommitted})
	if err != nil {
		return nil, err
	}
	won, err := in.tryLock(timely, tx, shared)
	if won {
		err = in.exec(timely, "SELECT "+in.qualify("_take_over")+"($1, $2)", in.id, in.Version)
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
		for sleep(l.held, pulseInterval) {
			if err := renew(ctx, tx); err != nil {
				l.lose(fmt.Errorf("%w: %w", errLeadLost, err))
			}
		}
	}()
	return l, nil
}

func (in *instance) tryLock(ctx context.Context, tx pgx.Tx, shared bool) (won bool, err error) {
	try := "pg_try_advisory_xact_lock"
	if shared {
		try += "_shared"
	}
	_, err = tx.Exec(ctx, impatient+"; SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'transaction_timeout'")
	if err == nil {
		err = tx.QueryRow(ctx, "SELECT "+try+"(class, object) FROM "+in.qualify("_lock_key")+"('leader')").Scan(&won)
	}
	return won, err
}

// renew fails on a primary that has been made read-only: its lock means nothing
// on the writable host, and the offsets there may be older.
func renew(ctx context.Context, tx pgx.Tx) error {
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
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
