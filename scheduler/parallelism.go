package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/source"
)

const (
	// backlogPerWorker is how many messages it takes for another connection to pay.
	backlogPerWorker = 50_000
	// maxDefaultWorkers keeps a large host from taking every connection for one table.
	maxDefaultWorkers = 4
	// collisionBackoff is how long one worker carries on alone, since each collision costs a wait and a batch.
	collisionBackoff = 10 * time.Minute
)

// workersWanted is the microbatch's max_parallelism if it has one. Otherwise it
// follows the backlog, unless the load is sequential or its workers have collided.
func (a *attempt) workersWanted() int {
	wanted, assigned := a.pipeline.MaxParallelism, a.assigned()
	if wanted == 0 && !a.sequential && time.Since(a.microbatch.collided) > collisionBackoff {
		var backlog int64
		for _, p := range assigned {
			backlog += p.backlog()
		}
		wanted = int(min(backlog/backlogPerWorker, maxDefaultWorkers, int64(runtime.GOMAXPROCS(0))))
	}
	return min(max(1, wanted), len(assigned), a.db.slots.count)
}

// planWorkers compiles a plan for each worker, and deals out the partitions so that the backlogs are even.
func (a *attempt) planWorkers(ctx context.Context) error {
	plan, err := a.compile(ctx)
	if err != nil {
		return err
	}
	if a.sequential = plan == nil || plan.Sequential; plan != nil {
		a.contended = plan.Contended
		if err := a.checkOffsets(ctx, plan); err != nil {
			return err
		}
	}
	for number := range a.workersWanted() {
		if number > 0 {
			if plan, err = a.compile(ctx); err != nil {
				return err
			}
		}
		a.workers = append(a.workers, &worker{attempt: a, number: number, plan: plan, partitions: map[source.Partition]*partition{}})
	}

	work := make([]int64, len(a.workers))
	for _, p := range slices.SortedStableFunc(slices.Values(a.assigned()), func(p, q *partition) int { return cmp.Compare(q.backlog(), p.backlog()) }) {
		lightest := slices.Index(work, slices.Min(work))
		work[lightest] += p.backlog() + 1
		if a.workers[lightest].partitions[p.key] = p; p.backlog() > 0 {
			a.workers[lightest].state.Store(beforeFirstBatch) // before it runs, or a slow start would look idle
		}
	}
	a.microbatch.workers.Store(&a.workers)
	return nil
}

// workersMayHaveCollided is true of the errors that come of one unique value in two workers' batches.
func (a *attempt) workersMayHaveCollided(err error) bool {
	code := pg.Code(err)
	return a.contended && a.pipeline.MaxParallelism == 0 && len(a.workers) > 1 && (code == pgerrcode.DeadlockDetected || code == pgerrcode.LockNotAvailable)
}

func (a *attempt) reduceParallelism(ctx context.Context) {
	a.microbatch.collided = time.Now()
	a.status.warnOnce(ctx, fault.ParallelismReduced, fmt.Sprintf(
		"a batch waited for a lock, as when two partitions have the same id or unique value; the microbatch uses one connection for %.0f minutes",
		collisionBackoff.Minutes()))
}
