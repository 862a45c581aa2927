package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	transactionPause    = 80 * time.Millisecond
	smallestTransaction = 60
	largestTransaction  = 6000
)

// producer writes numbered orders to every partition, in transactions. It keeps
// no record: what a read_committed consumer is served is the truth.
type producer struct {
	brokers  []string
	registry *registry
	random   *rand.Rand
	numbered int64
	// quota is how many messages should be committed by now. Beyond it, a trickle goes on.
	quota, committed atomic.Int64

	cancel  context.CancelFunc
	stopped chan struct{}
}

func startProducer(ctx context.Context, brokers []string, r *registry, seed uint64, fail context.CancelCauseFunc) *producer {
	p := &producer{brokers: brokers, registry: r, random: rand.New(rand.NewPCG(seed, 1)), stopped: make(chan struct{})}
	wanted, cancel := context.WithCancel(ctx)
	p.cancel = cancel
	go func() {
		defer close(p.stopped)
		// A new client with the same id settles the transaction that the last one left open.
		for clean := false; !clean && ctx.Err() == nil; {
			client, err := p.connect(kgo.TransactionalID("chaos"), kgo.TransactionTimeout(awaitTimeout))
			if err != nil {
				fail(err)
				return
			}
			for err == nil && !clean {
				err = p.transact(ctx, client)
				sleep(wanted, transactionPause)
				clean = err == nil && wanted.Err() != nil
			}
			if client.Close(); err != nil && ctx.Err() == nil {
				log.Print("the producer starts again: ", err)
			}
		}
	}()
	return p
}

func (p *producer) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(p.brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
}

func (p *producer) transact(ctx context.Context, client *kgo.Client) error {
	records := make([]*kgo.Record, min(max(p.quota.Load()-p.committed.Load(), smallestTransaction), largestTransaction))
	for i := range records {
		records[i] = p.record(topics[i%len(topics)], int32(i/len(topics)%partitions))
	}
	if err := client.BeginTransaction(); err != nil {
		return err
	}
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if p.random.IntN(8) == 0 {
		return client.EndTransaction(ctx, kgo.TryAbort)
	}
	err := client.EndTransaction(ctx, kgo.TryCommit)
	if err == nil {
		p.committed.Add(int64(len(records)))
	}
	return err
}

func (p *producer) record(t *topic, partition int32) *kgo.Record {
	p.numbered++
	o := order{N: p.numbered, Quantity: 1 + p.random.Int64N(100), Note: "note " + strconv.FormatUint(p.random.Uint64(), 36)}
	missing := 0
	switch p.random.IntN(1000) {
	case 0:
		o.Quantity = 0
	case 1:
		missing = 3
	}
	value := t.encode(o, p.registry.newest.Load())
	return &kgo.Record{Topic: t.name, Partition: partition, Value: value[:len(value)-missing]}
}

// stop lets the transaction in progress end.
func (p *producer) stop() {
	p.cancel()
	<-p.stopped
}

// end is a partition's last message.
type end struct {
	topic     *topic
	partition int32
	offset    int64
}

// finish meets the quota, and then ends each partition with a message outside
// any transaction. Whoever is served that has been served all.
func (p *producer) finish(ctx context.Context) (ends []end, err error) {
	for p.committed.Load() < p.quota.Load() && ctx.Err() == nil {
		err := await(ctx, "the producer", p.hasCommittedMoreThan(p.committed.Load()))
		if err != nil {
			return nil, err
		}
	}
	p.stop()
	client, err := p.connect()
	if err != nil {
		return nil, err
	}
	defer client.Close()
	for _, t := range topics {
		for partition := range int32(partitions) {
			last, err := client.ProduceSync(ctx, p.record(t, partition)).First()
			if err != nil {
				return nil, fmt.Errorf("writing a last message: %w", err)
			}
			ends = append(ends, end{t, partition, last.Offset})
		}
	}
	return ends, nil
}

func (p *producer) hasCommittedMoreThan(count int64) func(context.Context) error {
	return func(context.Context) error {
		if p.committed.Load() == count {
			return errors.New("it commits nothing")
		}
		return nil
	}
}
