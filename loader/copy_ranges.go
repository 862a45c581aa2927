package loader

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/source"
)

// extent is what a COPY reads, in actual offsets.
type extent struct {
	ranges   []source.Range
	bounds   map[source.Partition]source.Bounds
	topicIDs map[string][16]byte
	// endsAtEOF holds the partitions whose End is not one that the statement gave.
	endsAtEOF map[source.Partition]bool
	// resumed holds the partitions whose first messages an earlier load has read.
	resumed map[source.Partition]bool
}

func (e *extent) partitions() []source.Partition {
	partitions := make([]source.Partition, len(e.ranges))
	for i, r := range e.ranges {
		partitions[i] = r.Partition
	}
	return partitions
}

// resolveRanges turns the stream's wildcards, negative starts and times into offsets.
func (c *copier) resolveRanges(ctx context.Context) error {
	k, e, cluster := c.params, &c.extent, c.cluster
	if err := e.expand(ctx, cluster, k.stream); err != nil {
		return err
	}
	// This comes before the look-ups, since it may wait for another load.
	if err := c.claimPositions(ctx); err != nil {
		return err
	}
	partitions := e.partitions()
	offsetsAt := func(at time.Time) (map[source.Partition]int64, error) {
		if at.IsZero() {
			return nil, nil
		}
		return cluster.OffsetsAt(ctx, partitions, at)
	}
	starts, err := offsetsAt(k.startTime)
	if err != nil {
		return err
	}
	var recent map[source.Partition]int64
	if slices.ContainsFunc(e.ranges, c.followsOffsetReset) {
		if recent, err = offsetsAt(cluster.FirstTime(time.Now())); err != nil {
			return err
		}
	}
	ends, err := offsetsAt(k.endTime)
	if err != nil {
		return err
	}
	if e.bounds, err = cluster.Bounds(ctx, partitions); err != nil {
		return err
	}

	e.endsAtEOF, e.resumed = map[source.Partition]bool{}, map[source.Partition]bool{}
	for i := range e.ranges {
		r := &e.ranges[i]
		if err := c.setStart(r, starts, recent); err != nil {
			return err
		}
		if end, timed := ends[r.Partition]; timed {
			r.End = min(r.End, end)
		}
		// An end that the statement names is worth waiting for, if an open transaction is in the way.
		eof := e.bounds[r.Partition].HighWatermark
		if r.End == source.NoEnd {
			eof = e.bounds[r.Partition].End
		}
		if k.stopOnEOF && k.eofTimeout == 0 && eof < r.End {
			r.End, e.endsAtEOF[r.Partition] = eof, true
		}
		r.End = max(r.Start, r.End)
	}
	return nil
}

// expand makes a range for each partition of the stream.
func (e *extent) expand(ctx context.Context, cluster *source.Cluster, stream []source.Range) error {
	var names []string
	for _, item := range stream {
		names = append(names, item.Topic)
	}
	slices.Sort(names)
	topics, err := cluster.Topics(ctx, slices.Compact(names)...)
	if err != nil {
		return err
	}
	e.topicIDs = map[string][16]byte{}
	counts := map[string]int32{}
	for _, topic := range topics {
		counts[topic.Name], e.topicIDs[topic.Name] = int32(len(topic.Partitions)), topic.ID
	}

	named := map[source.Partition]bool{}
	for _, r := range stream {
		first, last := r.Number, r.Number
		if count := counts[r.Topic]; r.Number == everyPartition {
			first, last = 0, count-1
		} else if r.Number >= count {
			return fmt.Errorf("KafkaSource: stream names %s, but that topic's partitions are 0 to %d", r.Partition, count-1)
		}
		r.TopicID = e.topicIDs[r.Topic]
		for r.Number = first; r.Number <= last; r.Number++ {
			if named[r.Partition] {
				return fmt.Errorf("KafkaSource: stream names %s twice; name each partition once", r.Partition)
			}
			named[r.Partition] = true
			e.ranges = append(e.ranges, r)
		}
	}
	return nil
}

// followsOffsetReset is false for a partition that was added since the topic was last loaded, which is read whole.
func (c *copier) followsOffsetReset(r source.Range) bool {
	return r.Start == fromPosition && c.params.startTime.IsZero() && !c.hasPositionIn(r.Topic)
}

// setStart takes the offsets at start_timestamp, and at the age that auto.offset.reset gives.
func (c *copier) setStart(r *source.Range, timed, recent map[source.Partition]int64) error {
	bounds, owner := c.extent.bounds[r.Partition], "the stream's"
	switch stored, isStored := c.starts[r.Partition]; {
	case r.Start == fromEnd:
		r.Start = bounds.HighWatermark
	case r.Start == fromPosition && isStored:
		if unknown := [16]byte{}; stored.topicID != r.TopicID && stored.topicID != unknown && r.TopicID != unknown {
			return fault.OffsetsLost.Wrap(fmt.Errorf("KafkaSource: topic %s was deleted and made again since %s position was stored, and any messages after that are gone; "+
				"start at -2 once to load the new topic", r.Topic, c.owner()))
		}
		r.Start, r.LeaderEpoch, r.EpochKnown = stored.next, stored.epoch, stored.epoch >= 0
		owner, c.extent.resumed[r.Partition] = c.owner(), stored.next > 0
	case c.followsOffsetReset(*r):
		r.Start = max(c.cluster.FirstOffset(bounds), recent[r.Partition])
	case r.Start < 0:
		r.Start = max(bounds.Oldest, timed[r.Partition])
	}
	switch {
	case r.Start > bounds.HighWatermark:
		return fmt.Errorf("KafkaSource: %s start for %s is %d, past the partition's end at %d; "+
			"start at that or less, or at -2 if the topic was made again", owner, r.Partition, r.Start, bounds.HighWatermark)
	case r.Start < bounds.Oldest:
		return fault.OffsetsLost.Wrap(fmt.Errorf("KafkaSource: %s start for %s is %d, but offsets %[3]d to %d are gone from Kafka; "+
			"start at -2 to load what is left", owner, r.Partition, r.Start, bounds.Oldest-1))
	}
	return nil
}
