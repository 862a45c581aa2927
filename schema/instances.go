package schema

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// Overview is what an instance needs to know of the config to start and stop its jobs.
type Overview struct {
	// Installation changes when the schema is restored, and when its server is another or has restarted.
	Installation string

	Frame    time.Duration
	Backoff  Backoff
	ScaleOut bool
	// Jobs are the enabled microbatches and exports.
	Jobs []Job
	// Awaited are the microbatches for which a call of run_pipeline is waiting.
	Awaited []int64

	// Shutdown is true if the instance has been asked to stop.
	Shutdown bool
	// Oldest is true if no live instance started before it.
	Oldest bool
}

// Backoff is the scheduler's pushback_policy, in upper case, and its pushback_max_count.
type Backoff struct {
	Policy   string
	MaxCount int
}

// JobKind is "microbatch" or "export".
type JobKind string

// The kinds of job.
const (
	MicrobatchJob JobKind = "microbatch"
	ExportJob     JobKind = "export"
)

// Job is a microbatch or an export.
type Job struct {
	Kind JobKind
	ID   int64
	Name string
	// Revision changes with every edit that concerns a microbatch.
	Revision string
}

// The keys are the fields of [Overview].
const sendHeartbeat = `
WITH reported AS (
    INSERT INTO stream_instances (id, launcher, host, pid) VALUES ($1, nullif($2, ''), $3, $4)
    ON CONFLICT (id) DO UPDATE SET seen_at = now()
    RETURNING id, started_at, shutdown_requested)
SELECT json_build_object(
    'Installation', $5::text,
    'Frame', (extract(epoch FROM frame_duration) * 1e9)::bigint,
    'Backoff', json_build_object('Policy', upper(pushback_policy), 'MaxCount', pushback_max_count),
    'Jobs', (SELECT json_agg(job) FROM (
        SELECT 'microbatch', m.id, m.microbatch, revision::text
        FROM stream_microbatches m JOIN stream_microbatch_state s ON s.microbatch = m.id WHERE enabled
        UNION ALL
        SELECT 'export', id, export, '' FROM stream_exports WHERE enabled) AS job ("Kind", "ID", "Name", "Revision")),
    'Awaited', ARRAY(SELECT _awaited_microbatches()),
    'Oldest', NOT EXISTS (SELECT FROM stream_instances i
                          WHERE (i.started_at, i.id) < (reported.started_at, reported.id) AND ` + seenRecently + `),
    'Shutdown', shutdown_requested, 'ScaleOut', scale_out)
FROM stream_scheduler, reported`

// ErrRestoring means that the config schema is not complete.
var ErrRestoring = errors.New("the config schema is being restored, or has lost its foreign keys")

const restoreIsConnected = "EXISTS (SELECT FROM pg_stat_activity WHERE (datname, application_name) = (current_database(), 'pg_restore'))"

// Heartbeat records that an instance lives, in a transaction that [Schema.Transact]
// began. Installation is that of the instance's last overview, or empty.
func Heartbeat(ctx context.Context, tx pgx.Tx, instanceID, name, installation string) (*Overview, error) {
	// A parallel restore completes the schema before it has filled the targets.
	var restoring bool
	err := tx.QueryRow(ctx, "SELECT coalesce(id, ''), id IS NULL OR CASE WHEN $1 IN ('', id) THEN false ELSE "+restoreIsConnected+" END FROM _installation() AS id",
		installation).Scan(&installation, &restoring)
	if err != nil {
		return nil, err
	}
	if restoring {
		return nil, ErrRestoring
	}
	host, _ := os.Hostname() // only a label
	overview := new(Overview)
	return overview, tx.QueryRow(ctx, sendHeartbeat, instanceID, name, host, os.Getpid(), installation).Scan(overview)
}

// RestoreIsRunning reports whether pg_restore is connected to the database.
func RestoreIsRunning(ctx context.Context, tx pgx.Tx) (running bool, err error) {
	err = tx.QueryRow(ctx, "SELECT "+restoreIsConnected).Scan(&running)
	return running, err
}

// An instance reports twice a second, so one that is silent for this long is dead or frozen.
const seenRecently = "seen_at > clock_timestamp() - interval '5 seconds'"

// RequestShutdown asks every instance, or those of one name, to stop, and returns the ids of the live ones.
// It checks no version, since an upgrade may begin with stopping the old instances.
func (s Schema) RequestShutdown(ctx context.Context, db DB, name string) (ids []string, err error) {
	err = pg.Transact(ctx, db, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// The silent ones are asked too, in case they resume.
		return tx.QueryRow(ctx, `
			WITH asked AS (UPDATE `+s.qualify("stream_instances")+` SET shutdown_requested = true WHERE $1 IN ('', launcher) RETURNING id, seen_at)
			SELECT ARRAY(SELECT id::text FROM asked WHERE `+seenRecently+`)`, name).Scan(&ids)
	})
	if pg.Code(err) == pgerrcode.UndefinedTable {
		return nil, ErrNotFound
	}
	return ids, err
}

// RemainingInstances describes those of the instances that have not deregistered, and reports whether any is alive.
func (s Schema) RemainingInstances(ctx context.Context, db Querier, ids []string) (remaining []string, alive bool, err error) {
	err = db.QueryRow(ctx, `
		SELECT array_agg(format('process %s on %s', pid, host)), bool_or(`+seenRecently+`) IS TRUE
		FROM `+s.qualify("stream_instances")+` WHERE id = ANY ($1::text[]::uuid[])`, ids).Scan(&remaining, &alive)
	return remaining, alive, err
}
