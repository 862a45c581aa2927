package producer_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/producer"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newProducer(t *testing.T, brokers []string, options producer.Options) *producer.Producer {
	t.Helper()
	cluster, err := source.Connect(source.Config{Brokers: brokers})
	must(t, err)
	t.Cleanup(cluster.Close)
	if options.Timeout == 0 {
		options.Timeout = 30 * time.Second
	}
	p, err := producer.New(cluster, options)
	must(t, err)
	t.Cleanup(p.Close)
	return p
}

// messages are each written key=value.
func messages(topic string, pairs ...string) (list []producer.Message) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		list = append(list, producer.Message{Topic: topic, Partition: producer.AnyPartition, Key: []byte(key), Value: []byte(value)})
	}
	return list
}

func sendAll(t *testing.T, p *producer.Producer, list []producer.Message) {
	t.Helper()
	must(t, p.Send(t.Context(), list))
	for _, m := range list {
		must(t, m.Err)
	}
}

func expectValues(t *testing.T, records []*kgo.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic has %.20q, want %q", got, want)
	}
}

func expectFault(t *testing.T, err error, class fault.Class, text string) {
	t.Helper()
	if err == nil || fault.Of(err) != class || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v of class %d, want %q of class %d", err, fault.Of(err), text, class)
	}
}

func TestKeysGoWhereJavaPutsThemInEachCompression(t *testing.T) {
	t.Parallel()
	for code, compression := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		topic := sandboxtest.NewTopic(t, 7)
		list := messages(topic.Name, "=the empty key is a key")
		for i := range 500 {
			list = append(list, messages(topic.Name, fmt.Sprintf("ké%d=%0300d", i*i, i))...)
		}
		sendAll(t, newProducer(t, sandboxtest.Brokers(t), producer.Options{Compression: compression}), list)
		records, java := topic.Records(), kgo.StickyKeyPartitioner(nil).ForTopic(topic.Name)
		if len(records) != len(list) {
			t.Errorf("%s: %d of %d arrived", compression, len(records), len(list))
		}
		for _, r := range records {
			if int(r.Partition) != java.Partition(r, 7) || int(r.Attrs.CompressionType()) != code {
				t.Fatalf("%s: key %q is on partition %d, in compression %d", compression, r.Key, r.Partition, r.Attrs.CompressionType())
			}
		}
	}
	_, err := producer.New(nil, producer.Options{Compression: "zip"})
	expectFault(t, err, fault.Config, "none, gzip")
}

func TestMessagesWithNoKeyStayTogetherAndThenSpread(t *testing.T) {
	t.Parallel()
	topic, p := sandboxtest.NewTopic(t, 8), newProducer(t, sandboxtest.Brokers(t), producer.Options{})
	keyless := []producer.Message{{Topic: topic.Name, Partition: producer.AnyPartition, Value: make([]byte, 1000)}}
	used := func() int {
		return len(slices.CompactFunc(topic.Records(), func(a, b *kgo.Record) bool { return a.Partition == b.Partition }))
	}
	for range 10 {
		sendAll(t, p, keyless)
	}
	few := used()
	sendAll(t, p, slices.Repeat(keyless, 130))
	if many := used(); few != 1 || many != 8 {
		t.Errorf("a few went to %d partitions and many to %d, want 1 and 8", few, many)
	}
}

func TestNullIsNotEmpty(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	sendAll(t, newProducer(t, sandboxtest.Brokers(t), producer.Options{}), []producer.Message{
		{Topic: topic.Name, Partition: producer.AnyPartition, Headers: []producer.Header{{Key: "h"}}},
		{Topic: topic.Name, Key: []byte{}, Value: []byte{}, Headers: []producer.Header{{Key: "h", Value: []byte{}}}},
	})
	var got []bool
	for _, r := range topic.Records() {
		got = append(got, r.Key == nil, r.Value == nil, r.Headers[0].Value == nil)
	}
	if !slices.Equal(got, []bool{true, true, true, false, false, false}) {
		t.Errorf("null: %v", got)
	}
}

func TestARefusedMessageFailsAlone(t *testing.T) {
	t.Parallel()
	for _, keyOrder := range []bool{false, true} {
		topic := sandboxtest.NewTopic(t, 1, "max.message.bytes=1000")
		list := messages(topic.Name, "a=1", "b=2", "a="+strings.Repeat("x", 2000), "b=3", "a=4", "c=5", "d=6", "e=7", "b=8", "c=9")
		list[5].Partition, list[6].Topic, list[7].Topic = 1, sandboxtest.Name("absent"), "no topic"
		must(t, newProducer(t, sandboxtest.Brokers(t), producer.Options{KeyOrder: keyOrder}).Send(t.Context(), list))
		expectFault(t, list[2].Err, fault.Record, "2001 bytes, which is too large")
		expectFault(t, list[5].Err, fault.Record, "has partitions 0 to 0, and no 1")
		expectFault(t, list[6].Err, fault.Config, "there is no topic")
		expectFault(t, list[7].Err, fault.Config, "is not a valid topic name")
		must(t, errors.Join(list[0].Err, list[1].Err, list[3].Err, list[8].Err))
		if !keyOrder {
			expectValues(t, topic.Records(), "1", "2", "3", "4", "8", "9")
			continue
		}
		expectValues(t, topic.Records(), "1", "2", "3", "8")
		expectFault(t, list[4].Err, fault.Record, "an earlier message")
		expectFault(t, list[9].Err, fault.Record, "an earlier message")
	}
}

