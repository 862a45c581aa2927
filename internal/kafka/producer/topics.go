package producer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// stickyBytes is how much goes to one partition before messages with no key move on, as with Java's producer.
const stickyBytes = 16 << 10

const lookUpInterval = 100 * time.Millisecond

var errTopicNotReady = fault.KafkaUnavailable.Wrap(errors.New("it is not ready"))

// topic is what the cluster last said about a topic.
type topic struct {
	err        error
	id         [16]byte
	partitions []kmsg.MetadataResponseTopicPartition // by number
	byKey      kgo.TopicPartitioner

	// Messages with no key go to partition sticky, until stickyRoom is used up.
	sticky, stickyRoom int
}

// awaitTopics looks up the messages' topics, through transient errors. A cluster
// that is unreachable, and was so the last time too, fails at once.
func (p *Producer) awaitTopics(ctx context.Context, messages []Message) error {
	maps.DeleteFunc(p.topics, func(_ string, t *topic) bool { return t.partitions == nil }) // wrong names must not pile up
	names := map[string]bool{}
	for i := range messages {
		names[messages[i].Topic] = true
	}
	for began := time.Now(); ctx.Err() == nil; kafka.Pause(ctx, lookUpInterval) {
		err := p.lookUp(ctx, slices.Collect(maps.Keys(names)))
		unreachable := errors.Is(err, kafka.ErrUnreachable)
		if fault.Of(err) != fault.Transient || unreachable && !p.reached || time.Since(began) >= p.options.Timeout {
			if p.reached = !unreachable; errors.Is(err, errTopicNotReady) {
				return nil // only that topic's messages fail
			}
			return err
		}
	}
	return ctx.Err()
}

// lookUp refreshes what is known of the topics. It creates none.
func (p *Producer) lookUp(ctx context.Context, names []string) error {
	legal := []string{}
	for _, name := range names {
		if p.topics[name] == nil {
			p.topics[name] = &topic{byKey: kgo.StickyKeyPartitioner(nil).ForTopic(name), sticky: rand.N(1 << 20)}
		}
		t := p.topics[name]
		missing := kafka.CheckTopicName(name)
		if missing == nil {
			missing, legal = fmt.Errorf("there is no topic %q; check its name, or create it", name), append(legal, name)
		}
		t.err = fault.MissingTopic.Wrap(missing)
	}
	metadata, err := p.cluster.Metadata(ctx, legal)
	if err != nil {
		return err
	}
	for _, found := range metadata.Topics {
		if found.Topic == nil || p.topics[*found.Topic] == nil || found.ErrorCode == kerr.UnknownTopicOrPartition.Code {
			continue
		}
		t, refused := p.topics[*found.Topic], kafka.Code(found.ErrorCode)
		if fault.Of(refused) == fault.Transient || refused == nil && len(found.Partitions) == 0 {
			refused, err = errTopicNotReady, errTopicNotReady
		}
		if refused != nil {
			t.err = fmt.Errorf("topic %q: %w", *found.Topic, refused)
			continue
		}
		if t.partitions != nil && (t.id != found.TopicID || len(t.partitions) != len(found.Partitions)) {
			p.Close() // kgo would notice new partitions late, and a recreated topic never
		}
		slices.SortFunc(found.Partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		t.err, t.id, t.partitions = nil, found.TopicID, found.Partitions
	}
	return err
}

// choosePartition is done here and not by kgo, since batches are made for each partition.
func (t *topic) choosePartition(m *Message) (int32, error) {
	count := len(t.partitions)
	switch {
	case t.err != nil:
		return 0, t.err
	case m.Partition == AnyPartition && m.Key != nil:
		return int32(t.byKey.Partition(&kgo.Record{Key: m.Key}, count)), nil
	case m.Partition == AnyPartition:
		for range count {
			if t.stickyRoom > 0 && t.partitions[t.sticky%count].Leader >= 0 {
				break
			}
			t.sticky, t.stickyRoom = t.sticky+1, stickyBytes
		}
		t.stickyRoom -= m.Size() + recordOverhead
		return int32(t.sticky % count), nil
	case m.Partition < 0 || int(m.Partition) >= count:
		return 0, fault.InvalidRecord.Wrap(fmt.Errorf("topic %q has partitions 0 to %d, and no %d", m.Topic, count-1, m.Partition))
	}
	return m.Partition, nil
}

func (t *topic) hasLeader(partition int32) bool {
	return int(partition) < len(t.partitions) && t.partitions[partition].Leader >= 0
}

// explainTimeout says why a batch timed out. kgo does not show the errors that it retried.
func (p *Producer) explainTimeout(q *queue) error {
	t := p.topics[q.topic]
	switch {
	case t.err != nil:
		return t.err
	case !t.hasLeader(q.number):
		return errors.New("it has no leader: check that its brokers are running")
	case q.dialErr != nil:
		return fmt.Errorf("no acknowledgement within %v: %w", p.options.Timeout, *q.dialErr)
	}
	state := t.partitions[q.number]
	return fmt.Errorf("no acknowledgement within %v: check its leader, broker %d, and the topic's min.insync.replicas (%d of %d replicas are in sync)",
		p.options.Timeout, state.Leader, len(state.ISR), len(state.Replicas))
}
