package sandboxtest

import (
	"context"
	"errors"
	"math"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

var brokers = sync.OnceValues(func() ([]string, error) {
	if list := os.Getenv("VKCONF_TEST_BROKERS"); list != "" {
		return strings.Split(list, ","), nil
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	if err != nil {
		return nil, err
	}
	cluster.ControlKey(kmsg.Fetch.Int16(), keepAbortedLists)
	cleanups <- func() error { cluster.Close(); return nil }
	return cluster.ListenAddrs(), nil
})

// keepAbortedLists works round a fault of kfake: the partition at which an answer
// reaches the fetch's own size limit loses its list of aborted transactions. So
// that limit is shared out among the partitions, whose limits kfake handles well.
func keepAbortedLists(request kmsg.Request) (kmsg.Response, error, bool) { //nolint:revive // kfake's signature
	fetch := request.(*kmsg.FetchRequest)
	var partitions int32
	for _, topic := range fetch.Topics {
		partitions += int32(len(topic.Partitions))
	}
	for _, topic := range fetch.Topics {
		for i := range topic.Partitions {
			limit := &topic.Partitions[i].PartitionMaxBytes
			*limit = min(*limit, fetch.MaxBytes/partitions)
		}
	}
	fetch.MaxBytes = math.MaxInt32
	return nil, nil, false
}

// Brokers returns the addresses of the shared Kafka cluster.
func Brokers(t testing.TB) []string {
	t.Helper()
	addresses, err := brokers()
	must(t, err)
	return addresses
}

// Client returns a franz-go client, which closes with the test. It sends each
// record to the partition that the record names.
func Client(t testing.TB, options ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{kgo.SeedBrokers(Brokers(t)...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0)}
	client, err := kgo.NewClient(append(defaults, options...)...)
	must(t, err)
	t.Cleanup(client.Close)
	return client
}

// Topic is a topic that only one test uses.
type Topic struct {
	Name  string
	Admin *kadm.Client

	t      testing.TB
	client *kgo.Client
}

// NewTopic makes a topic, with settings such as "cleanup.policy=compact".
func NewTopic(t testing.TB, partitions int32, settings ...string) *Topic {
	t.Helper()
	return NewNamedTopic(t, Name("topic"), partitions, settings...)
}

// NewNamedTopic is [NewTopic] for a test that chooses the name.
func NewNamedTopic(t testing.TB, name string, partitions int32, settings ...string) *Topic {
	t.Helper()
	client := Client(t)
	topic := &Topic{Name: name, Admin: kadm.NewClient(client), t: t, client: client}
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := topic.Admin.CreateTopic(t.Context(), partitions, 1, configs, name)
	must(t, err)
	t.Cleanup(func() { _, _ = topic.Admin.DeleteTopic(context.Background(), name) }) // the test may have deleted it

	// A real broker answers before its partitions have leaders.
	Await(t, func() error {
		ends, err := topic.Admin.ListEndOffsets(t.Context(), name)
		if err == nil && len(ends[name]) != int(partitions) {
			err = errors.New("the new topic lacks partitions")
		}
		return errors.Join(err, ends.Error())
	})
	return topic
}

// Send writes values to one partition, in order.
func (topic *Topic) Send(partition int32, values ...string) {
	topic.t.Helper()
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Partition: partition, Value: []byte(value)}
	}
	topic.SendRecords(records...)
}

// SendRecords writes records to the topic, in order.
func (topic *Topic) SendRecords(records ...*kgo.Record) {
	topic.t.Helper()
	for _, r := range records {
		r.Topic = topic.Name
	}
	must(topic.t, topic.client.ProduceSync(topic.t.Context(), records...).FirstErr())
}

// Recreate deletes the topic and makes it again, with one partition.
func (topic *Topic) Recreate() *Topic {
	topic.t.Helper()
	_, err := topic.Admin.DeleteTopic(topic.t.Context(), topic.Name)
	must(topic.t, err)
	Await(topic.t, func() error {
		listed, err := kadm.NewClient(Client(topic.t)).ListTopics(topic.t.Context())
		if listed.Has(topic.Name) {
			return errors.New("the deleted topic is still listed")
		}
		return err
	})
	return NewNamedTopic(topic.t, topic.Name, 1)
}
