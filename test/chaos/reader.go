package main

import (
	"context"
	"fmt"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// reader keeps all that a read_committed consumer of a topic is served. That is the truth.
type reader struct {
	mu       sync.Mutex
	client   *kgo.Client
	messages [partitions][]*kgo.Record
	next     offsets
}

// offsets has the next one of each partition.
type offsets [partitions]int64

func (r *reader) open(w *world, topic string) (err error) {
	// The markers show how far it has read where a transaction ends a partition.
	r.client, err = w.kafka.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err == nil {
		w.cleanups = append(w.cleanups, r.client.Close)
	}
	return err
}

// before returns the messages before the offsets, one partition after another.
func (r *reader) before(ctx context.Context, ends offsets) (messages []*kgo.Record, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for partition, end := range ends {
		for r.next[partition] < end {
			fetches := r.client.PollFetches(ctx)
			for m := range fetches.RecordsAll() {
				if r.next[m.Partition] = m.Offset + 1; !m.Attrs.IsControl() {
					r.messages[m.Partition] = append(r.messages[m.Partition], m)
				}
			}
			if err := fetches.Err(); err != nil {
				return nil, fmt.Errorf("reading partition %d up to offset %d: %w", partition, end, err)
			}
		}
		for _, m := range r.messages[partition] {
			if m.Offset < end {
				messages = append(messages, m)
			}
		}
	}
	return messages, nil
}
