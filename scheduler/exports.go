package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/export"
)

const (
	// An export that finds nothing looks again after a pause that doubles between these.
	shortestExportPause, longestExportPause = 10 * time.Millisecond, 500 * time.Millisecond
	// exportRest bounds the share of its time that an export spends passing over held rows.
	exportRest = 10
)

// exporter runs one export, round after round, each on a connection's turn.
type exporter struct {
	*leader
	id      int64
	drainer *export.Drainer

	name     string
	reported state
	streak
}

func (l *leader) newExporter(id int64) *exporter {
	drainer := export.New(export.Options{Schema: l.Schema, ID: id, Connect: l.clusters.connect, Once: l.StopOnEOF})
	return &exporter{leader: l, id: id, drainer: drainer}
}

// keepExporting runs each enabled export until stop, or until finish, which waits for the rounds in hand.
func (l *leader) keepExporting(ctx, stop context.Context) (finish func()) {
	if l.StopOnEOF {
		return func() {}
	}
	stop, requestStop := context.WithCancel(stop)
	var all sync.WaitGroup
	all.Go(func() {
		started := map[int64]context.CancelFunc{}
		for more := true; more; more = sleep(stop, pulseInterval/5) {
			enabled := l.roster.Load().Exports
			for id, end := range started {
				if enabled[id] == "" {
					end()
					delete(started, id)
				}
			}
			for id := range enabled {
				if started[id] == nil {
					own, end := context.WithCancel(stop)
					started[id] = end
					all.Go(func() { _ = l.newExporter(id).run(ctx, own) }) // it fails only under StopOnEOF
				}
			}
		}
	})
	return func() {
		requestStop()
		all.Wait()
	}
}

// drainExports sends, under StopOnEOF, what the outboxes hold once the microbatches have finished.
func (l *leader) drainExports(ctx, stop context.Context) error {
	if !l.StopOnEOF {
		return nil
	}
	enabled := l.roster.Load().Exports
	failures := make([]error, len(enabled))
	var all sync.WaitGroup
	for i, id := range slices.Sorted(maps.Keys(enabled)) {
		all.Go(func() {
			if err := l.newExporter(id).run(ctx, stop); err != nil {
				failures[i] = fmt.Errorf("export %s: %w", enabled[id], err)
			}
		})
	}
	all.Wait()
	return errors.Join(failures...)
}

func (e *exporter) run(ctx, stop context.Context) error {
	defer e.drainer.Close()
	for pause, idle := time.Duration(0), shortestExportPause; sleep(stop, pause) && ctx.Err() == nil; {
		outcome, took, err := e.round(ctx, stop)
		switch {
		case stop.Err() != nil:
		case err != nil:
			v := e.reportFailure(ctx, err)
			if pause = v.delay; v.hopeless && e.StopOnEOF {
				return err
			}
		case outcome.More:
			pause, idle = 0, shortestExportPause
		case e.StopOnEOF && !outcome.Busy:
			var unsent error
			err := e.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
				unsent, err = e.drainer.Unsent(ctx, tx)
				return err
			})
			return cmp.Or(err, unsent)
		default:
			pause, idle = max(idle, min(exportRest*took, exportRest*time.Second)), min(2*idle, longestExportPause)
		}
	}
	return e.interrupted()
}

func (e *exporter) round(ctx, stop context.Context) (outcome export.Outcome, took time.Duration, err error) {
	current := e.roster.Load()
	e.name = cmp.Or(current.Exports[e.id], e.name)
	_, finish, err := e.turns.take(stop, current.Frame)
	if err != nil {
		return outcome, 0, err
	}
	defer finish()
	err = e.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		began := time.Now()
		outcome, err = e.drainer.Round(ctx, tx)
		took = time.Since(began)
		return err
	})
	if err == nil && outcome.ClusterFailure != nil {
		err = kafkaError{outcome.ClusterFailure}
	}
	if err != nil || outcome.Busy {
		return outcome, took, err
	}
	if outcome.Sent > 0 {
		e.noteMessage()
	}
	if outcome.NewFailure != nil {
		e.event(ctx, slog.LevelError, "a row cannot be sent, and stays in the outbox", storable(outcome.NewFailure.Error()))
	}
	if recovery := e.end(); recovery != "" {
		e.event(ctx, slog.LevelInfo, recovery, "")
	}
	if e.reported != running {
		e.report(ctx, running, "")
	}
	return outcome, took, nil
}

func (e *exporter) reportFailure(ctx context.Context, err error) verdict {
	v := e.add(err, e.roster.Load())
	if v.isNews {
		e.event(ctx, v.level, string(v.state), v.text)
	}
	e.report(ctx, v.state, v.text)
	return v
}

func (e *exporter) report(ctx context.Context, newState state, lastError string) {
	e.reported = ""
	stored := e.chore(ctx, "report an export's state", "INSERT INTO "+e.qualify("stream_export_state")+` AS s (export, state, last_error, last_error_at)
		SELECT id, $2, nullif($3, ''), CASE WHEN $3 <> '' THEN now() END FROM `+e.qualify("stream_exports")+` WHERE id = $1
		ON CONFLICT (export) DO UPDATE
		SET state = excluded.state, last_error = excluded.last_error, last_error_at = coalesce(excluded.last_error_at, s.last_error_at)`,
		e.id, newState, lastError)
	if stored {
		e.reported = newState
	}
}

// event writes to the log and to stream_events.
func (e *exporter) event(ctx context.Context, level slog.Level, message, exception string) {
	attributes := []slog.Attr{slog.String("export", e.name)}
	if exception != "" {
		attributes = append(attributes, slog.String("error", exception))
	}
	e.Logger.LogAttrs(ctx, level, message, attributes...)
	e.chore(ctx, "record an event", "SELECT "+e.qualify("_log_event")+"($1, NULL, $2, nullif($3, ''))",
		level.String(), "export "+e.name+": "+message, exception)
}
