package scheduler

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// errReplan ends an attempt whose plan is out of date: there is a new partition, say.
var errReplan = errors.New("the plan is out of date")

// incompleteError ends an attempt that has done all it can under StopOnEOF, but left work behind.
type incompleteError struct{ error }

// replanInterval keeps two leaders who void each other's batches from spinning.
const replanInterval = 20 * time.Millisecond

// job is a microbatch or an export.
type job interface {
	// attempt works until it fails or has nothing more to do for now.
	attempt(ctx context.Context) (pause, error)
	// suspend gives up what the job holds between attempts.
	suspend(ctx context.Context)
	// hasBacklog may be called from any goroutine.
	hasBacklog() bool
}

// pause is what follows an attempt that has reached its end.
type pause struct {
	state state
	// until is when to make the next attempt. The zero time waits for an edit.
	until time.Time
}

// runner takes one job through the states in the package comment.
type runner struct {
	leader *leader
	job    job
	status *status

	stop        context.Context
	requestStop context.CancelFunc
	// edited holds a token once the config has changed, or a pause must end for a
	// caller of run_pipeline. needed holds one once another microbatch waits for this one.
	edited, needed chan struct{}
}

func newRunner(stop context.Context, l *leader, config schema.Job) *runner {
	r := &runner{leader: l, status: newStatus(l.in.db, config), edited: make(chan struct{}, 1), needed: make(chan struct{}, 1)}
	r.stop, r.requestStop = context.WithCancel(stop)
	if config.Kind == schema.ExportJob {
		r.job = newExport(r, config.ID)
	} else {
		r.job = &microbatch{runner: r, id: config.ID}
	}
	return r
}

func (r *runner) follow(config schema.Job) {
	state := r.status.current.Load().state
	if *r.status.job.Swap(&config) != config || (state == scheduled || state == finished || state == halted) && r.isAwaited() {
		notify(r.edited)
	}
}

// isAwaited is true while a call of run_pipeline waits for the job.
func (r *runner) isAwaited() bool {
	job := r.status.job.Load()
	return job.Kind == schema.MicrobatchJob && slices.Contains(r.leader.in.db.snapshot.Load().Awaited, job.ID)
}

// run gives up only under StopOnEOF. Otherwise it tries again for ever.
func (r *runner) run(ctx context.Context) {
	ctx = withStatus(ctx, r.status)
	defer r.requestStop()
	defer r.job.suspend(ctx)
	in := r.leader.in
	var replanned time.Time
	for r.stop.Err() == nil {
		select {
		case <-r.edited: // what is read next is newer
		default:
		}
		r.status.begin()
		next, err := r.job.attempt(ctx)
		if isOutOfDate(err) {
			r.status.begin()
			sleep(r.stop, replanInterval-time.Since(replanned))
			replanned = time.Now()
			continue
		}

		r.job.suspend(ctx)
		incomplete, isIncomplete := errors.AsType[incompleteError](err)
		switch {
		case (err == nil || isIncomplete) && in.config.StopOnEOF:
			r.leader.setResult(r.status.job.Load(), incomplete.error)
			r.await(time.Time{}, r.needed)
		case r.stop.Err() != nil:
		case err == nil:
			r.status.set(ctx, next.state, next.until)
			r.await(next.until, r.edited)
		default:
			delay, lasting := r.status.fail(ctx, err)
			if lasting && in.config.StopOnEOF {
				r.leader.setResult(r.status.job.Load(), err)
				return
			}
			r.await(time.Now().Add(delay), r.edited)
		}
	}
	job := r.status.job.Load()
	if has, _ := r.leader.result(jobKey{job.Kind, job.ID}); !has && in.config.StopOnEOF {
		r.leader.setResult(job, in.interrupted())
	}
}

func isOutOfDate(err error) bool {
	return errors.Is(err, errReplan) || errors.Is(err, schema.ErrStale) || errors.Is(err, sink.ErrShapeChanged)
}

// await returns at a time, a token or the stop. The zero time never comes.
func (r *runner) await(until time.Time, token <-chan struct{}) {
	var due <-chan time.Time
	if !until.IsZero() {
		due = time.After(time.Until(until))
	}
	select {
	case <-due:
	case <-token:
	case <-r.stop.Done():
	}
}
