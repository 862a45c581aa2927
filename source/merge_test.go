package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// epoch is recent, lest a real broker's retention remove the messages.
var epoch = time.Now().Add(-time.Hour).Truncate(time.Second)

func stamped(partition int32, millisecond int, value string) *kgo.Record {
	return &kgo.Record{Partition: partition, Timestamp: epoch.Add(time.Duration(millisecond) * time.Millisecond), Value: []byte(value)}
}

func merged(t testing.TB, cluster *Cluster, ranges ...Range) *tap {
	return openWith(t, cluster, Options{Budget: NewBudget(64 << 20), Merge: &Merge{}}, ranges...)
}

func following(topic string, partitions int32) (ranges []Range) {
	for number := range partitions {
		ranges = append(ranges, span(topic, number, 0, NoEnd))
	}
	return ranges
}

// awaitWait checks that the reader yields no message until it waits for a partition.
func (r *tap) awaitWait(number int32) {
	r.t.Helper()
	done, cancel := context.WithCancel(r.ctx)
	cancel()
	sandboxtest.Await(r.t, func() error {
		if run, err := r.Next(done); err == nil && len(run.Messages) == 0 {
			run.Release()
		} else if !errors.Is(err, context.Canceled) {
			r.t.Fatalf("got a message, or %v", err)
		}
		if p, waited := r.Waiting(); waited == 0 || p.Number != number {
			return fmt.Errorf("it has waited %v for %s", waited, p)
		}
		return nil
	})
}

// entry is a committed message, with the latest timestamp in its partition so far.
type entry struct {
	latest int
	value  string
}

// writeRandomLog writes transactions whose timestamps tie, and at times go backwards. Keys of up to size bytes are the padding.
func writeRandomLog(w *writer, random *rand.Rand, r Range, step, size int) (model []entry) {
	now, latest := 1000+random.IntN(50), 0
	for range random.IntN(4) {
		commits := random.IntN(4) > 0
		records := make([]*kgo.Record, 1+random.IntN(60))
		for i := range records {
			now += random.IntN(step+1) - 6*(random.IntN(20)/19)
			value := fmt.Sprintf("%s@%d#%x", r.Partition, now, random.Uint32())
			if records[i] = stamped(r.Number, now, value); commits {
				latest = max(latest, now)
				model = append(model, entry{latest, value})
			}
			records[i].Key = []byte(strings.Repeat(value[len(value)-1:], random.IntN(size)))
		}
		w.write(records...).end(kgo.TransactionEndTry(commits))
	}
	return model
}

// The model sorts by each partition's running maximum, and then by topic, partition and offset.
func TestMergeEqualsASortOfRandomLogs(t *testing.T) {
	t.Parallel()
	for seed := range uint64(25) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, cluster := rand.New(rand.NewPCG(seed, 0)), shared(t)
			step, size := 1+random.IntN(5), 1<<random.IntN(17)
			topics := []*sandboxtest.Topic{sandboxtest.NewTopic(t, 1+random.Int32N(5)), sandboxtest.NewTopic(t, 1+random.Int32N(2))}
			slices.SortFunc(topics, func(a, b *sandboxtest.Topic) int { return cmp.Compare(a.Name, b.Name) })
			var model []entry
			var ranges []Range
			for _, topic := range topics {
				codec := []kgo.CompressionCodec{kgo.NoCompression(), kgo.ZstdCompression()}[random.IntN(2)]
				w := newWriter(t, topic.Name, transactional(), kgo.ProducerBatchCompression(codec))
				for _, r := range whole(t, cluster, topic.Name) {
					model = append(model, writeRandomLog(w, random, r, step, size)...)
				}
				awaitStable(t, topic)
				ranges = append(ranges, whole(t, cluster, topic.Name)...)
			}
			slices.SortStableFunc(model, func(a, b entry) int { return cmp.Compare(a.latest, b.latest) })
			random.Shuffle(len(ranges), func(i, j int) { ranges[i], ranges[j] = ranges[j], ranges[i] })

			options := Options{Budget: NewBudget(1 << (21 + random.IntN(5))), PrefetchBytes: 1 << (15 + random.IntN(9)), Merge: &Merge{}}
			openWith(t, cluster, options, ranges...).drain(func(run *record.Run) {
				for _, m := range run.Messages {
					if len(model) == 0 || string(m.Value) != model[0].value || strings.Trim(string(m.Key), string(m.Value[len(m.Value)-1:])) != "" {
						t.Fatalf("got %s, want %v", m.Value, model[:min(len(model), 1)])
					}
					model = model[1:]
				}
			})
			equal(t, model)
		})
	}
}

