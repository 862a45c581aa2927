package source

import (
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch/batchtest"
)

// newCompacted has the compacted topic "c", with a batch for each value.
func newCompacted(t *testing.T, values ...string) *fake {
	t.Helper()
	f := newFake(t, 1, 1)
	f.source.retryTimeout = 100 * time.Millisecond
	must(t, f.CreateTopic("c", 1, map[string]string{"cleanup.policy": "compact"}))
	w := newWriter(t, "c", kgo.SeedBrokers(f.ListenAddrs()...))
	for i, value := range values {
		w.write(&kgo.Record{Key: []byte(value), Value: []byte(value), Timestamp: time.Unix(int64(1+i), 0)})
	}
	return f
}

func TestEmptyFetchesThatPassLoseNothing(t *testing.T) {
	t.Parallel()
	f := newCompacted(t, "a", "b", "c")
	f.source.retryTimeout = time.Minute
	f.answerFetches(30, kmsg.FetchResponseTopicPartition{LastStableOffset: 3})
	reader := open(t, f.source, span("c", 0, 0, 3))
	equal(t, reader.rest(), "a", "b", "c")
	equal(t, reader.tails)
}

func TestSilentBrokerSkipsNothing(t *testing.T) {
	t.Parallel()
	f := newCompacted(t, "a", "b", "c")
	f.answerFetches(always, kmsg.FetchResponseTopicPartition{LastStableOffset: 3})
	for start := range int64(3) {
		reader := open(t, f.source, span("c", 0, start, 3))
		_, err := reader.failure()
		equal(t, []int64{reader.position[Partition{"c", 0}].Start}, start)
		expectError(t, err, fault.Transient, "partition c|0", "sends nothing")
	}
}

func TestEmptyTailEndsARangeWithoutMovingItsOffset(t *testing.T) {
	t.Parallel()
	f := newCompacted(t)
	sparse := batchtest.Of(0, "a", "b", "c")
	sparse.Deltas, sparse.LastDelta = []int32{0, 4, 9}, 9
	f.answerFetches(1, kmsg.FetchResponseTopicPartition{LastStableOffset: 12, RecordBatches: sparse.Bytes()})
	f.answerFetches(always, kmsg.FetchResponseTopicPartition{LastStableOffset: 12})
	reader := open(t, f.source, span("c", 0, 0, 12))
	reader.expect("a", "b", "c")
	must(t, reader.step(func(run *record.Run) { equal(t, []int64{int64(len(run.Messages)), run.Next, run.End}, 0, 10, 10) }))
	if _, err := reader.failure(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
	equal(t, reader.tails, EmptyTail{Partition{"c", 0}, 10, 11})
}

func TestMessagesThatTurnUpInAnEmptyTailAreRead(t *testing.T) {
	t.Parallel()
	f := newCompacted(t)
	var answer atomic.Pointer[kmsg.FetchResponseTopicPartition]
	answer.Store(&kmsg.FetchResponseTopicPartition{LastStableOffset: 2})
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		return fetchAnswer(request, *answer.Load()), nil, true
	})
	reader, p := open(t, f.source, span("c", 0, 0, NoEnd)), Partition{"c", 0}
	must(t, reader.step(func(*record.Run) {}))
	answer.Store(&kmsg.FetchResponseTopicPartition{LastStableOffset: 3})
	must(t, reader.step(func(*record.Run) {}))
	equal(t, reader.tails, EmptyTail{p, 0, 1}, EmptyTail{p, 0, 2})

	answer.Store(&kmsg.FetchResponseTopicPartition{LastStableOffset: 3, RecordBatches: batchtest.Of(0, "a", "b", "c").Bytes()})
	reader.expect("a", "b", "c")
}
