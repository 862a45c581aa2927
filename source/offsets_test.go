package source

import (
	"errors"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func sameMap[V comparable](t *testing.T, got, want map[Partition]V) {
	t.Helper()
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBrokersAndTopics(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 5)
	brokers, err := cluster.Brokers(t.Context())
	must(t, err)
	var addresses []string
	for _, b := range brokers {
		addresses = append(addresses, kafka.Address(b.Host, b.Port))
	}
	equal(t, slices.Sorted(slices.Values(addresses)), slices.Sorted(slices.Values(sandboxtest.Brokers(t)))...)

	all, err := cluster.Topics(t.Context())
	must(t, err)
	named, err := cluster.Topics(t.Context(), topic.Name)
	must(t, err)
	if len(named) != 1 || named[0].ID == [16]byte{} || !slices.ContainsFunc(all, func(t Topic) bool { return t.ID == named[0].ID }) {
		t.Fatalf("got %+v among %+v", named, all)
	}
	var numbers []int32
	for _, p := range named[0].Partitions {
		numbers = append(numbers, p.Number)
		equal(t, slices.Concat(p.Replicas, p.InSync), p.Leader, p.Leader)
	}
	equal(t, numbers, 0, 1, 2, 3, 4)

	for _, name := range []string{"missing", "not a name"} {
		_, err = cluster.Topics(t.Context(), topic.Name, name)
		expectSetup(t, err, name)
		if !errors.Is(err, ErrNoTopic) {
			t.Errorf("%v does not wrap ErrNoTopic", err)
		}
	}
}

func TestClusterID(t *testing.T) {
	t.Parallel()
	id, err := newFake(t, 1, 1, kfake.ClusterID("production")).source.ID(t.Context())
	must(t, err)
	equal(t, []string{id}, "production")
}

func TestAskingCreatesNoTopic(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1, kfake.AllowAutoTopicCreation())
	_, err := f.source.Topics(t.Context(), "missing")
	expectSetup(t, err, "missing")
	if f.TopicInfo("missing") != nil {
		t.Error("the topic was created")
	}
}

func TestBoundsAndTimes(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	start := time.Now().Add(-time.Hour).Truncate(time.Second)
	for i := range 4 {
		topic.SendRecords(&kgo.Record{Timestamp: start.Add(time.Duration(i) * time.Second)})
	}
	deleteBefore(t, topic, 1)
	full, empty := Partition{topic.Name, 0}, Partition{topic.Name, 1}

	bounds, err := cluster.Bounds(t.Context(), []Partition{full, empty, full})
	must(t, err)
	sameMap(t, bounds, map[Partition]Bounds{full: {1, 4, 4}, empty: {}})
	_, err = cluster.Bounds(t.Context(), []Partition{{topic.Name, 2}})
	expectSetup(t, err, topic.Name+"|2", "partitions 0 to 1")

	for at, want := range map[time.Time]int64{
		time.UnixMilli(-2): 1, start.Add(2 * time.Second): 2, start.Add(2*time.Second + time.Microsecond): 3, time.Now(): 4,
	} {
		offsets, err := cluster.OffsetsAt(t.Context(), []Partition{full, empty}, at)
		must(t, err)
		sameMap(t, offsets, map[Partition]int64{full: want, empty: 0})
	}
}

