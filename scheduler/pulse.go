package scheduler

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

const (
	pulseInterval = 500 * time.Millisecond
	pulseTimeout  = 5 * time.Second
)

// roster is what an instance needs to know of the config to start and stop runners.
type roster struct {
	// Installation changes when the schema is restored, or its server is another or
	// has restarted. It is empty, like all else, while the schema is incomplete.
	Installation string

	Frame    time.Duration
	Pushback pushback
	// Microbatches are the enabled ones, by id.
	Microbatches       map[int64]rosterEntry
	Shutdown, ScaleOut bool
	// Eldest is true if no living instance started before this one.
	Eldest bool
	// Exports are the names of the enabled ones, by id.
	Exports map[int64]string
}

type rosterEntry struct {
	Name, Revision string
}

// reportAndRead's keys are the fields of [roster].
const reportAndRead = `
WITH reported AS (
    INSERT INTO stream_instances (id, launcher, host, pid) VALUES ($1, nullif($2, ''), $3, $4)
    ON CONFLICT (id) DO UPDATE SET seen_at = now()
    RETURNING id, started_at, shutdown_requested)
SELECT json_build_object(
    'Frame', (extract(epoch FROM frame_duration) * 1e9)::bigint,
    'Pushback', json_build_object('Policy', upper(pushback_policy), 'MaxCount', pushback_max_count),
    'Microbatches', (SELECT json_object_agg(m.id, json_build_object('Name', m.microbatch, 'Revision', revision))
                     FROM stream_microbatches m JOIN stream_microbatch_state s ON s.microbatch = m.id WHERE enabled),
    'Exports', (SELECT json_object_agg(id, export) FROM stream_exports WHERE enabled),
    'Eldest', NOT EXISTS (SELECT FROM stream_instances i
                          WHERE (i.started_at, i.id) < (reported.started_at, reported.id) AND seen_at > now() - interval '5 s'),
    'Shutdown', shutdown_requested, 'ScaleOut', scale_out)
FROM stream_scheduler, reported`

// fatalError ends the instance: its schema stays gone, say, or has been upgraded.
type fatalError struct{ error }

var errShutdown = errors.New("a shutdown was requested")

// pulse reports that the instance lives, and brings back the roster. It polls,
// since LISTEN does not survive a transaction pooler.
type pulse struct {
	*instance
	// rosters holds the latest roster that nobody has taken.
	rosters chan *roster
	// installed is the latest roster's installation.
	installed   string
	requestStop context.CancelCauseFunc
	cancel      context.CancelFunc
	stopped     chan struct{}
}

// startPulse fails at once if the database cannot be used, as that is most likely a typing error.
func (in *instance) startPulse(ctx context.Context, requestStop context.CancelCauseFunc) (*pulse, error) {
	p := &pulse{instance: in, rosters: make(chan *roster, 1), requestStop: requestStop, stopped: make(chan struct{})}
	if err := p.beat(ctx); err != nil {
		return nil, err
	}
	ctx, p.cancel = context.WithCancel(ctx)
	go func() {
		defer close(p.stopped)
		p.keepBeating(ctx)
	}()
	return p, nil
}

func (p *pulse) keepBeating(ctx context.Context) {
	lastSuccess, lastRestoring, failing := time.Now(), time.Now(), false
	for sleep(ctx, pulseInterval) {
		err := p.beat(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if lastSuccess = time.Now(); failing {
				p.Logger.Info("the config schema can be reached again")
			}
		case p.StopOnEOF && time.Since(lastSuccess) > retryPatience:
			p.requestStop(fatalError{err})
		case isIncomplete(err):
			if !failing {
				p.Logger.Warn("the config schema is incomplete, as during a restore; waiting", "error", err)
			}
			if p.publish(&roster{}); errors.Is(err, errIncomplete) || p.restoreRuns(ctx) {
				lastRestoring = time.Now()
			}
			if min(time.Since(lastSuccess), time.Since(lastRestoring)) > retryPatience {
				p.requestStop(fatalError{err})
			}
		// A login that worked at the start may again: its password may be changing.
		case fault.Of(pg.Classify(err)) != fault.Transient && !couldNotConnect(err):
			p.requestStop(fatalError{err})
		case !failing:
			p.Logger.Warn("cannot reach the config schema; trying again", "error", err)
		}
		failing = err != nil
	}
}

var errIncomplete = errors.New("the config schema is being restored, or has lost its foreign keys")

// isIncomplete is true of what a restore brings about: missing objects, rows or rights.
func isIncomplete(err error) bool {
	code := pg.Code(err)
	return errors.Is(err, errIncomplete) || errors.Is(err, schema.ErrNotFound) || errors.Is(err, pgx.ErrNoRows) ||
		code != "" && fault.Of(pg.Classify(err)) != fault.Transient && !couldNotConnect(err)
}

const restoreIsConnected = "EXISTS (SELECT FROM pg_stat_activity WHERE (datname, application_name) = (current_database(), 'pg_restore'))"

func (p *pulse) restoreRuns(ctx context.Context) (runs bool) {
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	err := p.Pool.QueryRow(ctx, "SELECT "+restoreIsConnected).Scan(&runs)
	return err == nil && runs
}

func couldNotConnect(err error) bool {
	_, refused := errors.AsType[*pgconn.ConnectError](err)
	return refused
}

func (p *pulse) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, pulseTimeout)
	defer cancel()
	host, _ := os.Hostname() // only a label
	var current roster
	err := p.Schema.Transact(ctx, p.Pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, impatient); err != nil {
			return err
		}
		// A parallel restore makes the schema whole before it has filled the targets.
		var installation string
		var restoring bool
		err := tx.QueryRow(ctx, "SELECT coalesce(id, ''), CASE WHEN $1 IN ('', id) THEN false ELSE "+restoreIsConnected+" END FROM _installation() AS id",
			p.installed).Scan(&installation, &restoring)
		if err != nil {
			return err
		}
		if installation == "" || restoring {
			return errIncomplete
		}
		p.installed = installation
		return tx.QueryRow(ctx, reportAndRead, p.id, p.InstanceName, host, os.Getpid()).Scan(&current)
	})
	if p.Probe.notePulse(current.Eldest || !current.ScaleOut, err); err != nil {
		p.dropIfDemoted(err)
		return err
	}
	if current.Shutdown {
		p.requestStop(errShutdown)
	}
	current.Installation = p.installed
	p.publish(&current)
	return nil
}

func (p *pulse) publish(current *roster) {
	select {
	case <-p.rosters:
	default:
	}
	p.rosters <- current
}

func (p *pulse) close() {
	p.cancel()
	<-p.stopped
	ctx, cancel := context.WithTimeout(context.Background(), pulseTimeout)
	defer cancel()
	// If this fails, the row goes stale and is pruned.
	_, _ = p.Pool.Exec(ctx, "DELETE FROM "+p.qualify("stream_instances")+" WHERE id = $1", p.id)
}

// sleep reports whether d passed before ctx was done.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
