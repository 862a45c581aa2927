package scheduler

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// placeNew stores a position for each partition that lacks a real one, and then
// has the session begin again from what is stored.
func (s *session) placeNew(ctx context.Context, found *survey, known map[source.Partition]schema.Position) error {
	starts := &startFinder{session: s, found: found, groups: map[string]map[source.Partition]int64{}}
	var placed []schema.Position
	for _, key := range found.partitions {
		before, isKnown := known[key]
		position := before
		_, topicReset := s.TopicStarts[key.Topic]
		if !isKnown || before.Next < 0 || topicReset {
			position = schema.Position{Topic: key.Topic, Partition: key.Number, Next: before.Next, LeaderEpoch: -1, Version: before.Version}
			position.End = found.bounds[key].End
		}
		if !isKnown {
			position.Next = s.TopicStarts[key.Topic]
		}
		if !isKnown && !topicReset || position.Next < 0 {
			var err error
			if position.Next, err = starts.find(key, position.Next); err != nil {
				return kafkaError{err}
			}
		}
		if position.TopicID == [16]byte{} {
			position.TopicID = found.topics[key.Topic].ID
		}
		if position != before {
			placed = append(placed, position)
		}
	}
	if len(placed) == 0 && s.Started {
		return nil
	}
	err := s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error { return s.Schema.Place(ctx, tx, s.Microbatch, placed) })
	if err != nil {
		return err
	}
	return errReplan
}

// startFinder looks up first offsets, asking Kafka each question once.
type startFinder struct {
	*session
	found  *survey
	atTime map[source.Partition]int64
	groups map[string]map[source.Partition]int64
	// onlyLooks is true if no scheduler runs the session.
	onlyLooks bool
}

// find resolves a stored stand-in for an offset or, if there is none, the microbatch's start.
func (f *startFinder) find(key source.Partition, standIn int64) (offset int64, err error) {
	bounds := f.found.bounds[key]
	kind, group, _ := strings.Cut(f.StartFrom, ":")
	switch {
	case standIn == schema.Earliest:
		return bounds.Oldest, nil
	case standIn == schema.GroupOffset:
		offset, has, err := f.inGroup(f.Group, key)
		if !has {
			offset = f.first(bounds)
		}
		return offset, err
	case standIn == schema.Latest || strings.EqualFold(kind, "latest"):
		return bounds.End, nil
	case f.StartTime != nil:
		if f.atTime == nil {
			f.atTime, err = f.cluster.OffsetsAt(f.stop, f.found.partitions, *f.StartTime)
		}
		return f.atTime[key], err
	case strings.EqualFold(kind, "group"):
		offset, has, err := f.inGroup(group, key)
		if err == nil && !has {
			// Either guess could be wrong: the oldest would load twice, the end would lose messages.
			err = fmt.Errorf("group %s has no offset for %s; set one with microbatch --update --offset N --partition %d", group, key, key.Number)
		}
		return offset, err
	case f.StartFrom == "":
		return f.first(bounds), nil
	default:
		return bounds.Oldest, nil
	}
}

// first is the start of a partition for which nobody has chosen one.
func (f *startFinder) first(bounds source.Bounds) int64 {
	offset := f.cluster.FirstOffset(bounds)
	if offset != bounds.Oldest && !f.onlyLooks {
		f.warnOnce(f.stop, "auto.offset.reset is latest, so the messages already in Kafka are passed over; "+
			"to load them, use microbatch --update --offset -2")
	}
	return offset
}

func (f *startFinder) inGroup(group string, key source.Partition) (offset int64, has bool, err error) {
	if _, asked := f.groups[group]; !asked && group != "" {
		f.groups[group], err = f.cluster.GroupOffsets(f.stop, group, f.found.partitions)
	}
	offset, has = f.groups[group][key]
	return offset, has, err
}
