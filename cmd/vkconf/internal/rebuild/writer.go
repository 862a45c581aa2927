package rebuild

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// writer loads some of a round's partitions, one transaction after another.
type writer struct {
	rebuild    *rebuild
	plan       *loader.Plan
	partitions map[source.Partition]*partition
	allowFlood bool
}

func (w *writer) run(ctx context.Context, share []*partition, budget *source.Budget) error {
	r := w.rebuild
	var ranges []source.Range
	for _, p := range share {
		from := p.live
		from.Next, from.LeaderEpoch = p.shadow.Next, p.shadow.LeaderEpoch
		w.partitions[p.key], ranges = p, append(ranges, pipeline.RangeFrom(from, p.live.Next))
	}
	reading := source.Options{Budget: budget, PrefetchBytes: r.pipeline.PrefetchBytes}
	if w.plan.Keyed || len(r.write.DedupeBy) > 0 { // the earliest copy of a record is the one to keep
		reading.Merge, w.plan.Merge = &source.Merge{WithinRanges: true}, loader.MergeOf(r.cluster, ranges)
	}
	reader := r.cluster.Read(ranges, reading)
	defer reader.Close()
	stream := w.plan.Start(ctx, reader)
	defer stream.Close()
	for {
		if err := stream.Wait(ctx); loader.Ended(err) {
			return nil
		} else if err != nil {
			return err
		}
		if err := w.commitBatch(ctx, stream); err != nil {
			return err
		}
	}
}

// commitBatch is the one transaction that holds rows, rejects and offsets.
func (w *writer) commitBatch(ctx context.Context, stream *loader.Stream) error {
	r := w.rebuild
	stop, cancel := context.WithTimeout(ctx, longestBatch)
	defer cancel()
	var result *loader.Result
	err := r.transact(ctx, func(tx pgx.Tx) (err error) {
		if result, err = stream.Write(ctx, tx, loader.Limits{Records: r.pipeline.BatchRecords, Stop: stop, AllowFlood: w.allowFlood}); err != nil {
			return err
		}
		return w.storeOffsets(ctx, tx, result)
	})
	if err != nil {
		return err
	}
	var passed int64
	for _, moved := range result.Partitions {
		at := w.positionOf(moved)
		passed += moved.Next - at.Next
		at.Next, at.LeaderEpoch = moved.Next, moved.LeaderEpoch
		at.Add(moved.Counts)
	}
	r.progress.advance(passed)
	return nil
}

func (w *writer) positionOf(moved *loader.Progress) *shadowPosition {
	return w.partitions[source.Partition{Topic: moved.Topic, Number: moved.Partition}].shadow
}

// storeOffsets is a compare-and-set, since a commit whose answer was lost may yet take effect.
func (w *writer) storeOffsets(ctx context.Context, tx pgx.Tx, result *loader.Result) error {
	type move struct {
		*loader.Progress
		From int64
	}
	moves := make([]move, len(result.Partitions))
	for i, moved := range result.Partitions {
		moves[i] = move{moved, w.positionOf(moved).Next}
	}
	encoded, err := json.Marshal(moves)
	if err != nil {
		return err
	}
	tag, err := tx.Exec(ctx, "UPDATE "+w.rebuild.inConfig("stream_rebuild_offsets")+` SET
		    next_offset = "Next", leader_epoch = "LeaderEpoch", messages = messages + "Messages", bytes = bytes + "Bytes", rows_loaded = rows_loaded + "Loaded",
		    rows_rejected = rows_rejected + "Rejected", rows_skipped = rows_skipped + "Skipped", values_altered = values_altered + "Altered"
		FROM json_to_recordset($2::text::json) AS move ("Topic" text, "Partition" integer, "From" bigint, "Next" bigint, "LeaderEpoch" integer,
		    "Messages" bigint, "Bytes" bigint, "Loaded" bigint, "Rejected" bigint, "Skipped" bigint, "Altered" bigint)
		WHERE (microbatch, source_name, source_partition, next_offset) = ($1, "Topic", "Partition", "From")`, w.rebuild.config.ID, string(encoded))
	if err == nil && tag.RowsAffected() != int64(len(moves)) {
		return schema.ErrStale
	}
	return err
}
