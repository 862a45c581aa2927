package scheduler

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// lateArrivals is how long after the end timestamp a message from before it is still looked for.
const lateArrivals = time.Hour

// microbatch is what a microbatch's attempts have in common.
type microbatch struct {
	runner *runner
	id     int64

	batchSize batchSize
	// collided is when its workers last seemed to wait for each other.
	collided time.Time
	// workers are those of the latest attempt.
	workers atomic.Pointer[[]*worker]
	// membership is nil unless it is in a group.
	membership *membership
	// run is nil unless a bounded run is under way.
	run *boundedRun
	// release is nil unless held deletions are waiting.
	release *release
	// cron next fires at firing.
	cron   string
	firing time.Time
}

// boundedRun is a run with an end: a cron's, one under StopOnEOF, or one towards an end timestamp.
type boundedRun struct {
	// goal is where each partition ended when it began. It outlives the run's
	// attempts, so that a busy topic cannot keep the run going.
	goal map[source.Partition]source.Bounds
	// onlyDeletions is true once it has only its held deletions left.
	onlyDeletions bool
	// requested is true if run_pipeline began it, and not the cron, whose next time then still stands.
	requested bool
}

func (m *microbatch) hasBacklog() bool {
	workers := m.workers.Load()
	return workers != nil && slices.ContainsFunc(*workers, func(w *worker) bool {
		_, waited := w.waiting()
		return w.state.Load() != caughtUp || waited > 0
	})
}

// suspend lets the other instances have the partitions.
func (m *microbatch) suspend(ctx context.Context) {
	m.workers.Store(nil)
	m.leaveGroup(ctx)
}

func (m *microbatch) attempt(ctx context.Context) (pause, error) {
	r, in, now := m.runner, m.runner.leader.in, time.Now()
	config, stored, err := in.db.readMicrobatch(ctx, r.stop, m.id)
	if err != nil {
		return pause{}, err
	}
	if !config.Enabled {
		return pause{}, schema.ErrStale // the leader will stop this runner shortly
	}
	p, err := pipeline.Parse(config)
	if err != nil {
		return pause{}, err
	}
	for _, warning := range p.Warnings() {
		r.status.warnOnce(ctx, fault.ConfigWarning, warning)
	}
	if p.Hosts == "" {
		return pause{}, pipeline.ErrNoSource
	}

	a := &attempt{microbatch: m, in: in, db: in.db, status: r.status, stop: r.stop, pipeline: p, began: now}
	if due := m.dueAt(p, now); due.After(now) && !m.runsOnRequest() {
		_, err := a.compile(ctx) // so that a bad spec shows now, and not at night
		return pause{scheduled, due}, err
	}
	if !in.config.StopOnEOF && p.Schedule == nil && p.EndTimestamp == nil {
		m.run = nil
	} else if m.run == nil {
		m.run = new(boundedRun)
	}
	if err := a.load(ctx, stored); err != nil {
		return pause{}, a.recover(ctx, err)
	}
	if m.run == nil || !m.run.requested {
		m.cron = ""
	}
	m.run = nil
	return m.pauseAfter(a), nil
}

// runsOnRequest reports whether a microbatch that waits for its cron runs now all the same.
func (m *microbatch) runsOnRequest() bool {
	if m.cron != "" && m.run == nil && m.runner.isAwaited() {
		m.run = &boundedRun{requested: true}
	}
	return m.cron != "" && m.run != nil && m.run.requested
}

// dueAt returns when the microbatch may next load.
func (m *microbatch) dueAt(p *pipeline.Pipeline, now time.Time) time.Time {
	switch {
	case p.StartsAfter(now):
		m.cron = ""
		return *p.StartTime
	case p.Schedule == nil || m.runner.leader.in.config.StopOnEOF:
		m.cron = ""
		return now
	case m.cron != p.Cron:
		m.run, m.cron, m.firing = nil, p.Cron, p.Schedule.Next(now)
	}
	return m.firing
}

// pauseAfter returns what follows a bounded run.
func (m *microbatch) pauseAfter(a *attempt) pause {
	p, now := a.pipeline, time.Now()
	switch ended := p.HasEndedBy(a.began) && len(a.partitions) > 0; {
	case ended && now.Sub(*p.EndTimestamp) >= lateArrivals:
		return pause{state: finished}
	case ended && p.Schedule != nil:
		return pause{finished, m.dueAt(p, now)}
	case ended:
		return pause{finished, now.Add(p.Frame)}
	case p.Schedule != nil:
		return pause{scheduled, m.dueAt(p, now)}
	default:
		// Until the end timestamp has come, only a look-up says how far to read.
		return pause{running, now.Add(min(time.Second, p.Frame))}
	}
}
