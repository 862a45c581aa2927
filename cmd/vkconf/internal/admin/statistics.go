package admin

import (
	"fmt"
	"strconv"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/flagvalue"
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

// newest narrows a query of the history as --last says.
func newest(query, count string, values map[string]string) (string, error) {
	if values["from-timestamp"]+values["to-timestamp"] != "" {
		return "", output.Usagef("--last does not go with --from-timestamp or --to-timestamp")
	}
	n, err := strconv.ParseInt(count, 10, 64)
	if err != nil || n < 1 {
		return "", output.Usagef("--last must be a whole number, 1 or more, not %q", count)
	}
	return fmt.Sprintf(`SELECT %s
FROM (SELECT *, row_number() OVER (PARTITION BY microbatch ORDER BY batch_end DESC, source_name, source_partition) AS age FROM (
%s
) AS chosen) AS aged
WHERE age <= %d`, historyColumns, query, n), nil
}
