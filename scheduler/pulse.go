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
)

const (
	pulseInterval = 500 * time.Millisecond
	pulseTimeout  = 5 * time.Second
)

// roster is what an instance needs to know of the config to start and stop runners.
type roster struct {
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

// fatalError ends the instance: its schema is gone, say, or has been upgraded.
type fatalError struct{ error }

var errShutdown = errors.New("a shutdown was requested")

// pulse reports that the instance lives, and brings back the roster. It polls,
// since LISTEN does not survive a transaction pooler.
type pulse struct {
	*instance
	// rosters holds the latest roster that nobody has taken.
	rosters     chan *roster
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
	lastSuccess, failing := time.Now(), false
	for sleep(ctx, pulseInterval) {
		err := p.beat(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			if lastSuccess = time.Now(); failing {
				p.Logger.Info("the config schema can be reached again")
			}
		// A login that worked at the start may again: its password may be changing.
		case fault.Of(pg.Classify(err)) != fault.Passing && !couldNotConnect(err),
			p.StopOnEOF && time.Since(lastSuccess) > retryPatience:
			p.requestStop(fatalError{err})
		case !failing:
			p.Logger.Warn("cannot reach the config schema; trying again", "error", err)
		}
		failing = err != nil
	}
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
		return tx.QueryRow(ctx, reportAndRead, p.id, p.InstanceName, host, os.Getpid()).Scan(&current)
	})
	if p.Probe.notePulse(current.Eldest || !current.ScaleOut, err); err != nil {
		p.dropIfDemoted(err)
		return err
	}
	if current.Shutdown {
		p.requestStop(errShutdown)
	}
	select {
	case <-p.rosters:
	default:
	}
	p.rosters <- &current
	return nil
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
