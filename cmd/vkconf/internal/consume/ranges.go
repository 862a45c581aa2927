package consume

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkatool"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/source"
)

// locate finds where each partition is to begin and end.
func (c *consumer) locate(ctx context.Context) error {
	topics, err := c.Cluster.Topics(ctx, c.Topic)
	if err != nil {
		return err
	}
	partitions, err := kafkatool.Partitions(topics[0], c.Partitions...)
	if err != nil {
		return err
	}
	if len(partitions) > 1 && len(c.Partitions) == 0 && (c.Start >= 0 || c.EndOffset != nil) {
		return output.Usagef("each of the %d partitions of %s has its own offsets; name one with --partition", len(partitions), c.Topic)
	}
	offsetsAt := func(at *time.Time) (map[source.Partition]int64, error) {
		if at == nil {
			return nil, nil
		}
		return c.Cluster.OffsetsAt(ctx, partitions, *at)
	}
	starts, err := offsetsAt(c.StartTime)
	if err != nil {
		return err
	}
	ends, err := offsetsAt(c.EndTime)
	if err != nil {
		return err
	}
	var stored map[source.Partition]int64
	if c.Group != "" {
		if stored, err = c.Cluster.GroupOffsets(ctx, c.Group, partitions); err != nil {
			return err
		}
	}
	bounds, err := c.Cluster.Bounds(ctx, partitions)
	if err != nil {
		return err
	}
	for _, p := range partitions {
		position := &source.Range{Partition: p, Start: c.Start, End: c.endOf(bounds[p], kafkatool.OffsetOf(ends, p)), TopicID: topics[0].ID}
		switch b := bounds[p]; {
		case c.StartTime != nil:
			position.Start = starts[p]
		case c.Start == FromEarliest, len(stored) > 0: // a partition that such a group lacks was added since it began
			position.Start = b.Oldest
		case c.Start == FromLatest:
			position.Start = b.HighWatermark
		case c.Start < b.Oldest || c.Start > b.HighWatermark:
			return fmt.Errorf("partition %s runs from offset %d to %d, so it cannot be read from %d", p, b.Oldest, b.HighWatermark, c.Start)
		}
		c.positions[p] = position
		c.noteOpenTransaction(*position, bounds[p])
	}
	return nil
}

// endOf is the last stable offset only if no end was named. A named end is waited for.
func (c *consumer) endOf(bounds source.Bounds, timed *int64) int64 {
	switch {
	case !c.StopOnEOF:
		return source.NoEnd
	case c.EndOffset == nil && timed == nil:
		return bounds.End
	}
	end := bounds.HighWatermark
	for _, named := range []*int64{c.EndOffset, timed} {
		if named != nil {
			end = min(end, *named)
		}
	}
	return end
}

func (c *consumer) noteOpenTransaction(position source.Range, b source.Bounds) {
	switch {
	case !c.StopOnEOF || max(position.Start, b.End) >= b.HighWatermark:
	case position.End > b.End:
		c.Note(fmt.Sprintf("Partition %s has an open transaction at offset %d; waiting for it to end.", position.Partition, b.End))
	case c.EndOffset == nil && c.EndTime == nil:
		c.Warn(fmt.Sprintf("partition %s ends at an open transaction, which holds back offsets %d to %d; --end-offset or --end-time waits for it",
			position.Partition, b.End, b.HighWatermark-1))
	}
}

// grow adds the partitions that the topic has gained, all of whose messages are new.
func (c *consumer) grow(ctx context.Context) (grown bool) {
	if c.StopOnEOF || len(c.Partitions) > 0 {
		return false
	}
	topics, err := c.Cluster.Topics(ctx, c.Topic)
	if err != nil {
		return false // the reader reports it
	}
	for _, p := range kafkatool.Online(topics) {
		if c.positions[p] == nil {
			c.positions[p], grown = &source.Range{Partition: p, End: source.NoEnd, TopicID: topics[0].ID}, true
		}
	}
	if grown && c.member != nil {
		c.member.client.ForceMetadataRefresh() // or the group would assign them minutes later
	}
	return grown
}

// assignment returns the partitions to read, until revoked is closed.
func (c *consumer) assignment(ctx context.Context) (partitions []source.Partition, revoked <-chan struct{}, err error) {
	partitions = slices.SortedFunc(maps.Keys(c.positions), kafkatool.ComparePartitions)
	if c.member == nil {
		return partitions, nil, nil
	}
	if err := c.commit(ctx); err != nil {
		c.Warn(err.Error())
		clear(c.uncommitted) // the partitions may be another's by now
	}
	owned, revoked, err := c.member.awaitAssignment(ctx)
	if err != nil {
		return nil, nil, err
	}
	partitions = slices.DeleteFunc(partitions, func(p source.Partition) bool { return !owned[p.Number] })
	stored, err := c.Cluster.GroupOffsets(ctx, c.Group, partitions)
	if err != nil {
		return nil, nil, err
	}
	for _, p := range partitions {
		if offset, has := stored[p]; !has {
			c.uncommitted[p] = c.positions[p].Start // or the next run would skip what comes in between
		} else if offset != c.positions[p].Start {
			c.positions[p].Start, c.positions[p].LeaderEpoch = offset, -1
		}
	}
	return partitions, revoked, nil
}

// skipLoss continues after messages that are gone, and says so. It reports whether err was of that kind.
func (c *consumer) skipLoss(err error) bool {
	lost, is := errors.AsType[*source.LostError](err)
	if is {
		c.Warn(lost.Error())
		c.lost = cmp.Or(c.lost, err)
		position := c.positions[lost.Partition]
		position.TopicID, position.LeaderEpoch = lost.TopicID, -1
		c.advance(lost.Partition, lost.Resume)
	}
	return is
}

func (c *consumer) advance(p source.Partition, next int64) {
	c.positions[p].Start, c.uncommitted[p] = next, next
}
