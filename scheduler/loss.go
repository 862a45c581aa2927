package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// passLoss moves past offsets that Kafka no longer has. The cause wraps lost.
func (s *session) passLoss(ctx context.Context, cause error, lost *source.LostError) error {
	i := slices.IndexFunc(s.partitions, func(p *partition) bool { return p.Partition == lost.Partition })
	p := schema.Placement{Position: s.partitions[i].position, Lost: true, Reused: lost.Cause != source.Expired}
	p.Next, p.TopicID, p.LeaderEpoch, p.ClusterID = lost.Resume, lost.TopicID, -1, ""
	if _, moved := errors.AsType[otherClusterError](cause); !moved {
		cause = lost
	}
	err := s.onRecord(ctx, slog.LevelError, fmt.Sprintf("%s; going on at offset %d", cause, lost.Resume), func(ctx context.Context, tx pgx.Tx) error {
		return s.Microbatch.Schema.Place(ctx, tx, s.Microbatch, []schema.Placement{p})
	})
	if err != nil {
		return err
	}
	if p.Reused {
		s.goal = nil // its offsets were those of a log that is gone
	}
	return errReplan
}

// otherClusterError is the loss of a position that belongs to another cluster.
type otherClusterError struct{ *source.LostError }

func (e otherClusterError) Unwrap() error { return e.LostError }

func (e otherClusterError) Error() string {
	return fmt.Sprintf("partition %s: the hosts are of another Kafka cluster than the one that was read up to offset %d", e.Partition, e.From)
}

// checkCluster notices another cluster even where topics have no ids.
func (s *session) checkCluster(found *pipeline.Metadata) error {
	for _, p := range s.partitions {
		if found.ClusterID != "" && p.position.ClusterID != found.ClusterID {
			return kafkaError{otherClusterError{&source.LostError{
				Partition: p.Partition, Cause: source.Recreated, From: p.position.Next, To: p.position.Next - 1,
				Resume: found.Bounds[p.Partition].Oldest, TopicID: found.Topics[p.Topic].ID,
			}}}
		}
	}
	return nil
}

// reportDeletedTopics tells of the topics that a pattern has taken up and Kafka no longer lists.
func (s *session) reportDeletedTopics(ctx context.Context, found *pipeline.Metadata, stored []schema.Position) {
	deleted := map[string][]string{}
	for _, p := range stored {
		if _, listed := found.Topics[p.Topic]; !listed && p.End >= 0 && s.Input.Matches(p.Topic) {
			deleted[p.Topic] = append(deleted[p.Topic], fmt.Sprintf("%s|%d at %d", p.Topic, p.Partition, p.Next))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(deleted)) {
		s.warnOnce(ctx, fmt.Sprintf("topic %s has been deleted, or may no longer be read; any messages from these offsets on were not loaded: %s",
			topic, strings.Join(deleted[topic], ", ")))
	}
}

// checkStoredOffsets refuses a table that would compare the messages to come with
// offsets of another log, and so take them for ones that it has seen.
func (s *session) checkStoredOffsets(ctx context.Context, plan *loader.Plan) error {
	if !slices.ContainsFunc(s.partitions, func(p *partition) bool { return p.position.CheckPending }) {
		return nil
	}
	return s.inTurn(ctx, s.stop, func(ctx, _ context.Context, tx pgx.Tx) error {
		pending, err := s.Microbatch.Schema.TakePendingChecks(ctx, tx, s.ID)
		if err != nil || len(pending) == 0 {
			return err
		}
		highest, err := plan.StoredOffsets(ctx, tx)
		if err != nil || len(highest) == 0 {
			return err
		}
		// The ends come after the rows, to which another load of this log may be adding.
		ends, err := s.cluster.Watermarks(ctx, s.keys())
		if err != nil {
			return kafkaError{err}
		}
		for _, stored := range highest {
			if isOfAnotherLog(stored, pending, ends) {
				return fmt.Errorf("table %s holds kafka_offset %d from another cluster or an earlier log of the topic, and its key or version "+
					"would compare new messages with that; empty the table, subtract %d from every kafka_offset in it, or use another key or --version-column",
					s.Spec.Table, stored.Offset, 1+slices.MaxFunc(highest, byOffset).Offset)
			}
		}
		return nil
	})
}

func byOffset(a, b sink.StoredOffset) int { return cmp.Compare(a.Offset, b.Offset) }

// isOfAnotherLog is true of an offset that its log will give again, or has not yet given.
func isOfAnotherLog(stored sink.StoredOffset, pending []schema.Placement, ends map[source.Partition]int64) bool {
	covers := func(p source.Partition) bool {
		return (stored.Topic == nil || *stored.Topic == p.Topic) && (stored.Partition == nil || *stored.Partition == p.Number)
	}
	pastEveryEnd := true
	for key, end := range ends {
		pastEveryEnd = pastEveryEnd && (!covers(key) || stored.Offset >= end)
	}
	return slices.ContainsFunc(pending, func(p schema.Placement) bool {
		_, isRead := ends[keyOf(p.Position)]
		return isRead && covers(keyOf(p.Position)) && (pastEveryEnd || p.Reused && stored.Offset >= p.Next)
	})
}
