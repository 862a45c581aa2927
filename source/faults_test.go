package source

import (
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch/batchtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const always = -1

func (f *fake) moveLeader(partition int32) {
	f.t.Helper()
	must(f.t, f.MoveTopicPartition("t", partition, (f.LeaderFor("t", partition)+1)%int32(len(f.ListenAddrs()))))
}

// answerFetches makes the next fetches of partition 0 get the given answer.
func (f *fake) answerFetches(times int, answer kmsg.FetchResponseTopicPartition) {
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if times--; times == 0 {
			f.DropControl()
		} else {
			f.KeepControl()
		}
		return fetchAnswer(request, answer), nil, true
	})
}

func fetchAnswer(request kmsg.Request, answer kmsg.FetchResponseTopicPartition) *kmsg.FetchResponse {
	asked := request.(*kmsg.FetchRequest).Topics[0]
	response := request.ResponseKind().(*kmsg.FetchResponse)
	response.Topics = []kmsg.FetchResponseTopic{
		{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}},
	}
	return response
}

func pollOf(request kmsg.Request) time.Duration {
	fetch := request.(*kmsg.FetchRequest)
	return time.Duration(fetch.MaxWaitMillis) * time.Millisecond
}

// holdIdlePolls never answers a fetch that may wait long, so that only an interruption ends it.
func (f *fake) holdIdlePolls() *atomic.Int64 {
	var count atomic.Int64
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if pollOf(request) != idlePoll {
			return nil, nil, false
		}
		f.KeepControl()
		count.Add(1)
		return nil, nil, true
	})
	return &count
}

func awaitCount(t *testing.T, count *atomic.Int64, want int64) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		if got := count.Load(); got < want {
			return fmt.Errorf("counted %d of %d", got, want)
		}
		return nil
	})
}

func TestLeaderMovesAreFollowed(t *testing.T) {
	t.Parallel()
	f := newFake(t, 3, 2)
	reader := open(t, f.source, span("t", 0, 0, NoEnd), span("t", 1, 0, NoEnd))
	var epochs []int32
	for i := range 6 {
		partition, value := int32(i%2), strconv.Itoa(i)
		f.send(partition, value)
		reader.expect(value)
		epochs = append(epochs, reader.position[Partition{"t", partition}].LeaderEpoch)
		f.moveLeader(partition)
		f.send(partition, "moved") // kfake ends a long poll only for a message
		reader.expect("moved")
	}
	equal(t, epochs, 0, 0, 1, 1, 2, 2)

	epochs = nil
	open(t, f.source, whole(t, f.source, "t")[0]).drain(func(run *record.Run) { epochs = append(epochs, run.LeaderEpoch) })
	equal(t, epochs, 0, 1, 2, 3)
}

func TestNewBrokerIsReachedAtOnce(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.send(0, "a")
	ranges := whole(t, f.source, "t")
	node, _, err := f.AddNode(-1, 0)
	must(t, err)
	must(t, f.MoveTopicPartition("t", 0, node))
	f.source.retryTimeout = 0
	equal(t, open(t, f.source, ranges...).rest(), "a")
}

func TestPartitionThatArrivesEndsAnIdlePoll(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 2)
	must(t, f.MoveTopicPartition("t", 0, 0))
	must(t, f.MoveTopicPartition("t", 1, 1))
	f.send(0, "a")
	f.send(1, "b")
	var idle, refuse atomic.Int64
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch {
		case f.CurrentNode() == 0 && pollOf(request) == idlePoll:
			f.KeepControl()
			idle.Add(1)
			return nil, nil, true
		case f.CurrentNode() == 1:
			f.KeepControl()
			refuse.Add(1)
			return nil, errors.New("hang up"), true
		}
		return nil, nil, false
	})
	reader := open(t, f.source, span("t", 0, 0, NoEnd), span("t", 1, 0, NoEnd))
	reader.expect("a")
	awaitCount(t, &idle, 1)
	awaitCount(t, &refuse, 1)
	f.moveLeader(1)
	reader.expect("b")
}

