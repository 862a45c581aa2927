package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// attempt loads a microbatch for as long as its config, its partitions and its
// table stay as they were at the start, and nothing fails.
type attempt struct {
	microbatch *microbatch
	in         *instance
	db         *database
	status     *status
	stop       context.Context

	pipeline *pipeline.Pipeline
	began    time.Time
	cluster  *source.Cluster
	// partitions are those that the sources stood for at the start.
	partitions []*partition
	workers    []*worker
	// sequential and contended are those of the workers' plans.
	sequential, contended bool
	releasePlan           *loader.Plan
	fields                seenFields
}

// isBounded is true if the attempt has an end. Otherwise it returns only with an error.
func (a *attempt) isBounded() bool { return a.microbatch.run != nil }

func (a *attempt) load(ctx context.Context, stored []schema.Position) error {
	cluster, release, err := a.in.clusters.use(a.pipeline.Input)
	if err != nil {
		return err
	}
	defer release()
	a.cluster = cluster

	if err := a.findPartitions(ctx, stored); err != nil {
		return err
	}
	if a.pipeline.HasEndedBy(a.began) && !a.pipeline.HoldsDeletions && !a.in.config.StopOnEOF && !slices.ContainsFunc(a.partitions, (*partition).isUnfinished) {
		return nil
	}
	for _, step := range []func(context.Context) error{a.joinGroup, a.fenceBatches, a.planWorkers, a.runWorkers} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(a.partitions, func(p *partition) bool { return p.elsewhere && p.isUnfinished() }) {
		// The run ends when all instances are done, as one that dies leaves its partitions to the rest.
		sleep(a.stop, heartbeatInterval)
		return errReplan
	}
	if a.pipeline.HoldsDeletions {
		return a.finishRelease(ctx)
	}
	return nil
}

// recover deals with the failures that a microbatch may fix itself, and returns any other.
func (a *attempt) recover(ctx context.Context, err error) error {
	if lacking, ok := errors.AsType[*loader.NewColumnsError](err); ok {
		return a.addColumns(ctx, lacking)
	}
	if lost, ok := errors.AsType[*source.LostError](err); ok {
		return a.handleLoss(ctx, err, lost)
	}
	if errors.Is(err, mirror.ErrRefusedInBatch) {
		return errReplan
	}
	if _, ok := errors.AsType[oversizedError](err); ok {
		a.status.warnOnce(ctx, fault.BatchReduced, "the server ended a batch at one of its limits, so batches are smaller for a while: "+err.Error())
		return errReplan
	}
	if a.workersMayHaveCollided(err) {
		a.reduceParallelism(ctx)
		return errReplan
	}
	return err
}

func (a *attempt) addColumns(ctx context.Context, lacking *loader.NewColumnsError) error {
	for _, column := range lacking.Columns {
		event := schema.Event{Level: slog.LevelInfo, Message: fmt.Sprintf("added column %s %s to table %s", column.Name, column.Type, lacking.Table), Code: fault.ColumnAdded}
		if column.From.Known() {
			event.Message = fmt.Sprintf("widened column %s of table %s from %s to %s", column.Name, lacking.Table, column.From, column.Type)
			event.Code = fault.ColumnWidened
		}
		err := a.status.commitWithEvent(ctx, a.stop, event, func(ctx context.Context, tx pgx.Tx) error {
			return a.pipeline.AddColumns(ctx, tx, column)
		})
		if err != nil {
			return err
		}
	}
	return errReplan
}

// fenceBatches ends any batch that is open on the assigned partitions. It can
// only be a frozen instance's, or one of ours whose connection went silent.
func (a *attempt) fenceBatches(ctx context.Context) error {
	var versions []string
	for _, p := range a.assigned() {
		versions = append(versions, p.position.Version)
	}
	return a.db.inSlot(ctx, a.stop, a.db.call("_evict($1, $2::text[]::uuid[])", a.pipeline.ID, versions))
}

