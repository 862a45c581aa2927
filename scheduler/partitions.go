package scheduler

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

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

	// next follows position.Next, and logEnd the stored end, for the watcher.
	next   atomic.Int64
	logEnd int64
}

func (p *partition) toRead() source.Range {
	return source.Range{
		Partition: p.Partition, Start: p.position.Next, End: p.end,
		TopicID: p.position.TopicID, LeaderEpoch: p.position.LeaderEpoch,
	}
}

func (p *partition) backlog() int64 {
	return max(0, min(p.end, p.logEnd)-p.next.Load())
}

func (p *partition) behind() bool {
	return p.backlog() > 0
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
		return err
	}
	known := map[source.Partition]schema.Position{}
	for _, position := range stored {
		known[source.Partition{Topic: position.Topic, Number: position.Partition}] = position
	}
	if err := s.placeNew(ctx, found, known); err != nil {
		return err
	}

	ranges := make([]source.Range, len(found.partitions))
	for i, key := range found.partitions {
		p := &partition{Partition: key, position: known[key], end: ends[key], logEnd: known[key].End}
		p.next.Store(p.position.Next)
		s.partitions, ranges[i] = append(s.partitions, p), p.toRead()
	}
	if err := s.noteEnds(ctx, s.stop, found); err != nil {
		return err
	}
	if err := s.cluster.Check(s.stop, ranges); err != nil {
		return kafkaError{err}
	}
	return nil
}

func (s *session) findEnds(found *survey) (map[source.Partition]int64, error) {
	if s.goal == nil && s.bounded() {
		s.goal = found.bounds
	}
	ends := map[source.Partition]int64{}
	for _, key := range found.partitions {
		if ends[key] = source.NoEnd; s.bounded() {
			ends[key] = s.goal[key].End
		}
	}
	if s.EndTimestamp == nil {
		return ends, nil
	}
	atEnd, err := s.cluster.OffsetsAt(s.stop, found.partitions, *s.EndTimestamp)
	if err != nil {
		return nil, kafkaError{err}
	}
	for key, offset := range atEnd {
		ends[key] = min(ends[key], offset)
	}
	return ends, nil
}

// noteEnds stores the ends that have moved.
func (s *session) noteEnds(ctx, stop context.Context, found *survey) error {
	var moved []schema.Position
	for _, p := range s.partitions {
		if bounds, ok := found.bounds[p.Partition]; ok && bounds.End != p.logEnd {
			p.logEnd = bounds.End
			moved = append(moved, schema.Position{Topic: p.Topic, Partition: p.Number, End: bounds.End})
		}
	}
	if len(moved) == 0 {
		return nil
	}
	return s.inTurn(ctx, stop, func(ctx, _ context.Context, tx pgx.Tx) error { return s.Schema.NoteEnds(ctx, tx, s.ID, moved) })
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
	same := slices.EqualFunc(found.partitions, s.partitions, func(key source.Partition, p *partition) bool { return key == p.Partition })
	if !same && !s.bounded() || s.lanesWanted() > len(s.lanes) {
		return errReplan
	}
	return nil
}

func byBacklog(a, b *partition) int {
	return cmp.Compare(b.backlog(), a.backlog())
}
