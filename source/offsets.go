package source

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/parser/record"
)

// What a ListOffsets request takes in place of a time.
const (
	latest       = -1
	earliest     = -2
	maxTimestamp = kafka.MaxTimestamp
)

// Kafka's isolation levels.
const (
	readUncommitted = 0
	readCommitted   = 1
)

// lookUpTimeout is how long a broker may search for a time, which in tiered storage is slow.
const lookUpTimeout = time.Minute

var errUnanswered = fault.KafkaUnavailable.Wrap(errors.New("the broker left it out of its answer"))

// Bounds are the offsets that a partition can be read between.
type Bounds struct {
	Oldest int64
	// End is the last stable offset: all before it is committed or aborted, and can be read now.
	End int64
	// HighWatermark follows the newest message, and is what "latest" means. It is
	// past End while a transaction is open.
	HighWatermark int64
}

// Bounds looks up where each partition begins and ends now.
func (c *Cluster) Bounds(ctx context.Context, partitions []Partition) (map[Partition]Bounds, error) {
	oldest, err := c.lookUp(ctx, partitions, earliest, readCommitted)
	if err != nil {
		return nil, err
	}
	ends, err := c.lookUp(ctx, partitions, latest, readCommitted)
	if err != nil {
		return nil, err
	}
	watermarks, err := c.Watermarks(ctx, partitions)
	if err != nil {
		return nil, err
	}
	bounds := make(map[Partition]Bounds, len(partitions))
	for _, p := range partitions {
		end := max(oldest[p], ends[p])
		bounds[p] = Bounds{Oldest: oldest[p], End: end, HighWatermark: max(end, watermarks[p])}
	}
	return bounds, nil
}

// OffsetsAt finds each partition's first offset at or after a time, or else its
// high watermark. An open transaction does not change the answer, which may so be past [Bounds.End].
func (c *Cluster) OffsetsAt(ctx context.Context, partitions []Partition, at time.Time) (map[Partition]int64, error) {
	// The ends come first, or a message written between the two look-ups would be missed.
	offsets, err := c.Watermarks(ctx, partitions)
	if err != nil {
		return nil, err
	}
	roundedUp := at.Add(time.Millisecond - 1).UnixMilli()
	found, err := c.lookUp(ctx, partitions, max(roundedUp, 0), readUncommitted)
	if err != nil {
		return nil, err
	}
	for p, offset := range found {
		if offset >= 0 {
			offsets[p] = offset
		}
	}
	return offsets, nil
}

// Watermarks looks up where each partition ends now, open transactions included.
func (c *Cluster) Watermarks(ctx context.Context, partitions []Partition) (map[Partition]int64, error) {
	return c.lookUp(ctx, partitions, latest, readUncommitted)
}

