package pipeline

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// PlaceNew returns a real position for each partition that lacks one, and stores nothing.
// SkipsBacklog is true if auto.offset.reset made one of them skip messages.
func (p *Pipeline) PlaceNew(ctx context.Context, cluster *source.Cluster, found *Metadata, stored []schema.Position,
) (placed []schema.Placement, skipsBacklog bool, _ error) {
	f := newStartFinder(p, cluster, found, stored)
	for _, key := range found.Partitions {
		position, err := f.place(ctx, key)
		if err != nil {
			return nil, false, err
		}
		if position.Position != f.stored[key] {
			placed = append(placed, position)
		}
	}
	return placed, f.skipsBacklog, nil
}

// startFinder works out where partitions begin. It asks Kafka each question once, and stores nothing.
type startFinder struct {
	pipeline *Pipeline
	cluster  *source.Cluster
	found    *Metadata
	stored   map[source.Partition]schema.Position
	// now, unless zero, is a moment whose ends are those in found.
	now time.Time

	// counted is how many partitions each topic is known to have had.
	counted map[string]int32
	// firstReset is when each topic's oldest pending reset was made.
	firstReset map[string]time.Time
	atTime     map[int64]map[source.Partition]int64
	groups     map[string]map[source.Partition]int64

	// skipsBacklog is set once auto.offset.reset has skipped messages.
	skipsBacklog bool
}

func newStartFinder(p *Pipeline, cluster *source.Cluster, found *Metadata, stored []schema.Position) *startFinder {
	f := &startFinder{
		pipeline: p, cluster: cluster, found: found, stored: map[source.Partition]schema.Position{}, counted: map[string]int32{}, firstReset: map[string]time.Time{},
		atTime: map[int64]map[source.Partition]int64{}, groups: map[string]map[source.Partition]int64{},
	}
	for _, p := range stored {
		key := PartitionOf(p)
		f.stored[key] = p
		if p.End >= 0 {
			f.counted[key.Topic] = max(f.counted[key.Topic], key.Number+1)
		}
		if first, known := f.firstReset[key.Topic]; p.ResetAt != nil && (!known || p.ResetAt.Before(first)) {
			f.firstReset[key.Topic] = *p.ResetAt
		}
	}
	return f
}

// place returns a partition's position, with a real offset and the ids of its topic and cluster.
func (f *startFinder) place(ctx context.Context, key source.Partition) (p schema.Placement, err error) {
	stored, isStored := f.stored[key]
	topicID := f.found.Topics[key.Topic].ID
	if p.Position = stored; !isStored || stored.ResetAt != nil || stored.Next < 0 {
		p.Position = schema.Position{Topic: key.Topic, Partition: key.Number, LeaderEpoch: -1, Version: stored.Version, End: f.found.Bounds[key].End}
		p.Next, err = f.resolve(ctx, key, f.startOf(key))
		p.Reached = p.Next
	}
	if p.TopicID == [16]byte{} {
		p.TopicID = topicID
	}
	if p.ClusterID == "" || topicID != [16]byte{} && p.TopicID == topicID {
		p.ClusterID = f.found.ClusterID
	}
	return p, err
}

// start is an offset, or one of the stand-ins of [schema.Position].
type start struct {
	offset int64
	// chosenAt is the moment whose end [schema.Latest] stands for.
	chosenAt time.Time
}

// configuredStart stands for the microbatch's own start.
const configuredStart = -4

func (f *startFinder) startOf(key source.Partition) start {
	p := f.pipeline
	if stored, isStored := f.stored[key]; isStored && stored.ResetAt != nil {
		return start{stored.Next, *stored.ResetAt}
	} else if isStored {
		return start{stored.Next, p.StartSetAt}
	}
	if offset, isReset := p.TopicStarts[key.Topic]; isReset {
		if at, known := f.firstReset[key.Topic]; known {
			return start{offset, at}
		}
		return start{offset, p.StartSetAt}
	}

	// All that a new partition ever held is due, so it is a loss if it no longer begins at 0.
	count := f.counted[key.Topic]
	switch {
	case count > 0 && key.Number >= count, count == 0 && f.followed(key.Topic):
		return start{offset: 0}
	case strings.EqualFold(p.StartFrom, "latest"):
		return start{schema.Latest, p.StartSetAt}
	default:
		return start{configuredStart, p.StartSetAt}
	}
}

