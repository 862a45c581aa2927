package console

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vkconf/vkconf/source"
)

// The words of KafkaOffsets for why a partition's load ended.
const (
	atEndOffset   = "END_OFFSET"
	atEndOfStream = "END_OF_STREAM"
	atDeadline    = "DEADLINE"
)

// extent is what a load is to read, in real offsets.
type extent struct {
	ranges   []source.Range
	bounds   map[source.Partition]source.Bounds
	topicIDs map[string][16]byte
	// endsAtEOF holds the partitions whose End is not one that the statement gave.
	endsAtEOF map[source.Partition]bool
}

// locate turns the stream's stars, negative starts and times into offsets.
func (k *kafkaSource) locate(ctx context.Context, cluster *source.Cluster, held *heldOffsets) (*extent, error) {
	e := &extent{topicIDs: map[string][16]byte{}, endsAtEOF: map[source.Partition]bool{}}
	partitions, err := e.expand(ctx, cluster, k.stream)
	if err != nil {
		return nil, err
	}
	offsetsAt := func(at time.Time) (map[source.Partition]int64, error) {
		if at.IsZero() {
			return nil, nil
		}
		return cluster.OffsetsAt(ctx, partitions, at)
	}
	starts, err := offsetsAt(k.startTime)
	if err != nil {
		return nil, err
	}
	ends, err := offsetsAt(k.endTime)
	if err != nil {
		return nil, err
	}
	var stored map[source.Partition]int64
	if k.resumes() {
		if stored, err = cluster.GroupOffsets(ctx, k.group, partitions); err != nil {
			return nil, err
		}
		held.overlay(stored, k.group, e.topicIDs)
	}
	if e.bounds, err = cluster.Bounds(ctx, partitions); err != nil {
		return nil, err
	}

	for i := range e.ranges {
		r := &e.ranges[i]
		bounds := e.bounds[r.Partition]
		if r.Start, err = k.startOf(*r, cluster, bounds, stored, starts); err != nil {
			return nil, err
		}
		if end, timed := ends[r.Partition]; timed {
			r.End = min(r.End, end)
		}
		if k.stopOnEOF && k.eofTimeout == 0 && bounds.End < r.End {
			r.End, e.endsAtEOF[r.Partition] = bounds.End, true
		}
		r.End = max(r.Start, r.End)
	}
	return e, nil
}

func (k *kafkaSource) resumes() bool {
	return slices.ContainsFunc(k.stream, func(r source.Range) bool { return r.Start == fromGroup })
}

// expand makes a range for each partition of the stream.
func (e *extent) expand(ctx context.Context, cluster *source.Cluster, stream []source.Range) (partitions []source.Partition, err error) {
	var names []string
	for _, item := range stream {
		names = append(names, item.Topic)
	}
	slices.Sort(names)
	topics, err := cluster.Topics(ctx, slices.Compact(names)...)
	if err != nil {
		return nil, err
	}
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
			return nil, fmt.Errorf("KafkaSource: stream names %s, but that topic's partitions are 0 to %d", r.Partition, count-1)
		}
		r.TopicID = e.topicIDs[r.Topic]
		for r.Number = first; r.Number <= last; r.Number++ {
			if named[r.Partition] {
				return nil, fmt.Errorf("KafkaSource: stream names %s twice; name each partition once", r.Partition)
			}
			named[r.Partition] = true
			e.ranges, partitions = append(e.ranges, r), append(partitions, r.Partition)
		}
	}
	return partitions, nil
}

func (k *kafkaSource) startOf(r source.Range, cluster *source.Cluster, bounds source.Bounds, stored, timed map[source.Partition]int64) (int64, error) {
	start, whose := r.Start, "the stream's"
	switch offset, isStored := stored[r.Partition]; {
	case r.Start == fromEnd:
		return bounds.End, nil
	case r.Start == fromGroup && isStored:
		start, whose = offset, "consumer group "+k.group+"'s"
	case r.Start == fromGroup && k.startTime.IsZero():
		return cluster.FirstOffset(bounds), nil
	case r.Start < 0:
		return max(bounds.Oldest, timed[r.Partition]), nil
	}
	switch {
	case start > bounds.End:
		return 0, fmt.Errorf("KafkaSource: %s start for %s is %d, past the partition's end at %d; "+
			"start at that or less, or at -2 if the topic was made again", whose, r.Partition, start, bounds.End)
	case start < bounds.Oldest:
		return 0, fmt.Errorf("KafkaSource: %s start for %s is %d, but offsets %[3]d to %d are gone from Kafka; "+
			"start at -2 to load what is left", whose, r.Partition, start, bounds.Oldest-1)
	}
	return start, nil
}
