package main

import (
	"context"
	"syscall"
	"time"

	"github.com/vkconf/vkconf/test/faultproxy"
)

// An aim returns an instance that is loading, at a chosen moment. The link, one
// of its connections to the database, may be held there until it is released.
type aim func(context.Context, *world) (*instance, *faultproxy.Link, error)

// afterFetch finds a batch that has its messages, and is about to claim their offsets.
func afterFetch(ctx context.Context, w *world) (*instance, *faultproxy.Link, error) {
	return w.catch(ctx, "_claim")
}

// insideCopy finds a batch that holds its locks, while the server waits for its rows.
func insideCopy(ctx context.Context, w *world) (*instance, *faultproxy.Link, error) {
	for {
		in, link, err := w.catch(ctx, "_claim", "PGCOPY")
		if err != nil {
			return nil, nil, err
		}
		timely, cancel := context.WithTimeout(ctx, 3*time.Second)
		err = w.database.await(timely, "a COPY to begin",
			"SELECT count(*) > 0 FROM pg_stat_activity WHERE state = 'active' AND wait_event = 'ClientRead' AND query ILIKE 'COPY%'")
		if cancel(); err == nil {
			return in, link, nil
		}
		link.Release() // the last fault's aftermath has ended this batch
	}
}

func anyMoment(ctx context.Context, w *world) (*instance, *faultproxy.Link, error) {
	in, link, err := afterFetch(ctx, w)
	if err == nil {
		link.Release()
		w.linger(ctx, 150*time.Millisecond)
	}
	return in, link, err
}

// linger picks a moment; it waits for nothing.
func (w *world) linger(ctx context.Context, longest time.Duration) {
	sleep(ctx, time.Duration(w.random.Int64N(int64(longest))))
}

// awaitTakeover times how long the others take to load all that an instance did until now.
func (w *world) awaitTakeover(ctx context.Context) error {
	began := time.Now()
	err := w.awaitLoading(ctx, began)
	w.report.takeover = time.Since(began)
	return err
}

func kill(at aim) func(*world, context.Context) error {
	return func(w *world, ctx context.Context) error {
		in, link, err := at(ctx, w)
		if err != nil {
			return err
		}
		in.kill()
		link.Cut()
		if err := w.awaitTakeover(ctx); err != nil {
			return err
		}
		return in.start(ctx, w.database)
	}
}

// freeze wakes the instance as soon as the others have loaded the messages that it holds.
func freeze(at aim) func(*world, context.Context) error {
	return func(w *world, ctx context.Context) error {
		in, link, err := at(ctx, w)
		if err != nil {
			return err
		}
		in.signal(syscall.SIGSTOP)
		defer link.Release()
		defer in.signal(syscall.SIGCONT)
		return w.awaitTakeover(ctx)
	}
}

func (w *world) freezeBriefly(ctx context.Context) error {
	in, _, err := anyMoment(ctx, w)
	if err != nil {
		return err
	}
	in.signal(syscall.SIGSTOP)
	w.linger(ctx, time.Second)
	in.signal(syscall.SIGCONT)
	return nil
}

func (w *world) isolate(ctx context.Context) error {
	in, _, err := anyMoment(ctx, w)
	if err != nil {
		return err
	}
	defer in.route[0].Stall()()
	defer in.route[1].Stall()()
	return w.awaitTakeover(ctx)
}

func (w *world) cutDatabase(ctx context.Context) error {
	_, link, err := anyMoment(ctx, w)
	if err == nil {
		link.Proxy.Cut()
	}
	return err
}

func (w *world) cutCopy(ctx context.Context) error {
	_, link, err := insideCopy(ctx, w)
	if err == nil {
		link.Cut()
	}
	return err
}

func (w *world) blackHoleCopy(ctx context.Context) error {
	_, link, err := insideCopy(ctx, w)
	if err == nil {
		link.BlackHole()
	}
	return err
}

func (w *world) cutCommitReply(ctx context.Context) error {
	link, err := w.loseCommitReply(ctx)
	if err == nil {
		link.Cut()
	}
	return err
}

func (w *world) blackHoleCommitReply(ctx context.Context) error {
	_, err := w.loseCommitReply(ctx)
	return err
}

func (w *world) loseCommitReply(ctx context.Context) (*faultproxy.Link, error) {
	_, link, err := w.catch(ctx, "_record_batch", "commit")
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, awaitTimeout)
	defer cancel()
	return link, link.LoseReply(ctx)
}

func (w *world) restartDatabase(ctx context.Context) error {
	return w.database.restart(ctx, w.random.IntN(2) == 0)
}

// promote lets batches commit that the replica never hears of.
func (w *world) promote(ctx context.Context) error {
	undone, err := w.database.failOver(ctx, func() error { return w.awaitLoading(ctx, time.Now()) })
	if err != nil {
		return err
	}
	w.report.undone += undone
	if err := w.awaitLoading(ctx, time.Now()); err != nil {
		return err
	}
	return w.database.addReplica(ctx)
}

func (w *world) killBroker(ctx context.Context) error {
	if err := w.kafka.awaitWhole(ctx); err != nil {
		return err
	}
	broker, err := w.someLeader(ctx)
	if err != nil {
		return err
	}
	broker.Kill()
	// The first batches may hold messages that were fetched before.
	for range 2 {
		if err := w.awaitLoading(ctx, time.Now()); err != nil {
			return err
		}
	}
	return broker.Start()
}

// moveLeader also moves the groups' coordinator, which is the leader of their offsets.
func (w *world) moveLeader(ctx context.Context) error {
	if w.random.IntN(8) == 0 {
		return w.kafka.moveLeader(ctx, "__consumer_offsets", 0)
	}
	topic, partition := w.somePartition()
	return w.kafka.moveLeader(ctx, topic, partition)
}

func (w *world) cutKafka(ctx context.Context) error {
	broker, err := w.someLeader(ctx)
	if err == nil {
		broker.proxy.Cut()
	}
	return err
}

func (w *world) blackHoleKafka(ctx context.Context) error {
	broker, err := w.someLeader(ctx)
	if err != nil {
		return err
	}
	for _, link := range broker.proxy.Links() {
		link.BlackHole()
	}
	return w.awaitLoading(ctx, time.Now())
}

func (w *world) somePartition() (topic string, partition int32) {
	return topics[w.random.IntN(len(topics))].name, w.random.Int32N(partitions)
}

func (w *world) someLeader(ctx context.Context) (*broker, error) {
	topic, partition := w.somePartition()
	return w.kafka.leader(ctx, topic, partition)
}

// interruptRegistry has the producer change its schema, since a known one needs no registry.
func (w *world) interruptRegistry(ctx context.Context) error {
	defer w.registry.interrupt()()
	w.registry.addVersion()
	return w.database.await(ctx, "the outage to show in stream_status",
		"SELECT count(*) > 0 FROM stream_status WHERE state = 'retrying' AND strpos(last_error, $1) > 0", w.registry.proxy.Address)
}
