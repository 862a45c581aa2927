package rebuild

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/source"
)

// loadedRange is a row of stream_stints: offsets that the microbatch loaded in one unbroken run, without their end.
type loadedRange struct {
	source.Partition
	TopicID    [16]byte
	Start, End int64
	// EndedInLoss is true if Kafka then lacked the next offset.
	EndedInLoss bool
	// BeforeMove is true if the offsets are those of an earlier cluster.
	BeforeMove bool
}

// A partition whose row in stream_offsets was deleted has begun afresh, and so have its totals.
const selectRanges = `
SELECT source_name, source_partition, coalesce(s.topic_id, '00000000-0000-0000-0000-000000000000'), start_offset,
       CASE WHEN ended_by IS NULL THEN next_offset ELSE greatest(history_offset, last_offset + 1) END, ended_by = 'loss' IS TRUE, ended_by = 'move' IS TRUE
FROM stream_stints s JOIN stream_offsets USING (microbatch, source_name, source_partition)
LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $1 GROUP BY 1) AS h (id, last_offset) USING (id)
WHERE microbatch = $1 AND committed_at IS NOT NULL AND ended_by IS DISTINCT FROM 'restart' ORDER BY start_offset, id`

// readRanges returns each partition's ranges in the order of their starts.
func (r *rebuild) readRanges(ctx context.Context) (map[source.Partition][]loadedRange, error) {
	ranges := map[source.Partition][]loadedRange{}
	return ranges, r.Schema.Transact(ctx, r.DB, func(tx pgx.Tx) error {
		var one loadedRange
		rows, _ := tx.Query(ctx, selectRanges, r.config.ID)
		_, err := pgx.ForEachRow(rows, []any{&one.Topic, &one.Number, &one.TopicID, &one.Start, &one.End, &one.EndedInLoss, &one.BeforeMove}, func() error {
			ranges[one.Partition] = append(ranges[one.Partition], one)
			return nil
		})
		return err
	})
}

func (r *rebuild) lookUp(ctx context.Context) (*pipeline.Metadata, error) {
	found, err := r.pipeline.Input.Metadata(ctx, r.cluster)
	if err == nil {
		err = found.AddBounds(ctx, r.cluster)
	}
	return found, err
}

// checkTopics checks that the microbatch's offsets are those of the logs that Kafka has now and, from the start, that these are whole.
func (r *rebuild) checkTopics(ctx context.Context, f *refusal, fromStart bool) error {
	found, err := r.lookUp(ctx)
	if err != nil {
		return err
	}
	before := len(f.reasons)
	var positions []source.Range
	for _, p := range r.partitions {
		sameTopic := p.live.TopicID != [16]byte{} && p.live.TopicID == found.Topics[p.key.Topic].ID
		switch _, read := found.Bounds[p.key]; {
		case !read || !p.hasLoaded:
		case p.live.ResetAt != nil || p.live.Next < 0:
			f.add("its offsets have been set by hand; let a scheduler take them up first")
		case !sameTopic && found.ClusterID != "" && p.live.ClusterID != "" && p.live.ClusterID != found.ClusterID:
			f.add("topic %s was loaded from another Kafka cluster than the one at %s", p.key.Topic, r.config.Hosts)
		default:
			positions = append(positions, pipeline.RangeFrom(p.live, source.NoEnd))
		}
	}
	losses, err := r.cluster.Losses(ctx, positions)
	for _, lost := range losses {
		f.add("%v; the microbatch itself must get past that first", lost)
	}
	if err != nil || len(f.reasons) > before || !fromStart {
		return err
	}
	_, err = r.findStarts(ctx, found, r.partitions, f)
	return err
}

// findStarts returns where the rebuild begins in each of some partitions that Kafka still has.
func (r *rebuild) findStarts(ctx context.Context, found *pipeline.Metadata, partitions []*partition, f *refusal) (map[source.Partition]int64, error) {
	ranges, err := r.readRanges(ctx)
	if err != nil {
		return nil, err
	}
	starts, policies := map[source.Partition]int64{}, map[string]string{}
	for _, p := range partitions {
		bounds, read := found.Bounds[p.key]
		if !read && p.liveCounts.Loaded > 0 {
			f.unless(MissingMessages, "it has loaded topic %s, which it no longer reads in full, or Kafka no longer has", p.key.Topic)
		}
		if !read || !p.hasLoaded {
			continue
		}
		if _, asked := policies[p.key.Topic]; !asked {
			if policies[p.key.Topic], err = r.cleanupPolicy(ctx, p.key.Topic); err != nil {
				return nil, err
			}
		}
		policy, start := policies[p.key.Topic], firstLoaded(p, ranges[p.key], f)
		if strings.Contains(policy, "compact") && r.needsEveryMessage() {
			f.unless(MissingMessages, "topic %s is compacted, and the table keeps more than each key's last message", p.key.Topic)
		}
		// Compaction too may move the start of a log.
		if start < bounds.Oldest && policy != "compact" {
			f.unless(MissingMessages, "partition %s was loaded from offset %d, and retention has removed all before %d", p.key, start, bounds.Oldest)
		}
		starts[p.key] = min(max(start, bounds.Oldest), p.live.Next)
	}
	return starts, nil
}

