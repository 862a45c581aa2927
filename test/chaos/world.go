package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

// world is all that runs beside Kafka. One goroutine injects the faults, one after another.
type world struct {
	options
	modes  []*mode
	random *rand.Rand
	report *report
	// fail ends the run from another goroutine.
	fail     context.CancelCauseFunc
	cleanups []func()

	kafka      *cluster
	database   *database
	registry   *registry
	producer   *producer
	admin      *process
	instances  []*process
	deployment deployment
	// struck is when each mode had its last fault.
	struck map[*mode]time.Time
}

func inWorld(ctx context.Context, o options, kafka *cluster, modes []*mode, work func(context.Context, *world) error) error {
	w := &world{options: o, modes: modes, kafka: kafka, random: rand.New(rand.NewPCG(o.seed, 0)), report: newReport(), struck: map[*mode]time.Time{}}
	ctx, w.fail = context.WithCancelCause(ctx)
	defer w.close()
	err := w.start(ctx)
	if err == nil {
		err = work(ctx, w)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// The microbatches' ids are long, so that a trap can tell them from any other text.
const configure = "ALTER TABLE stream_microbatches ALTER id RESTART WITH 907060501"

func (w *world) start(ctx context.Context) (err error) {
	log.Print("starting PostgreSQL and vkconf")
	w.database, w.registry, w.producer = new(database), new(registry), new(producer)
	w.cleanups = append(w.cleanups, w.database.close, w.registry.close)
	if err := errors.Join(w.database.start(ctx), w.registry.start(ctx)); err != nil {
		return err
	}
	if w.admin, err = w.newProcess(ctx, "admin"); err != nil {
		return err
	}
	if err := errors.Join(w.admin.run(ctx, "scheduler", "--create"), w.database.exec(ctx, configure)); err != nil {
		return err
	}
	for _, m := range w.modes {
		if err := m.start(ctx, w, &m.pace); err != nil {
			return fmt.Errorf("starting %s: %w", m.name, err)
		}
	}
	w.producer.start(ctx, w)
	for n := range 3 {
		in, err := w.newServer(ctx, fmt.Sprint("instance-", n), w.awaitInstance, "launch")
		if err != nil {
			return err
		}
		w.instances = append(w.instances, in)
	}
	return nil
}

// awaitInstance waits for its first report, since it gives up on a fault before that.
func (w *world) awaitInstance(ctx context.Context, pid int) error {
	return w.database.await(ctx, "an instance to start", "SELECT count(*) > 0 FROM stream_instances WHERE pid = $1 AND seen_at > started_at", pid)
}

func (w *world) close() {
	w.fail(nil)
	for _, cleanup := range slices.Backward(w.cleanups) {
		cleanup()
	}
}

// faultsPerCheck is how often a long run is checked on its way, so that it fails near the cause.
const faultsPerCheck = 200

func (w *world) test(ctx context.Context, kinds []*kind) error {
	planned := plan(kinds, w.modes, w.faults, w.random)
	total := len(planned[standby]) + len(planned[scaleOut])
	for d := range deployments {
		if err := w.deploy(ctx, d); err != nil {
			return err
		}
		for _, f := range planned[d] {
			began := time.Now()
			if err := w.inject(ctx, f); err != nil {
				return fmt.Errorf("fault %d (%s, %s): %w", len(w.report.injected)+1, d, f, err)
			}
			log.Printf("%d of %d, %s, %s (%.1f s)", len(w.report.injected), total, d, f, time.Since(began).Seconds())
			if len(w.report.injected)%faultsPerCheck == 0 {
				if err := w.check(ctx); err != nil {
					return err
				}
				log.Print("all modes match their models")
			}
		}
	}
	if err := w.drain(ctx); err != nil {
		return err
	}
	return errors.Join(w.check(ctx), w.report.print(os.Stdout, kinds, w.modes))
}

// inject first waits until the mode has got over its last fault. The others may still be getting over theirs.
func (w *world) inject(ctx context.Context, f fault) error {
	if err := w.awaitWork(ctx, w.struck[f.mode], f.mode); err != nil {
		return err
	}
	w.struck[f.mode] = time.Now()
	err := f.kind.inject(w, ctx, f)
	for deadline := time.Now().Add(awaitTimeout); errors.Is(err, errMissed) && time.Now().Before(deadline); {
		err = f.kind.inject(w, ctx, f)
	}
	if err == nil {
		w.report.injected = append(w.report.injected, f)
	}
	return err
}

func (w *world) deploy(ctx context.Context, d deployment) error {
	w.deployment = d
	if err := w.database.exec(ctx, "UPDATE stream_scheduler SET scale_out = $1", d == scaleOut); err != nil {
		return err
	}
	if d == scaleOut {
		rows, _ := w.database.pool.Query(ctx, "SELECT consumer_group_id FROM stream_microbatches")
		groups, err := pgx.CollectRows(rows, pgx.RowTo[string])
		if err = cmp.Or(err, w.kafka.awaitMembers(ctx, groups, len(w.instances))); err != nil {
			return err
		}
	}
	return w.awaitLoading(ctx, time.Now(), w.modes...)
}

// awaitLoading waits until the scheduler has committed in each of the modes' partitions since a time.
func (w *world) awaitLoading(ctx context.Context, since time.Time, modes ...*mode) error {
	for _, m := range modes {
		defer m.pace.hurry()()
	}
	for _, m := range modes {
		err := await(ctx, m.name+" to load", func(ctx context.Context) error {
			at, err := m.loadedAt(ctx, w)
			if err != nil || at.After(since) {
				return err
			}
			return errors.New("it does not")
		})
		if err != nil {
			return fmt.Errorf("%w%s", err, w.describeErrors(ctx))
		}
	}
	return nil
}

func (w *world) describeErrors(ctx context.Context) (text string) {
	_ = w.database.pool.QueryRow(ctx, `
		SELECT string_agg(format(E'\n%s is %s: %s', name, state, last_error), '') FROM (
		    SELECT microbatch, state, last_error FROM stream_status UNION ALL SELECT export, state, last_error FROM stream_export_status
		) AS jobs (name)`).Scan(&text) // it only adds to another error
	return text
}

// awaitWork waits until what the mode's faults are aimed at has committed since a time.
func (w *world) awaitWork(ctx context.Context, since time.Time, m *mode) error {
	if m.job != nil {
		return m.job.awaitRun(ctx, since)
	}
	return w.awaitLoading(ctx, since, m)
}

// awaitRecovery waits for work that has begun after a fault.
func (w *world) awaitRecovery(ctx context.Context, m *mode) error {
	err := w.awaitWork(ctx, time.Now(), m)
	if err != nil || m.job != nil {
		return err
	}
	return w.awaitWork(ctx, time.Now(), m) // the first batch may hold messages that were fetched before
}

// drain stops the instances once all the input is through.
func (w *world) drain(ctx context.Context) error {
	for _, m := range w.modes {
		if err := m.drain(ctx, w); err != nil {
			return fmt.Errorf("draining %s: %w%s", m.name, err, w.describeErrors(ctx))
		}
	}
	for _, in := range w.instances {
		if err := in.stop(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (w *world) check(ctx context.Context) (mismatches error) {
	for _, m := range w.modes {
		var t tally
		err := await(ctx, "the check of "+m.name, func(ctx context.Context) (err error) {
			t, err = m.check(ctx, w)
			return err
		})
		if err != nil {
			return err
		}
		w.report.tallies[m], mismatches = t, errors.Join(mismatches, t.mismatch(m.name))
	}
	return mismatches
}
