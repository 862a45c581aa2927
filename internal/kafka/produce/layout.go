package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

var (
	errTopicNotReady = fault.Mark(fault.Passing, errors.New("it is not ready"))
	errNoLeader      = fault.Mark(fault.Passing, errors.New("it has no leader: check that its brokers are running"))
	legalTopic       = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
)

type partition struct {
	topic  string
	number int32
}

func (p partition) String() string { return fmt.Sprintf("%s|%d", p.topic, p.number) }

// topic is what the cluster last said of a topic.
type topic struct {
	err error
	// numbers counts from 0, and leaders has each one's address, or "".
	numbers []int
	leaders []string
	// keyless takes all of one call's messages that have no key, so that they fill batches.
	keyless int32
}

func topicsOf(messages []Message) []string {
	names := map[string]bool{}
	for i := range messages {
		names[messages[i].Topic] = true
	}
	return slices.Collect(maps.Keys(names))
}

// lookUp learns where the topics' partitions are. It creates no topic.
func (s *sending) lookUp(ctx context.Context, names []string) error {
	topics, legal := map[string]*topic{}, []string{}
	for _, name := range names {
		if legalTopic.MatchString(name) {
			topics[name] = &topic{err: fmt.Errorf("there is no topic %q; check its name, or create it", name)}
			legal = append(legal, name)
		} else {
			topics[name] = &topic{err: fmt.Errorf("%.300q is no topic's name, which has 1 to 249 letters, digits, '.', '_' and '-'", name)}
		}
	}
	metadata, err := s.client.Metadata(ctx, legal)
	if err != nil {
		return err
	}
	addresses := map[int32]string{}
	for _, b := range metadata.Brokers {
		addresses[b.NodeID] = kafka.Address(b.Host, b.Port)
	}
	for _, t := range metadata.Topics {
		if t.Topic != nil && t.ErrorCode != kerr.UnknownTopicOrPartition.Code {
			if topics[*t.Topic] = describe(&t, addresses); errors.Is(topics[*t.Topic].err, errTopicNotReady) {
				err = errTopicNotReady
			}
		}
	}
	s.topics = topics
	return err
}

func describe(t *kmsg.MetadataResponseTopic, addresses map[int32]string) *topic {
	switch err := kafka.Code(t.ErrorCode); {
	case fault.Of(err) == fault.Passing, err == nil && len(t.Partitions) == 0:
		return &topic{err: fmt.Errorf("topic %q: %w", *t.Topic, errTopicNotReady)}
	case err != nil:
		return &topic{err: fmt.Errorf("topic %q: %w", *t.Topic, err)}
	}
	described := &topic{numbers: make([]int, len(t.Partitions)), leaders: make([]string, len(t.Partitions))}
	led := 0
	for i, p := range t.Partitions {
		described.numbers[i] = i
		if address, alive := addresses[p.Leader]; alive && int(p.Partition) < len(t.Partitions) {
			described.leaders[p.Partition] = address
			if led++; rand.N(led) == 0 {
				described.keyless = p.Partition
			}
		}
	}
	return described
}

// place chooses a message's partition.
func (s *sending) place(m *Message) (partition, error) {
	t := s.topics[m.Topic]
	switch {
	case t.err != nil:
		return partition{}, t.err
	case m.Partition == AnyPartition && m.Key == nil:
		return partition{m.Topic, t.keyless}, nil
	case m.Partition == AnyPartition:
		return partition{m.Topic, int32(kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: m.Key}, t.numbers...))}, nil
	case m.Partition < 0 || int(m.Partition) >= len(t.numbers):
		return partition{}, fault.Mark(fault.Row, fmt.Errorf("topic %q has partitions 0 to %d, and no %d", m.Topic, len(t.numbers)-1, m.Partition))
	}
	return partition{m.Topic, m.Partition}, nil
}

func (s *sending) leader(p partition) (address string, _ error) {
	switch t := s.topics[p.topic]; {
	case t.err != nil:
		return "", t.err
	case int(p.number) >= len(t.leaders) || t.leaders[p.number] == "":
		return "", errNoLeader
	default:
		return t.leaders[p.number], nil
	}
}