func TestMergeDoesNotTrustAnOldFetch(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 2)
	for number := range int32(2) {
		must(t, f.MoveTopicPartition("t", number, number))
	}
	w := newWriter(t, "t", kgo.SeedBrokers(f.ListenAddrs()...))
	w.write(stamped(1, 1, "a"))
	slow := make(chan struct{})
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if p := request.(*kmsg.FetchRequest).Topics[0].Partitions[0]; p.Partition == 1 && p.FetchOffset == 1 {
			f.SleepControl(func() { <-slow })
		}
		return nil, nil, false
	})
	reader := merged(t, f.source, following("t", 2)...)
	reader.expect("a")
	w.write(stamped(1, 2, "b")).write(stamped(0, 3, "c"))
	reader.awaitWait(1)
	close(slow)
	reader.expect("b", "c")
}

func TestMergeNeedsNoAnswerToAnIdlePoll(t *testing.T) {
	t.Parallel()
	f := newFake(t, 2, 2)
	for number := range int32(2) {
		must(t, f.MoveTopicPartition("t", number, number))
	}
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if request.(*kmsg.FetchRequest).Topics[0].Partitions[0].Partition == 1 {
			f.SleepControl(func() { <-t.Context().Done() })
		}
		return nil, nil, false
	})
	reader := merged(t, f.source, following("t", 2)...)
	for _, value := range []string{"a", "b"} {
		f.send(0, value)
		reader.expect(value)
	}
}

func TestMergeWaitsForAnOpenTransaction(t *testing.T) {
	t.Parallel()
	for how, want := range map[kgo.TransactionEndTry][]string{kgo.TryCommit: {"open", "behind it", "last"}, kgo.TryAbort: {"behind it", "last"}} {
		cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
		w := newWriter(t, topic.Name, transactional()).write(stamped(1, 1, "open"))
		topic.SendRecords(stamped(1, 2, "behind it"), stamped(0, 3, "last"))
		readers := []*tap{merged(t, cluster, following(topic.Name, 2)...), merged(t, cluster, whole(t, cluster, topic.Name)...)}
		for _, reader := range readers {
			reader.awaitWait(1)
		}
		w.end(how)
		readers[0].expect(want...)
		equal(t, readers[1].rest(), want...)
	}
}

func TestMergeReadsPastAnEndOnlyForTheOrder(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	topic.SendRecords(stamped(0, 1, "a"), stamped(1, 2, "b"), stamped(0, 3, "c"), stamped(1, 4, "d"), stamped(0, 5, "e"))
	for ends, want := range map[[2]int64]string{{0, 0}: "", {1, 0}: "a", {2, 0}: "abc", {2, 1}: "abc", {0, 2}: "abcd", {3, 2}: "abcde"} {
		reader := merged(t, cluster, span(topic.Name, 0, 0, ends[0]), span(topic.Name, 1, 0, ends[1]))
		equal(t, []string{strings.Join(reader.rest(), "")}, want)
	}
}

func TestMergeEndsAtAMarker(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	newWriter(t, topic.Name, transactional()).write(stamped(0, 1, "a")).end(kgo.TryCommit)
	awaitStable(t, topic)
	topic.SendRecords(stamped(0, 2, "past the end"), stamped(1, 3, "b"))
	equal(t, merged(t, cluster, span(topic.Name, 0, 1, 2), span(topic.Name, 1, 0, 0)).rest())
}

