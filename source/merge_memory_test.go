package source

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// drainInOrder reads messages that are stamped 0, 1, 2 and so on. Like a loader,
// it keeps the latest runs until they have so many bytes. It returns the most memory in use.
func (r *tap) drainInOrder(messages, keep int) (peak int64) {
	r.t.Helper()
	var held []*record.Run
	release := func() {
		for _, run := range held {
			run.Release()
		}
		held = nil
	}
	defer release()
	for next, kept := 0, 0; next < messages; {
		run, err := r.Next(r.ctx)
		must(r.t, err)
		for _, m := range run.Messages {
			if got := m.Timestamp - epoch.UnixMilli(); got != int64(next) || bytes.Count(m.Value, []byte{byte(next)}) != len(m.Value) {
				r.t.Fatalf("got message %d or damaged bytes, want message %d", got, next)
			}
			next, kept = next+1, kept+len(m.Value)
		}
		if held, peak = append(held, run), max(peak, r.budget.memory.Used()); kept >= keep {
			release()
			kept = 0
		}
	}
	return peak
}

func numbered(partition, number, size int) *kgo.Record {
	r := stamped(int32(partition), number, "")
	r.Value = bytes.Repeat([]byte{byte(number)}, size)
	return r
}

// writeBatches sends each partition's records in as few batches as the options allow.
func writeBatches(t *testing.T, topic string, records []*kgo.Record, options ...kgo.Opt) {
	t.Helper()
	w := newWriter(t, topic, append(options, kgo.ManualFlushing(), kgo.MaxBufferedRecords(len(records)))...)
	for _, r := range records {
		w.Produce(t.Context(), r, func(_ *kgo.Record, err error) {
			if err != nil {
				t.Error(err)
			}
		})
	}
	must(t, w.Flush(testContext(t)))
}

func TestMergeOfManyPartitionsStaysWithinItsMemory(t *testing.T) {
	t.Parallel()
	const partitions, messages, size = 256, 256 * 200, 2000
	plain := []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(16 << 10)}
	packed := []kgo.Opt{kgo.ProducerBatchCompression(kgo.Lz4Compression())}
	for name, c := range map[string]struct {
		partitionOf func(int) int
		options     []kgo.Opt
	}{
		"the backlogs wait for the last": {func(i int) int { return partitions - 1 - i*partitions/messages }, plain},
		"two backlogs":                   {func(i int) int { return 255 - 2*i/messages }, plain},
		"large batches overlap":          {func(i int) int { return i % partitions }, packed},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, topic := shared(t), sandboxtest.NewTopic(t, partitions)
			records := make([]*kgo.Record, messages)
			for i := range records {
				records[i] = numbered(c.partitionOf(i), i, size)
			}
			writeBatches(t, topic.Name, records, c.options...)
			const limit = 40 << 20 // of 100 MiB
			reader := openWith(t, cluster, Options{Budget: NewBudget(limit), Merge: &Merge{}}, whole(t, cluster, topic.Name)...)
			if peak := reader.drainInOrder(messages, 4<<20); peak > limit {
				t.Errorf("used %d bytes of %d", peak, limit)
			}
		})
	}
}

func TestMergeGoesOnWhileItsCallerHoldsTheBudget(t *testing.T) {
	t.Parallel()
	const messages, size = 3000, 1000
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 3)
	records := make([]*kgo.Record, messages)
	for i := range records {
		records[i] = numbered(i%3, i, size)
	}
	writeBatches(t, topic.Name, records, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(200<<10))
	reader := openWith(t, cluster, Options{Budget: NewBudget(1 << 20), Merge: &Merge{}}, whole(t, cluster, topic.Name)...)
	reader.drainInOrder(messages, messages*size)
}

func TestMergeOfOversizedBatches(t *testing.T) {
	t.Parallel()
	// A message of over 16 MiB keeps the oversized buffer until it is released.
	for size, keep := range map[int]int{2 << 20: 24 << 20, 17 << 20: 0} {
		cluster, topic := shared(t), sandboxtest.NewTopic(t, 3)
		records := make([]*kgo.Record, 3*max(2, 18<<20/size))
		for i := range records {
			records[i] = numbered(i%3, i, size)
		}
		writeBatches(t, topic.Name, records, kgo.ProducerBatchCompression(kgo.ZstdCompression()), kgo.ProducerBatchMaxBytes(40<<20))
		if peak := merged(t, cluster, whole(t, cluster, topic.Name)...).drainInOrder(len(records), keep); peak > int64(keep+12<<20) {
			t.Errorf("messages of %d bytes took %d of the budget", size, peak)
		}
	}
}
