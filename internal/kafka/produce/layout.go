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
	errTopicNotReady = fault.Mark(fault.Transient, errors.New("it is not ready"))
	errNoLeader      = fault.Mark(fault.Transient, errors.New("it has no leader: check that its brokers are running"))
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
}

// stretchBytes is how much goes to one partition before messages with no key move on, as with Java's producer.
const stretchBytes = 16 << 10

// stretch is the partition that a topic's messages with no key go to, and how much more it takes.
type stretch struct{ number, room int }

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
	case fault.Of(err) == fault.Transient, err == nil && len(t.Partitions) == 0:
		return &topic{err: fmt.Errorf("topic %q: %w", *t.Topic, errTopicNotReady)}
	case err != nil:
		return &topic{err: fmt.Errorf("topic %q: %w", *t.Topic, err)}
	}
	described := &topic{numbers: make([]int, len(t.Partitions)), leaders: make([]string, len(t.Partitions))}
	for i, p := range t.Partitions {
		described.numbers[i] = i
		if address, alive := addresses[p.Leader]; alive && int(p.Partition) < len(t.Partitions) {
			described.leaders[p.Partition] = address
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
		return partition{m.Topic, s.placeKeyless(t, m)}, nil
	case m.Partition == AnyPartition:
		return partition{m.Topic, int32(kafkago.Murmur2Balancer{}.Balance(kafkago.Message{Key: m.Key}, t.numbers...))}, nil
	case m.Partition < 0 || int(m.Partition) >= len(t.numbers):
		return partition{}, fault.Mark(fault.Record, fmt.Errorf("topic %q has partitions 0 to %d, and no %d", m.Topic, len(t.numbers)-1, m.Partition))
	}
	return partition{m.Topic, m.Partition}, nil
}

// placeKeyless takes the partitions that have a leader in turn, from a random one.
func (s *sending) placeKeyless(t *topic, m *Message) int32 {
	const overhead = 8 // of a record
	current, begun := s.stretches[m.Topic]
	if !begun {
		current.number = rand.N(len(t.leaders))
	}
	for range t.leaders {
		if current.room > 0 && current.number < len(t.leaders) && t.leaders[current.number] != "" {
			break
		}
		current = stretch{(current.number + 1) % len(t.leaders), stretchBytes}
	}
	current.room -= m.Size() + overhead
	s.stretches[m.Topic] = current
	return int32(current.number)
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
