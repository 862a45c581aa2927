package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
)

// retryRows is how many failed rows one round tries again.
const retryRows = 1000

func (d *Drainer) failures() string { return d.qualify("stream_export_failures") }

// listDue returns the failed rows to try again, and how often each has been tried.
// With a time, they are those not tried since then.
func (r *round) listDue(ctx context.Context, tx pgx.Tx, since time.Time) (ids []int64, err error) {
	rows, _ := tx.Query(ctx, "SELECT row_id, attempts FROM "+r.failures()+
		" WHERE export = $1 AND (failed_at < $2 OR $3 AND retry_at <= now()) ORDER BY failed_at, row_id LIMIT $4",
		r.options.ID, since, since.IsZero(), retryRows)
	var id int64
	var attempts int32
	r.attempts = map[int64]int32{}
	_, err = pgx.ForEachRow(rows, []any{&id, &attempts}, func() error {
		ids, r.attempts[id] = append(ids, id), attempts
		return nil
	})
	return ids, err
}

// forget drops the failures of the rows just retried, and of those among due
// that are gone or now wait for an earlier row. The rest did not fit in the round.
func (r *round) forget(ctx context.Context, tx pgx.Tx, due []int64, retried []row) error {
	ids := make([]int64, len(retried))
	for i := range retried {
		ids[i] = retried[i].id
	}
	_, err := tx.Exec(ctx, fmt.Sprintf(`
		DELETE FROM %s old WHERE export = $1 AND row_id = ANY ($2::bigint[])
		AND (row_id = ANY ($3::bigint[]) OR NOT EXISTS (SELECT FROM %s o WHERE %s = old.row_id AND %s OFFSET 0))`,
		r.failures(), r.outbox.table, r.outbox.id, r.unheld()), r.options.ID, due, ids)
	return err
}

// noteFailures records each row that failed and was not just held back. After a topic's
// error it records no more of that topic's rows, whose retries could overtake those that wait.
func (r *round) noteFailures(ctx context.Context, tx pgx.Tx, rows []row) error {
	var ids []int64
	var topics, reasons, codes []string
	var keyHashes [][]byte
	var holdTopics []bool
	var attempts []int32
	heldTopics := map[string]bool{}
	for _, failed := range rows {
		ofTopic := fault.Of(failed.Err) != fault.Record
		if failed.Err == nil || errors.Is(failed.Err, producer.ErrHeld) || heldTopics[failed.Topic] {
			continue
		}
		heldTopics[failed.Topic] = ofTopic
		reason := strings.ToValidUTF8(strings.ReplaceAll(failed.Err.Error(), "\x00", ""), "?")
		ids, topics, reasons = append(ids, failed.id), append(topics, failed.Topic), append(reasons, reason)
		keyHashes, holdTopics = append(keyHashes, r.keyHash(&failed.Message)), append(holdTopics, ofTopic)
		attempts, codes = append(attempts, r.attempts[failed.id]+1), append(codes, string(fault.CodeOf(failed.Err)))
		if r.attempts[failed.id] == 0 && r.outcome.NewFailure == nil {
			r.outcome.NewFailure = fmt.Errorf("row %d: %w", failed.id, failed.Err)
		}
	}
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.Exec(ctx, "INSERT INTO "+r.failures()+` (export, row_id, topic, key_hash, holds_topic, error, error_code, attempts, failed_at, retry_at)
		SELECT $1, f.*, clock_timestamp(), clock_timestamp() + least(2 ^ (least(attempts, 6) - 1), 30) * interval '1 second'
		FROM unnest($2::bigint[], $3::text[], $4::bytea[], $5::boolean[], $6::text[], $7::text[], $8::integer[])
		     AS f (id, topic, hash, holds, error, code, attempts)`,
		r.options.ID, ids, topics, keyHashes, holdTopics, reasons, codes, attempts)
	return err
}

// Unsent returns, as its first result, an error that names the rows that have failed, if there are any.
func (d *Drainer) Unsent(ctx context.Context, tx pgx.Tx) (unsent, err error) {
	var count int64
	var first string
	err = tx.QueryRow(ctx, "SELECT count(*) OVER (), 'row ' || row_id || ': ' || error FROM "+d.failures()+
		" WHERE export = $1 ORDER BY row_id LIMIT 1", d.options.ID).Scan(&count, &first)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, nil
	case err != nil:
		return nil, err
	case count > 1:
		first += fmt.Sprintf(" (and %d more, in stream_export_failures)", count-1)
	}
	return errors.New("rows are left unsent: " + first), nil
}