func (a *attempt) loadOptions() loader.Options {
	return loader.Options{Registries: a.in.config.Registries, LocalSettings: timeoutSettings, CountFields: true}
}

// compile returns no plan for a mirror, which plans each table at its first event.
func (a *attempt) compile(ctx context.Context) (plan *loader.Plan, err error) {
	p := a.pipeline
	if p.IsMirror() {
		return nil, nil
	}
	err = a.db.inSlot(ctx, a.stop, func(ctx context.Context, tx pgx.Tx) error {
		if plan, err = p.Compile(ctx, tx, a.loadOptions()); err != nil {
			return err
		}
		if slices.Equal(plan.Positions, p.Spec.PositionColumns) {
			return nil
		}
		return p.Schema.RememberColumns(ctx, tx, p.Microbatch, plan.Positions)
	})
	return plan, err
}

// runWorkers runs the workers until all have reached their ends. When anything
// goes wrong, the others finish the batch in progress.
func (a *attempt) runWorkers(ctx context.Context) error {
	if !a.status.isFailing() || a.hasRecovered() {
		a.status.set(ctx, running, time.Time{})
	}
	stop, end := context.WithCancelCause(a.stop)
	committer := startCommitter(ctx, a)
	defer committer.close()

	var workers, watcher sync.WaitGroup
	var failed atomic.Bool
	for _, w := range a.workers {
		workers.Go(func() {
			if err := w.run(ctx, stop, committer); err != nil {
				failed.Store(true)
				end(err)
			}
		})
	}
	workers.Go(func() { a.keepRetention(ctx, stop) })
	watcher.Go(func() { end(a.watch(ctx, stop)) })
	if workers.Wait(); a.isBounded() {
		end(nil)
	}
	watcher.Wait()
	a.storeFields(ctx)

	if cause := context.Cause(stop); !a.isBounded() || failed.Load() || errors.Is(cause, errReplan) {
		return cause
	}
	return nil
}

// hasRecovered is true once no worker may be about to repeat an earlier failure.
func (a *attempt) hasRecovered() bool {
	return !slices.ContainsFunc(a.workers, func(w *worker) bool { return w.state.Load() == beforeFirstBatch })
}

// watch keeps the status and the partitions up to date, and returns when the attempt should end.
func (a *attempt) watch(ctx, stop context.Context) error {
	refreshes := time.Tick(min(a.pipeline.Frame/2, 5*time.Second))
	var releases <-chan time.Time
	if run := a.microbatch.run; a.pipeline.HoldsDeletions && (run == nil || !run.onlyDeletions) {
		releases = time.Tick(releaseInterval)
	}
	for {
		var err error
		select {
		case <-stop.Done():
			return stop.Err()
		case <-a.microbatch.runner.edited:
			return errReplan
		case <-a.microbatch.membership.revocation():
			return errReplan
		case <-refreshes:
			a.reportDelay(ctx)
			a.storeFields(ctx)
			err = a.refreshPartitions(ctx, stop)
		case <-releases:
			_, err = a.stepRelease(ctx, stop)
		}
		// The workers' readers ride out a transient error, or report it.
		if err != nil && (classify(err).state == halted || len(a.workers) == 0) {
			return err
		}
	}
}

// reportDelay shows in the status for as long as a broker's quota, one partition of a merge or a mirror's source holds the load up.
func (a *attempt) reportDelay(ctx context.Context) {
	code, note := fault.WaitingForPartition, a.describeWait()
	if a.pipeline.IsMirror() {
		code, note = a.describeMirror()
	}
	if throttle, throttled := a.cluster.Throttled(); throttled {
		code, note = fault.Throttled, fmt.Sprintf("broker %s is throttling its fetches, because of a client quota such as consumer_byte_rate", throttle.Broker)
		a.status.warnOnce(ctx, fault.Throttled, note)
	}
	a.status.setNote(ctx, code, note)
}
