package source

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func expectError(t *testing.T, err error, class fault.Class, phrases ...string) {
	t.Helper()
	if err == nil || fault.Of(err) != class {
		t.Fatalf("got %v of class %d, want class %d", err, fault.Of(err), class)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q lacks %q", err, phrase)
		}
	}
}

func expectSetup(t *testing.T, err error, phrases ...string) {
	t.Helper()
	expectError(t, err, fault.Config, phrases...)
}

func expectLost(t *testing.T, err error, cause LossCause, from, to, resume int64) *LostError {
	t.Helper()
	lost, ok := errors.AsType[*LostError](err)
	if !ok || lost.Cause != cause {
		t.Fatalf("got %v, want a loss of cause %d", err, cause)
	}
	expectSetup(t, err, lost.Partition.String())
	equal(t, []int64{lost.From, lost.To, lost.Resume}, from, to, resume)
	return lost
}

// refusal returns the error that both a reader and Check give for a range.
func refusal(t *testing.T, cluster *Cluster, r Range) error {
	t.Helper()
	values, err := open(t, cluster, r).failure()
	equal(t, values)
	if checked := cluster.Check(testContext(t), []Range{r}); checked == nil || checked.Error() != err.Error() || fault.Of(checked) != fault.Of(err) {
		t.Errorf("Next says %q, and Check %q", err, checked)
	}
	return err
}

func deleteBefore(t *testing.T, topic *sandboxtest.Topic, offset int64) {
	t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(topic.Name, 0, offset, -1)
	deleted, err := topic.Admin.DeleteRecords(t.Context(), offsets)
	must(t, errors.Join(err, deleted.Error()))
}

func TestExpiredOffsetsAreNamed(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	topic.Send(0, strings.Split("012345678", "")...)
	deleteBefore(t, topic, 6)

	err := refusal(t, cluster, span(topic.Name, 0, 2, NoEnd))
	expectSetup(t, err, "offsets 2 to 5 are lost", "retention")
	lost := expectLost(t, err, Expired, 2, 5, 6)
	equal(t, open(t, cluster, span(topic.Name, 0, lost.Resume, 9)).rest(), "6", "7", "8")
	_ = expectLost(t, refusal(t, cluster, span(topic.Name, 0, 2, 4)), Expired, 2, 3, 6)
}

func TestOffsetPastTheEndIsTruncation(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	topic.Send(0, "a", "b", "c")
	_ = expectLost(t, refusal(t, cluster, span(topic.Name, 0, 10, NoEnd)), Truncated, 3, 9, 3)
	_ = expectLost(t, cluster.Check(testContext(t), []Range{span(topic.Name, 0, 10, 3)}), Truncated, 3, 9, 3)
}

func TestRecreatedTopicIsNoticed(t *testing.T) {
	t.Parallel()
	for name, values := range map[string][]string{"fewer": {"x"}, "as many": {"x", "y"}, "more": {"x", "y", "z"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
			topic.Send(0, "a", "b")
			stored := whole(t, cluster, topic.Name)[0]
			stored.Start, stored.End = 2, NoEnd
			following := open(t, cluster, span(topic.Name, 0, 0, NoEnd))
			following.expect("a", "b")

			topic.Recreate().Send(0, values...)
			got, err := following.failure()
			equal(t, got)
			_ = expectLost(t, err, Recreated, 2, 1, 0)
			err = refusal(t, cluster, stored)
			expectSetup(t, err, "from offset 2 on", "recreated")

			lost := expectLost(t, err, Recreated, 2, 1, 0)
			stored.Start, stored.TopicID = lost.Resume, lost.TopicID
			open(t, cluster, stored).expect(values...)
		})
	}
}

func TestDeletedTopicIsNamed(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.source.retryTimeout = 100 * time.Millisecond
	f.send(0, "a")
	reader := open(t, f.source, span("t", 0, 0, NoEnd))
	reader.expect("a")
	must(t, f.DeleteTopic("t"))
	if _, err := reader.failure(); !errors.Is(err, ErrNoTopic) || fault.Of(err) != fault.Config || fault.CodeOf(err) != fault.MissingTopic {
		t.Errorf("got %v", err)
	}
}

// endEpochsAt makes leaders say that every epoch ends at the offset.
func (f *fake) endEpochsAt(offset int64) {
	f.ControlKey(kmsg.OffsetForLeaderEpoch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		response := request.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		response.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{
			{Topic: "t", Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: offset}}},
		}
		return response, nil, true
	})
}

func TestDivergedLogIsNoticedByEpoch(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 1)
	f.send(0, "a", "b", "c", "d")
	reader := open(t, f.source, span("t", 0, 0, NoEnd))
	reader.expect("a", "b", "c", "d")

	// The new leader had only two of them, and has been written to since.
	f.endEpochsAt(2)
	f.moveLeader(0)
	f.send(0, "e")
	got, err := reader.failure()
	equal(t, got)
	_ = expectLost(t, err, Truncated, 2, 3, 2)
	_ = expectLost(t, refusal(t, f.source, reader.position[Partition{"t", 0}]), Truncated, 2, 3, 2)
}

func TestUnsetEpochIsNoLoss(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 1)
	f.send(0, "a")
	f.moveLeader(0)
	f.send(0, "b", "c")
	unset := Range{Partition: Partition{"t", 0}, Start: 2, End: 3}
	must(t, f.source.Check(testContext(t), []Range{unset}))
	equal(t, open(t, f.source, unset).rest(), "c")

	// Had offset 1 been read in epoch 0, the new leader would have overwritten it.
	unset.EpochKnown = true
	_ = expectLost(t, refusal(t, f.source, unset), Truncated, 1, 1, 1)
}

func TestLaggingHighWatermarkIsNoLoss(t *testing.T) {
	t.Parallel()
	for name, lagging := range map[string]kmsg.ListOffsetsResponseTopicPartition{
		"admitted": {ErrorCode: kerr.OffsetNotAvailable.Code},
		"unsaid":   {Offset: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFake(t, 1, 1)
			f.send(0, "a", "b", "c", "d")
			f.answerFetches(1, kmsg.FetchResponseTopicPartition{ErrorCode: kerr.OffsetOutOfRange.Code})
			asked := make(chan bool, 1)
			f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
				if request.(*kmsg.ListOffsetsRequest).Topics[0].Partitions[0].Timestamp != latest {
					return nil, nil, false
				}
				asked <- true
				response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
				response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{lagging}}}
				return response, nil, true
			})
			equal(t, open(t, f.source, span("t", 0, 3, 4)).rest(), "d")
			equal(t, []int{len(asked)}, 1)
		})
	}
}

func TestEpochFromTheFuture(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	f.source.retryTimeout = 100 * time.Millisecond
	f.send(0, "a", "b")
	stored := whole(t, f.source, "t")[0]
	stored.Start, stored.LeaderEpoch = 1, 7
	expectError(t, refusal(t, f.source, stored), fault.Transient, "out of date")

	stored.TopicID = [16]byte{}
	_ = expectLost(t, refusal(t, f.source, stored), Recreated, 1, 0, 0)
}
