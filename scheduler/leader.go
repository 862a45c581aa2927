package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vkconf/vkconf/schema"
)

// stopTimeout is how long the batches in progress may take to finish.
const stopTimeout = 30 * time.Second

// jobKey identifies a job through its renames and edits.
type jobKey struct {
	kind schema.JobKind
	id   int64
}

// leader keeps a runner going for each enabled job.
type leader struct {
	in          *instance
	lastMessage atomic.Pointer[time.Time]
	// changed holds a token once a runner has a result.
	changed chan struct{}
	running sync.WaitGroup

	mu      sync.Mutex
	runners map[jobKey]*runner
	// results holds, under StopOnEOF, nil for each job that has reached its end and the error of each that has given up.
	results map[jobKey]error
}

// lead returns once every runner has. The lease's end aborts them; stop lets them finish.
func lead(stop context.Context, in *instance, lease *lease, snapshots <-chan *schema.Overview) error {
	l := &leader{in: in, changed: make(chan struct{}, 1), runners: map[jobKey]*runner{}, results: map[jobKey]error{}}
	l.noteMessage()
	ctx, abort := context.WithCancel(lease.held)
	var maintenance sync.WaitGroup
	maintenance.Go(func() { maintain(ctx, in.db) })
	maintenance.Go(func() { measureLag(ctx, in) })
	maintenance.Go(func() { countTables(ctx, in) })
	maintenance.Go(func() { answerLookups(ctx, in) })
	defer maintenance.Wait()
	defer abort()

	runners, stopRunners := context.WithCancel(ctx)
	started := l.start(ctx, runners, schema.MicrobatchJob)
	in.config.Logger.Info("leading", "schema", in.config.Schema, "microbatches", started, "version", in.config.Version)
	err := l.supervise(ctx, stop, runners, snapshots)
	stopRunners()
	defer time.AfterFunc(stopTimeout, abort).Stop()
	l.running.Wait()
	if lease.held.Err() != nil {
		return context.Cause(lease.held)
	}
	recordQuietFrame(ctx, in.db)
	for _, key := range slices.SortedFunc(maps.Keys(l.results), func(a, b jobKey) int { return cmp.Or(cmp.Compare(b.kind, a.kind), cmp.Compare(a.id, b.id)) }) {
		err = errors.Join(err, l.results[key])
	}
	return err
}

// supervise follows the config until it is time to stop.
func (l *leader) supervise(ctx, stop, runners context.Context, snapshots <-chan *schema.Overview) error {
	// Under StopOnEOF the exports run last, since the microbatches may fill their outboxes.
	for exporting := false; ; {
		switch {
		case !l.in.config.StopOnEOF:
			l.start(ctx, runners, schema.MicrobatchJob)
			l.start(ctx, runners, schema.ExportJob)
		case !l.allHaveResults():
		case exporting || l.start(ctx, runners, schema.ExportJob) == 0:
			return nil
		default:
			exporting = true
		}

		select {
		case <-ctx.Done():
			return nil
		case <-stop.Done():
			if !exporting && l.allHaveResults() {
				return l.in.interrupted() // no runner is left to say so
			}
			return nil
		case <-l.changed:
		case snapshot := <-snapshots:
			if err := l.follow(snapshot); err != nil {
				return err
			}
			if idle, failures := l.idle(); idle {
				return failures
			}
		}
	}
}

// start gives a runner to each job of a kind that lacks one, and returns how many it started.
func (l *leader) start(ctx, stop context.Context, kind schema.JobKind) (started int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, job := range l.in.db.snapshot.Load().Jobs {
		key := jobKey{job.Kind, job.ID}
		if job.Kind != kind || l.runners[key] != nil {
			continue
		}
		r := newRunner(stop, l, job)
		l.runners[key] = r
		l.noteMessage() // it has had no time to find any
		started++
		l.running.Go(func() {
			r.run(ctx)
			l.mu.Lock()
			defer l.mu.Unlock()
			delete(l.runners, key)
		})
	}
	return started
}

// follow tells the runners of edits, and stops those whose jobs are disabled or gone.
func (l *leader) follow(snapshot *schema.Overview) error {
	switch current := l.in.db.snapshot.Load(); {
	case snapshot.Installation != current.Installation:
		return fmt.Errorf("%w: the database has been restored or restarted", errLeadLost)
	case snapshot.ScaleOut != current.ScaleOut:
		return fmt.Errorf("%w: scale_out has changed", errLeadLost)
	}
	l.in.db.snapshot.Store(snapshot)

	l.mu.Lock()
	defer l.mu.Unlock()
	disabled := maps.Clone(l.runners)
	for _, job := range snapshot.Jobs {
		if key := (jobKey{job.Kind, job.ID}); l.runners[key] != nil {
			l.runners[key].follow(job)
			delete(disabled, key)
		}
	}
	for _, r := range disabled {
		r.requestStop()
	}
	return nil
}

func (l *leader) setResult(job *schema.Job, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("%s %s: %w", job.Kind, job.Name, err)
	}
	l.results[jobKey{job.Kind, job.ID}] = err
	notify(l.changed)
}

func (l *leader) result(key jobKey) (has bool, _ error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err, has := l.results[key]
	return has, err
}

func (l *leader) allHaveResults() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key := range l.runners {
		if _, has := l.results[key]; !has {
			return false
		}
	}
	return true
}

// need has microbatches that have reached their ends under StopOnEOF run again, since another waits for them.
func (l *leader) need(ids ...int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		if r := l.runners[jobKey{schema.MicrobatchJob, id}]; r != nil {
			notify(r.needed)
		}
	}
}

func (l *leader) noteMessage() {
	l.lastMessage.Store(new(time.Now()))
}

// idle reports whether the idle timeout has passed. A job that is quiet
// because it fails must not look like one that has loaded everything.
func (l *leader) idle() (bool, error) {
	if timeout := l.in.config.IdleTimeout; timeout == 0 || time.Since(*l.lastMessage.Load()) < timeout {
		return false, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var failures []error
	for _, r := range l.runners {
		switch now, job := r.status.current.Load(), r.status.job.Load(); {
		case now.failure != nil:
			failures = append(failures, fmt.Errorf("%s %s: %w", job.Kind, job.Name, now.failure))
		case now.state == starting || r.job.hasBacklog():
			return false, nil
		}
	}
	return true, errors.Join(failures...)
}