func TestAFailureHoldsBackNoEarlierMessage(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	list := messages(topic.Name, "a=1", "a=2", "a=3")
	list[1].Err = fault.Mark(fault.Record, errors.New("unfit"))
	must(t, newProducer(t, sandboxtest.Brokers(t), producer.Options{KeyOrder: true}).Send(t.Context(), list))
	must(t, list[0].Err)
	expectFault(t, list[1].Err, fault.Record, "unfit")
	expectValues(t, topic.Records(), "1")
}

// ownCluster has a topic t of one partition.
func ownCluster(t *testing.T) (_ *kfake.Cluster, records func() []*kgo.Record) {
	t.Helper()
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(1, "t"))
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster, func() []*kgo.Record { return sandboxtest.Records(t, "t", kgo.SeedBrokers(cluster.ListenAddrs()...)) }
}

func TestRetriesKeepTheOrderAndRepeatNothing(t *testing.T) {
	cluster, records := ownCluster(t)
	p := newProducer(t, cluster.ListenAddrs(), producer.Options{})
	var want []string
	// kfake appends the batch that it says has timed out.
	for i, code := range []*kerr.Error{kerr.RequestTimedOut, kerr.NotLeaderForPartition, kerr.UnknownTopicOrPartition, kerr.UnknownProducerID} {
		cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "t", Err: code, Count: 2})
		want = append(want, fmt.Sprint(i, "a"), fmt.Sprint(i, "b"))
		sendAll(t, p, messages("t", "k="+want[2*i], "k="+want[2*i+1]))
	}

	// The leader moves after the producer has looked it up.
	other := 1 - cluster.LeaderFor("t", 0)
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		cluster.SleepControl(func() { _ = cluster.MoveTopicPartition("t", 0, other) })
		return nil, nil, false
	})
	sendAll(t, p, messages("t", "k=moved"))
	if cluster.LeaderFor("t", 0) != other {
		t.Error("the leader did not move")
	}
	expectValues(t, records(), append(want, "moved")...)
}

func TestABatchInDoubtDoesNotSwallowTheNext(t *testing.T) {
	cluster, records := ownCluster(t)
	p := newProducer(t, cluster.ListenAddrs(), producer.Options{Timeout: time.Second})
	timeouts := cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "t", Err: kerr.RequestTimedOut, Count: -1})
	doubtful := messages("t", "k=1")
	must(t, p.Send(t.Context(), doubtful))
	expectFault(t, doubtful[0].Err, fault.Transient, "partition t|0: no acknowledgement within 1s: check its leader")
	timeouts.Remove()
	sendAll(t, p, messages("t", "k=2"))
	expectValues(t, records(), "1", "2")
}

func TestNothingPassesForSentAfterAnInterruption(t *testing.T) {
	cluster, _ := ownCluster(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, true
	})
	list := messages("t", "a=1", "b=2", "a=3")
	list[2].Partition = 0
	err := newProducer(t, cluster.ListenAddrs(), producer.Options{KeyOrder: true}).Send(ctx, list)
	if !errors.Is(err, context.Canceled) || slices.ContainsFunc(list, func(m producer.Message) bool { return m.Err == nil }) {
		t.Errorf("got %v, and %v", err, list)
	}
}

func TestATopicMayGrowOrBeRecreatedBetweenSends(t *testing.T) {
	t.Parallel()
	topic, p := sandboxtest.NewTopic(t, 1), newProducer(t, sandboxtest.Brokers(t), producer.Options{})
	sendAll(t, p, messages(topic.Name, "k=1"))
	_, err := topic.Admin.UpdatePartitions(t.Context(), 2, topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		list := []producer.Message{{Topic: topic.Name, Partition: 1, Value: []byte("2")}}
		return errors.Join(p.Send(t.Context(), list), list[0].Err)
	})
	expectValues(t, topic.Records(), "1", "2")

	_, err = topic.Admin.DeleteTopic(t.Context(), topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		_, err := topic.Admin.CreateTopic(t.Context(), 2, 1, nil, topic.Name)
		return err
	})
	sandboxtest.Await(t, func() error {
		list := messages(topic.Name, "k=3")
		return errors.Join(p.Send(t.Context(), list), list[0].Err)
	})
}

func TestATimeoutNamesTheLastFailureToConnect(t *testing.T) {
	brokers, _ := ownCluster(t)
	cluster, err := source.Connect(source.Config{Brokers: brokers.ListenAddrs()})
	must(t, err)
	defer cluster.Close()
	p, err := producer.New(refusingCluster{cluster}, producer.Options{Timeout: time.Second})
	must(t, err)
	defer p.Close()
	list := messages("t", "k=1")
	must(t, p.Send(t.Context(), list))
	expectFault(t, list[0].Err, fault.Transient, "partition t|0: no acknowledgement within 1s")
	if !errors.Is(list[0].Err, syscall.ECONNREFUSED) {
		t.Errorf("got %v, want the failure to connect", list[0].Err)
	}
}

// refusingCluster gives metadata, but lets the producer connect to no broker.
type refusingCluster struct{ *source.Cluster }

func (c refusingCluster) ClientOptions() []kgo.Opt {
	return append(c.Cluster.ClientOptions(), kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	}))
}
