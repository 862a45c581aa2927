package producer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

const (
	// batchBytes is just below what a topic accepts by default.
	batchBytes = 1_000_000
	// recordOverhead is the most that Kafka's encoding adds to a small message, or to a header.
	recordOverhead = 12
)

// sending is one call of Send.
type sending struct {
	*Producer
	// failedKeys has the index of each key's first failure, under KeyOrder.
	failedKeys map[topicKey]int
}

// pending is a message and its index in the call.
type pending struct {
	*Message
	index int
}

type topicKey struct{ topic, key string }

type partition struct {
	topic  string
	number int32
}

// queue is what one partition has yet to acknowledge.
type queue struct {
	partition
	waiting []pending
	// limit bounds the next batch's messages. It shrinks while the broker refuses batches.
	limit int
	// batch is the front of waiting that is in flight, and err is its outcome.
	batch []pending
	err   error
	// dialErr, unless nil, is the last failure to connect before err.
	dialErr *error
}

// stages splits messages so that, under KeyOrder, no stage has a key on two
// partitions. Within a partition, the queue keeps the order.
func (s *sending) stages(messages []Message) [][]pending {
	type latest struct {
		stage     int
		partition int32
	}
	stages, keys := [][]pending{nil}, map[topicKey]latest{}
	for i := range messages {
		m, stage := pending{&messages[i], i}, 0
		if s.options.KeyOrder && m.Key != nil {
			key := topicKey{m.Topic, string(m.Key)}
			before, seen := keys[key]
			if stage = before.stage; seen && before.partition != m.Partition {
				stage++
			}
			keys[key] = latest{stage, m.Partition}
		}
		if stage == len(stages) {
			stages = append(stages, nil)
		}
		stages[stage] = append(stages[stage], m)
	}
	return stages
}

func (s *sending) enqueue(stage []pending) (queues []*queue) {
	byPartition := map[partition]*queue{}
	for _, m := range stage {
		number, err := s.topics[m.Topic].choosePartition(m.Message)
		if err == nil && m.Size() > MaxMessageBytes {
			err = fault.TooLarge.Wrap(fmt.Errorf("the message is larger than the limit of %d MiB", MaxMessageBytes>>20))
		}
		if err = cmp.Or(m.Err, err); err != nil {
			s.fail(m, err)
			continue
		}
		p := partition{m.Topic, number}
		q := byPartition[p]
		if q == nil {
			q = &queue{partition: p, limit: len(stage)}
			byPartition[p], queues = q, append(queues, q)
		}
		q.waiting = append(q.waiting, m)
	}
	return queues
}

// drain sends one batch of each queue at a time, until all are empty or the cluster fails.
func (s *sending) drain(ctx context.Context, queues []*queue) (err error) {
	if s.transactionalID != "" {
		err = s.awaitLeaders(ctx, queues)
	}
	for queues = slices.Clone(queues); err == nil; {
		if queues = slices.DeleteFunc(queues, func(q *queue) bool { return !s.nextBatch(q) }); len(queues) == 0 {
			break
		}
		if s.client == nil {
			if s.client, err = s.newClient(); err != nil {
				break
			}
		}
		s.client.send(ctx, queues)
		for _, q := range queues {
			err = cmp.Or(s.settle(ctx, q), err)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			s.Close()
		} else if s.client == nil && s.transactionalID != "" {
			return errAborted
		}
	}
	return err
}

// awaitLeaders fails the queues whose partitions stay without a leader. A transaction
// that included one could not even abort, and would hold up all that follow it.
func (s *sending) awaitLeaders(ctx context.Context, queues []*queue) error {
	began := time.Now()
	for _, q := range queues {
		for !s.topics[q.topic].hasLeader(q.number) {
			if time.Since(began) >= s.options.Timeout {
				s.failAll(q, fault.KafkaUnavailable.Wrap(fmt.Errorf("partition %s|%d: %w", q.topic, q.number, s.explainTimeout(q))))
				break
			}
			kafka.Pause(ctx, lookUpInterval)
			if err := s.lookUp(ctx, []string{q.topic}); err != nil && !errors.Is(err, errTopicNotReady) {
				return err
			}
		}
	}
	if s.client == nil { // a topic has changed
		return errAborted
	}
	return nil
}

