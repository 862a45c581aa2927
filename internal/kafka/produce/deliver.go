package produce

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

const (
	// requestBytes bounds a request, unless it has only one batch.
	requestBytes = 8 << 20
	// replicationMillis is how long a leader may wait for its followers. It is less than the client waits for the leader.
	replicationMillis = 5000
)

var errUnanswered = fault.Mark(fault.Transient, errors.New("the broker's answer leaves it out"))

// delivery is one request to one leader.
type delivery struct {
	queues   []*queue
	bytes    int
	outcomes map[partition]error
}

// drain sends batch after batch until the queues are empty.
func (s *sending) drain(ctx context.Context, queues []*queue) error {
	for queues = slices.Clone(queues); len(queues) > 0; {
		deliveries, err := s.plan(ctx, queues)
		if err != nil {
			return err
		}
		var inFlight sync.WaitGroup
		for address, d := range deliveries {
			inFlight.Go(func() { s.deliver(ctx, address, d) })
		}
		inFlight.Wait()
		for _, d := range deliveries {
			for _, q := range d.queues {
				s.settle(q, d.outcomes[q.partition])
			}
		}

		queues = slices.DeleteFunc(queues, func(q *queue) bool { return len(q.waiting) == 0 })
		if i := slices.IndexFunc(queues, func(q *queue) bool { return !q.failingSince.IsZero() }); i >= 0 {
			backOff(ctx, time.Since(queues[i].failingSince))
			_ = s.lookUp(ctx, slices.Collect(maps.Keys(s.topics))) // or else the old leaders are tried again
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// plan gives each leader the next batch of its partitions.
func (s *sending) plan(ctx context.Context, queues []*queue) (map[string]*delivery, error) {
	deliveries := map[string]*delivery{}
	for _, q := range queues {
		address, err := s.leader(q.partition)
		if err != nil {
			s.settle(q, err)
			continue
		}
		if q.batch == nil {
			if err := s.nextBatch(ctx, q); err != nil {
				return nil, err
			}
		}
		switch d := deliveries[address]; {
		case q.batch == nil:
		case d == nil:
			deliveries[address] = &delivery{queues: []*queue{q}, bytes: len(q.batch.encoded)}
		case d.bytes+len(q.batch.encoded) <= requestBytes:
			d.queues, d.bytes = append(d.queues, q), d.bytes+len(q.batch.encoded)
		}
	}
	return deliveries, nil
}

func (s *sending) deliver(ctx context.Context, address string, d *delivery) {
	batches := map[string][]kmsg.ProduceRequestTopicPartition{}
	for _, q := range d.queues {
		batches[q.topic] = append(batches[q.topic], kmsg.ProduceRequestTopicPartition{Partition: q.number, Records: q.batch.encoded})
	}
	request := kmsg.NewPtrProduceRequest()
	request.Acks, request.TimeoutMillis = wireAcks[s.options.Acks], replicationMillis
	for name, partitions := range batches {
		request.Topics = append(request.Topics, kmsg.ProduceRequestTopic{Topic: name, Partitions: partitions})
	}

	response, err := s.client.Send(ctx, address, request)
	d.outcomes = map[partition]error{}
	for _, q := range d.queues {
		if d.outcomes[q.partition] = err; err == nil && request.Acks != 0 {
			d.outcomes[q.partition] = errUnanswered
		}
	}
	if err != nil || request.Acks == 0 {
		return
	}
	for _, t := range response.(*kmsg.ProduceResponse).Topics {
		for _, p := range t.Partitions {
			err := kafka.Code(p.ErrorCode)
			if err != nil && len(p.ErrorRecords) > 0 && p.ErrorRecords[0].ErrorMessage != nil {
				err = fmt.Errorf("%w (%s)", err, *p.ErrorRecords[0].ErrorMessage)
			}
			d.outcomes[partition{t.Topic, p.Partition}] = err
		}
	}
}

// settle acts on what became of a queue's batch.
func (s *sending) settle(q *queue, err error) {
	code, _ := errors.AsType[*kerr.Error](err)
	switch {
	case err == nil, code == kerr.DuplicateSequenceNumber:
		s.sequences[q.partition].advance(q.batch.messages)
		q.waiting, q.limit = q.waiting[q.batch.messages:], max(q.limit, 2*q.batch.messages)
		q.batch, q.failingSince = nil, time.Time{}
	case code == kerr.MessageTooLarge, code == kerr.RecordListTooLarge, code == kerr.InvalidRecord, code == kerr.CorruptMessage:
		s.narrow(q, err)
	case code == kerr.OutOfOrderSequenceNumber, code == kerr.UnknownProducerID, code == kerr.InvalidProducerEpoch:
		// The broker has forgotten this producer: it was idle for long, or the topic is a new one.
		s.forgetSequence(q.partition)
		q.batch = nil
		s.retry(q, fault.Mark(fault.Transient, err))
	case code == kerr.UnknownTopicOrPartition: // the leader or the metadata is behind
		s.retry(q, fault.Mark(fault.Transient, err))
	default:
		s.retry(q, err)
	}
}

// narrow closes in on the message for whose sake a batch was refused.
func (s *sending) narrow(q *queue, err error) {
	if m := q.waiting[0]; q.batch.messages == 1 {
		if errors.Is(err, kerr.MessageTooLarge) {
			err = fmt.Errorf("the message has %d bytes, which is too large for topic %q; shorten it, or raise the topic's max.message.bytes", m.Size(), m.Topic)
		} else {
			err = fmt.Errorf("topic %q refuses the message: %w", m.Topic, err)
		}
		s.fail(m, fault.Mark(fault.Record, err))
		q.waiting = q.waiting[1:]
	}
	q.limit = max(1, q.batch.messages/2)
	q.batch, q.failingSince = nil, time.Time{}
}

func (s *sending) retry(q *queue, err error) {
	if q.failingSince.IsZero() {
		q.failingSince = time.Now()
	}
	if fault.Of(err) != fault.Transient || time.Since(q.failingSince) >= s.options.Patience {
		if fault.Of(err) == fault.Transient {
			s.client.PreferAnotherBroker()
		}
		s.abandon(q, fmt.Errorf("partition %s: %w", q.partition, err))
	}
}
