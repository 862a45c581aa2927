package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// handleLoss moves past offsets that Kafka no longer has, if that is allowed. The cause wraps lost.
func (a *attempt) handleLoss(ctx context.Context, cause error, lost *source.LostError) error {
	if !a.pipeline.ContinueOnDataLoss {
		return fmt.Errorf("%w; to go on, set an offset with microbatch --update --offset, or allow it with --on-data-loss continue", cause)
	}
	i := slices.Index(a.keys(), lost.Partition)
	p := schema.Placement{Position: a.partitions[i].position, Lost: true, Truncated: lost.Cause == source.Truncated}
	p.Next, p.TopicID, p.LeaderEpoch, p.ClusterID = lost.Resume, lost.TopicID, -1, ""
	event := schema.Event{Level: slog.LevelError, Message: fmt.Sprintf("%s; going on at offset %d", cause, lost.Resume), Code: fault.OffsetsSkipped}
	err := a.status.commitWithEvent(ctx, a.stop, event, func(ctx context.Context, tx pgx.Tx) error {
		return a.db.schema.Place(ctx, tx, a.pipeline.Microbatch, []schema.Placement{p})
	})
	if lost.Cause != source.Expired && a.isBounded() {
		a.microbatch.run.goal = nil // its offsets were those of a log that is gone
	}
	return cmp.Or(err, errReplan)
}

// otherClusterError is the loss of a position that belongs to another cluster.
type otherClusterError struct{ *source.LostError }

func (e otherClusterError) Unwrap() error { return e.LostError }

func (e otherClusterError) Error() string {
	return fmt.Sprintf("partition %s: the hosts are of another Kafka cluster than the one that was read up to offset %d", e.Partition, e.From)
}

// checkCluster notices another cluster even where topics have no ids.
func (a *attempt) checkCluster(found *pipeline.Metadata) error {
	for _, p := range a.partitions {
		if found.ClusterID != "" && p.position.ClusterID != found.ClusterID {
			return kafkaError{fault.OffsetsLost.Wrap(otherClusterError{&source.LostError{
				Partition: p.key, Cause: source.Recreated, From: p.position.Next, To: p.position.Next - 1,
				Resume: found.Bounds[p.key].Oldest, TopicID: found.Topics[p.key.Topic].ID,
			}})}
		}
	}
	return nil
}

// reportDeletedTopics reports the topics that a pattern has taken up and Kafka no longer lists.
func (a *attempt) reportDeletedTopics(ctx context.Context, found *pipeline.Metadata, stored []schema.Position) {
	deleted := map[string][]string{}
	for _, p := range stored {
		if _, listed := found.Topics[p.Topic]; !listed && p.End >= 0 && a.pipeline.Input.Matches(p.Topic) {
			deleted[p.Topic] = append(deleted[p.Topic], fmt.Sprintf("%s|%d at %d", p.Topic, p.Partition, p.Next))
		}
	}
	for _, topic := range slices.Sorted(maps.Keys(deleted)) {
		a.status.warnOnce(ctx, fault.TopicDeleted, fmt.Sprintf("topic %s has been deleted, or may no longer be read; any messages from these offsets on were not loaded: %s",
			topic, strings.Join(deleted[topic], ", ")))
	}
}

func (a *attempt) checkOffsets(ctx context.Context, plan *loader.Plan) error {
	positions := make([]schema.Position, len(a.partitions))
	for i, p := range a.partitions {
		positions[i] = p.position
	}
	return a.db.inSlot(ctx, a.stop, func(ctx context.Context, tx pgx.Tx) error {
		return a.pipeline.CheckOffsets(ctx, tx, plan, a.cluster, positions)
	})
}
