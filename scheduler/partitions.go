package scheduler

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// partition is one that a session loads.
type partition struct {
	source.Partition
	// position is the stored one. Once lanes run, only the partition's lane touches it.
	position schema.Position
	// end is where the session stops reading.
	end int64
	// others is true if another instance loads it.
	others bool

	// next follows position.Reached, and logEnd the stored end, for the watcher.
	next   atomic.Int64
	logEnd int64
	// emptyUntil is the end of the empty tail that the position has come to, or else -1.
	emptyUntil atomic.Int64
}

func (p *partition) toRead() source.Range {
	return source.Range{
		Partition: p.Partition, Start: p.position.Next, End: p.end,
		TopicID: p.position.TopicID, LeaderEpoch: p.position.LeaderEpoch, EpochKnown: true,
	}
}

func (p *partition) backlog() int64 {
	return max(0, min(p.end, p.logEnd)-p.next.Load())
}

func (p *partition) behind() bool {
	return p.backlog() > 0
}

// unfinished is true until a bounded session has come to its end, which may lie behind an open transaction.
func (p *partition) unfinished() bool {
	return p.next.Load() < p.end
}

// endsEmptyAt is true if only an empty tail lies before an end, which is then no lag.
func (p *partition) endsEmptyAt(end int64) bool {
	return end == p.emptyUntil.Load()
}

// positions are a microbatch's stored ones.
type positions map[source.Partition]schema.Position

func byPartition(stored []schema.Position) positions {
	all := positions{}
	for _, p := range stored {
		all[keyOf(p)] = p
	}
	return all
}

func keyOf(p schema.Position) source.Partition {
	return source.Partition{Topic: p.Topic, Number: p.Partition}
}

func (s *session) keys() []source.Partition {
	keys := make([]source.Partition, len(s.partitions))
	for i, p := range s.partitions {
		keys[i] = p.Partition
	}
	return keys
}

// own returns the partitions that this instance loads.
func (s *session) own() []*partition {
	return slices.DeleteFunc(slices.Clone(s.partitions), func(p *partition) bool { return p.others })
}

// locate finds the session's partitions, and where each starts and ends.
func (s *session) locate(ctx context.Context, stored []schema.Position) error {
	found, err := s.surveyOwn(s.stop, true)
	if err != nil {
		return err
	}
	ends, err := s.findEnds(found)
	if err != nil {
		return kafkaError{err}
	}
	s.reportDeletedTopics(ctx, found, stored)
	known := byPartition(stored)
	if err := s.placeNew(ctx, found, stored); err != nil {
		return err
	}

	ranges := make([]source.Range, len(found.Partitions))
	for i, key := range found.Partitions {
		p := &partition{Partition: key, position: known[key], end: ends[key], logEnd: known[key].End}
		p.next.Store(p.position.Reached)
		if p.emptyUntil.Store(-1); p.position.Reached > p.position.Next {
			p.emptyUntil.Store(p.position.Reached)
		}
		s.partitions, ranges[i] = append(s.partitions, p), p.toRead()
	}
	if err := s.checkCluster(found); err != nil {
		return err
	}
	if err := s.noteEnds(ctx, s.stop, found); err != nil {
		return err
	}
	if err := s.cluster.Check(s.stop, ranges); err != nil {
		return kafkaError{err}
	}
	return nil
}

func (s *session) findEnds(found *pipeline.Metadata) (map[source.Partition]int64, error) {
	if !s.bounded() {
		s.goal = nil
	} else if s.goal == nil {
		s.goal = found.Bounds
	}
	return s.Ends(s.stop, s.cluster, found.Partitions, s.goal, s.began)
}

// noteEnds stores the ends that have moved.
func (s *session) noteEnds(ctx, stop context.Context, found *pipeline.Metadata) error {
	var moved []schema.Position
	for _, p := range s.partitions {
		if bounds, ok := found.Bounds[p.Partition]; ok && bounds.End != p.logEnd && !p.endsEmptyAt(bounds.End) {
			p.logEnd = bounds.End
			moved = append(moved, schema.Position{Topic: p.Topic, Partition: p.Number, End: bounds.End})
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return s.inTurn(ctx, stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		return s.Microbatch.Schema.NoteEnds(ctx, tx, s.ID, moved)
	})
}

// lookAround asks Kafka again while the lanes run.
func (s *session) lookAround(ctx, stop context.Context) error {
	// Lanes that have caught up learn of new messages at once, and store the ends themselves.
	found, err := s.surveyOwn(stop, s.busy.Load() > 0 || s.failure.Load() != nil)
	if err != nil {
		return err
	}
	if err := s.noteEnds(ctx, stop, found); err != nil {
		return err
	}
	same := slices.EqualFunc(found.Partitions, s.partitions, func(key source.Partition, p *partition) bool { return key == p.Partition })
	if !same && !s.bounded() || s.lanesWanted() > len(s.lanes) {
		return errReplan
	}
	return nil
}

func byBacklog(a, b *partition) int {
	return cmp.Compare(b.backlog(), a.backlog())
}
