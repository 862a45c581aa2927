package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// freshness is how far a microbatch or a partition is behind. Nil is unknown.
type freshness struct {
	Lag *int64 `json:"lag"`
	// LagSeconds is the age of the oldest message that is not yet loaded.
	LagSeconds    *float64   `json:"lag_seconds"`
	LoadedThrough *time.Time `json:"loaded_through"`
}

const freshnessColumns = "lag, round(extract(epoch FROM lag_age), 3)::float8, loaded_through"

type partition struct {
	Microbatch string `json:"-"`
	Topic      string `json:"topic"`
	Partition  int32  `json:"partition"`
	NextOffset *int64 `json:"next_offset"`
	EndOffset  *int64 `json:"end_offset"`
	freshness
	OpenTransactionSince *time.Time `json:"open_transaction_since"`
}

// Where the limit cuts the list, it keeps the worst partitions of every microbatch.
const selectPartitions = `
SELECT microbatch, source_name, source_partition, next_offset, end_offset, ` + freshnessColumns + `, open_transaction_since
FROM (SELECT * FROM stream_lag WHERE measured_at IS NOT NULL AND lower($1) IN ('', lower(microbatch))) AS measured
ORDER BY row_number() OVER (PARTITION BY microbatch_id ORDER BY lag DESC NULLS FIRST, source_name, source_partition), lag DESC NULLS FIRST, microbatch
LIMIT nullif($2::bigint, 0)`

// readPartitions reads those of all microbatches, or of the one that is named. A limit of 0 is none.
func readPartitions(ctx context.Context, tx pgx.Tx, only string, limit int) ([]partition, error) {
	rows, _ := tx.Query(ctx, selectPartitions, only, limit)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[partition])
}