func TestTimesResolvePastAnOpenTransaction(t *testing.T) {
	t.Parallel()
	for outcome, how := range map[string]kgo.TransactionEndTry{"committed": kgo.TryCommit, "aborted": kgo.TryAbort} {
		t.Run(outcome, func(t *testing.T) {
			t.Parallel()
			cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
			p, cut := Partition{topic.Name, 0}, time.Now().Add(-time.Minute)
			stamped := func(value string, after time.Duration) *kgo.Record {
				return &kgo.Record{Value: []byte(value), Timestamp: cut.Add(after)}
			}
			topic.SendRecords(stamped("a", -3*time.Second))
			w := newWriter(t, topic.Name, transactional()).write(stamped("open", -2*time.Second))
			topic.SendRecords(stamped("b", -time.Second))
			topic.SendRecords(stamped("c", time.Second))
			w.write(stamped("still open", 2*time.Second))

			for at, want := range map[time.Time]int64{cut: 3, time.Now().Add(time.Hour): 5} {
				offsets, err := cluster.OffsetsAt(t.Context(), []Partition{p}, at)
				must(t, err)
				sameMap(t, offsets, map[Partition]int64{p: want})
			}
			bounds, err := cluster.Bounds(t.Context(), []Partition{p})
			must(t, err)
			sameMap(t, bounds, map[Partition]Bounds{p: {Oldest: 0, End: 1, HighWatermark: 5}})
			cluster.settings = map[string]string{"auto.offset.reset": "latest"}
			equal(t, []int64{cluster.FirstOffset(bounds[p])}, 5)

			ranges := []Range{span(topic.Name, 0, 0, 3), span(topic.Name, 0, 3, 5)}
			must(t, cluster.Check(t.Context(), ranges[1:]))
			before, after := open(t, cluster, ranges[0]), open(t, cluster, ranges[1])
			before.expect("a")
			if w.end(how); how == kgo.TryCommit {
				equal(t, append(before.rest(), after.rest()...), "open", "b", "c", "still open")
			} else {
				equal(t, append(before.rest(), after.rest()...), "b", "c")
			}
		})
	}
}

func TestNewTopicIsAwaited(t *testing.T) {
	t.Parallel()
	f := newFake(t, 1, 1)
	notYetKnown := func() {
		f.ControlKey(kmsg.Metadata.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			if len(request.(*kmsg.MetadataRequest).Topics) == 0 {
				return nil, nil, false
			}
			response := request.ResponseKind().(*kmsg.MetadataResponse)
			response.Topics = []kmsg.MetadataResponseTopic{{Topic: new("t"), ErrorCode: kerr.UnknownTopicOrPartition.Code}}
			return response, nil, true
		})
	}
	notYetKnown()
	topics, err := f.source.Topics(t.Context(), "t")
	must(t, err)
	equal(t, []string{topics[0].Name}, "t")

	notYetKnown()
	bounds, err := f.source.Bounds(t.Context(), []Partition{{"t", 0}})
	must(t, err)
	sameMap(t, bounds, map[Partition]Bounds{{"t", 0}: {}})
}

func TestLookUpsOutlastAnElection(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 1)
	f.send(0, "a")
	f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{
			{Topic: "t", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{ErrorCode: kerr.NotLeaderForPartition.Code, Offset: -1}}},
		}
		return response, nil, true
	})
	bounds, err := f.source.Bounds(t.Context(), []Partition{{"t", 0}})
	must(t, err)
	sameMap(t, bounds, map[Partition]Bounds{{"t", 0}: {0, 1, 1}})
}

func TestGroupOffsets(t *testing.T) {
	t.Parallel()
	cluster, topic, group := shared(t), sandboxtest.NewTopic(t, 3), sandboxtest.Name("group")
	partitions := []Partition{{topic.Name, 0}, {topic.Name, 1}, {topic.Name, 2}}
	offsets, err := cluster.GroupOffsets(t.Context(), group, partitions)
	must(t, err)
	sameMap(t, offsets, nil)

	want := map[Partition]int64{partitions[0]: 0, partitions[2]: 42}
	must(t, cluster.CommitGroup(t.Context(), group, want, "a note"))
	offsets, err = cluster.GroupOffsets(t.Context(), group, partitions)
	must(t, err)
	sameMap(t, offsets, want)
	seen, err := topic.Admin.FetchOffsets(t.Context(), group)
	must(t, err)
	equal(t, []int64{seen[topic.Name][2].At}, 42)
	equal(t, []string{seen[topic.Name][2].Metadata}, "a note")

	topic.Send(0, "a")
	member := sandboxtest.Client(t, kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Name))
	must(t, member.PollFetches(testContext(t)).Err())
	expectSetup(t, cluster.CommitGroup(t.Context(), group, want, ""), group, "other consumers are active")
}
