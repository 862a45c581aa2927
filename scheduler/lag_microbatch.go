package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// meteredMicrobatch is a microbatch's config, and what need be looked up only once under it.
type meteredMicrobatch struct {
	config *schema.Microbatch
	input  *pipeline.Input
	// starts are those of the partitions with no stored offset, and ends are where the end timestamp comes.
	starts, ends map[source.Partition]int64
	// isFinal is true of an end that a message has come after.
	isFinal map[source.Partition]bool

	// These belong to the round in progress.
	before   *schema.MeasuredMicrobatch
	found    *pipeline.Metadata
	measured map[source.Partition]*schema.MeasuredPartition
	failure  error
}

var errOtherLog = errors.New("its stored offset does not belong to the log that Kafka has now")

// measurePartitions adds to unread the offsets whose timestamps are wanted.
func (l *lagMeter) measurePartitions(ctx context.Context, cluster *source.Cluster, m *meteredMicrobatch, at time.Time,
	unread map[source.Offset][]*schema.MeasuredPartition,
) error {
	stored, earlier := map[source.Partition]schema.Position{}, m.earlier()
	for _, position := range m.before.Positions {
		stored[pipeline.PartitionOf(position)] = position
	}
	if err := cmp.Or(l.findStarts(ctx, cluster, m, stored, at), m.findEnds(ctx, cluster, at)); err != nil {
		return err
	}
	for _, key := range m.found.Partitions {
		bounds := m.found.Bounds[key]
		position, isStored := stored[key]
		if topic := m.found.Topics[key.Topic].ID; position.Reached > bounds.HighWatermark ||
			position.TopicID != topic && position.TopicID != [16]byte{} && topic != [16]byte{} {
			m.failure = cmp.Or(m.failure, fmt.Errorf("partition %s: %w", key, errOtherLog))
			continue
		}
		if !isStored {
			position.Reached = bounds.HighWatermark
			if start, known := m.starts[key]; known {
				position.Reached = max(start, bounds.Oldest)
			}
		}
		if end, ends := m.ends[key]; ends {
			bounds.End, bounds.HighWatermark = min(bounds.End, end), min(bounds.HighWatermark, end)
		}
		p := &schema.MeasuredPartition{Microbatch: m.before.ID, Topic: key.Topic, Partition: key.Number, Next: position.Reached, IsStored: isStored}
		if m.measured[key] = p; followUp(p, earlier[key], bounds, at) {
			offset := source.Offset{Partition: key, Offset: max(p.Next, bounds.Oldest)}
			unread[offset] = append(unread[offset], p)
		}
	}
	return nil
}

// findStarts leaves starts empty while the microbatch's start time has not come.
func (l *lagMeter) findStarts(ctx context.Context, cluster *source.Cluster, m *meteredMicrobatch, stored map[source.Partition]schema.Position, at time.Time) error {
	lacksStart := func(p source.Partition) bool {
		_, isStored := stored[p]
		_, known := m.starts[p]
		return !isStored && !known
	}
	if start := m.config.StartTime; start != nil && start.After(at) || !slices.ContainsFunc(m.found.Partitions, lacksStart) {
		return nil
	}
	config, positions, err := l.readConfig(ctx, m.before.ID) // a first start changes it, with no new revision
	if err == nil {
		m.starts, err = m.input.Starts(ctx, cluster, config, m.found, positions)
	}
	return err
}

// findEnds looks up the end timestamp once it has passed, in the partitions that have grown since the last measurement.
func (m *meteredMicrobatch) findEnds(ctx context.Context, cluster *source.Cluster, at time.Time) error {
	if m.config.EndTimestamp == nil || m.config.EndTimestamp.After(at) {
		return nil
	}
	var open []source.Partition
	for _, p := range m.found.Partitions {
		watermark := m.found.Bounds[p].HighWatermark
		if end, known := m.ends[p]; !known || !m.isFinal[p] && end < watermark {
			open = append(open, p)
		}
	}
	ends, err := cluster.OffsetsAt(ctx, open, *m.config.EndTimestamp)
	if err != nil {
		return err
	}
	for p, end := range ends {
		m.ends[p], m.isFinal[p] = end, end < m.found.Bounds[p].HighWatermark
	}
	return nil
}

func keyOf(p schema.MeasuredPartition) source.Partition {
	return source.Partition{Topic: p.Topic, Number: p.Partition}
}

// earlier returns the last measurement of each partition, with the time that a stored row leaves to stream_measurements.
func (m *meteredMicrobatch) earlier() map[source.Partition]schema.MeasuredPartition {
	earlier := map[source.Partition]schema.MeasuredPartition{}
	if m.before.Previous == nil {
		return earlier
	}
	for _, p := range m.before.Partitions {
		if p.End.Valid && p.Next >= p.End.Int64 {
			p.LoadedThrough = m.before.Previous.UTC()
		}
		earlier[keyOf(p)] = p
	}
	return earlier
}

// addChanges adds the rows that differ from the stored ones, so that a round writes nothing for an idle microbatch.
func (m *meteredMicrobatch) addChanges(changes *schema.MeasuredChanges) {
	result := schema.MeasuredMicrobatch{ID: m.before.ID}
	if m.failure != nil {
		result.Error = m.failure.Error()
		for key, p := range m.earlier() {
			if m.measured[key] == nil { // what was loaded stays loaded
				p.Stable, p.End = pgtype.Int8{}, pgtype.Int8{}
				m.measured[key] = &p
			}
		}
	}
	if m.before.Previous == nil || result.Error != m.before.Error {
		changes.Microbatches = append(changes.Microbatches, result)
	}
	for _, old := range m.before.Partitions {
		switch now := m.measured[keyOf(old)]; {
		case now == nil:
			changes.Gone = append(changes.Gone, old)
		case *now == old:
			delete(m.measured, keyOf(old))
		}
	}
	for _, p := range m.measured {
		changes.Partitions = append(changes.Partitions, *p)
	}
}
