package admin

import (
	"fmt"
	"strconv"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/pg"
)

const (
	historyColumns = `microbatch, target_schema, target_table, source_name, source_cluster, source_partition,
       start_offset, end_offset, end_reason, end_reason_message, partition_bytes, partition_messages, timeslice,
       batch_start, batch_end, source_duration, consecutive_error_count, transaction_id, frame_start, frame_end,
       rows_loaded, rows_rejected, rows_skipped, values_altered`
	historyOrder = "batch_end, microbatch, source_name, source_partition"
)

// Statistics is the history, which can only be read.
func Statistics() *Object {
	return &Object{
		Tool: "statistics",
		Fields: []Field{
			{Flag: "microbatch", Help: "only these microbatch `NAMES`", List: true, filter: anyCase("microbatch")},
			{Flag: "source", Help: "only these `TOPICS`", List: true, filter: likeAny("source_name", "LIKE")},
			{Flag: "cluster", Help: "only these cluster `NAMES`", List: true, filter: anyCase("source_cluster")},
			{Flag: "partition", Help: "only these partition `NUMBERS`", List: true, filter: among("source_partition", flagvalue.Integer(32))},
			{Flag: "target-schema", Help: "only targets in these `SCHEMAS`", List: true, filter: anyCase("target_schema")},
			{Flag: "target-table", Help: "only these `TABLES`", List: true, filter: anyCase("target_table")},
			{Flag: "from-timestamp", Help: "only rows that end at this `TIME` or later (UTC unless it has an offset)", filter: compared("batch_end", ">=", flagvalue.Timestamp)},
			{Flag: "to-timestamp", Help: "only rows that start at this `TIME` or earlier", filter: compared("batch_start", "<=", flagvalue.Timestamp)},
			{Flag: "last", Help: "only each microbatch's newest `N` rows", On: Read},
		},
		listing: listing{
			columns: historyColumns,
			from:    "(SELECT *, last_batch_duration AS source_duration FROM stream_microbatch_history) AS history",
			order:   historyOrder,
		},
	}
}

// selectNewest takes each partition's newest rows from an index, so its cost does not grow with the
// history. The first part finds the partitions, with one look-up for each.
const selectNewest = `WITH RECURSIVE partitions AS (
    (SELECT microbatch, source_name, source_partition FROM %[1]s ORDER BY 1, 2, 3 LIMIT 1)
    UNION ALL
    SELECT following.* FROM partitions p, LATERAL (
        SELECT microbatch, source_name, source_partition FROM %[1]s
        WHERE (microbatch, source_name, source_partition) > (p.microbatch, p.source_name, p.source_partition) ORDER BY 1, 2, 3 LIMIT 1) AS following)
SELECT %[2]s
FROM (SELECT chosen.*, row_number() OVER (PARTITION BY chosen.microbatch ORDER BY batch_end DESC, chosen.source_name, chosen.source_partition) AS age
      FROM partitions p, LATERAL (
%[3]s
ORDER BY id + 0 DESC LIMIT %[4]d) AS chosen) AS aged
WHERE age <= %[4]d`

// newest is the selection of the history under --last.
func (a *Admin) newest(o *Object, values map[string]string) (string, error) {
	if values["from-timestamp"]+values["to-timestamp"] != "" {
		return "", output.Usagef("--last does not go with --from-timestamp or --to-timestamp")
	}
	n, err := strconv.ParseInt(values["last"], 10, 64)
	if err != nil || n < 1 {
		return "", output.Usagef("--last must be a whole number, 1 or more, not %q", values["last"])
	}
	// The names come from the left of the join, so a filter on them passes over a partition without reading its rows.
	ofPartition := *o
	ofPartition.listing.from = "(SELECT p.*) AS one JOIN " + o.listing.from + " USING (microbatch, source_name, source_partition)"
	query, err := a.selection(&ofPartition, values)
	return fmt.Sprintf(selectNewest, pg.Name(string(a.Schema), "stream_microbatch_history"), historyColumns, query, n), err
}
