package source

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source/internal/batch"
)

// firstFetchByID is the version from which a fetch names topics by id alone.
const firstFetchByID = 13

type answerKey struct {
	name   string
	id     [16]byte
	number int32
}

// distribute puts a response's batches into the inbox, and reports whether any cursor moved.
func (f *fetcher) distribute(ctx context.Context, response *kmsg.FetchResponse, received *frame) bool {
	answers := make(map[answerKey]*kmsg.FetchResponseTopicPartition, len(f.cursors))
	for _, topic := range response.Topics {
		for i, p := range topic.Partitions {
			answers[answerKey{topic.Topic, topic.TopicID, p.Partition}] = &topic.Partitions[i]
		}
	}

	var served []*cursor
	unserved := f.cursors[:0]
	moved, firstInLine := false, true
	for _, c := range f.cursors {
		key := answerKey{name: c.Topic, number: c.Number}
		if response.Version >= firstFetchByID {
			key = answerKey{id: c.lead.topicID, number: c.Number}
		}
		start, p := c.Start, answers[key]
		var err error
		switch {
		case response.ErrorCode != 0:
			err = kafka.Code(response.ErrorCode)
		case p != nil:
			err = f.accept(ctx, c, p, received, firstInLine && response.ThrottleMillis == 0)
			firstInLine = firstInLine && len(p.RecordBatches) == 0
		case firstInLine && response.ThrottleMillis == 0:
			err = errUnanswered
		}
		moved = moved || c.Start > start
		switch {
		case err != nil:
			f.router.fail(c, err)
		case c.Start == c.End:
		case c.Start == start:
			unserved = append(unserved, c)
		default:
			served = append(served, c)
		}
	}
	f.cursors = append(unserved, served...) //nolint:gocritic // unserved is the front of f.cursors
	return moved
}

// accept moves a cursor past what was fetched for it. The first partition in
// line is owed a whole batch if it has one, whatever its size. The others may
// have found the answer full.
func (f *fetcher) accept(ctx context.Context, c *cursor, p *kmsg.FetchResponseTopicPartition, received *frame, owed bool) error {
	if err := kafka.Code(p.ErrorCode); errors.Is(err, kerr.OffsetOutOfRange) {
		c.outOfRange = true
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("broker %s refuses offset %d, which seems to be in its log", f.address, c.Start))
	} else if err != nil {
		return fmt.Errorf("fetching offset %d from broker %s: %w", c.Start, f.address, err)
	}
	stable := p.LastStableOffset
	if stable < 0 { // brokers without transactions
		stable = p.HighWatermark
	}
	if c.follower.inUse() {
		stable = max(stable, c.stable)
	}
	c.stable = stable
	if err := f.chooseReplica(c, p); err != nil {
		return err
	}

	extent, err := batch.Scan(p.RecordBatches, c.Start, c.End)
	switch {
	case extent.Next > c.Start:
		aborted := make([]batch.Aborted, len(p.AbortedTransactions))
		for i, t := range p.AbortedTransactions {
			aborted[i] = batch.Aborted{Producer: t.ProducerID, FirstOffset: t.FirstOffset}
		}
		batches, held := f.keep(c.queue, p.RecordBatches[:extent.Size], received)
		span := batch.NewSpan(batches, c.Start, c.End, aborted)
		c.batchSize = int64(extent.Largest)
		c.Start, c.LeaderEpoch, c.stable = min(extent.Next, c.End), extent.Epoch, max(c.stable, extent.Next)
		c.resetFailures()
		f.inbox.add(&fetchResult{queue: c.queue, span: span, frame: held, stable: c.stable, last: c.Start == c.End})
	case err != nil:
	case c.Start >= c.stable:
		c.resetFailures()
	case owed && len(p.RecordBatches) > 0:
		err = fault.KafkaUnavailable.Wrap(fmt.Errorf("broker %s sends no whole record batch for offset %d", f.address, c.Start))
	case owed && c.follower.inUse():
		err = c.follower.noteSilence()
	case owed:
		err = f.noteEmptyFetch(ctx, c)
	}
	c.caughtUp = c.Start >= c.stable || c.emptyStreak.reported
	return err
}
