package scheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// session loads a microbatch for as long as its config, its partitions and its
// table stay as they were at the start, and nothing fails.
type session struct {
	*runner
	*pipeline.Pipeline
	began   time.Time
	cluster *source.Cluster

	// partitions are those that the sources stood for at the start.
	partitions  []*partition
	lanes       []*lane
	contended   bool
	releasePlan *loader.Plan
	// unproven counts the lanes that have a backlog and have not yet committed.
	// Until there is none, an earlier failure may be about to recur.
	unproven atomic.Int32
}

// run returns nil when the session has reached its end, or it is not the
// microbatch's time. A session with no end returns only with an error.
func (s *session) run(ctx context.Context) error {
	s.busy.Add(1)
	started := sync.OnceFunc(func() { s.busy.Add(-1) })
	defer started()
	select {
	case <-s.revised: // what is read next is newer
	default:
	}

	s.began = time.Now()
	m, stored, err := s.snapshotOf(ctx, s.id)
	if err != nil {
		return err
	}
	if !m.Enabled {
		return schema.ErrStale // the leader will stop this runner shortly
	}
	if s.Pipeline, err = pipeline.Parse(m); err != nil {
		return err
	}
	for _, warning := range s.Warnings() {
		s.warnOnce(ctx, warning)
	}
	if s.Hosts == "" {
		return pipeline.ErrNoSource
	}
	if s.StartsAfter(s.began) || s.Schedule != nil && !s.cronDue && !s.StopOnEOF {
		_, err := s.prepare(ctx) // so that a bad spec shows now, and not at night
		return err
	}
	cluster, release, err := s.clusters.use(s.Input)
	if err != nil {
		return err
	}
	defer release()
	s.cluster = cluster

	if err := s.locate(ctx, stored); err != nil {
		return s.mend(ctx, err)
	}
	if s.HasEndedBy(s.began) && !s.HoldsDeletions && !slices.ContainsFunc(s.partitions, (*partition).unfinished) {
		return nil
	}
	for _, step := range []func(context.Context) error{s.takeShare, s.evictBatches, s.openLanes} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	started()
	if err := s.runLanes(ctx); err != nil {
		return s.mend(ctx, err)
	}
	if slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.others && p.unfinished() }) {
		// The run ends when all instances are done, as one that dies leaves its share to the rest.
		sleep(s.stop, pulseInterval)
		return errReplan
	}
	if s.HoldsDeletions {
		return s.finishRelease(ctx)
	}
	return nil
}

// evictBatches ends any batch that is open on the session's partitions. It can
// only be a frozen instance's, or one of ours whose connection went silent.
func (s *session) evictBatches(ctx context.Context) error {
	var versions []string
	for _, p := range s.own() {
		versions = append(versions, p.position.Version)
	}
	return s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SELECT "+s.qualify("_evict")+"($1, $2::text[]::uuid[])", s.ID, versions)
		return err
	})
}

func (s *session) snapshotOf(ctx context.Context, id int64) (*schema.Microbatch, []schema.Position, error) {
	_, finish, err := s.turns.take(s.stop, s.roster.Load().Frame)
	if err != nil {
		return nil, nil, err
	}
	defer finish()
	ctx, cancel := context.WithTimeout(ctx, 2*silencePatience)
	defer cancel()
	return s.instance.Schema.Snapshot(ctx, s.Pool, id)
}

// inTurn runs a transaction once a connection is free. It should end when turn is done.
func (s *session) inTurn(ctx, stop context.Context, work func(ctx, turn context.Context, tx pgx.Tx) error) error {
	turn, finish, err := s.turns.take(stop, s.Frame)
	if err != nil {
		return err
	}
	defer finish()
	return s.transact(ctx, func(ctx context.Context, tx pgx.Tx) error { return work(ctx, turn, tx) })
}

func (s *session) prepare(ctx context.Context) (plan *loader.Plan, err error) {
	options := loader.Options{Registries: s.Registries, LocalSettings: []string{"lock_timeout", "idle_in_transaction_session_timeout"}}
	err = s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		if plan, err = s.Compile(ctx, tx, options); err != nil {
			return err
		}
		columns, err := plan.PositionColumns()
		if err != nil || slices.Equal(columns, s.Spec.PositionColumns) {
			return err
		}
		return s.Microbatch.Schema.RememberColumns(ctx, tx, s.Microbatch, columns)
	})
	return plan, err
}

func (s *session) bounded() bool {
	return s.StopOnEOF || s.Schedule != nil || s.EndTimestamp != nil
}

// runLanes runs the lanes until all have reached their ends. When anything
// goes wrong, the others finish the batch in hand.
func (s *session) runLanes(ctx context.Context) error {
	if s.failure.Load() == nil || s.unproven.Load() == 0 {
		s.reportState(ctx, running, time.Time{})
	}
	stop, end := context.WithCancelCause(s.stop)
	progress := s.startReporting(ctx)
	defer progress.close()

	var lanes sync.WaitGroup
	var unfinished atomic.Bool
	for _, l := range s.lanes {
		lanes.Go(func() {
			if err := l.run(ctx, stop, progress); err != nil {
				unfinished.Store(true)
				end(err)
			}
		})
	}
	var watcher sync.WaitGroup
	watcher.Go(func() { end(s.watch(ctx, stop)) })
	if lanes.Wait(); s.bounded() {
		end(nil)
	}
	watcher.Wait()
	if cause := context.Cause(stop); !s.bounded() || unfinished.Load() || errors.Is(cause, errReplan) {
		return cause
	}
	return nil
}

// watch keeps the lag up to date, and returns when the session should be planned anew.
func (s *session) watch(ctx, stop context.Context) error {
	ticker := time.NewTicker(min(s.Frame/2, 5*time.Second))
	defer ticker.Stop()
	var releases <-chan time.Time
	if s.HoldsDeletions && !s.winding {
		releases = time.Tick(releaseInterval)
	}
	for {
		var err error
		select {
		case <-stop.Done():
			return stop.Err()
		case <-s.revised:
			return errReplan
		case <-s.share.revocation():
			return errReplan
		case <-ticker.C:
			s.reportThrottling(ctx)
			err = s.lookAround(ctx, stop)
		case <-releases:
			_, err = s.stepRelease(ctx, stop)
		}
		// The lanes' readers ride out a transient fault, or report it.
		if failure, _ := diagnose(err); err != nil && (failure == halted || len(s.lanes) == 0) {
			return err
		}
	}
}

// reportThrottling shows in the status for as long as a broker's quota slows the load.
func (s *session) reportThrottling(ctx context.Context) {
	var note string
	if throttle, is := s.cluster.Throttled(); is {
		note = fmt.Sprintf("broker %s is throttling its fetches, because of a client quota such as consumer_byte_rate", throttle.Broker)
		s.warnOnce(ctx, note)
	}
	if s.setNote(note) && s.failure.Load() == nil {
		s.reportState(ctx, running, time.Time{})
	}
}
