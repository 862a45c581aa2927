//go:build unix

package source

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// cpuTime includes the broker's when that is kfake. Run under scripts/with-kafka for the reader's alone.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func BenchmarkRead(b *testing.B) { benchmarkRead(b, nil) }

// BenchmarkMerge is the worst case, in which the partition changes with every message.
func BenchmarkMerge(b *testing.B) { benchmarkRead(b, &Merge{}) }

func benchmarkRead(b *testing.B, merge *Merge) {
	const partitions, messages = 4, 1_000_000
	cluster, topic := shared(b), sandboxtest.NewTopic(b, partitions)
	producer := sandboxtest.Client(b, kgo.ProducerBatchCompression(kgo.Lz4Compression()), kgo.ProducerLinger(50*time.Millisecond))
	random, began := rand.New(rand.NewPCG(1, 2)), time.Now().Add(-time.Hour)
	for i := range int32(messages) {
		value := fmt.Appendf(nil, `{"id":%d,"ts":"2024-03-04T05:06:07.%06dZ","customer_id":%d,"sku":"SKU-%05d","qty":3,"price":19.99,`+
			`"country":"DE","paid":true,"session":"%016x%016x","note":"leave it at the back door"}`,
			i, random.IntN(1e6), random.IntN(1e6), random.IntN(1e5), random.Uint64(), random.Uint64())
		producer.Produce(b.Context(), &kgo.Record{Topic: topic.Name, Partition: i % partitions, Value: value, Timestamp: began.Add(time.Duration(i) * time.Millisecond)}, nil)
	}
	must(b, producer.Flush(b.Context()))
	ranges, budget := whole(b, cluster, topic.Name), NewBudget(96<<20)

	runtime.GC()
	b.ReportAllocs()
	start := cpuTime(b)
	for b.Loop() {
		count := 0
		openWith(b, cluster, Options{Budget: budget, Merge: merge}, ranges...).drain(func(run *record.Run) { count += len(run.Messages) })
		equal(b, []int{count}, messages)
	}
	b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N*messages), "cpu-ns/message")
}

// BenchmarkIdle measures 200 readers that have caught up, over two long polls.
func BenchmarkIdle(b *testing.B) {
	cluster, topic, budget := shared(b), sandboxtest.NewTopic(b, 1), NewBudget(96<<20)
	topic.Send(0, "a")
	var readers []*tap
	for range 200 {
		reader := openWithin(b, cluster, budget, span(topic.Name, 0, 0, NoEnd))
		reader.expect("a")
		readers = append(readers, reader)
	}
	runtime.GC()
	start := cpuTime(b)
	for b.Loop() {
		time.Sleep(2 * idlePoll)
	}
	b.ReportMetric(100*float64(cpuTime(b)-start)/float64(b.Elapsed()), "%core")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	b.ReportMetric(float64(memory.HeapAlloc+memory.StackInuse)/(1<<20), "MiB")
	for _, reader := range readers {
		reader.Close()
	}
}