func (f *startFinder) resolve(ctx context.Context, key source.Partition, s start) (int64, error) {
	kind, group, _ := strings.Cut(f.pipeline.StartFrom, ":")
	switch {
	case s.offset >= 0:
		return s.offset, nil
	case s.offset == schema.Earliest:
		return f.found.Bounds[key].Oldest, nil
	case s.offset == schema.Latest:
		return f.endAt(ctx, key, s.chosenAt)
	case s.offset == schema.GroupOffset:
		if offset, has, err := f.inGroup(ctx, f.pipeline.Group, key); has || err != nil {
			return offset, err
		}
		return f.byAutoOffsetReset(ctx, key, s.chosenAt)
	case f.pipeline.StartTime != nil:
		return f.offsetAt(ctx, key, *f.pipeline.StartTime)
	case strings.EqualFold(kind, "group"):
		offset, has, err := f.inGroup(ctx, group, key)
		if err == nil && !has && f.found.Bounds[key].HighWatermark > 0 { // else it has never had a message, and begins at 0
			// Either guess could be wrong: the oldest would load twice, the end would lose messages.
			err = fmt.Errorf("group %s has no offset for %s; set one with microbatch --update --offset N --partition %d", group, key, key.Number)
		}
		return offset, err
	case f.pipeline.StartFrom == "":
		return f.byAutoOffsetReset(ctx, key, s.chosenAt)
	default:
		return f.found.Bounds[key].Oldest, nil
	}
}

// byAutoOffsetReset is the start of a partition for which nobody has chosen one.
func (f *startFinder) byAutoOffsetReset(ctx context.Context, key source.Partition, at time.Time) (offset int64, err error) {
	bounds := f.found.Bounds[key]
	if since := f.cluster.FirstTime(at); !since.IsZero() {
		offset, err = f.offsetAt(ctx, key, since)
	} else if offset = bounds.Oldest; f.cluster.FirstOffset(bounds) != bounds.Oldest {
		offset, err = f.endAt(ctx, key, at)
	}
	f.skipsBacklog = f.skipsBacklog || offset > bounds.Oldest
	return offset, err
}

// endAt is where a partition ended at a moment. Going by the messages' times gives
// the same answer however late it is asked, as it is again after a failover.
func (f *startFinder) endAt(ctx context.Context, key source.Partition, at time.Time) (int64, error) {
	if at.Equal(f.now) {
		return f.found.Bounds[key].HighWatermark, nil
	}
	offset, err := f.offsetAt(ctx, key, at)
	if err != nil {
		return 0, err
	}
	return offset, f.checkTimestamps(ctx, key, offset, at)
}

const (
	// clockTolerance is how far producers' clocks may be off before their timestamps are in doubt.
	clockTolerance = time.Minute
	// timestampsChecked is how many offsets after a start are looked at.
	timestampsChecked = 10_000
)

// checkTimestamps fails unless the messages from an offset on look as if they were produced after a moment.
func (f *startFinder) checkTimestamps(ctx context.Context, key source.Partition, offset int64, at time.Time) error {
	end := min(offset+timestampsChecked, f.found.Bounds[key].End)
	if offset >= end {
		return nil
	}
	reader := f.cluster.Read([]source.Range{{Partition: key, Start: offset, End: end}}, source.Options{})
	defer reader.Close()
	for {
		run, err := reader.Next(ctx)
		if loader.Ended(err) {
			return nil
		} else if err != nil {
			return err
		}
		earliest, latest := at.Add(-clockTolerance).UnixMilli(), time.Now().Add(clockTolerance).UnixMilli()
		inDoubt := slices.ContainsFunc(run.Messages, func(m record.Message) bool { return m.Timestamp < earliest || m.Timestamp > latest })
		if run.Release(); inDoubt {
			return fmt.Errorf("partition %s: its messages' timestamps do not show where it ended at %s, when latest was chosen; "+
				"start at its present end with microbatch --update --offset -1, or give an offset", key, at.UTC().Format(time.RFC3339))
		}
	}
}

func (f *startFinder) offsetAt(ctx context.Context, key source.Partition, at time.Time) (_ int64, err error) {
	if _, asked := f.atTime[at.UnixMicro()]; !asked {
		f.atTime[at.UnixMicro()], err = f.cluster.OffsetsAt(ctx, f.found.Partitions, at)
	}
	return f.atTime[at.UnixMicro()][key], err
}

func (f *startFinder) inGroup(ctx context.Context, group string, key source.Partition) (offset int64, has bool, err error) {
	if _, asked := f.groups[group]; !asked && group != "" {
		f.groups[group], err = f.cluster.GroupOffsets(ctx, group, f.found.Partitions)
	}
	offset, has = f.groups[group][key]
	return offset, has, err
}

// followed reports whether a topic would have been taken up before, had it existed.
func (f *startFinder) followed(topic string) bool {
	return slices.ContainsFunc(f.pipeline.FollowedPatterns, func(text string) bool {
		pattern, err := CompilePattern(text)
		return err == nil && pattern.MatchString(topic)
	})
}
