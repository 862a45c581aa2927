package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

const (
	longestBatch = 2 * time.Second
	// shortRound is one after which the next can be run in a snapshot, or with the load held up.
	shortRound = 500 * time.Millisecond
)

// transactor runs a batch in a transaction of its own, or in a savepoint.
type transactor func(batch func(pgx.Tx) error) error

// catchUp replays until a round is short, or no shorter than the one before.
func (a *audit) catchUp(ctx context.Context) error {
	for last := time.Duration(0); ; {
		if err := a.transact(ctx, "", func(tx pgx.Tx) error { return a.readState(ctx, tx) }); err != nil {
			return err
		}
		began := time.Now()
		err := a.round(ctx, func(batch func(pgx.Tx) error) error { return a.transact(ctx, "", batch) })
		took := time.Since(began)
		if err != nil || took < shortRound || last > 0 && took >= last {
			return err
		}
		last = took
	}
}

// round brings the scratch tables and the counts up to the offsets that were last read.
func (a *audit) round(ctx context.Context, transact transactor) (err error) {
	switch ranges := a.left(func(p *partition) int64 { return p.replayedTo }); {
	case len(ranges) == 0 || len(a.compared()) == 0:
	case a.pipeline.IsMirror():
		err = a.replayMirror(ctx, transact)
	default:
		err = a.replayTable(ctx, transact, a.tables[0], ranges)
	}
	if err != nil && !stopsOnlyTheReplay(err) {
		return err
	} else if err != nil {
		for _, t := range a.compared() {
			t.unchecked = fmt.Errorf("the messages cannot be applied again: %w", err)
		}
	}
	return a.countRest(ctx)
}

// stopsOnlyTheReplay is true of the halts that the load has got past, with a person's help or with messages that are gone.
func stopsOnlyTheReplay(err error) bool {
	switch fault.CodeOf(err) {
	case fault.ChangeRefused, fault.SchemaChanged, fault.NewSnapshot, fault.IncompleteTransaction, fault.AmbiguousTruncate, fault.OffsetsReused:
		return true
	default:
		return errors.Is(err, mirror.ErrRefusedInBatch)
	}
}

func (a *audit) compile(ctx context.Context, tx pgx.Tx, t *table) (*loader.Plan, error) {
	return t.load.Compile(ctx, tx, loader.Options{
		Registries: a.Registries, AllowUnlogged: true, KeepTypes: true, CountFields: true, BatchDuration: time.Minute,
		WasRejected: a.wasRejected(), IDs: scratchIDs{},
		Deletions: &sink.Deletions{Table: scratchDeletions, All: a.Repair != nil},
	})
}

func (a *audit) replayTable(ctx context.Context, transact transactor, t *table, ranges []source.Range) error {
	var plan *loader.Plan
	err := transact(func(tx pgx.Tx) (err error) {
		plan, err = a.compile(ctx, tx, t)
		return err
	})
	if err != nil {
		return err
	}
	var reading source.Options
	if plan.Keyed || t.dedupes() {
		reading.Merge, plan.Merge = &source.Merge{WithinRanges: true}, loader.MergeOf(a.cluster, ranges)
	}
	reader := a.cluster.Read(ranges, reading)
	defer reader.Close()
	stream := plan.Start(ctx, loadedMessages{reader, a.byKey})
	defer stream.Close()
	err = a.writeAll(ctx, transact, stream, func(result *loader.Result) { t.fields = t.fields.Then(result.Fields) })
	for _, r := range ranges {
		a.byKey[r.Partition].replayedTo = r.End // past any empty tail
	}
	return err
}

func (a *audit) replayMirror(ctx context.Context, transact transactor) error {
	if err := a.countRest(ctx); err != nil {
		return err
	}
	if a.replay == nil {
		a.startMirrorReplay()
	}
	options := a.pipeline.MirrorOptions(loader.Options{Registries: a.Registries})
	options.Spec = new(*options.Spec)
	options.Spec.Write.History, options.Writer.AllowUnlogged = false, true
	options.Cluster, options.Replay = a.cluster, a.replay
	options.Confirm, options.KafkaFailed = func(context.Context) error { return nil }, func(err error) error { return err }
	for _, p := range a.partitions {
		if p.topic != nil && (!a.replay.Unordered || p.Topic != options.Config.TransactionTopic()) {
			options.Ranges = append(options.Ranges, p.rangeFrom(p.replayedTo))
		}
	}
	if len(options.Ranges) == 0 {
		return nil
	}
	var stream *mirror.Stream
	err := transact(func(tx pgx.Tx) (err error) {
		stream, err = mirror.Open(ctx, tx, options)
		return err
	})
	if err != nil {
		return err
	}
	stream.Start(ctx)
	defer stream.Close()
	return a.writeAll(ctx, transact, stream, func(*loader.Result) {})
}

func (a *audit) startMirrorReplay() {
	a.replay = &mirror.Replay{Tables: map[string]*mirror.Scratch{}, Unordered: a.mirror.HasGaps || a.anyPartition(func(p *partition) bool {
		return p.lacksMessages() || len(p.readable.gaps(span{0, p.next()})) > 0
	})}
	for _, t := range a.compared() {
		if len(t.key) == 0 && (a.replay.Unordered || !t.mirrored.Exact) {
			t.unchecked = errors.New("it has no key, and Kafka lacks some of the changes that made its rows")
			continue
		}
		a.replay.Tables[t.mirrored.Name()] = &t.scratch
	}
}

// stream is a [loader.Stream] or a [mirror.Stream].
type stream interface {
	Wait(ctx context.Context) error
	Write(ctx context.Context, tx pgx.Tx, limits loader.Limits) (*loader.Result, error)
}

func (a *audit) writeAll(ctx context.Context, transact transactor, s stream, each func(*loader.Result)) error {
	for {
		if err := s.Wait(ctx); loader.Ended(err) {
			return nil
		} else if err != nil {
			return err
		}
		var result *loader.Result
		err := transact(func(tx pgx.Tx) (err error) {
			stop, cancel := context.WithTimeout(ctx, longestBatch)
			defer cancel()
			result, err = s.Write(ctx, tx, loader.Limits{Stop: stop, AllowFlood: true})
			return err
		})
		if err != nil {
			return err
		}
		for _, moved := range result.Partitions {
			p := a.byKey[source.Partition{Topic: moved.Topic, Number: moved.Partition}]
			p.replayedTo = moved.Next
			p.replayed.Add(moved.Counts)
		}
		each(result)
	}
}
