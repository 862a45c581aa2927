package rejects

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A page is replayed in one transaction, which may hold up the microbatch's batches.
const (
	pageRecords = 1000
	pageBytes   = 16 << 20
)

const kafkaOrder = "kafka_topic, kafka_partition, kafka_offset, record_ordinal"

// selectPlaces also says whether a later pass over the same log covers a record's offset, and so gives
// it an outcome of its own. The passes are the stints, and what is yet to be read. A loss that made
// loading go back means that the log has other messages from there on.
const selectPlaces = `
WITH passes AS (
    SELECT id, source_name, source_partition, topic_id, began_at, ended_by, start_offset, greatest(history_offset, last_offset + 1) AS end_offset
    FROM stream_stints
    LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $2 GROUP BY 1) AS h (id, last_offset) USING (id)
    WHERE microbatch = $2
    UNION ALL
    SELECT NULL, source_name, source_partition, topic_id, 'infinity', NULL, greatest(next_offset, 0), NULL
    FROM (SELECT DISTINCT microbatch, source_name, source_partition FROM stream_stints WHERE microbatch = $2) AS seen
    LEFT JOIN stream_offsets USING (microbatch, source_name, source_partition)
    WHERE next_offset IS DISTINCT FROM -1 AND EXISTS (SELECT FROM _sources_of($2) WHERE source = source_name OR topic_pattern IS NOT NULL)),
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
SELECT ctid::text, coalesce(octet_length(rejected_bytes), 0), (record_ordinal >= 0) IS TRUE, EXISTS (
           SELECT FROM rereads WHERE (source_name, source_partition) = (kafka_topic, kafka_partition)
              AND kafka_offset >= first AND kafka_offset < beyond AND rejected_at < began_at)
FROM %s WHERE %s AND (transaction_id = ANY ($3::bigint[])) IS NOT TRUE ORDER BY ` + kafkaOrder

// pages returns the places of the records to replay, in Kafka's order, and counts those that it
// leaves out. Listing them first keeps those that are rejected again from coming round again.
func (p *replayer) pages(ctx context.Context) (pages [][]string, leftOut Outcome, err error) {
	err = p.Schema.Transact(ctx, p.DB, func(tx pgx.Tx) error {
		if _, err := p.hold(ctx, tx); err != nil {
			return err
		}
		var place string
		var size, filled int
		var whole, reread bool
		rows, _ := tx.Query(ctx, fmt.Sprintf(selectPlaces, p.owner.table, p.owner.selection()), p.Before, p.owner.ID, p.committed)
		_, err := pgx.ForEachRow(rows, []any{&place, &size, &whole, &reread}, func() error {
			if !whole { // it stands for a Kafka batch that was too large to read
				leftOut.Rejected++
				return nil
			}
			if reread && !p.force {
				leftOut.Rejected++
				leftOut.Reread++
				return nil
			}
			if len(pages) == 0 || len(pages[len(pages)-1]) == pageRecords || filled >= pageBytes {
				pages, filled = append(pages, nil), 0
			}
			pages[len(pages)-1], filled = append(pages[len(pages)-1], place), filled+size
			return nil
		})
		return err
	})
	return pages, leftOut, err
}
