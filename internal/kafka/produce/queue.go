package produce

import (
	"cmp"
	"time"
)

// sending is one call of Send.
type sending struct {
	*Producer
	topics map[string]*topic
	// failedKeys has the index of each key's first failure, under KeyOrder.
	failedKeys map[topicKey]int
}

// pending is a message, and its place in the call.
type pending struct {
	*Message
	index int
}

type topicKey struct{ topic, key string }

// queue is what one partition has yet to acknowledge.
type queue struct {
	partition
	waiting []pending
	// limit bounds the next batch's messages. It shrinks while the broker refuses.
	limit int

	// batch is the first of waiting, encoded. It is nil until they are next.
	batch        *batch
	failingSince time.Time
}

// waves splits messages so that, under KeyOrder, no wave has a key on two
// partitions. Within a partition, its queue keeps the order.
func (s *sending) waves(messages []Message) [][]pending {
	type latest struct {
		wave      int
		partition int32
	}
	waves, keys := [][]pending{nil}, map[topicKey]latest{}
	for i := range messages {
		m, wave := pending{&messages[i], i}, 0
		if s.options.KeyOrder && m.Key != nil {
			key := topicKey{m.Topic, string(m.Key)}
			before, seen := keys[key]
			if wave = before.wave; seen && before.partition != m.Partition {
				wave++
			}
			keys[key] = latest{wave, m.Partition}
		}
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], m)
	}
	return waves
}

func (s *sending) enqueue(wave []pending) (queues []*queue) {
	byPartition := map[partition]*queue{}
	for _, m := range wave {
		p, err := s.place(m.Message)
		if err = cmp.Or(m.Err, err, m.checkSize()); err != nil || s.isHeld(m) {
			s.fail(m, err)
			continue
		}
		q := byPartition[p]
		if q == nil {
			q = &queue{partition: p, limit: len(wave)}
			byPartition[p], queues = q, append(queues, q)
		}
		q.waiting = append(q.waiting, m)
	}
	return queues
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

// abandon fails all that a queue has left.
func (s *sending) abandon(q *queue, err error) {
	if q.batch != nil {
		s.forgetSequence(q.partition) // the batch may have arrived, and used its numbers up
	}
	for _, m := range q.waiting {
		s.fail(m, err)
	}
	q.waiting, q.batch = nil, nil
}
