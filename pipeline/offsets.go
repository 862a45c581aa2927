package pipeline

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// CheckOffsets refuses a table that would compare the messages to come with offsets of another
// log, and so skip them as seen. Once tx has committed, it does not read the table again for these topics.
func (p *Pipeline) CheckOffsets(ctx context.Context, tx pgx.Tx, plan *loader.Plan, cluster *source.Cluster, positions []schema.Position) error {
	comparison := plan.OffsetComparison()
	if err := p.checkKeyIsWhole(plan, comparison, positions); err != nil {
		return err
	}
	var topics, ids []string
	for _, position := range positions {
		if position.Partition == 0 {
			topics, ids = append(topics, position.Topic), append(ids, logID(position))
		}
	}
	added, logs, err := p.Schema.AddTargetLogs(ctx, tx, p.Microbatch, topics, ids)
	if err != nil || comparison == nil || len(added) == 0 {
		return err
	}
	otherLogs := slices.DeleteFunc(logs, func(log schema.TargetLog) bool { return slices.Contains(ids, log.ID) })

	// After another log, any offset that is still to come collides. Otherwise only
	// an offset past the log's end shows that the table was filled from elsewhere.
	var keys []source.Partition
	var names []string
	var numbers []int32
	var from []int64
	var reused []bool
	for _, position := range positions {
		if !slices.Contains(added, position.Topic) {
			continue
		}
		follows := slices.ContainsFunc(otherLogs, func(log schema.TargetLog) bool { return p.collides(comparison, log, position.Topic) })
		switch {
		case follows:
			from = append(from, position.Next)
		case comparison.OnlyPosition:
			from = append(from, position.End)
		default:
			continue
		}
		keys, reused = append(keys, PartitionOf(position)), append(reused, follows)
		names, numbers = append(names, position.Topic), append(numbers, position.Partition)
	}
	if len(keys) == 0 {
		return nil
	}
	highest, err := comparison.Highest(ctx, tx, names, numbers, from)
	if err != nil {
		return err
	}
	// The ends come after the rows, to which another load of this log may be adding.
	ends, err := cluster.Watermarks(ctx, keys)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if highest[i] >= ends[key] || reused[i] && highest[i] >= 0 {
			return p.offsetsReusedError(comparison, slices.Max(highest))
		}
	}
	return nil
}

// logID tells a topic from any other, even one of its name.
func logID(p schema.Position) string {
	if p.TopicID == [16]byte{} {
		return p.ClusterID + "/" + p.Topic
	}
	return uuid.UUID(p.TopicID).String()
}

// collides reports whether a topic's offsets would be compared with those of a log that the
// pipeline does not read. With more than the position to go by, the table is trusted to keep
// the rows of different pipelines apart.
func (p *Pipeline) collides(c *sink.OffsetComparison, log schema.TargetLog, topic string) bool {
	if c.Topic != "" && log.Topic != topic {
		return false
	}
	return c.OnlyPosition || log.Microbatch == p.ID || log.Dropped && log.Topic == topic
}

func (p *Pipeline) offsetsReusedError(c *sink.OffsetComparison, highest int64) error {
	if c.Offset == "" {
		return fault.OffsetsReused.Wrap(fmt.Errorf("the key or version of table %s is made from kafka_offset, and its rows came from another cluster or topic, "+
			"so new messages could be skipped; empty the table or, once they cannot collide, delete its rows in %s.stream_target_logs", p.Spec.Table, p.Schema))
	}
	return fault.OffsetsReused.Wrap(fmt.Errorf("table %s holds kafka_offset %d from another cluster or topic, and its key or version would compare new messages "+
		"with that; subtract %d from every %s in it, or use another key or --version-column", p.Spec.Table, highest, highest+1, c.Offset))
}

// checkKeyIsWhole refuses a key under which the messages of two partitions would be mistaken for each other.
func (p *Pipeline) checkKeyIsWhole(plan *loader.Plan, c *sink.OffsetComparison, positions []schema.Position) error {
	if c == nil || !c.OnlyPosition || !plan.Keyed {
		return nil
	}
	for _, position := range positions {
		lacking := ""
		if c.Partition == "" && position.Partition > 0 {
			lacking = "kafka_partition"
		} else if c.Topic == "" && position.Topic != positions[0].Topic {
			lacking = "kafka_topic"
		}
		if lacking != "" {
			return fault.OffsetsReused.Wrap(fmt.Errorf("the key of table %s lacks %s, so messages with the same offset would replace each other; add that column to it",
				p.Spec.Table, lacking))
		}
	}
	return nil
}
