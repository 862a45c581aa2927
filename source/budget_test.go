package source

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// fill writes messages of 1,000 bytes, so many to each partition, in uncompressed batches of up to 32 KiB.
func fill(t *testing.T, topic *sandboxtest.Topic, counts ...int) {
	t.Helper()
	var records []*kgo.Record
	value := make([]byte, 1000)
	for p, count := range counts {
		for range count {
			records = append(records, &kgo.Record{Partition: int32(p), Value: value})
		}
	}
	newWriter(t, topic.Name, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(32<<10)).write(records...)
}

func TestMessageLargerThanFetchAndBudget(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2, "max.message.bytes=8000000")
	large := make([]byte, 5<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large) // never fails
	w := newWriter(t, topic.Name, kgo.ProducerBatchMaxBytes(7<<20))
	for p := range int32(2) {
		for _, value := range [][]byte{[]byte("before"), large, []byte("after")} {
			w.write(&kgo.Record{Partition: p, Value: value})
		}
	}
	var sizes [2][]int
	openWithin(t, cluster, NewBudget(1<<20), whole(t, cluster, topic.Name)...).drain(func(run *record.Run) {
		for _, m := range run.Messages {
			sizes[run.Partition] = append(sizes[run.Partition], len(m.Value))
		}
	})
	equal(t, append(sizes[0], sizes[1]...), 6, len(large), 5, 6, len(large), 5)
}

func TestManyPartitionsShareFairlyWithinTheBudget(t *testing.T) {
	t.Parallel()
	const partitions, few, backlog, limit = 256, 20, 12_000, 4 << 20
	cluster, topic := shared(t), sandboxtest.NewTopic(t, partitions)
	counts := slices.Repeat([]int{few}, partitions)
	counts[0], counts[partitions-1] = backlog, backlog
	fill(t, topic, counts...)

	// One broker may answer long after another, so only the partitions of one leader can be compared.
	topics, err := cluster.Topics(t.Context(), topic.Name)
	must(t, err)
	leaders := make([]int32, partitions)
	for _, p := range topics[0].Partitions {
		leaders[p.Number] = p.Leader
	}

	budget, got := NewBudget(limit), make([]int, partitions)
	var peak int64
	openWithin(t, cluster, budget, whole(t, cluster, topic.Name)...).drain(func(run *record.Run) {
		peak = max(peak, budget.memory.Used())
		got[run.Partition] += len(run.Messages)
		for other, leader := range leaders {
			if got[run.Partition] == backlog && got[other] == 0 && leader == leaders[run.Partition] {
				t.Errorf("a whole backlog went before the first turn of partition %d", other)
			}
		}
	})
	equal(t, got, counts...)
	if peak > limit {
		t.Errorf("used %d bytes of %d", peak, limit)
	}
}

func TestCompressibleBacklogIsDecodedOnDemand(t *testing.T) {
	t.Parallel()
	const limit = 4 << 20
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	records := make([]*kgo.Record, 1000)
	value := []byte(strings.Repeat("a", 64<<10))
	for i := range records {
		records[i] = &kgo.Record{Value: value}
	}
	newWriter(t, topic.Name, kgo.ProducerBatchCompression(kgo.ZstdCompression())).write(records...)

	budget := NewBudget(limit)
	var peak int64
	var count int
	openWithin(t, cluster, budget, whole(t, cluster, topic.Name)...).drain(func(run *record.Run) {
		peak, count = max(peak, budget.memory.Used()), count+len(run.Messages)
	})
	if count != len(records) || peak > limit {
		t.Errorf("read %d of %d messages in %d bytes of %d", count, len(records), peak, limit)
	}
}

func TestOversizedBatchesTakeTurns(t *testing.T) {
	t.Parallel()
	const size = 20 << 20
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	w := newWriter(t, topic.Name, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(2*size))
	for _, letter := range []string{"a", "b"} {
		w.write(&kgo.Record{Value: []byte(strings.Repeat(letter, size))})
	}
	topic.Send(1, "small")
	budget := NewBudget(64 << 20)
	first, second := openWithin(t, cluster, budget, span(topic.Name, 0, 0, 2)), openWithin(t, cluster, budget, span(topic.Name, 0, 1, 2))
	held, err := first.Next(first.ctx)
	must(t, err)

	done, cancel := context.WithCancel(t.Context())
	cancel()
	for _, reader := range []*tap{first, second} {
		sandboxtest.Await(t, func() error {
			if _, err := reader.Next(done); !errors.Is(err, context.Canceled) {
				t.Fatalf("got a second oversized batch, or %v", err)
			}
			if !reader.decoder.Busy() {
				return errors.New("it has not come to the batch yet")
			}
			return nil
		})
	}
	equal(t, openWithin(t, cluster, budget, span(topic.Name, 1, 0, 1)).rest(), "small")
	equal(t, []int{strings.Count(string(held.Messages[0].Value), "a")}, size)

	held.Release()
	for _, reader := range []*tap{second, first} {
		equal(t, []int{strings.Count(reader.rest()[0], "b")}, size)
	}
}

func TestHeldRunsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	fill(t, topic, 100)
	w := newWriter(t, topic.Name, kgo.ProducerBatchCompression(kgo.NoCompression()))
	for range 3 {
		w.write(&kgo.Record{Value: make([]byte, 500_000)})
	}
	budget := NewBudget(256 << 10)
	stuck := openWithin(t, cluster, budget, whole(t, cluster, topic.Name)...) // nobody reads it
	reader := openWithin(t, cluster, budget, whole(t, cluster, topic.Name)...)
	var held []*record.Run
	for next := int64(0); next < 103; {
		run, err := reader.Next(reader.ctx)
		must(t, err)
		held, next = append(held, run), run.Next
	}
	stuck.Close()
	reader.Close()
	var releases sync.WaitGroup
	for _, run := range held {
		releases.Go(run.Release)
	}
	releases.Wait()
}

func TestIdleReadersHoldNothingAndWakeTogether(t *testing.T) {
	t.Parallel()
	const readers = 200
	f := newFake(t, 1, 1)
	f.send(0, "a")
	var polls atomic.Int64
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if pollOf(request) == idlePoll {
			polls.Add(1)
		}
		return nil, nil, false
	})
	budget := NewBudget(1 << 20)
	var taps []*tap
	for range readers {
		taps = append(taps, openWithin(t, f.source, budget, span("t", 0, 1, NoEnd)))
	}
	awaitCount(t, &polls, readers)
	if used := budget.memory.Used(); used > readers*128 { // an empty answer may be passing through
		t.Errorf("idle readers hold %d bytes", used)
	}
	f.send(0, "b")
	for _, reader := range taps {
		reader.expect("b")
	}
	for _, reader := range taps {
		reader.Close()
	}
}
