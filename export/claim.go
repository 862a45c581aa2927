package export

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// lease is how long other instances leave an export to the one that last
// claimed rows. Without it, they would fence each other at every round.
const lease = 3 * time.Second

// claim is a row of stream_export_transactions.
type claim struct {
	Export          int64
	TransactionalID string
	Committed       int64
	Token           string
	MarkerTopic     string
	// IDs is nil unless the batch is in doubt.
	IDs, Hashes []int64
	// Schema and Table are the batch's outbox, unless that has been dropped.
	Schema, Table string
	IsLeased      bool
}

func (d *Drainer) transactions() string { return d.qualify("stream_export_transactions") }

// lastClaim locks a batch in doubt of this export or of its table, or else the export's last batch.
func (r *round) lastClaim(ctx context.Context, tx pgx.Tx) (claim, error) {
	rows, _ := tx.Query(ctx, fmt.Sprintf(`
		SELECT export, transactional_id, batches_committed, token, coalesce(marker_topic, ''), row_ids, row_hashes,
		       coalesce(nspname::text, ''), coalesce(relname::text, ''),
		       token <> $3 AND claimed_at BETWEEN clock_timestamp() - $4::interval AND clock_timestamp() AND (SELECT scale_out FROM %s)
		FROM %s t LEFT JOIN pg_class c ON c.oid = outbox LEFT JOIN pg_namespace n ON n.oid = relnamespace
		WHERE export = $1 OR outbox = $2::text::regclass AND row_ids IS NOT NULL
		ORDER BY row_ids IS NULL LIMIT 1 FOR UPDATE OF t`, r.qualify("stream_scheduler"), r.transactions()),
		r.options.ID, r.outbox.table, r.token, lease)
	last, err := pgx.CollectOneRow(rows, pgx.RowToStructByPos[claim])
	if errors.Is(err, pgx.ErrNoRows) {
		return claim{}, nil
	}
	return last, err
}

// claimRows records the batch that the round's second transaction is to send, if there is one.
func (r *round) claimRows(ctx context.Context, tx pgx.Tx, last claim, condition string) error {
	next := claim{Token: rand.Text(), Committed: last.Committed}
	var topics []string
	err := tx.QueryRow(ctx, r.claimQuery(condition)).Scan(&next.IDs, &next.Hashes, &r.versions, &topics)
	if err != nil {
		return err
	} else if len(next.IDs) == 0 {
		return r.finish(ctx, tx, nil)
	}
	if !r.transactional.IsReady() || last.Token != r.token {
		if _, err := r.takeOver(ctx, tx, last); err != nil {
			return err
		}
	}
	err = r.awaitKafka(ctx, tx, func(ctx context.Context) (err error) {
		next.MarkerTopic, err = r.transactional.PlaceMarker(ctx, next.Committed, topics)
		return err
	})
	if err != nil {
		return err
	}
	// The claim must outlast a crash of the server, whatever its settings.
	if _, err := tx.Exec(ctx, "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"); err != nil {
		return err
	}
	r.claim, r.token = &next, next.Token
	_, err = tx.Exec(ctx, "INSERT INTO "+r.transactions()+`
		VALUES ($1, $2, $3, $4, clock_timestamp(), $5::text::regclass, nullif($6, ''), $7, $8) ON CONFLICT (export) DO UPDATE
		SET (transactional_id, token, claimed_at, outbox, marker_topic, row_ids, row_hashes) = (excluded.transactional_id,
		    excluded.token, excluded.claimed_at, excluded.outbox, excluded.marker_topic, excluded.row_ids, excluded.row_hashes)`,
		r.options.ID, r.config.TransactionalID, next.Committed, next.Token, r.outbox.table, next.MarkerTopic, next.IDs, next.Hashes)
	return err
}

// sendClaimed is a round's second transaction. It commits in Kafka last of all.
func (r *round) sendClaimed(ctx context.Context, tx pgx.Tx) error {
	locked, err := r.readConfig(ctx, tx, "FOR NO KEY UPDATE OF e")
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	// This fails if another instance has settled the claim meanwhile.
	if isOurs, err := r.release(ctx, tx); err != nil || !isOurs || locked != r.config {
		r.outcome.Busy = true
		return err
	}
	if _, err := tx.Exec(ctx, "SAVEPOINT untaken"); err != nil {
		return err
	}
	rows, err := r.takeClaimed(ctx, tx)
	if err != nil {
		return err
	}
	if err := r.send(ctx, tx, r.transactional.Send, rows); err != nil {
		r.rowLimit = max(1, len(rows)/4) // in case the batch was too much for one transaction
		return err
	}
	if err := r.finish(ctx, tx, rows); err != nil || r.outcome.Sent == 0 {
		return err
	}
	if err := r.countBatch(ctx, tx, r.options.ID); err != nil {
		return err
	}
	err = r.awaitKafka(ctx, tx, func(ctx context.Context) error {
		err := r.transactional.Commit(ctx, r.claim.Committed+1, r.claim.note(rows))
		r.mayBeSent = err == nil || errors.Is(err, producer.ErrInDoubt)
		return err
	})
	if err != nil {
		r.rowLimit = max(1, len(rows)/4)
	}
	return err
}

// release ends the round's claim, and reports whether it still stood.
func (r *round) release(ctx context.Context, tx pgx.Tx) (bool, error) {
	tag, err := tx.Exec(ctx, "UPDATE "+r.transactions()+" SET row_ids = NULL, row_hashes = NULL WHERE token = $1", r.claim.Token)
	return tag.RowsAffected() > 0, err
}

func (r *round) countBatch(ctx context.Context, tx pgx.Tx, export int64) error {
	_, err := tx.Exec(ctx, "UPDATE "+r.transactions()+" SET batches_committed = batches_committed + 1 WHERE export = $1", export)
	return err
}
