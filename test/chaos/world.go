package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/test/faultproxy"
)

// world is all that runs. One goroutine injects the faults, one after another.
type world struct {
	options
	random *rand.Rand
	report *report
	// fail ends the run from another goroutine.
	fail     context.CancelCauseFunc
	cleanups []func()

	kafka     *cluster
	database  *database
	registry  *registry
	producer  *producer
	instances []*instance
	mode      mode
}

func (w *world) start(ctx context.Context, logs string) error {
	log.Print("starting Kafka, PostgreSQL and the registry")
	w.kafka, w.database, w.registry = new(cluster), new(database), new(registry)
	w.cleanups = append(w.cleanups, w.kafka.close, w.database.close, w.registry.close)
	if err := errors.Join(w.kafka.start(ctx), w.database.start(ctx), w.registry.start(ctx)); err != nil {
		return err
	}
	if err := w.kafka.createTopics(ctx); err != nil {
		return err
	}
	if err := w.database.configure(ctx, w.options, w.kafka.proxied(), w.registry.url()); err != nil {
		return err
	}
	log.Print("Kafka is at ", strings.Join(w.kafka.direct, ","))

	w.producer = startProducer(ctx, w.kafka.direct, w.registry, w.seed, w.fail)
	w.cleanups = append(w.cleanups, w.producer.stop)
	for n := range 3 {
		route, err := w.database.newRoute(ctx)
		if err != nil {
			return err
		}
		in := &instance{program: w.vkconf, route: route, log: filepath.Join(logs, fmt.Sprint(n, ".log")), fail: w.fail}
		if err := in.start(ctx, w.database); err != nil {
			return err
		}
		w.instances, w.cleanups = append(w.instances, in), append(w.cleanups, in.kill)
	}
	return nil
}

func (w *world) close() {
	w.fail(nil)
	for _, cleanup := range slices.Backward(w.cleanups) {
		cleanup()
	}
}

// injectAll lets the load recover after each fault, so that the next has something to hit.
func (w *world) injectAll(ctx context.Context, plan [modes][]*kind) error {
	done, total := int64(0), int64(len(plan[standby])+len(plan[scaleOut]))
	for w.mode = range modes {
		if err := w.enterMode(ctx); err != nil {
			return err
		}
		for _, k := range plan[w.mode] {
			done++
			w.producer.quota.Store(w.messages * done / total)
			began := time.Now()
			err := k.inject(w, ctx)
			if err == nil {
				err = w.awaitLoading(ctx, time.Now())
			}
			if err != nil {
				return fmt.Errorf("fault %d (%s, %s): %w", done, w.mode, k.name, err)
			}
			w.report.noteFault(k, w.mode)
			log.Printf("%d of %d, %s: %s (%.1f s)", done, total, w.mode, k.name, time.Since(began).Seconds())
		}
	}
	return nil
}

func (w *world) enterMode(ctx context.Context) error {
	if _, err := w.database.pool.Exec(ctx, "UPDATE stream_scheduler SET scale_out = $1", w.mode == scaleOut); err != nil {
		return err
	}
	if w.mode == scaleOut {
		if err := w.kafka.awaitMembers(ctx, len(w.instances)); err != nil {
			return err
		}
	}
	return w.awaitLoading(ctx, time.Now())
}

// awaitLoading waits until every partition has had a batch since a time.
func (w *world) awaitLoading(ctx context.Context, since time.Time) error {
	return await(ctx, "every partition to load", func(ctx context.Context) error {
		var loading int
		var oldest time.Time
		var status string
		err := w.database.pool.QueryRow(ctx, `
			SELECT count(*) FILTER (WHERE committed_at > $1), coalesce(min(committed_at), now()),
			       (SELECT coalesce(string_agg(concat_ws(': ', state, last_error), '; '), '') FROM stream_microbatch_state)
			FROM stream_offsets`, since).Scan(&loading, &oldest, &status)
		if err != nil {
			return err
		}
		w.report.longestStall = max(w.report.longestStall, time.Since(oldest))
		if loading < len(topics)*partitions {
			return fmt.Errorf("only %d do (%s)", loading, status)
		}
		return nil
	})
}

// catch holds a connection of the instance that next sends the texts to the database.
func (w *world) catch(ctx context.Context, texts ...string) (*instance, *faultproxy.Link, error) {
	trap := faultproxy.NewTrap(texts...)
	for _, in := range w.instances {
		for _, proxy := range in.route {
			proxy.Set(trap)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	link, err := trap.Await(ctx)
	if err != nil {
		return nil, nil, errors.Join(err, context.Cause(ctx))
	}
	caught := slices.IndexFunc(w.instances, func(in *instance) bool { return slices.Contains(in.route[:], link.Proxy) })
	return w.instances[caught], link, nil
}

// drain ends each partition with a last message, and stops the instances once they have loaded it.
func (w *world) drain(ctx context.Context) ([]end, error) {
	ends, err := w.producer.finish(ctx)
	if err != nil {
		return nil, err
	}
	for _, e := range ends {
		err := w.database.await(ctx, "the last message to load",
			"SELECT next_offset > $3 FROM stream_offsets WHERE (source_name, source_partition) = ($1, $2)", e.topic.name, e.partition, e.offset)
		if err != nil {
			return nil, err
		}
	}
	for _, in := range w.instances {
		if err := in.stop(ctx); err != nil {
			return nil, err
		}
	}
	return ends, nil
}
