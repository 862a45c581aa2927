package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// topic is the messages of a run.
type topic struct {
	name       string
	format     orders.Format
	partitions int32 // 4 when zero
	messages   int64
	// Either message makes each one, with no key, or changes gives them all.
	message func(number int64) []byte
	changes iter.Seq[change]
}

func (b *bench) produce(ctx context.Context, t topic) error {
	if b.produced[t.name] {
		return nil
	}
	b.produced[t.name] = true
	if t.changes != nil {
		return b.produceChanges(ctx, t)
	}
	return orders.Produce(ctx, b.brokers, t.name, cmp.Or(t.partitions, 4), t.messages, t.message)
}

// produceChanges sends batches like those of the orders, but a message's key chooses its partition.
func (b *bench) produceChanges(ctx context.Context, t topic) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.brokers...),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerBatchMaxBytes(128<<10), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := kadm.NewClient(client).CreateTopic(ctx, cmp.Or(t.partitions, 4), -1, nil, t.name); err != nil {
		return fmt.Errorf("creating topic %s: %w", t.name, err)
	}
	sent := kgo.AbortingFirstErrPromise(client)
	for c := range t.changes {
		client.Produce(ctx, &kgo.Record{Topic: t.name, Key: []byte(c.key), Value: c.event()}, sent.Promise())
	}
	return sent.Err()
}
