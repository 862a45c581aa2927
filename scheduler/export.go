package scheduler

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/schema"
)

const (
	// An export that finds nothing polls again after a delay that doubles between these.
	minPollDelay, maxPollDelay = 10 * time.Millisecond, 500 * time.Millisecond
	// idleFactor bounds the share of its time that an export spends skipping held rows.
	idleFactor = 10
)

// exportJob drains an outbox, round after round.
type exportJob struct {
	runner  *runner
	drainer *export.Drainer
}

func newExport(r *runner, id int64) *exportJob {
	in := r.leader.in
	return &exportJob{r, export.New(export.Options{Schema: in.config.Schema, ID: id, Connect: in.clusters.connect, Once: in.config.StopOnEOF})}
}

func (e *exportJob) suspend(context.Context) { e.drainer.Close() }

func (e *exportJob) hasBacklog() bool { return false } // each round that sends counts as a message

func (e *exportJob) attempt(ctx context.Context) (pause, error) {
	r, in := e.runner, e.runner.leader.in
	for delay, poll := time.Duration(0), minPollDelay; sleep(r.stop, delay); {
		outcome, took, err := e.round(ctx)
		switch {
		case err != nil:
			return pause{}, err
		case outcome.More:
			delay, poll = 0, minPollDelay
		case in.config.StopOnEOF && !outcome.Busy:
			return pause{}, e.unsent(ctx)
		default:
			delay, poll = max(poll, idleFactor*min(took, time.Second)), min(2*poll, maxPollDelay)
		}
	}
	return pause{}, r.stop.Err()
}

func (e *exportJob) round(ctx context.Context) (outcome export.Outcome, took time.Duration, err error) {
	r := e.runner
	db := r.leader.in.db
	_, release, err := db.slots.acquire(r.stop, db.snapshot.Load().Frame)
	if err != nil {
		return outcome, 0, err
	}
	began := time.Now()
	outcome, err = e.drainer.Round(ctx, func(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
		return db.transact(ctx, work)
	})
	release()
	took = time.Since(began)
	if err == nil && outcome.ClusterFailure != nil {
		err = kafkaError{outcome.ClusterFailure}
	}
	if err != nil || outcome.Busy && r.status.isFailing() {
		return outcome, took, err
	}
	if outcome.Sent > 0 {
		r.leader.noteMessage()
	}
	if failure := outcome.NewFailure; failure != nil {
		r.status.event(ctx, schema.Event{
			Level: slog.LevelError, Message: "a row cannot be sent, and stays in the outbox", Exception: failure.Error(), Code: fault.CodeOf(failure),
		})
	}
	r.status.set(ctx, running, time.Time{})
	return outcome, took, nil
}

// unsent ends a run under StopOnEOF. Rows that stay behind fail the run, but not the export.
func (e *exportJob) unsent(ctx context.Context) error {
	var unsent error
	err := e.runner.leader.in.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) (err error) {
		unsent, err = e.drainer.Unsent(ctx, tx)
		return err
	})
	if err == nil && unsent != nil {
		return incompleteError{unsent}
	}
	return err
}
