package scheduler

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// worker loads some of an attempt's partitions, one transaction after another.
type worker struct {
	attempt    *attempt
	number     int
	plan       *loader.Plan // nil for a mirror
	partitions map[source.Partition]*partition
	state      atomic.Int32
	reader     atomic.Pointer[source.Reader]
	mirror     atomic.Pointer[mirrorStream]
}

// A worker's states.
const (
	caughtUp int32 = iota
	// beforeFirstBatch has a backlog and has committed nothing yet.
	beforeFirstBatch
	// behind is writing, or has more to write.
	behind
)

// run returns nil at the end of the worker's ranges.
func (w *worker) run(ctx, stop context.Context, committer *committer) error {
	a := w.attempt
	var ranges []source.Range
	for _, p := range w.partitions {
		ranges = append(ranges, pipeline.RangeFrom(p.position, p.end))
	}
	reading := source.Options{
		Budget: a.in.budget, PrefetchBytes: a.pipeline.PrefetchBytes,
		OnEmptyTail: func(tail source.EmptyTail) { w.partitions[tail.Partition].emptyTail.Store(&tail) },
	}
	if a.pipeline.IsMirror() {
		mirror, err := w.startMirror(ctx, stop, ranges, reading)
		if err != nil {
			return err
		}
		return w.commitAll(ctx, stop, mirror, committer)
	}

	reading.Merge = w.merge(ranges)
	reader := a.cluster.Read(ranges, reading)
	defer reader.Close()
	w.reader.Store(reader)
	var input loader.Input = kafkaInput{reader}
	if len(a.pipeline.After) > 0 {
		ordered := &orderedInput{attempt: a, ctx: ctx, input: input, partitions: slices.Collect(maps.Keys(w.partitions))}
		defer ordered.close()
		input = ordered
	}
	return w.commitAll(ctx, stop, w.plan.Start(ctx, input), committer)
}

// stream is a running load, of one table or of a mirror.
type stream interface {
	Wait(ctx context.Context) error
	Write(ctx context.Context, tx pgx.Tx, limits loader.Limits) (*loader.Result, error)
	Pending() int64
	Close()
}

func (w *worker) commitAll(ctx, stop context.Context, stream stream, committer *committer) error {
	defer stream.Close()
	for {
		if err := stream.Wait(stop); loader.Ended(err) {
			w.state.Store(caughtUp)
			return nil
		} else if err != nil {
			return err
		}
		w.state.CompareAndSwap(caughtUp, behind)
		result, err := w.commitBatch(ctx, stop, stream)
		if err != nil {
			return err
		}
		w.afterCommit(ctx, result, committer)
	}
}

// commitBatch is the one transaction that holds rows, rejects, history and offsets.
func (w *worker) commitBatch(ctx, stop context.Context, stream stream) (result *loader.Result, err error) {
	a, p, size := w.attempt, w.attempt.pipeline, &w.attempt.microbatch.batchSize
	slot, release, err := a.db.slots.acquire(stop, p.Frame)
	if err != nil {
		return nil, err
	}
	defer release()

	var disconnected bool
	var rise *schema.Event
	err = a.db.transact(ctx, func(ctx context.Context, tx pgx.Tx) error {
		var positions []*schema.Position
		for _, partition := range w.partitions {
			positions = append(positions, &partition.position)
		}
		if err := p.Schema.Claim(ctx, tx, p.ID, positions); err != nil {
			return err
		}

		limits := loader.Limits{Records: size.limit(p.BatchRecords), Stop: slot, AllowFlood: p.ContinueOnRejectFlood}
		if result, err = stream.Write(ctx, tx, limits); err != nil {
			disconnected = tx.Conn().IsClosed()
			return err
		}
		if err = w.storeOffsets(ctx, tx, result); err == nil {
			rise, err = a.noteRejects(ctx, tx, result)
		}
		return err
	})
	switch {
	case err == nil:
		if size.grow(result.Records()); rise != nil {
			a.status.log(ctx, *rise)
		}
		return result, nil
	case result != nil:
		return nil, size.shrinkAfter(err, result.Records(), disconnected)
	default:
		return nil, size.shrinkAfter(err, stream.Pending(), disconnected)
	}
}

func (w *worker) storeOffsets(ctx context.Context, tx pgx.Tx, result *loader.Result) error {
	p := w.attempt.pipeline
	moves := make([]schema.Move, len(result.Partitions))
	for i, done := range result.Partitions {
		partition := w.partitions[source.Partition{Topic: done.Topic, Number: done.Partition}]
		position := &partition.position
		position.Next, position.Reached, position.LeaderEpoch, position.End = done.Next, done.Next, done.LeaderEpoch, done.End
		if tail := partition.emptyTail.Load(); tail != nil && tail.From == done.Next {
			position.Reached = tail.To + 1
		}
		moves[i] = schema.Move{
			Position: position, Messages: done.Messages, Bytes: done.Bytes,
			Loaded: done.Loaded, Rejected: done.Rejected, Skipped: done.Skipped, Altered: done.Altered,
		}
	}
	err := p.Schema.Record(ctx, tx, p.ID, w.number, len(w.attempt.workers), moves)
	for _, move := range moves {
		if err == nil && move.Reached > move.Next {
			err = p.Schema.NoteEmptyTail(ctx, tx, p.ID, *move.Position)
		}
	}
	return err
}

func (w *worker) afterCommit(ctx context.Context, result *loader.Result, committer *committer) {
	a, table := w.attempt, w.attempt.pipeline.Spec.Table
	for _, done := range result.Partitions {
		p := w.partitions[source.Partition{Topic: done.Topic, Number: done.Partition}]
		if p.publish(); p.position.Reached > done.Next {
			a.status.warnOnce(ctx, fault.EmptyTail, p.emptyTail.Load().String())
		}
		committer.note(p.key, done.Next)
	}
	a.fields.add(result.Fields)
	if result.Messages > 0 {
		a.microbatch.runner.leader.noteMessage()
	}
	if result.CaughtUp {
		w.state.Store(caughtUp)
	} else {
		w.state.Store(behind)
	}
	if a.hasRecovered() {
		a.status.set(ctx, running, time.Time{})
	}
	if s := w.mirror.Load(); s != nil {
		w.afterMirrorCommit(ctx, s)
	}
	for _, name := range result.NewPartitions {
		a.status.event(ctx, schema.Event{Level: slog.LevelInfo, Code: fault.PartitionCreated, Message: fmt.Sprintf("created the partition %s of table %s", name, table)})
	}
	if result.Diverted > 0 {
		a.status.warnOnce(ctx, fault.RowsSuppressed, fmt.Sprintf("a trigger or rule keeps some rows out of %s; they count as loaded", table))
	}
	for _, field := range result.Unmatched {
		a.status.warnOnce(ctx, fault.UnusedField, fmt.Sprintf("no column of %s takes the field %.100q", table, field))
	}
	a.db.logger.Debug("committed", "microbatch", a.pipeline.Name, "loaded", result.Loaded, "rejected", result.Rejected, "skipped", result.Skipped)
}

// kafkaInput marks a reader's failures, so that they are known once they have come through the load.
type kafkaInput struct{ reader *source.Reader }

func (k kafkaInput) Next(ctx context.Context) (*record.Run, error) {
	run, err := k.reader.Next(ctx)
	if err != nil && !loader.Ended(err) {
		err = kafkaError{err}
	}
	return run, err
}
