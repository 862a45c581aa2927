package pipeline

import (
	"context"
	"fmt"
	"time"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// PartitionOf names a position's partition.
func PartitionOf(p schema.Position) source.Partition {
	return source.Partition{Topic: p.Topic, Number: p.Partition}
}

// RangeFrom is what to read from a position up to an end.
func RangeFrom(p schema.Position, end int64) source.Range {
	return source.Range{Partition: PartitionOf(p), Start: p.Next, End: end, TopicID: p.TopicID, LeaderEpoch: p.LeaderEpoch, EpochKnown: true}
}

// Pending returns what the pipeline, at the stored positions, has yet to load of
// the messages that are in Kafka now, as a range for each partition. It stores nothing.
func (p *Pipeline) Pending(ctx context.Context, cluster *source.Cluster, stored []schema.Position) (ranges []source.Range, _ error) {
	starts, err := p.findStarts(ctx, cluster, stored)
	if err != nil {
		return nil, err
	}
	ends, err := p.Ends(ctx, cluster, starts.found.Partitions, starts.found.Bounds, time.Now())
	if err != nil {
		return nil, err
	}
	for _, key := range starts.found.Partitions {
		placed, err := starts.place(ctx, key)
		if err != nil {
			return nil, err
		}
		end := ends[key]
		if end <= placed.Reached {
			end = min(end, placed.Next) // what lies between is empty
		}
		ranges = append(ranges, RangeFrom(placed.Position, end))
	}
	return ranges, nil
}

// PlaceLatest returns real positions for the partitions that were told at this
// moment, now, to start at their end. Left to the scheduler, that end is found
// by the messages' timestamps, which producers are free to set.
func (p *Pipeline) PlaceLatest(ctx context.Context, cluster *source.Cluster, stored []schema.Position, now time.Time) (placed []schema.Placement, _ error) {
	starts, err := p.findStarts(ctx, cluster, stored)
	if err != nil {
		return nil, err
	}
	starts.now = now
	for _, key := range starts.found.Partitions {
		if s := starts.startOf(key); s.offset == schema.Latest && s.chosenAt.Equal(now) {
			position, err := starts.place(ctx, key)
			if err != nil {
				return nil, err
			}
			placed = append(placed, position)
		}
	}
	// A stored end says that its topic's partitions have all been taken up, and that any other is new.
	perTopic := map[string]int{}
	for _, position := range placed {
		perTopic[position.Topic]++
	}
	for i, position := range placed {
		if starts.counted[position.Topic] == 0 && perTopic[position.Topic] < len(starts.found.Topics[position.Topic].Partitions) {
			placed[i].End = -1
		}
	}
	return placed, nil
}

func (p *Pipeline) findStarts(ctx context.Context, cluster *source.Cluster, stored []schema.Position) (*startFinder, error) {
	found, err := p.Input.Metadata(ctx, cluster)
	if err == nil {
		err = found.AddBounds(ctx, cluster)
	}
	if err != nil {
		return nil, fmt.Errorf("cluster %s: %w", p.Cluster, err)
	}
	return newStartFinder(p, cluster, found, stored), nil
}
