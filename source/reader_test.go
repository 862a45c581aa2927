package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestRangesAreReadExactly(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	topic.Send(0, "a", "b", "c", "d")
	topic.Send(0, "e", "f")
	for start := range int64(7) {
		for end := range int64(7) {
			got := strings.Join(open(t, cluster, span(topic.Name, 0, start, end)).rest(), "")
			if want := "abcdef"[start:max(start, end)]; got != want {
				t.Errorf("offsets %d to %d: got %q, want %q", start, end, got, want)
			}
		}
	}
}

func TestNextOutlivesItsContext(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	reader := open(t, cluster, span(topic.Name, 0, 0, NoEnd))
	done, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := reader.Next(done); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v from an empty topic", err)
	}
	topic.Send(0, "a")
	var run *record.Run
	sandboxtest.Await(t, func() (err error) {
		run, err = reader.Next(done)
		return err
	})
	reader.Close()
	if string(run.Messages[0].Value) != "a" || run.Next != 1 || run.End != 1 || reader.budget.memory.Used() == 0 {
		t.Errorf("got %+v, charged %d bytes", run, reader.budget.memory.Used())
	}
	run.Release()
	if _, err := reader.Next(t.Context()); !errors.Is(err, errReaderClosed) {
		t.Errorf("got %v after Close", err)
	}
}

func TestBadRangesAreRefused(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	cluster.retryTimeout = 100 * time.Millisecond
	for want, ranges := range map[string][]Range{
		"negative offset -2":    {span(topic.Name, 0, -2, 5)},
		"listed twice":          {span(topic.Name, 1, 0, 5), span(topic.Name, 1, 5, 9)},
		"has partitions 0 to 1": {span(topic.Name, 2, 0, 5)},
		`no such topic: "nil"`:  {span("nil", 0, 0, 5)},
	} {
		_, err := open(t, cluster, ranges...).failure()
		expectSetup(t, err, want, ranges[0].String())
	}
}

// writer produces to one topic, in transactions or not.
type writer struct {
	*kgo.Client
	t    *testing.T
	open bool
}

func newWriter(t *testing.T, topic string, options ...kgo.Opt) *writer {
	return &writer{Client: sandboxtest.Client(t, append(options, kgo.DefaultProduceTopic(topic))...), t: t}
}

func transactional() kgo.Opt { return kgo.TransactionalID(sandboxtest.Name("writer")) }

func (w *writer) write(records ...*kgo.Record) *writer {
	w.t.Helper()
	if id, _ := w.OptValue(kgo.TransactionalID).(string); id != "" && !w.open {
		must(w.t, w.BeginTransaction())
		w.open = true
	}
	must(w.t, w.ProduceSync(testContext(w.t), records...).FirstErr())
	return w
}

func (w *writer) end(how kgo.TransactionEndTry) {
	w.t.Helper()
	if w.open {
		must(w.t, w.EndTransaction(testContext(w.t), how))
		w.open = false
	}
}

// awaitStable waits until a real broker has written the markers of all ended transactions.
func awaitStable(t *testing.T, topic *sandboxtest.Topic) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		stable, err := topic.Admin.ListCommittedOffsets(t.Context(), topic.Name)
		ends, endsErr := topic.Admin.ListEndOffsets(t.Context(), topic.Name)
		ends.Each(func(end kadm.ListedOffset) {
			if stable[topic.Name][end.Partition].Offset != end.Offset {
				err = errors.New("a transaction is still open")
			}
		})
		return errors.Join(err, endsErr)
	})
}

func TestOnlyCommittedMessagesAreRead(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	w := newWriter(t, topic.Name, transactional())
	w.write(kgo.StringRecord("first")).end(kgo.TryCommit)
	w.write(kgo.StringRecord("aborted")).end(kgo.TryAbort)
	w.write(kgo.StringRecord("third")).end(kgo.TryCommit)
	w.write(kgo.StringRecord("fourth"))
	topic.Send(0, "behind the open one")

	ranges := whole(t, cluster, topic.Name)
	equal(t, []int64{ranges[0].End}, 6)
	equal(t, open(t, cluster, ranges...).rest(), "first", "third")

	following := open(t, cluster, span(topic.Name, 0, 0, NoEnd))
	following.expect("first", "third")
	unstable := span(topic.Name, 0, 7, 8) // between the last stable offset and the high watermark
	must(t, cluster.Check(testContext(t), []Range{unstable}))
	ahead := open(t, cluster, unstable)
	w.end(kgo.TryCommit)
	following.expect("fourth", "behind the open one")
	equal(t, ahead.rest(), "behind the open one")
}

func TestDeletingWhatWasReadIsNoLoss(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	newWriter(t, topic.Name, transactional()).write(kgo.StringRecord("a"), kgo.StringRecord("b")).end(kgo.TryCommit)
	awaitStable(t, topic)
	reader := open(t, cluster, whole(t, cluster, topic.Name)...)
	equal(t, reader.rest(), "a", "b")

	next := reader.position[Partition{topic.Name, 0}]
	equal(t, []int64{next.Start}, 3)
	deleteBefore(t, topic, 3)
	must(t, cluster.Check(testContext(t), []Range{next}))
	next.End = NoEnd
	reader = open(t, cluster, next)
	topic.Send(0, "c")
	reader.expect("c")
}

