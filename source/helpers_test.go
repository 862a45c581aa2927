package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/goleak"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestMain holds every test to leaving no goroutine behind.
func TestMain(m *testing.M) {
	status := sandboxtest.Run(m)
	if err := goleak.Find(); status == 0 && err != nil {
		fmt.Fprintln(os.Stderr, err)
		status = 1
	}
	os.Exit(status)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// testContext returns a context that ends only for a test that is about to fail.
func testContext(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func connect(t testing.TB, brokers []string) *Cluster {
	t.Helper()
	cluster, err := Connect(Config{Brokers: brokers})
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// shared connects to the cluster that all tests share: kfake, or Apache Kafka.
func shared(t testing.TB) *Cluster {
	t.Helper()
	cluster := connect(t, sandboxtest.Brokers(t))
	cluster.retryTimeout = 30 * time.Second // a real broker on a busy machine is slow to set up groups
	return cluster
}

func span(topic string, number int32, start, end int64) Range {
	return Range{Partition: Partition{topic, number}, Start: start, End: end, LeaderEpoch: -1}
}

// whole returns a range for each partition, from its oldest offset to its end.
func whole(t testing.TB, cluster *Cluster, topic string) []Range {
	t.Helper()
	topics, err := cluster.Topics(testContext(t), topic)
	must(t, err)
	var partitions []Partition
	for _, p := range topics[0].Partitions {
		partitions = append(partitions, Partition{topic, p.Number})
	}
	bounds, err := cluster.Bounds(testContext(t), partitions)
	must(t, err)
	var ranges []Range
	for _, p := range partitions {
		ranges = append(ranges, Range{Partition: p, Start: bounds[p].Oldest, End: bounds[p].End, TopicID: topics[0].ID, LeaderEpoch: -1})
	}
	return ranges
}

// tap is a reader that checks what must hold of every run, and of the budget in the end.
type tap struct {
	*Reader
	t        testing.TB
	ctx      context.Context
	budget   *Budget
	position map[Partition]Range
	tails    []EmptyTail
}

func open(t testing.TB, cluster *Cluster, ranges ...Range) *tap {
	return openWithin(t, cluster, NewBudget(96<<20), ranges...)
}

func openWithin(t testing.TB, cluster *Cluster, budget *Budget, ranges ...Range) *tap {
	return openWith(t, cluster, Options{Budget: budget}, ranges...)
}

func openWith(t testing.TB, cluster *Cluster, options Options, ranges ...Range) *tap {
	budget := options.Budget
	r := &tap{t: t, ctx: testContext(t), budget: budget, position: map[Partition]Range{}}
	options.OnEmptyTail = func(tail EmptyTail) { r.tails = append(r.tails, tail) }
	r.Reader = cluster.Read(ranges, options)
	for _, wanted := range ranges {
		r.position[wanted.Partition] = wanted
	}
	t.Cleanup(func() {
		r.Close()
		if used := budget.memory.Used(); used != 0 && !t.Failed() {
			t.Errorf("%d bytes of the budget are still out", used)
		}
	})
	return r
}

func (r *tap) step(visit func(*record.Run)) error {
	r.t.Helper()
	run, err := r.Next(r.ctx)
	if err != nil {
		return err
	}
	defer run.Release()
	at := r.position[Partition{run.Topic, run.Partition}]
	for _, m := range run.Messages {
		if m.Offset < at.Start {
			r.t.Fatalf("%s went back from %d to %d", at.Partition, at.Start, m.Offset)
		}
		at.Start = m.Offset + 1
	}
	if run.Next < at.Start || run.Next > at.End && r.merger == nil || run.Next > run.End {
		r.t.Fatalf("%s: a run ends at %d of %d, after offset %d of a range up to %d", at.Partition, run.Next, run.End, at.Start-1, at.End)
	}
	at.Start, at.LeaderEpoch, at.EpochKnown = run.Next, run.LeaderEpoch, true
	r.position[at.Partition] = at
	visit(run)
	return nil
}

// take reads until it has at least count values, or an error.
func (r *tap) take(count int) (values []string, err error) {
	r.t.Helper()
	for len(values) < count && err == nil {
		err = r.step(func(run *record.Run) {
			for _, m := range run.Messages {
				values = append(values, string(m.Value))
			}
		})
	}
	return values, err
}

func (r *tap) expect(want ...string) {
	r.t.Helper()
	got, err := r.take(len(want))
	must(r.t, err)
	equal(r.t, got, want...)
}

// drain visits every run, and checks that each range was read to its end.
func (r *tap) drain(visit func(*record.Run)) {
	r.t.Helper()
	var err error
	for err == nil {
		err = r.step(visit)
	}
	if !errors.Is(err, io.EOF) {
		r.t.Fatal(err)
	}
	for _, at := range r.position {
		if at.Start < at.End {
			r.t.Fatalf("%s stopped at %d, before %d", at.Partition, at.Start, at.End)
		}
	}
}

func (r *tap) rest() (values []string) {
	r.t.Helper()
	r.drain(func(run *record.Run) {
		for _, m := range run.Messages {
			values = append(values, string(m.Value))
		}
	})
	return values
}

// failure reads on until an error, and returns it with the values before it.
func (r *tap) failure() ([]string, error) { return r.take(NoEnd) }

// fake is a cluster of one test's own, with the topic "t", for moves and faults.
type fake struct {
	*kfake.Cluster
	t      *testing.T
	source *Cluster
}

func newFake(t *testing.T, brokers int, partitions int32, options ...kfake.Opt) *fake {
	t.Helper()
	cluster, err := kfake.NewCluster(append(options, kfake.NumBrokers(brokers), kfake.SeedTopics(partitions, "t"))...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return &fake{Cluster: cluster, t: t, source: connect(t, cluster.ListenAddrs())}
}

// send writes each value as a batch of its own.
func (f *fake) send(partition int32, values ...string) {
	f.t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(f.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	must(f.t, err)
	defer client.Close()
	for _, value := range values {
		must(f.t, client.ProduceSync(testContext(f.t), &kgo.Record{Topic: "t", Partition: partition, Value: []byte(value)}).FirstErr())
	}
}
