package scheduler

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
)

// measureInterval is the frame, within bounds. The views trust a measurement for 30 seconds.
func measureInterval(frame time.Duration) time.Duration {
	return min(max(frame, time.Second), 5*time.Second)
}

// keepMeasuring calls measure at each interval, and soon after the jobs have changed. If it is
// prompt, it also does at each heartbeat while run_pipeline waits. Under scale-out only the oldest instance measures.
func keepMeasuring(ctx context.Context, in *instance, prompt bool, measure func()) {
	// A run that is over at once needs no status.
	if in.config.StopOnEOF && !sleep(ctx, measureInterval(in.db.snapshot.Load().Frame)) {
		return
	}
	jobs := map[schema.Job]bool{}
	var previous *schema.Overview
	for due := time.Now(); ctx.Err() == nil; sleep(ctx, heartbeatInterval/2) {
		snapshot := in.db.snapshot.Load()
		awaited := prompt && snapshot != previous && len(snapshot.Awaited) > 0
		previous = snapshot
		changed := len(snapshot.Jobs) != len(jobs) || slices.ContainsFunc(snapshot.Jobs, func(job schema.Job) bool { return !jobs[job] })
		if (snapshot.Oldest || !snapshot.ScaleOut) && (changed || awaited || !time.Now().Before(due)) {
			clear(jobs)
			for _, job := range snapshot.Jobs {
				jobs[job] = true
			}
			due = time.Now().Add(measureInterval(snapshot.Frame))
			measure()
		}
	}
}

// measureLag measures every microbatch, whether it runs or not. Each cluster
// has a goroutine of its own, so that one that does not answer delays no other.
func measureLag(ctx context.Context, in *instance) {
	meters := map[string]*lagMeter{}
	var running sync.WaitGroup
	keepMeasuring(ctx, in, true, func() {
		// One that is busy now may store its result after the reading, which is then out of date.
		busy := maps.Clone(meters)
		maps.DeleteFunc(busy, func(_ string, m *lagMeter) bool { return !m.busy.Load() })
		var due map[string]*schema.Measurement
		if !in.db.tryInSchema(ctx, "read the offsets to measure the lag", func(ctx context.Context, tx pgx.Tx) (err error) {
			due, err = schema.BeginMeasurements(ctx, tx)
			return err
		}) {
			return
		}
		for subject, meter := range meters {
			if due[subject] == nil && busy[subject] == nil {
				meter.close()
				delete(meters, subject)
			}
		}
		for subject, measurement := range due {
			if meters[subject] == nil {
				meters[subject] = &lagMeter{in: in}
			}
			if meter := meters[subject]; busy[subject] == nil {
				meter.busy.Store(true)
				running.Go(func() {
					defer meter.busy.Store(false)
					meter.measure(ctx, measurement)
				})
			}
		}
	})
	running.Wait()
	for _, meter := range meters {
		meter.close()
	}
}

// tryInSchema is [database.try] with the config schema as the search path.
// It gives up on a lock early, so that a restore or an upgrade never loses a deadlock to it.
func (db *database) tryInSchema(ctx context.Context, task string, work txFunc) bool {
	return db.try(ctx, task, func(ctx context.Context, tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL jit = off; SET LOCAL lock_timeout = 200; SET LOCAL search_path = "+db.qualify("")+", pg_temp"); err != nil {
			return err
		}
		return work(ctx, tx)
	})
}
