package scheduler

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// errReplan ends a session that the next one will do better: there is a new partition, say.
var errReplan = errors.New("the session's plan is out of date")

// replanPause keeps two leaders who void each other's batches from spinning.
const replanPause = 20 * time.Millisecond

// lateArrivals is how long after the end timestamp a message from before it is still looked for.
const lateArrivals = time.Hour

// runner runs one microbatch, session after session.
type runner struct {
	*leader
	id    int64
	entry atomic.Pointer[rosterEntry]
	// revised holds a token once the config has changed.
	revised     chan struct{}
	stop        context.Context
	requestStop context.CancelFunc
	outcome     error

	// busy counts the reasons to expect a batch: a session that is starting or about to,
	// and lanes that have a backlog or are writing.
	busy    atomic.Int32
	failure atomic.Pointer[error]
	health  health

	batchSize batchSize

	// goal is where each partition ended when a bounded run began. It outlives
	// the run's sessions, so that a busy topic cannot keep the run going.
	goal map[source.Partition]source.Bounds
	// cronDue is true from the time that the cron fires until the run's end.
	cronDue bool
	share   *share   // nil unless it is in a group
	release *release // nil unless held deletions are waiting
	// winding is true once a bounded run has only its held deletions left.
	winding bool
	// arrived is true once it has reached its end under StopOnEOF.
	arrived atomic.Bool
}

func newRunner(ctx context.Context, l *leader, id int64, entry rosterEntry) *runner {
	r := &runner{leader: l, id: id, revised: make(chan struct{}, 1)}
	r.entry.Store(&entry)
	r.stop, r.requestStop = context.WithCancel(ctx)
	return r
}

func (r *runner) name() string {
	return r.entry.Load().Name
}

func (r *runner) revise(entry rosterEntry) {
	if *r.entry.Swap(&entry) == entry {
		return
	}
	select {
	case r.revised <- struct{}{}:
	default:
	}
}

// run fails only under StopOnEOF. Otherwise it tries again for ever.
func (r *runner) run(ctx context.Context) error {
	defer r.leaveGroup(ctx)
	for r.stop.Err() == nil {
		s := &session{runner: r}
		err := s.run(ctx)
		_, oversized := errors.AsType[oversizedError](err)
		switch {
		case err == nil && r.StopOnEOF:
			if r.leaveGroup(ctx); !r.linger(s) {
				return nil
			}
		case r.stop.Err() != nil:
		case err == nil:
			r.goal, r.cronDue, r.winding = nil, false, false
			r.leaveGroup(ctx)
			r.rest(ctx, s)
		case oversized:
			r.warnOnce(ctx, "the server ended a batch at one of its limits, so batches are smaller for a while: "+err.Error())
		case errors.Is(err, errReplan) || errors.Is(err, schema.ErrStale) || errors.Is(err, sink.ErrShapeChanged):
			r.busy.Add(1)
			sleep(r.stop, replanPause)
			r.busy.Add(-1)
		default:
			r.leaveGroup(ctx)
			v := r.reportFailure(ctx, err)
			if v.hopeless && r.StopOnEOF {
				r.gaveUp.Store(r.id, true)
				return err
			}
			r.await(time.Now().Add(v.delay))
		}
	}
	if r.arrived.Load() {
		return nil
	}
	return r.interrupted()
}

// linger keeps an ordered microbatch at hand once it has reached its end, and
// reports whether it should run again: another may need messages that came later.
func (r *runner) linger(s *session) bool {
	r.arrived.Store(true)
	r.goal, r.winding = nil, false
	if len(s.After)+len(s.Before) == 0 {
		return false
	}
	for seen := r.waits.Load(); sleep(r.stop, releaseInterval); {
		if r.waits.Load() != seen {
			return true
		}
	}
	return false
}

// rest waits for the next run of a microbatch whose session has reached its end.
func (r *runner) rest(ctx context.Context, s *session) {
	switch {
	case s.StartsAfter(s.began):
		r.reportState(ctx, scheduled, *s.StartTime)
		r.await(*s.StartTime)
	case s.HasEndedBy(s.began) && len(s.partitions) > 0:
		r.reportState(ctx, finished, time.Time{})
		var again time.Time
		if time.Since(*s.EndTimestamp) < lateArrivals {
			again = time.Now().Add(s.Frame)
		}
		r.await(again)
	case s.Schedule != nil:
		next := s.Schedule.Next(time.Now())
		r.reportState(ctx, scheduled, next)
		r.cronDue = r.await(next)
	default:
		// Until the end timestamp has come, only a look-up says how far to read.
		r.await(time.Now().Add(min(time.Second, s.Frame)))
	}
}

// await reports whether a time came before any change of config. The zero time never comes.
func (r *runner) await(until time.Time) bool {
	var came <-chan time.Time
	if !until.IsZero() {
		came = time.After(time.Until(until))
	}
	select {
	case <-came:
		return true
	case <-r.revised:
	case <-r.stop.Done():
	}
	return false
}