func TestMergePassesAnEmptyTail(t *testing.T) {
	t.Parallel()
	f := newCompacted(t)
	f.send(0, "a")
	compacted := f.TopicInfo("c").TopicID
	f.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		f.KeepControl()
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		for _, topic := range request.(*kmsg.ListOffsetsRequest).Topics {
			answer := kmsg.ListOffsetsResponseTopicPartition{Offset: -1}
			if topic.Partitions[0].Timestamp == latest {
				answer.Offset = map[string]int64{"t": 1, "c": 3}[topic.Topic]
			}
			response.Topics = append(response.Topics, kmsg.ListOffsetsResponseTopic{Topic: topic.Topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{answer}})
		}
		return response, nil, true
	})
	f.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.FetchResponse)
		for _, topic := range request.(*kmsg.FetchRequest).Topics {
			answer := kmsg.FetchResponseTopicPartition{LastStableOffset: 1}
			if topic.TopicID == compacted {
				answer.LastStableOffset = 3
			} else if topic.Partitions[0].FetchOffset == 0 {
				return nil, nil, false
			}
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.FetchResponseTopicPartition{answer}})
		}
		f.KeepControl()
		return response, nil, true
	})
	reader := merged(t, f.source, span("t", 0, 0, 1), span("c", 0, 0, 3))
	values, err := reader.failure()
	equal(t, values, "a")
	equal(t, []error{err}, io.EOF)
	equal(t, reader.tails, EmptyTail{Partition{"c", 0}, 0, 2})
}

func TestMergeStopsAtAPartitionThatIsLost(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	topic.SendRecords(stamped(1, 1, "deleted"), stamped(1, 2, "a"), stamped(0, 3, "b"))
	var offsets kadm.Offsets
	offsets.AddOffset(topic.Name, 1, 1, -1)
	_, err := topic.Admin.DeleteRecords(t.Context(), offsets)
	must(t, err)
	values, err := merged(t, cluster, following(topic.Name, 2)...).failure()
	if _, lost := errors.AsType[*LostError](err); !lost || len(values) > 0 {
		t.Errorf("got %v and %v", values, err)
	}
}

func TestMergeYieldsNothingThatIsNotConfirmed(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 1)
	var grown, failed atomic.Bool
	errGrown := errors.New("there is another partition")
	reader := openWith(t, cluster, Options{Budget: NewBudget(1 << 20), Merge: &Merge{Confirm: func(context.Context) error {
		if !failed.Swap(true) {
			return fault.KafkaUnavailable.New("a failure that passes")
		}
		if grown.Load() {
			return errGrown
		}
		return nil
	}}}, following(topic.Name, 1)...)
	topic.Send(0, "a")
	reader.expect("a")
	grown.Store(true)
	topic.Send(0, "b")
	if values, err := reader.failure(); len(values) > 0 || !errors.Is(err, errGrown) {
		t.Errorf("got %v and %v", values, err)
	}
}

func TestBusyPartitionDoesNotStarveOneWhoseClockIsAhead(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	w := newWriter(t, topic.Name).write(stamped(0, 1_000_000, "ahead"), stamped(1, 0, "busy"))
	// Each probe finds a new message that is stamped earlier.
	var sent int
	var reader *tap
	opened := make(chan struct{})
	reader = openWith(t, cluster, Options{Budget: NewBudget(1 << 20), Merge: &Merge{Confirm: func(ctx context.Context) error {
		<-opened
		sent++
		err := w.ProduceSync(ctx, stamped(1, sent, "busy")).FirstErr()
		for err == nil && reader.inbox.stableOffsets()[Partition{topic.Name, 1}] <= int64(sent) {
			kafka.Pause(ctx, time.Millisecond)
			err = ctx.Err()
		}
		return err
	}}}, following(topic.Name, 2)...)
	close(opened)
	for values := []string(nil); !slices.Contains(values, "ahead"); {
		var err error
		values, err = reader.take(1)
		must(t, err)
	}
}

func TestFirstAtSeesOnlyCommittedMessages(t *testing.T) {
	t.Parallel()
	cluster, topic := shared(t), sandboxtest.NewTopic(t, 2)
	w := newWriter(t, topic.Name, transactional())
	w.write(stamped(0, 1, "early"), stamped(1, 1, "early")).end(kgo.TryCommit)
	w.write(stamped(0, 5, "aborted")).end(kgo.TryAbort)
	w.write(stamped(0, 4, "early"), stamped(0, 6, "first"), stamped(0, 5, "second")).end(kgo.TryCommit)
	awaitStable(t, topic)
	found, err := cluster.FirstAt(testContext(t), []Partition{{topic.Name, 0}, {topic.Name, 1}}, epoch.UnixMilli()+5)
	must(t, err)
	first := found[Partition{topic.Name, 0}]
	equal(t, []int64{int64(len(found)), first.Offset, first.Timestamp - epoch.UnixMilli()}, 1, 5, 6)
}