// writeMix interleaves plain, committed and aborted batches in every codec, and ends each partition with "the last".
func writeMix(t *testing.T, random *rand.Rand, topic *sandboxtest.Topic, partitions int32) {
	var writers []*writer
	for _, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		writers = append(writers,
			newWriter(t, topic.Name, kgo.ProducerBatchCompression(codec)),
			newWriter(t, topic.Name, kgo.ProducerBatchCompression(codec), transactional()))
	}
	for range 200 {
		w := writers[random.IntN(len(writers))]
		records := make([]*kgo.Record, 1+random.IntN(30))
		for i := range records {
			records[i] = randomRecord(random, partitions)
		}
		if w.write(records...); random.IntN(3) == 0 {
			w.end(random.IntN(2) == 0)
		}
	}
	for _, w := range writers {
		w.end(random.IntN(2) == 0)
	}
	for p := range partitions {
		topic.Send(p, "the last")
	}
	awaitStable(t, topic)
}

// askOracle returns what franz-go's read_committed consumer is served of each partition.
func askOracle(t *testing.T, topic *sandboxtest.Topic, partitions int) [][]*kgo.Record {
	oracle := sandboxtest.Client(t, kgo.ConsumeTopics(topic.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	served := make([][]*kgo.Record, partitions)
	for finished := 0; finished < partitions; {
		fetches := oracle.PollFetches(testContext(t))
		must(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			served[r.Partition] = append(served[r.Partition], r)
			if string(r.Value) == "the last" {
				finished++
			}
		}
	}
	return served
}

func TestAgreesWithAnotherConsumer(t *testing.T) {
	t.Parallel()
	const partitions = 3
	random := rand.New(rand.NewPCG(7, 11))
	cluster, topic := shared(t), sandboxtest.NewTopic(t, partitions)
	writeMix(t, random, topic, partitions)
	served := askOracle(t, topic, partitions)

	for round := range 12 {
		ranges := whole(t, cluster, topic.Name)
		for i := range ranges[:min(round, partitions)] {
			ranges[i].Start = random.Int64N(ranges[i].End)
			ranges[i].End -= random.Int64N(ranges[i].End - ranges[i].Start)
		}
		var got [partitions][]string
		budget := NewBudget([]int64{1 << 20, 96 << 20}[round%2]) // a small one cuts transactions across fetches
		openWithin(t, cluster, budget, ranges...).drain(func(run *record.Run) {
			for _, m := range run.Messages {
				var headers []kgo.RecordHeader
				for key, value := range m.Headers.All() {
					headers = append(headers, kgo.RecordHeader{Key: string(key), Value: value})
				}
				got[run.Partition] = append(got[run.Partition], spell(m.Offset, m.Timestamp, m.Key, m.Value, headers))
			}
		})
		for p, wanted := range ranges {
			var want []string
			for _, r := range served[p] {
				if r.Offset >= wanted.Start && r.Offset < wanted.End {
					want = append(want, spell(r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value, r.Headers))
				}
			}
			equal(t, got[p], want...)
		}
	}
}

func randomRecord(random *rand.Rand, partitions int32) *kgo.Record {
	some := func(limit int) []byte {
		switch random.IntN(8) {
		case 0:
			return nil
		case 1:
			return []byte{}
		}
		text := make([]byte, random.IntN(limit))
		for i := range text {
			text[i] = "abc\x00\xff"[random.IntN(5)]
		}
		return text
	}
	r := &kgo.Record{
		Partition: random.Int32N(partitions), Key: some(20), Value: some(1000),
		Timestamp: time.Now().Add(-time.Duration(random.IntN(1e6)) * time.Millisecond),
	}
	for range random.IntN(3) {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: fmt.Sprint("h", random.IntN(9)), Value: some(200)})
	}
	return r
}

func spell(offset, timestamp int64, key, value []byte, headers []kgo.RecordHeader) string {
	text := fmt.Sprintf("%d %d %s %t %s %t", offset, timestamp, key, key == nil, value, value == nil)
	for _, h := range headers {
		text += fmt.Sprintf(" %s=%s %t", h.Key, h.Value, h.Value == nil)
	}
	return text
}

func TestClosingTheClusterFailsItsReaders(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	topic.Send(0, "a")
	reader := open(t, cluster, span(topic.Name, 0, 0, NoEnd))
	reader.expect("a")
	cluster.Close()
	_, err := reader.failure()
	expectSetup(t, err, "closed")
}

func TestNoRangesIsTheEnd(t *testing.T) {
	t.Parallel()
	reader := shared(t).Read(nil, Options{})
	defer reader.Close()
	if _, err := reader.Next(t.Context()); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