func TestTransientErrorsAreRetried(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.send(0, "a")
	for _, err := range []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.FencedLeaderEpoch, kerr.UnknownLeaderEpoch, kerr.OffsetNotAvailable, kerr.KafkaStorageError,
		kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.InconsistentTopicID, kerr.UnknownServerError, kerr.OffsetOutOfRange,
	} {
		f.answerFetches(2, kmsg.FetchResponseTopicPartition{ErrorCode: err.Code})
		equal(t, open(t, f.source, span("t", 0, 0, 1)).rest(), "a")
	}
	for _, key := range []kmsg.Key{kmsg.Fetch, kmsg.Fetch, kmsg.Fetch, kmsg.Metadata, kmsg.Metadata} {
		f.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) { return nil, errors.New("hang up"), true })
	}
	equal(t, open(t, f.source, span("t", 0, 0, 1)).rest(), "a")
}

func TestLastingErrorsAreReported(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		answer kmsg.FetchResponseTopicPartition
		class  fault.Class
	}{
		"NOT_LEADER":                 {kmsg.FetchResponseTopicPartition{ErrorCode: kerr.NotLeaderForPartition.Code}, fault.Transient},
		"TOPIC_AUTHORIZATION_FAILED": {kmsg.FetchResponseTopicPartition{ErrorCode: kerr.TopicAuthorizationFailed.Code}, fault.Config},
		"no whole record batch":      {kmsg.FetchResponseTopicPartition{LastStableOffset: 1, RecordBatches: batchtest.Of(0, "a").Bytes()[:30]}, fault.Transient},
		"topic is not compacted":     {kmsg.FetchResponseTopicPartition{LastStableOffset: 1}, fault.Transient},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, 1, 1)
			f.source.retryTimeout = 100 * time.Millisecond
			f.answerFetches(always, c.answer)
			_, err := open(t, f.source, span("t", 0, 0, 1)).failure()
			expectError(t, err, c.class, "partition t|0", want)
		})
	}
}

func TestRestartIsSurvived(t *testing.T) {
	t.Parallel()
	directory := t.TempDir()
	f := newFake(t, 1, 1, kfake.DataDir(directory))
	f.send(0, "a")
	reader := open(t, f.source, span("t", 0, 0, NoEnd))
	reader.expect("a")

	address := f.ListenAddrs()[0]
	_, digits, _ := net.SplitHostPort(address)
	port, err := strconv.Atoi(digits)
	must(t, err)
	f.Close()
	_, err = f.source.Brokers(t.Context())
	expectError(t, err, fault.Transient, address)

	f.Cluster, err = kfake.NewCluster(kfake.Ports(port), kfake.DataDir(directory))
	must(t, err)
	t.Cleanup(f.Close)
	f.send(0, "b")
	reader.expect("b")
}

func TestCloseEndsALongPoll(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.send(0, "a")
	polls := f.holdIdlePolls()
	reader := open(t, f.source, span("t", 0, 0, NoEnd))
	reader.expect("a")
	awaitCount(t, polls, 1)
	ended := make(chan error)
	go func() {
		_, err := reader.Next(reader.ctx)
		ended <- err
	}()
	reader.Close()
	if err := <-ended; !errors.Is(err, errReaderClosed) {
		t.Errorf("got %v", err)
	}
}

func TestDamageIsNeverSkipped(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	damaged := batchtest.Of(1, "b").Bytes()
	damaged[len(damaged)-2]++
	f.answerFetches(1, kmsg.FetchResponseTopicPartition{
		LastStableOffset: 3, RecordBatches: append(append(batchtest.Of(0, "a").Bytes(), damaged...), batchtest.Of(2, "c").Bytes()...),
	})
	reader := open(t, f.source, span("t", 0, 0, 3))
	got, err := reader.failure()
	equal(t, got, "a")
	expectSetup(t, err, "partition t|0", "offset 1", "CRC")
	if _, again := reader.failure(); !errors.Is(again, err) {
		t.Errorf("the reader went on to %v", again)
	}
}

func TestOlderBrokers(t *testing.T) {
	t.Parallel()
	for name, versions := range map[string]*kversion.Versions{"1.0": kversion.V1_0_0(), "2.4": kversion.V2_4_0(), "3.0": kversion.V3_0_0()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, 2, 1, kfake.MaxVersions(versions))
			f.send(0, "a", "b")
			f.moveLeader(0)
			ranges := whole(t, f.source, "t")
			ranges[0].Start, ranges[0].LeaderEpoch, ranges[0].EpochKnown = 1, 0, true
			equal(t, open(t, f.source, ranges...).rest(), "b")
			_ = expectLost(t, refusal(t, f.source, span("t", 0, 5, NoEnd)), Truncated, 2, 4, 2)
		})
	}
}
