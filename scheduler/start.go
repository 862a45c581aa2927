package scheduler

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// placeNew stores a position for each partition that lacks a real one, and then
// has the session begin again from what is stored.
func (s *session) placeNew(ctx context.Context, found *survey, stored positions) error {
	starts := newStartFinder(s.job, s.cluster, found, stored)
	placed, err := starts.placeAll(s.stop)
	if err != nil {
		return kafkaError{err}
	}
	if starts.skipsBacklog {
		s.warnOnce(ctx, "auto.offset.reset is latest, so the messages that were in Kafka at set-up are passed over; "+
			"to load them, use microbatch --update --offset -2")
	}
	var newPatterns []string
	for _, src := range s.Sources {
		if src.Pattern != "" && !slices.Contains(s.FollowedPatterns, src.Pattern) {
			newPatterns = append(newPatterns, src.Pattern)
		}
	}
	if len(placed) == 0 && len(newPatterns) == 0 && s.Started {
		return nil
	}
	err = s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		if err := s.Schema.Place(ctx, tx, s.Microbatch, placed); err != nil {
			return err
		}
		return s.Schema.NoteStart(ctx, tx, s.ID, newPatterns)
	})
	if err != nil {
		return err
	}
	return errReplan
}

// startFinder works out where partitions begin. It asks Kafka each question once, and stores nothing.
type startFinder struct {
	job     *job
	cluster *source.Cluster
	found   *survey
	stored  positions
	// now, unless zero, is a moment whose ends are those in found.
	now time.Time

	// counted is how many partitions each topic is known to have had.
	counted map[string]int32
	// firstReset is when each topic's oldest pending reset was made.
	firstReset map[string]time.Time
	atTime     map[int64]map[source.Partition]int64
	groups     map[string]map[source.Partition]int64

	// skipsBacklog is set once auto.offset.reset has passed over messages.
	skipsBacklog bool
}

func newStartFinder(j *job, cluster *source.Cluster, found *survey, stored positions) *startFinder {
	f := &startFinder{
		job: j, cluster: cluster, found: found, stored: stored, counted: map[string]int32{}, firstReset: map[string]time.Time{},
		atTime: map[int64]map[source.Partition]int64{}, groups: map[string]map[source.Partition]int64{},
	}
	for key, p := range stored {
		if p.End >= 0 {
			f.counted[key.Topic] = max(f.counted[key.Topic], key.Number+1)
		}
		if first, known := f.firstReset[key.Topic]; p.ResetAt != nil && (!known || p.ResetAt.Before(first)) {
			f.firstReset[key.Topic] = *p.ResetAt
		}
	}
	return f
}

// placeAll returns the positions that differ from the stored ones.
func (f *startFinder) placeAll(ctx context.Context) (placed []schema.Placement, _ error) {
	for _, key := range f.found.partitions {
		p, err := f.place(ctx, key)
		if err != nil {
			return nil, err
		}
		if p.Position != f.stored[key] {
			placed = append(placed, p)
		}
	}
	return placed, nil
}