// nextBatch drops the held messages from the front of a queue, and reports whether there is a batch to send.
func (s *sending) nextBatch(q *queue) bool {
	var batch []pending
	seen, size := 0, 0
	for _, m := range q.waiting {
		if size += m.Size() + recordOverhead*(1+len(m.Headers)); len(batch) == q.limit || len(batch) > 0 && size > batchBytes {
			break
		}
		if seen++; s.isHeld(m) {
			m.Err = ErrHeld
		} else {
			batch = append(batch, m)
		}
	}
	q.waiting, q.batch, q.err = q.waiting[seen-len(batch):], batch, nil
	return copy(q.waiting, batch) > 0
}

// settle acts on the outcome of a queue's batch. It returns only an error of the whole cluster.
func (s *sending) settle(ctx context.Context, q *queue) error {
	code, _ := errors.AsType[*kerr.Error](q.err)
	switch {
	case q.err == nil:
		q.waiting, q.limit = q.waiting[len(q.batch):], max(q.limit, 2*len(q.batch))
		return nil
	case code == kerr.MessageTooLarge, code == kerr.RecordListTooLarge, code == kerr.InvalidRecord, code == kerr.CorruptMessage:
		if q.limit = max(1, len(q.batch)/2); len(q.batch) == 1 {
			s.fail(q.batch[0], explainRefusal(q.batch[0].Message, code))
			q.waiting = q.waiting[1:]
		}
		return nil
	case code == kerr.ClusterAuthorizationFailed:
		return fmt.Errorf("asking for a producer id: %w", q.err)
	case s.transactionalID != "" && isOfTransaction(q.err):
		return q.err
	}
	s.Close()
	if code == nil && fault.Of(q.err) == fault.Transient {
		if err := s.lookUp(ctx, []string{q.topic}); err != nil && !errors.Is(err, errTopicNotReady) {
			return fault.KafkaUnavailable.Wrap(err) // whatever the cause, the batch may have arrived
		}
		q.err = fault.KafkaUnavailable.Wrap(s.explainTimeout(q))
	}
	s.failAll(q, fmt.Errorf("partition %s|%d: %w", q.topic, q.number, q.err))
	return nil
}

func explainRefusal(m *Message, code *kerr.Error) error {
	switch {
	case code == kerr.MessageTooLarge:
		return fault.TooLarge.Wrap(fmt.Errorf("the message has %d bytes, which is too large for topic %q; shorten it, or raise the topic's max.message.bytes", m.Size(), m.Topic))
	case m.Key == nil && code != kerr.RecordListTooLarge:
		return fault.InvalidRecord.Wrap(fmt.Errorf("topic %q refuses the message, which needs a key if the topic is compacted: %w", m.Topic, code))
	}
	return fault.InvalidRecord.Wrap(fmt.Errorf("topic %q refuses the message: %w", m.Topic, code))
}

func (s *sending) isHeld(m pending) bool {
	first, failed := s.failedKeys[topicKey{m.Topic, string(m.Key)}]
	return failed && m.Key != nil && first < m.index
}

func (s *sending) fail(m pending, err error) {
	if m.Err = err; s.isHeld(m) {
		m.Err = ErrHeld
	} else if s.options.KeyOrder && m.Key != nil {
		s.failedKeys[topicKey{m.Topic, string(m.Key)}] = m.index
	}
}

func (s *sending) failAll(q *queue, err error) {
	for _, m := range q.waiting {
		s.fail(m, err)
	}
	q.waiting = nil
}