// needsEveryMessage is false of an upsert, which can do with the last of each key.
func (r *rebuild) needsEveryMessage() bool { return r.write.Mode != loadspec.Upsert || r.write.History }

// cleanupPolicy is "" if the brokers do not show it. The count of messages then tells, before the swap.
func (r *rebuild) cleanupPolicy(ctx context.Context, topic string) (string, error) {
	if compacted, err := r.cluster.IsCompacted(ctx, topic); errors.Is(err, source.ErrConfigHidden) || err == nil && !compacted {
		return "", nil
	}
	configs, err := r.cluster.TopicConfigs(ctx, topic)
	return configs[topic]["cleanup.policy"].Value, err
}

// firstLoaded returns the first offset that the microbatch has loaded from a partition's present log.
func firstLoaded(p *partition, ranges []loadedRange, f *refusal) int64 {
	first, reached, afterLoss := p.live.Next, int64(-1), false
	skipped := func(until int64) {
		if reached >= 0 && until > reached && !afterLoss {
			f.unless(RestoredRows, "offsets %d to %d of partition %s were skipped by a reset, and would be loaded", reached, until-1, p.key)
		}
	}
	for _, one := range ranges {
		switch {
		case one.Start == one.End:
			continue
		case one.BeforeMove:
			f.unless(MissingMessages, "some rows came from another cluster, and its copy of topic %s may lack their messages", one.Topic)
			first = 0
			continue
		case one.TopicID != p.live.TopicID && one.TopicID != [16]byte{}:
			f.unless(MissingMessages, "some rows came from an earlier topic named %s, which was deleted or is in another cluster", one.Topic)
			continue
		case one.EndedInLoss:
			f.unless(MissingMessages, "Kafka has lost offsets of partition %s since offset %d was loaded", p.key, one.Start)
		}
		skipped(one.Start)
		first, reached, afterLoss = min(first, one.Start), max(reached, one.End), one.EndedInLoss
	}
	skipped(p.live.Next)
	return first
}

// placeNew stores where the rebuild begins in the partitions that the microbatch has loaded since it last looked.
func (r *rebuild) placeNew(ctx context.Context) error {
	unplaced := slices.DeleteFunc(slices.Clone(r.partitions), func(p *partition) bool { return p.shadow != nil || !p.hasLoaded })
	if len(unplaced) == 0 {
		return nil
	}
	found, err := r.lookUp(ctx)
	if err != nil {
		return err
	}
	f := r.newRefusal()
	starts, err := r.findStarts(ctx, found, unplaced, f)
	if err = errors.Join(err, f.err()); err != nil {
		return err
	}
	var topics []string
	var numbers []int32
	var offsets []int64
	for _, p := range unplaced {
		if start, read := starts[p.key]; read {
			p.shadow = &shadowPosition{Start: start, Next: start, LeaderEpoch: -1}
			topics, numbers, offsets = append(topics, p.key.Topic), append(numbers, p.key.Number), append(offsets, start)
		}
	}
	return r.exec(ctx, fmt.Sprintf(`INSERT INTO %s (microbatch, source_name, source_partition, start_offset, next_offset)
		SELECT $1, * FROM unnest($2::text[], $3::integer[], $4::bigint[], $4) ON CONFLICT DO NOTHING`, r.inConfig("stream_rebuild_offsets")),
		r.config.ID, topics, numbers, offsets)
}

// checkMessages finds the compaction that a topic's config did not show. The counts compare only where no offset was read twice.
func (r *rebuild) checkMessages(ctx context.Context, f *refusal) error {
	var ranges map[source.Partition][]loadedRange
	for _, p := range r.partitions {
		if p.shadow == nil || p.shadow.Messages >= p.liveCounts.Messages || !r.needsEveryMessage() {
			continue
		}
		if ranges == nil {
			var err error
			if ranges, err = r.readRanges(ctx); err != nil {
				return err
			}
		}
		reached, reread := int64(0), false
		for _, one := range ranges[p.key] {
			reached, reread = max(reached, one.End), reread || one.Start < reached
		}
		if !reread {
			f.unless(MissingMessages, "partition %s has only %d of the %d messages that were loaded from it, as after compaction",
				p.key, p.shadow.Messages, p.liveCounts.Messages)
		}
	}
	return nil
}
