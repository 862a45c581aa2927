package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// ErrNoTopic is wrapped by the error that names a missing topic.
var ErrNoTopic = fault.MissingTopic.Wrap(errors.New("no such topic"))

var errNoPartition = fault.MissingTopic.Wrap(errors.New("no such partition"))

// Broker is a member of the cluster, at the address that it advertises.
type Broker struct {
	ID   int32
	Host string
	Port int32
}

// Topic describes a topic.
type Topic struct {
	Name string
	// ID tells a topic from an earlier one of its name. It is zero before Kafka 2.8.
	ID       [16]byte
	Internal bool
	// Partitions are sorted by number.
	Partitions []Placement
}

// Placement says which brokers hold a partition. Leader is -1 while there is none.
type Placement struct {
	Number, Leader   int32
	Replicas, InSync []int32
}

// ID returns the id that Kafka gave the cluster, which no change of its addresses alters.
// It is empty if the brokers report none.
func (c *Cluster) ID(ctx context.Context) (string, error) {
	metadata, err := c.client.Metadata(ctx, []string{})
	if err != nil || metadata.ClusterID == nil {
		return "", err
	}
	return *metadata.ClusterID, nil
}

// Brokers lists the brokers that are alive now, by ID.
func (c *Cluster) Brokers(ctx context.Context) ([]Broker, error) {
	metadata, err := c.client.Metadata(ctx, []string{})
	if err != nil {
		return nil, err
	}
	brokers := make([]Broker, len(metadata.Brokers))
	for i, b := range metadata.Brokers {
		brokers[i] = Broker{ID: b.NodeID, Host: b.Host, Port: b.Port}
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers, nil
}

// Topics describes the named topics in the order given, or else all topics by name.
// It waits a few seconds for a named one that is missing, which may have just been created.
func (c *Cluster) Topics(ctx context.Context, names ...string) ([]Topic, error) {
	if len(names) == 0 {
		names = nil
	}
	var topics []Topic
	err := c.retry(ctx, func() error {
		layout, err := c.layout(ctx, names)
		if err != nil {
			return err
		}
		wanted := names
		if names == nil {
			wanted = slices.Sorted(maps.Keys(layout.topics))
		}
		topics = topics[:0]
		for _, name := range wanted {
			topic, err := layout.topic(name)
			if err == nil {
				topics = append(topics, describe(topic))
			} else if names != nil || !errors.Is(err, ErrNoTopic) { // else it is just being deleted
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return topics, nil
}

func describe(t *kmsg.MetadataResponseTopic) Topic {
	topic := Topic{Name: *t.Topic, ID: t.TopicID, Internal: t.IsInternal, Partitions: make([]Placement, len(t.Partitions))}
	for i, p := range t.Partitions {
		topic.Partitions[i] = Placement{Number: p.Partition, Leader: p.Leader, Replicas: p.Replicas, InSync: p.ISR}
	}
	return topic
}

// layout is one answer about where partitions are.
type layout struct {
	addresses map[int32]string
	topics    map[string]*kmsg.MetadataResponseTopic
}

// lead is where to ask about a partition.
type lead struct {
	Partition
	topicID [16]byte
	address string
	epoch   int32 // the leader's, or -1
}

// layout asks about the named topics, or about all if names is nil.
func (c *Cluster) layout(ctx context.Context, names []string) (*layout, error) {
	metadata, err := c.client.Metadata(ctx, slices.Compact(slices.Sorted(slices.Values(names))))
	if err != nil {
		return nil, err
	}
	l := &layout{addresses: map[int32]string{}, topics: map[string]*kmsg.MetadataResponseTopic{}}
	for _, b := range metadata.Brokers {
		l.addresses[b.NodeID] = kafka.Address(b.Host, b.Port)
	}
	for _, topic := range metadata.Topics {
		slices.SortFunc(topic.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
		if topic.Topic != nil {
			l.topics[*topic.Topic] = &topic
		}
	}
	return l, nil
}

func (l *layout) topic(name string) (*kmsg.MetadataResponseTopic, error) {
	topic := l.topics[name]
	switch {
	case topic == nil || topic.ErrorCode == kerr.UnknownTopicOrPartition.Code:
		return nil, fmt.Errorf("%w: %q; check its name, or create it", ErrNoTopic, name)
	case topic.ErrorCode == kerr.InvalidTopicException.Code:
		return nil, fmt.Errorf("%w: %q; a topic's name has only letters, digits, '.', '_' and '-'", ErrNoTopic, name)
	case topic.ErrorCode != 0:
		return nil, fmt.Errorf("topic %q: %w", name, kafka.Code(topic.ErrorCode))
	}
	return topic, nil
}

// lead finds a partition's leader. Its errors leave the partition to be named.
func (l *layout) lead(p Partition) (lead, error) {
	topic, err := l.topic(p.Topic)
	if err != nil {
		return lead{}, err
	}
	i, found := slices.BinarySearchFunc(topic.Partitions, p.Number, func(p kmsg.MetadataResponseTopicPartition, number int32) int {
		return cmp.Compare(p.Partition, number)
	})
	if !found {
		return lead{}, fmt.Errorf("%w: the topic has partitions 0 to %d", errNoPartition, len(topic.Partitions)-1)
	}
	address, alive := l.addresses[topic.Partitions[i].Leader]
	if !alive {
		return lead{}, fault.KafkaUnavailable.Wrap(errors.New("it has no leader: check that its brokers are running"))
	}
	return lead{Partition: p, topicID: topic.TopicID, address: address, epoch: topic.Partitions[i].LeaderEpoch}, nil
}

// about names the partition that err concerns.
func about(p Partition, err error) error { return fmt.Errorf("partition %s: %w", p, err) }