// place returns a partition's position, with a real offset and the ids of its topic and cluster.
func (f *startFinder) place(ctx context.Context, key source.Partition) (p schema.Placement, err error) {
	stored, isStored := f.stored[key]
	topicID := f.found.topics[key.Topic].ID
	if p.Position = stored; !isStored || stored.ResetAt != nil || stored.Next < 0 {
		p.Position = schema.Position{Topic: key.Topic, Partition: key.Number, LeaderEpoch: -1, Version: stored.Version, End: f.found.bounds[key].End}
		p.Reused = stored.ClusterID != "" && stored.ClusterID != f.found.clusterID
		p.Next, err = f.resolve(ctx, key, f.startOf(key))
		p.Reached = p.Next
	}
	if p.TopicID == [16]byte{} {
		p.TopicID = topicID
	}
	if p.ClusterID == "" || topicID != [16]byte{} && p.TopicID == topicID {
		p.ClusterID = f.found.clusterID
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
	j := f.job
	if stored, isStored := f.stored[key]; isStored && stored.ResetAt != nil {
		return start{stored.Next, *stored.ResetAt}
	} else if isStored {
		return start{stored.Next, j.StartSetAt}
	}
	if offset, isReset := j.TopicStarts[key.Topic]; isReset {
		if at, known := f.firstReset[key.Topic]; known {
			return start{offset, at}
		}
		return start{offset, j.StartSetAt}
	}

	// All that a new partition ever held is due, so it is a loss if it no longer begins at 0.
	count := f.counted[key.Topic]
	switch {
	case count > 0 && key.Number >= count, count == 0 && j.followed(key.Topic):
		return start{offset: 0}
	case strings.EqualFold(j.StartFrom, "latest"):
		return start{schema.Latest, j.StartSetAt}
	default:
		return start{configuredStart, j.StartSetAt}
	}
}

func (f *startFinder) resolve(ctx context.Context, key source.Partition, s start) (int64, error) {
	kind, group, _ := strings.Cut(f.job.StartFrom, ":")
	switch {
	case s.offset >= 0:
		return s.offset, nil
	case s.offset == schema.Earliest:
		return f.found.bounds[key].Oldest, nil
	case s.offset == schema.Latest:
		return f.endAt(ctx, key, s.chosenAt)
	case s.offset == schema.GroupOffset:
		if offset, has, err := f.inGroup(ctx, f.job.Group, key); has || err != nil {
			return offset, err
		}
		return f.byAutoOffsetReset(ctx, key, s.chosenAt)
	case f.job.StartTime != nil:
		return f.offsetAt(ctx, key, *f.job.StartTime)
	case strings.EqualFold(kind, "group"):
		offset, has, err := f.inGroup(ctx, group, key)
		if err == nil && !has {
			// Either guess could be wrong: the oldest would load twice, the end would lose messages.
			err = fmt.Errorf("group %s has no offset for %s; set one with microbatch --update --offset N --partition %d", group, key, key.Number)
		}
		return offset, err
	case f.job.StartFrom == "":
		return f.byAutoOffsetReset(ctx, key, s.chosenAt)
	default:
		return f.found.bounds[key].Oldest, nil
	}
}

// byAutoOffsetReset is the start of a partition for which nobody has chosen one.
func (f *startFinder) byAutoOffsetReset(ctx context.Context, key source.Partition, at time.Time) (int64, error) {
	bounds := f.found.bounds[key]
	if f.cluster.FirstOffset(bounds) == bounds.Oldest {
		return bounds.Oldest, nil
	}
	offset, err := f.endAt(ctx, key, at)
	f.skipsBacklog = f.skipsBacklog || offset > bounds.Oldest
	return offset, err
}

// endAt is where a partition ended at a moment. Going by the messages' times gives
// the same answer however late it is asked, as it is again after a failover.
func (f *startFinder) endAt(ctx context.Context, key source.Partition, at time.Time) (int64, error) {
	if at.Equal(f.now) {
		return f.found.bounds[key].HighWatermark, nil
	}
	return f.offsetAt(ctx, key, at)
}

func (f *startFinder) offsetAt(ctx context.Context, key source.Partition, at time.Time) (_ int64, err error) {
	if _, asked := f.atTime[at.UnixMicro()]; !asked {
		f.atTime[at.UnixMicro()], err = f.cluster.OffsetsAt(ctx, f.found.partitions, at)
	}
	return f.atTime[at.UnixMicro()][key], err
}

func (f *startFinder) inGroup(ctx context.Context, group string, key source.Partition) (offset int64, has bool, err error) {
	if _, asked := f.groups[group]; !asked && group != "" {
		f.groups[group], err = f.cluster.GroupOffsets(ctx, group, f.found.partitions)
	}
	offset, has = f.groups[group][key]
	return offset, has, err
}
