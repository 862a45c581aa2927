// Package monitor reports how the microbatches are doing: in a terminal, to Prometheus
// and on a web page. Its figures come from the config schema, so they are the same from every host.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/schema"
)

// status is the config schema at one moment, by the database's clock.
type status struct {
	At time.Time
	// RateWindow is the time over which the rates are averages.
	RateWindow time.Duration
	HasLeader  bool
	// Microbatches and Exports have the worst health first.
	Microbatches []microbatch
	Exports      []export
	// Partitions are read only for a microbatch that is named.
	Partitions []partition
}

// condition is what microbatches and exports both have.
type condition struct {
	State        string      `json:"state"`
	LastError    *string     `json:"last_error"`
	LastErrorAt  *time.Time  `json:"last_error_at"`
	ErrorCode    *fault.Code `json:"error_code"`
	Health       health      `json:"health"`
	HealthCode   *fault.Code `json:"health_code"`
	HealthReason *string     `json:"health_reason"`
	WaitEvent    *string     `json:"wait_event"`
}

const conditionColumns = "state, last_error, last_error_at, error_code, health, health_code, health_reason, wait_event"

type microbatch struct {
	ID     int64  `json:"-"`
	Name   string `json:"microbatch"`
	Target string `json:"target"`
	condition
	freshness
	PartitionCount int64      `json:"partition_count"`
	Rate           float64    `json:"rows_per_second"`
	Loaded         int64      `json:"rows_loaded"`
	Rejected       int64      `json:"rows_rejected"`
	Skipped        int64      `json:"rows_skipped"`
	Altered        int64      `json:"values_altered"`
	OpenRejects    *int64     `json:"rejects_open"`
	RejectsInARow  int64      `json:"rejects_in_a_row"`
	RejectsRising  bool       `json:"rejects_rising"`
	VanishedFields []string   `json:"vanished_fields"`
	LastCommit     *time.Time `json:"last_commit"`
	NextRun        *time.Time `json:"next_run_at"`
}

type export struct {
	Name   string `json:"export"`
	Outbox string `json:"outbox"`
	condition
	Lag        *int64     `json:"lag"`
	LagSeconds *float64   `json:"lag_seconds"`
	Sent       int64      `json:"rows_sent"`
	Failed     int64      `json:"rows_failed"`
	LastSent   *time.Time `json:"last_sent_at"`
}

// hasError is true after an error, and false during a wait.
func (c condition) hasError() bool {
	return slices.Contains([]string{"halted", "retrying", "holding"}, c.State)
}

func (c condition) works() bool {
	return slices.Contains([]string{"running", "waiting", "starting", "holding"}, c.State)
}

// History has a row for each frame, so a window that begins with a frame counts
// exactly the rows committed in it. It holds a whole frame, the longest that a batch lasts.
const selectMoment = `
SELECT now(), lower(_frame_at(now() - greatest(frame_duration, '10 s'))), _has_leader(), pg_is_in_recovery()
FROM stream_scheduler`

const selectMicrobatches = `
SELECT microbatch_id, microbatch, target_schema || '.' || target_table, ` + conditionColumns + `, ` + freshnessColumns + `, partitions,
       round(coalesce(recent, 0) / extract(epoch FROM now() - $2::timestamptz), 2)::float8,
       rows_loaded, rows_rejected, rows_skipped, values_altered, rejects_open, rejects_in_a_row, rejects_rising, vanished_fields,
       last_commit, CASE WHEN state NOT IN ('paused', 'stopped') THEN next_run_at END
FROM stream_status
LEFT JOIN (SELECT microbatch_id, sum(rows_loaded) FROM stream_microbatch_history WHERE frame_start >= $2::timestamptz GROUP BY 1) AS h (microbatch_id, recent)
     USING (microbatch_id)
WHERE lower($1) IN ('', lower(microbatch)) ORDER BY lower(microbatch)`

const selectExports = `
SELECT export, table_schema || '.' || table_name, ` + conditionColumns + `, lag, round(extract(epoch FROM lag_age), 3)::float8, rows_sent, rows_failed, last_sent_at
FROM stream_export_status ORDER BY lower(export)`

// readStatus reads all, or just the microbatch that is named.
func readStatus(ctx context.Context, tx pgx.Tx, only string) (_ *status, err error) {
	var s status
	var since time.Time
	var isReplica bool
	if err := tx.QueryRow(ctx, selectMoment).Scan(&s.At, &since, &s.HasLeader, &isReplica); err != nil {
		return nil, err
	}
	if isReplica {
		return nil, errors.New("the database is a replica, which cannot see whether a scheduler runs; connect to the primary")
	}
	s.RateWindow = s.At.Sub(since)
	rows, _ := tx.Query(ctx, selectMicrobatches, only, since)
	if s.Microbatches, err = pgx.CollectRows(rows, pgx.RowToStructByPos[microbatch]); err != nil {
		return nil, err
	}
	if only != "" && len(s.Microbatches) == 0 {
		return nil, fmt.Errorf("there is no microbatch named %q; leave out --microbatch to see them all", only)
	}
	if only != "" {
		s.Partitions, err = readPartitions(ctx, tx, only, 0)
		return &s, err
	}
	slices.SortStableFunc(s.Microbatches, func(a, b microbatch) int { return a.Health.rank() - b.Health.rank() })
	rows, _ = tx.Query(ctx, selectExports)
	s.Exports, err = pgx.CollectRows(rows, pgx.RowToStructByPos[export])
	slices.SortStableFunc(s.Exports, func(a, b export) int { return a.Health.rank() - b.Health.rank() })
	return &s, err
}

const readTimeout = 5 * time.Second

// readBriefly runs work in a transaction that holds and waits for locks only for a short time.
func readBriefly(ctx context.Context, db *pgxpool.Pool, config schema.Schema, work func(context.Context, pgx.Tx) error) error {
	limited, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	err := config.Transact(limited, db, func(tx pgx.Tx) error {
		_, err := tx.Exec(limited, "SET LOCAL jit = off; SET LOCAL lock_timeout = '1s'; SET LOCAL idle_in_transaction_session_timeout = '10s'")
		if err != nil {
			return err
		}
		return work(limited, tx)
	})
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return errors.New("the database has not answered for " + readTimeout.String())
	}
	return err
}
