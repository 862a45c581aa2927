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

// round is the work on one batch of an export.
type round struct {
	*Drainer
	config    config
	outbox    *outbox
	startedAt time.Time
	// holding is true if any row has failed.
	holding bool
	// due has the failed rows to try again, and attempts has their earlier tries.
	due      []int64
	attempts map[int64]int32

	// claim is the batch for the second transaction, and versions has the xmin of each of its rows.
	claim    *claim
	versions []uint32
	// mayBeSent is true once Kafka has been asked to commit the claim.
	mayBeSent bool

	outcome Outcome
}

// clusterError is a failure of the whole cluster.
type clusterError struct{ error }

func (e clusterError) Unwrap() error { return e.error }

// begin is a round's first transaction, and at least once its only one.
func (r *round) begin(ctx context.Context, tx pgx.Tx) error {
	if hasWork, err := r.lock(ctx, tx); err != nil || !hasWork {
		return err
	}
	last, err := r.lastClaim(ctx, tx)
	if r.outcome.Busy = last.IsLeased; err != nil || last.IsLeased {
		return err
	}
	connection := r.config
	if last.IDs != nil { // even if the export has been changed since
		connection.ExactlyOnce, connection.TransactionalID = true, last.TransactionalID
	}
	if err := r.connect(connection); err != nil {
		return fmt.Errorf("cluster %s: %w", r.config.Cluster, err)
	}
	if last.IDs != nil {
		return r.settle(ctx, tx, last)
	}

	if r.due, err = r.dueRows(ctx, tx); err != nil {
		return err
	}
	condition := fmt.Sprintf("%s <= %d AND %s", r.outbox.id, r.lastID, r.fresh())
	if len(r.due) > 0 {
		list := strings.ReplaceAll(strings.Trim(fmt.Sprint(r.due), "[]"), " ", ",")
		condition = fmt.Sprintf("%s = ANY ('{%s}'::bigint[]) AND %s", r.outbox.id, list, r.unheld())
	}
	// The planner overrates the probes for held rows, and would compile them each time.
	if _, err := tx.Exec(ctx, "SET LOCAL jit = off; SAVEPOINT untaken"); err != nil {
		return err
	}
	if r.config.ExactlyOnce {
		return r.claimRows(ctx, tx, last, condition)
	}
	return r.sendAtLeastOnce(ctx, tx, condition)
}

// lock locks the export if it has work, unless another transaction has it.
func (r *round) lock(ctx context.Context, tx pgx.Tx) (hasWork bool, _ error) {
	seen, err := r.readConfig(ctx, tx, "")
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil // paused or deleted
	} else if err != nil {
		return false, err
	}
	// This is all that an idle export does. It also keeps the table's shape from changing.
	err = tx.QueryRow(ctx, fmt.Sprintf(`SELECT EXISTS (SELECT FROM %s) OR EXISTS (SELECT FROM %s WHERE export = $1)
		OR EXISTS (SELECT FROM %s WHERE export = $1 AND row_ids IS NOT NULL)`, seen.table(), r.failures(), r.transactions()), r.options.ID).Scan(&hasWork)
	if err != nil || !hasWork {
		return false, err
	}
	r.config, err = r.readConfig(ctx, tx, "FOR NO KEY UPDATE OF e SKIP LOCKED")
	if errors.Is(err, pgx.ErrNoRows) || err == nil && r.config != seen {
		r.outcome.Busy = true
		return false, nil
	} else if err != nil {
		return false, err
	}
	r.outbox, err = describe(ctx, tx, seen.Schema, seen.Table)
	return true, err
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
	return r.listDue(ctx, tx, r.began)
}

func (r *round) sendAtLeastOnce(ctx context.Context, tx pgx.Tx, condition string) error {
	rows, err := r.take(ctx, tx, condition)
	if err != nil {
		return err
	}
	err = r.send(ctx, tx, r.producer.Send, rows)
	if failure, isOfCluster := errors.AsType[clusterError](err); isOfCluster {
		r.outcome.ClusterFailure = failure.error
		return r.keepUnsent(ctx, tx, rows)
	} else if err != nil {
		return err
	}
	return r.finish(ctx, tx, rows)
}

