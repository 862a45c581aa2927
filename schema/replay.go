package schema

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/sink"
)

// RejectedRow is a row of a rejects table, as a replay first sees it.
type RejectedRow struct {
	// ID names this version of the row, for [IsListedReject].
	ID    string
	Bytes int
	// Locator is nil if the row has its payload.
	Locator *sink.Locator
	// Message is where in Kafka the record was.
	Message struct {
		Topic     string
		Partition int32
		Offset    int64
	}
	// HasRecord is false if the row stands for a whole Kafka batch that could not be read.
	HasRecord bool
	// Reread is true if, after a reset, the microbatch has read the record's offset again or will.
	Reread bool
}

// A pass over a partition is a row of stream_stints, or what is yet to be read. A record is reread if a later
// pass over the same log covers its offset. If a loss made loading go back, the log has other messages from there on.
const selectReplayable = `
WITH passes AS (
    SELECT id, source_name, source_partition, topic_id, began_at, ended_by, start_offset, greatest(history_offset, last_offset + 1) AS end_offset
    FROM stream_stints
    LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $1 GROUP BY 1) AS h (id, last_offset) USING (id)
    WHERE microbatch = $1
    UNION ALL
    SELECT NULL, source_name, source_partition, topic_id, 'infinity', NULL, greatest(next_offset, 0), NULL
    FROM (SELECT DISTINCT microbatch, source_name, source_partition FROM stream_stints WHERE microbatch = $1) AS seen
    LEFT JOIN stream_offsets USING (microbatch, source_name, source_partition)
    WHERE next_offset IS DISTINCT FROM -1 AND EXISTS (SELECT FROM _sources_of($1) WHERE source = source_name OR topic_pattern IS NOT NULL)),
numbered AS (
    SELECT *, row_number() OVER in_order AS pass, CASE ended_by WHEN 'loss' THEN lead(start_offset) OVER in_order END AS resumed
    FROM passes WINDOW in_order AS (PARTITION BY source_name, source_partition ORDER BY id)),
rereads AS MATERIALIZED (
    SELECT source_name, source_partition, later.began_at, greatest(earlier.start_offset, later.start_offset) AS first,
           least(earlier.end_offset, later.end_offset, (
               SELECT min(resumed) FROM numbered n WHERE (n.source_name, n.source_partition) = (later.source_name, later.source_partition)
                  AND n.pass >= earlier.pass AND n.pass < later.pass)) AS beyond
    FROM numbered earlier JOIN numbered later USING (source_name, source_partition)
    WHERE earlier.pass < later.pass AND later.start_offset < earlier.end_offset AND (earlier.topic_id <> later.topic_id) IS NOT TRUE)
SELECT concat_ws(' ', ctid, tableoid, xmin), coalesce(octet_length(rejected_bytes), 0),
       CASE jsonb_typeof(kafka_headers -> 'omitted') WHEN 'object' THEN kafka_headers -> 'omitted' END, coalesce(kafka_topic, ''), coalesce(kafka_partition, -1), coalesce(kafka_offset, -1),
       (record_ordinal >= 0) IS TRUE, EXISTS (
           SELECT FROM rereads WHERE (source_name, source_partition) = (kafka_topic, kafka_partition)
              AND kafka_offset >= first AND kafka_offset < beyond AND rejected_at < began_at)
FROM %s WHERE %s AND (transaction_id = ANY ($2::bigint[])) IS NOT TRUE
ORDER BY max(kafka_timestamp) OVER (PARTITION BY kafka_topic, kafka_partition ORDER BY kafka_offset) NULLS FIRST,
         kafka_topic COLLATE "C", kafka_partition, kafka_offset, record_ordinal`

// EachRow visits the microbatch's rows in the order in which a keyed load merges messages: those
// that none of the given transactions rejected. It needs a transaction that [Schema.Transact] began.
func (t *RejectsTable) EachRow(ctx context.Context, tx pgx.Tx, m *Microbatch, skipTransactions []int64, visit func(RejectedRow)) error {
	var r RejectedRow
	rows, _ := tx.Query(ctx, fmt.Sprintf(selectReplayable, t.Name, t.Own), m.ID, skipTransactions)
	_, err := pgx.ForEachRow(rows, []any{&r.ID, &r.Bytes, &r.Locator, &r.Message.Topic, &r.Message.Partition, &r.Message.Offset, &r.HasRecord, &r.Reread}, func() error {
		visit(r)
		r.Locator = nil // or the next one would be read into it
		return nil
	})
	return err
}

// IsListedReject is the condition that a row of the relation r has the id in page.vkconf_id, where $1 has all the ids.
// A ctid alone would not do: each partition has the same ones, and a deleted row's is used again.
const IsListedReject = `r.ctid = ANY (ARRAY(SELECT split_part(id, ' ', 1)::tid FROM unnest($1::text[]) AS id))
AND concat_ws(' ', r.ctid, r.tableoid, r.xmin) = page.vkconf_id`

// LockAllOffsets keeps the microbatch's batches from committing until tx ends.
// As in an edit, it must come before [Microbatch.LockRejects].
func (m *Microbatch) LockAllOffsets(ctx context.Context, tx pgx.Tx) error {
	_, err := tx.Exec(ctx, "SELECT FROM "+m.Schema.qualify("stream_offsets")+
		" WHERE microbatch = $1 ORDER BY source_name, source_partition FOR NO KEY UPDATE", m.ID)
	return err
}

// LockRejects keeps edits from moving the rejects until tx ends, and returns the id of tx.
// It fails with [ErrStale] if an edit or a reset came first.
func (m *Microbatch) LockRejects(ctx context.Context, tx pgx.Tx) (transaction int64, err error) {
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock_shared($1::bigint)", m.RejectsID); err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT txid_current() FROM "+m.Schema.qualify("stream_microbatch_state")+
		" WHERE microbatch = $1 AND revision = $2", m.ID, m.Revision).Scan(&transaction)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, ErrStale
	}
	return transaction, err
}
