package scheduler

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// stopPatience is how long the batches in hand may take to finish.
	stopPatience  = 30 * time.Second
	pruneInterval = 10 * time.Minute
)

// leader keeps a runner going for each enabled microbatch.
type leader struct {
	*instance
	roster      atomic.Pointer[roster]
	lastMessage atomic.Pointer[time.Time]
	// waits counts the times that a microbatch has found itself waiting for another.
	waits atomic.Int64
	// gaveUp holds the ids of the microbatches that have failed for good, under StopOnEOF.
	gaveUp sync.Map

	runners  map[int64]*runner
	finished chan *runner
	failures []error
}

// lead returns once every runner has. The lease's end aborts them; stop lets them finish.
func (in *instance) lead(stop context.Context, lease *lease, first *roster, rosters <-chan *roster) error {
	in.Logger.Info("leading", "schema", in.Schema, "microbatches", len(first.Microbatches), "version", in.Version)
	l := &leader{instance: in, runners: map[int64]*runner{}, finished: make(chan *runner)}
	l.roster.Store(first)
	l.noteMessage()

	ctx, abort := context.WithCancel(lease.held)
	var housekeeping sync.WaitGroup
	housekeeping.Go(func() { l.keepHouse(ctx) })
	defer housekeeping.Wait()
	defer abort()

	l.startRunners(ctx)
	finishExports := l.keepExporting(ctx, stop)
	outcome := errors.Join(l.supervise(ctx, stop, rosters), l.drainExports(ctx, stop))
	for _, r := range l.runners {
		r.requestStop()
	}
	defer time.AfterFunc(stopPatience, abort).Stop()
	for len(l.runners) > 0 {
		l.collect(<-l.finished)
	}
	finishExports()
	if lease.held.Err() != nil {
		return context.Cause(lease.held)
	}
	l.recordQuietFrame(ctx)
	return errors.Join(append(l.failures, outcome)...)
}

// supervise follows the roster until it is time to stop.
func (l *leader) supervise(ctx, stop context.Context, rosters <-chan *roster) error {
	for !l.StopOnEOF || !l.allArrived() {
		select {
		case <-ctx.Done():
			return nil
		case <-stop.Done():
			return nil
		case r := <-l.finished:
			l.collect(r)
		case current := <-rosters:
			if current.Installation != *l.installation.Load() {
				return fmt.Errorf("%w: the database has been restored or restarted", errLeadLost)
			}
			if l.roster.Swap(current).ScaleOut != current.ScaleOut {
				return fmt.Errorf("%w: scale_out has changed", errLeadLost)
			}
			l.reviseRunners()
			if !l.StopOnEOF {
				l.startRunners(ctx)
			}
			if idle, failures := l.idle(); idle {
				return failures
			}
		}
	}
	return nil
}

func (l *leader) startRunners(ctx context.Context) {
	for id, entry := range l.roster.Load().Microbatches {
		if l.runners[id] != nil {
			continue
		}
		r := newRunner(ctx, l, id, entry)
		l.runners[id] = r
		l.noteMessage() // it has had no time to find any
		go func() {
			if err := r.run(ctx); err != nil {
				r.outcome = fmt.Errorf("microbatch %s: %w", r.name(), err)
			}
			l.finished <- r
		}()
	}
}

func (l *leader) reviseRunners() {
	for id, r := range l.runners {
		if entry, enabled := l.roster.Load().Microbatches[id]; enabled {
			r.revise(entry)
		} else {
			r.requestStop()
		}
	}
}

func (l *leader) collect(r *runner) {
	r.requestStop()
	delete(l.runners, r.id)
	if r.outcome != nil {
		l.failures = append(l.failures, r.outcome)
	}
}

func (l *leader) noteMessage() {
	l.lastMessage.Store(new(time.Now()))
}

func (l *leader) noteWait() {
	l.waits.Add(1)
}

func (l *leader) allArrived() bool {
	for _, r := range l.runners {
		if !r.arrived.Load() {
			return false
		}
	}
	return true
}

// idle reports whether the idle timeout has passed. A microbatch that is quiet
// because it fails must not pass for one that has loaded everything.
func (l *leader) idle() (bool, error) {
	if l.IdleTimeout == 0 || time.Since(*l.lastMessage.Load()) < l.IdleTimeout {
		return false, nil
	}
	var failures []error
	for _, r := range l.runners {
		switch failure := r.failure.Load(); {
		case failure != nil:
			failures = append(failures, fmt.Errorf("microbatch %s: %w", r.name(), *failure))
		case r.busy.Load() > 0:
			return false, nil
		}
	}
	return true, errors.Join(failures...)
}

// keepHouse accounts for each frame once it has ended, and prunes what is old.
func (l *leader) keepHouse(ctx context.Context) {
	var frameEnd, pruned time.Time
	for {
		frame, now := l.roster.Load().Frame, time.Now()
		if now.Sub(pruned) > pruneInterval {
			l.chore(ctx, "prune the history", "SELECT "+l.qualify("_prune")+"()")
			pruned = now
		}
		// Frames are counted from 1970, as in _frame_at. Looking twice in each
		// allows for a server whose clock differs from ours.
		if end := now.Add(frame/2 - time.Duration(now.UnixNano())%(frame/2)).Round(0); !end.Equal(frameEnd) {
			l.recordQuietFrame(ctx)
			frameEnd = end
		}
		if !sleep(ctx, min(time.Until(frameEnd)+time.Millisecond, time.Second)) {
			return
		}
	}
}

func (l *leader) recordQuietFrame(ctx context.Context) {
	l.chore(ctx, "record a quiet frame", "SELECT "+l.qualify("_record_quiet_frame")+"()")
}