// send sets each row's Err.
func (r *round) send(ctx context.Context, tx pgx.Tx, send func(context.Context, []producer.Message) error, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	messages := make([]producer.Message, len(rows))
	for i := range rows {
		messages[i] = rows[i].Message
	}
	err := r.awaitKafka(ctx, tx, func(ctx context.Context) error { return send(ctx, messages) })
	for i := range rows {
		rows[i].Err = withAlternative(messages[i].Err)
	}
	return err
}

// awaitKafka keeps the transaction alive during a call, whose error it returns as a [clusterError].
// It returns the database's error instead unless the export was still locked after the call.
func (r *round) awaitKafka(ctx context.Context, tx pgx.Tx, call func(context.Context) error) error {
	calling, cancel := context.WithCancel(ctx)
	defer cancel()
	var failure error
	done := make(chan struct{})
	go func() {
		defer close(done)
		failure = call(calling)
	}()
	for waiting := true; waiting; {
		select {
		case <-done:
			waiting = false
		case <-time.After(pingInterval):
		}
		if _, err := tx.Exec(ctx, "SELECT 'vkconf waits for Kafka'"); err != nil {
			cancel()
			<-done
			return err
		}
	}
	if failure != nil {
		return clusterError{fmt.Errorf("cluster %s: %w", r.config.Cluster, withAlternative(failure))}
	}
	return nil
}

// withAlternative adds the other way out to an error that only transactions cause.
func withAlternative(err error) error {
	if errors.Is(err, producer.ErrNoTransactions) {
		return fmt.Errorf("%w; or do without them, by giving the export --delivery at-least-once", err)
	}
	return err
}

// finish records what became of the rows that were taken.
func (r *round) finish(ctx context.Context, tx pgx.Tx, rows []row) error {
	r.outcome.More = len(rows)+len(r.due) > 0 || r.claim != nil
	if err := r.keepUnsent(ctx, tx, rows); err != nil {
		return err
	}
	if len(r.due) > 0 {
		if r.nextRetry = time.Now(); r.outcome.Sent == 0 {
			r.nextRetry = r.nextRetry.Add(retryPauseFactor * time.Since(r.startedAt))
		}
		if err := r.forget(ctx, tx, r.due, rows); err != nil {
			return err
		}
	}
	return r.noteFailures(ctx, tx, rows)
}

// keepUnsent leaves deleted just the rows that were acknowledged, and counts them.
func (r *round) keepUnsent(ctx context.Context, tx pgx.Tx, rows []row) error {
	ids, versions := make([]int64, 0, len(rows)), make([]uint32, 0, len(rows))
	for i := range rows {
		if rows[i].Err == nil {
			ids, versions = append(ids, rows[i].id), append(versions, rows[i].version)
		}
	}
	if len(ids) < len(rows) {
		if _, err := tx.Exec(ctx, "ROLLBACK TO untaken"); err != nil {
			return err
		}
		// That has unlocked the rows. One that is updated just now stays, to be sent again.
		_, err := tx.Exec(ctx, fmt.Sprintf(`DELETE FROM %[1]s o USING unnest($1::bigint[], $2::xid[]) AS sent (id, version)
			WHERE %[2]s = ANY ($1) AND %[2]s = sent.id AND o.xmin = sent.version`, r.outbox.table, r.outbox.id), ids, versions)
		if err != nil {
			return err
		}
	}
	return r.countSent(ctx, tx, len(ids))
}

func (r *round) countSent(ctx context.Context, tx pgx.Tx, count int) error {
	if r.outcome.Sent = count; count == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, "INSERT INTO "+r.qualify("stream_export_state")+` AS s (export, rows_sent, last_sent_at) VALUES ($1, $2, clock_timestamp())
		ON CONFLICT (export) DO UPDATE SET rows_sent = s.rows_sent + $2, last_sent_at = clock_timestamp(), state = 'running', last_error = NULL`,
		r.options.ID, count)
	return err
}