// lookUp asks all the partitions' leaders at once for the offset at a timestamp.
func (c *Cluster) lookUp(ctx context.Context, partitions []Partition, timestamp int64, isolation int8) (map[Partition]int64, error) {
	offsets := make(map[Partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	return offsets, c.retry(ctx, func() error {
		leaders, err := c.leaders(ctx, partitions)
		if err != nil {
			return err
		}
		var mu sync.Mutex
		group, ctx := errgroup.WithContext(ctx)
		for _, leads := range leaders {
			group.Go(func() error {
				answers := c.listOffsets(ctx, leads, timestamp, isolation)
				mu.Lock()
				defer mu.Unlock()
				for _, l := range leads {
					if err := answers[l.Partition].err; err != nil {
						return about(l.Partition, err)
					}
					offsets[l.Partition] = answers[l.Partition].offset
				}
				return nil
			})
		}
		return group.Wait()
	})
}

// leaders groups partitions by their leader's address. It drops repeats, which brokers refuse.
func (c *Cluster) leaders(ctx context.Context, partitions []Partition) (map[string][]lead, error) {
	layout, err := c.layout(ctx, slices.Collect(maps.Keys(numbersByTopic(partitions))))
	if err != nil {
		return nil, err
	}
	leaders, seen := map[string][]lead{}, map[Partition]bool{}
	for _, p := range partitions {
		l, err := layout.lead(p)
		if err != nil {
			return nil, about(p, err)
		}
		if !seen[p] {
			leaders[l.address], seen[p] = append(leaders[l.address], l), true
		}
	}
	return leaders, nil
}

// answer is what a leader said about one partition.
type answer struct {
	offset int64
	err    error
}

// answerAll gives every partition the same answer.
func answerAll(leads []lead, a answer) map[Partition]answer {
	answers := make(map[Partition]answer, len(leads))
	for _, l := range leads {
		answers[l.Partition] = a
	}
	return answers
}

func byTopic(leads []lead) map[string][]lead {
	groups := map[string][]lead{}
	for _, l := range leads {
		groups[l.Topic] = append(groups[l.Topic], l)
	}
	return groups
}

// listOffsets asks one leader for the offsets of its partitions at a timestamp.
func (c *Cluster) listOffsets(ctx context.Context, leads []lead, timestamp int64, isolation int8) map[Partition]answer {
	request := kmsg.NewPtrListOffsetsRequest()
	request.ReplicaID, request.IsolationLevel = -1, isolation
	request.TimeoutMillis = int32(c.settings.Millis(conf.RequestTimeout, lookUpTimeout).Milliseconds())
	for name, group := range byTopic(leads) {
		topic := kmsg.ListOffsetsRequestTopic{Topic: name}
		for _, l := range group {
			topic.Partitions = append(topic.Partitions,
				kmsg.ListOffsetsRequestTopicPartition{Partition: l.Number, CurrentLeaderEpoch: l.epoch, Timestamp: timestamp})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := c.client.Send(ctx, leads[0].address, request)
	if err != nil {
		return answerAll(leads, answer{err: err})
	}
	answers := answerAll(leads, answer{err: errUnanswered})
	for _, topic := range response.(*kmsg.ListOffsetsResponse).Topics {
		for _, p := range topic.Partitions {
			answers[Partition{topic.Topic, p.Partition}] = answer{p.Offset, kafka.Code(p.ErrorCode)}
		}
	}
	return answers
}

// epochEnds asks one leader where the given epochs end in its partitions' logs.
// The offset is -1 where it cannot tell.
func (c *Cluster) epochEnds(ctx context.Context, leads []lead, epochs map[Partition]int32) map[Partition]answer {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1
	for name, group := range byTopic(leads) {
		topic := kmsg.OffsetForLeaderEpochRequestTopic{Topic: name}
		for _, l := range group {
			topic.Partitions = append(topic.Partitions,
				kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: l.Number, CurrentLeaderEpoch: l.epoch, LeaderEpoch: epochs[l.Partition]})
		}
		request.Topics = append(request.Topics, topic)
	}
	response, err := c.client.Send(ctx, leads[0].address, request)
	if errors.Is(err, kafka.ErrUnsupported) {
		return answerAll(leads, answer{offset: -1})
	} else if err != nil {
		return answerAll(leads, answer{err: err})
	}
	answers := answerAll(leads, answer{err: errUnanswered})
	for _, topic := range response.(*kmsg.OffsetForLeaderEpochResponse).Topics {
		for _, p := range topic.Partitions {
			answers[Partition{topic.Topic, p.Partition}] = answer{p.EndOffset, kafka.Code(p.ErrorCode)}
		}
	}
	return answers
}

// FirstAt finds each partition's first committed message that is stamped at or after a time, in
// milliseconds. It leaves out those that have none. The messages have only their offsets and timestamps.
func (c *Cluster) FirstAt(ctx context.Context, partitions []Partition, timestamp int64) (map[Partition]record.Message, error) {
	// A look-up may end at a transaction's marker, or at an aborted message.
	starts, err := c.OffsetsAt(ctx, partitions, time.UnixMilli(timestamp))
	if err != nil {
		return nil, err
	}
	ends, err := c.lookUp(ctx, partitions, latest, readCommitted)
	found := map[Partition]record.Message{}
	for i := 0; i < len(partitions) && err == nil; i++ {
		p := partitions[i]
		err = c.scan(ctx, Range{Partition: p, Start: starts[p], End: ends[p]}, func(m *record.Message) bool {
			if m.Timestamp >= timestamp {
				found[p] = record.Message{Offset: m.Offset, Timestamp: m.Timestamp}
			}
			return m.Timestamp < timestamp
		})
	}
	if _, lost := errors.AsType[*LostError](err); lost { // no position of the caller's is
		return nil, fault.KafkaUnavailable.New("a log changed during a look-up by time")
	}
	return found, err
}

// scan visits a range's messages for as long as visit returns true.
func (c *Cluster) scan(ctx context.Context, r Range, visit func(*record.Message) bool) error {
	reader := c.Read([]Range{r}, Options{PrefetchBytes: smallFetch})
	defer reader.Close()
	for more := true; more; {
		run, err := reader.Next(ctx)
		if err == io.EOF { //nolint:errorlint // a broken connection's error may wrap it
			break
		} else if err != nil {
			return err
		}
		for i := 0; more && i < len(run.Messages); i++ {
			more = visit(&run.Messages[i])
		}
		run.Release()
	}
	return nil
}
