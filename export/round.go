package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/kafka/producer"
)

const (
	// pingInterval keeps a transaction that waits for Kafka from hitting idle_in_transaction_session_timeout.
	pingInterval = 2 * time.Second
	// retryPauseFactor sets the pause after a retry that sent nothing, as a multiple of its duration.
	retryPauseFactor = 4
)

// round is one transaction's work on an export that it has locked.
type round struct {
	*Drainer
	outbox *outbox
	// holding is true if any row has failed.
	holding bool
	// attempts has the earlier tries of each row that is due.
	attempts map[int64]int32
	outcome  Outcome
}

func (r *round) run(ctx context.Context, tx pgx.Tx) error {
	began := time.Now()
	due, err := r.dueRows(ctx, tx)
	if err != nil {
		return err
	}
	condition := fmt.Sprintf("%s <= %d AND %s", r.outbox.id, r.lastID, r.fresh())
	if len(due) > 0 {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(due), "[]"), " ", ",")
		condition = fmt.Sprintf("%s = ANY ('{%s}'::bigint[]) AND %s", r.outbox.id, list, r.unheld())
	}
	// The planner overrates the probes for held rows, and would compile them each time.
	if _, err := tx.Exec(ctx, "SET LOCAL jit = off; SAVEPOINT untaken"); err != nil {
		return err
	}
	rows, err := r.take(ctx, tx, condition)
	if err != nil || len(rows)+len(due) == 0 {
		return err
	}
	r.outcome.More = true
	if err := r.send(ctx, tx, rows); err != nil {
		return err
	}
	if err := r.keepUnsent(ctx, tx, rows); err != nil || r.outcome.ClusterFailure != nil {
		return err
	}
	if len(due) > 0 {
		if r.nextRetry = time.Now(); r.outcome.Sent == 0 {
			r.nextRetry = r.nextRetry.Add(retryPauseFactor * time.Since(began))
		}
		if err := r.forget(ctx, tx, due, rows); err != nil {
			return err
		}
	}
	return r.noteFailures(ctx, tx, rows)
}

// dueRows returns the failed rows that this round is to try again. If there are none, it takes fresh ones.
func (r *round) dueRows(ctx context.Context, tx pgx.Tx) (due []int64, err error) {
	if r.options.Once && r.began.IsZero() {
		query := fmt.Sprintf("SELECT now(), coalesce(max(%s), 0) FROM %s o", r.outbox.id, r.outbox.table)
		if err := tx.QueryRow(ctx, query).Scan(&r.began, &r.lastID); err != nil {
			return nil, err
		}
	}
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+r.failures()+" WHERE export = $1)", r.options.ID).Scan(&r.holding)
	if err != nil || !r.holding || !r.options.Once && time.Now().Before(r.nextRetry) {
		return nil, err
	}
	return r.due(ctx, tx, r.began)
}

// send fails only if the transaction is lost, and with it the right to send.
func (r *round) send(ctx context.Context, tx pgx.Tx, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	messages := make([]producer.Message, len(rows))
	for i := range rows {
		messages[i] = rows[i].Message
	}
	sending, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error)
	go func() { done <- r.producer.Send(sending, messages) }()
	for {
		select {
		case err := <-done:
			for i := range rows {
				rows[i].Err = messages[i].Err
			}
			if err != nil {
				r.outcome.ClusterFailure = fmt.Errorf("cluster %s: %w", r.connected.Cluster, err)
			}
			return nil
		case <-time.After(pingInterval):
			if _, err := tx.Exec(ctx, "SELECT 'vkconf waits for Kafka'"); err != nil {
				cancel()
				return errors.Join(err, <-done)
			}
		}
	}
}

// keepUnsent leaves deleted just the rows that were acknowledged, and counts them.
func (r *round) keepUnsent(ctx context.Context, tx pgx.Tx, rows []row) error {
	sent := []int64{}
	for i := range rows {
		if rows[i].Err == nil {
			sent = append(sent, rows[i].id)
		}
	}
	if r.outcome.Sent = len(sent); len(sent) < len(rows) {
		if _, err := tx.Exec(ctx, "ROLLBACK TO untaken"); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s o WHERE %s = ANY ($1::bigint[])", r.outbox.table, r.outbox.id), sent); err != nil {
			return err
		}
	}
	if len(sent) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, "INSERT INTO "+r.qualify("stream_export_state")+` AS s (export, rows_sent, last_sent_at) VALUES ($1, $2, clock_timestamp())
		ON CONFLICT (export) DO UPDATE SET rows_sent = s.rows_sent + $2, last_sent_at = clock_timestamp(), state = 'running', last_error = NULL`,
		r.options.ID, len(sent))
	return err
}
