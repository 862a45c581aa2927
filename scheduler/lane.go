package scheduler

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// lane loads some of a session's partitions, one transaction after another.
type lane struct {
	*session
	number int
	plan   *loader.Plan
	held   map[source.Partition]*partition
	// behind is true while the lane counts as busy.
	behind bool
	proven bool

	// emptyTails are the latest that the reader has met in each partition.
	emptyTails sync.Map
}

const (
	// backlogPerLane is how many messages it takes for another connection to pay.
	backlogPerLane = 50_000
	// mostChosenLanes keeps a large host from taking every connection for one table.
	mostChosenLanes = 4
)

// lanesWanted is the microbatch's max_parallelism if it has one. Otherwise it
// follows the backlog, unless the lanes could wait for each other's rows.
func (s *session) lanesWanted() int {
	wanted := s.MaxParallelism
	if wanted == 0 {
		var backlog int64
		for _, p := range s.own() {
			backlog += p.backlog()
		}
		wanted = int(min(max(1, backlog/backlogPerLane), mostChosenLanes, int64(runtime.GOMAXPROCS(0))))
		if s.contended {
			wanted = 1
		}
	}
	return min(wanted, len(s.own()), s.turns.connections)
}

// openLanes compiles a plan for each lane, and deals out the partitions so that the backlogs are even.
func (s *session) openLanes(ctx context.Context) error {
	plan, err := s.prepare(ctx)
	if err != nil {
		return err
	}
	if err := s.checkStoredOffsets(ctx, plan); err != nil {
		return err
	}
	s.contended = plan.Contended
	for number := range s.lanesWanted() {
		if number > 0 {
			if plan, err = s.prepare(ctx); err != nil {
				return err
			}
		}
		s.lanes = append(s.lanes, &lane{session: s, number: number, plan: plan, held: map[source.Partition]*partition{}, proven: true})
	}

	work := make([]int64, len(s.lanes))
	for _, p := range slices.SortedStableFunc(slices.Values(s.own()), byBacklog) {
		lightest := slices.Index(work, slices.Min(work))
		work[lightest] += p.backlog() + 1
		l := s.lanes[lightest]
		l.held[p.Partition] = p
		if p.behind() && l.proven {
			l.proven = false
			s.unproven.Add(1)
			l.setBehind(true) // before it runs, or a slow start would pass for idleness
		}
	}
	return nil
}

// run returns nil at the end of the lane's ranges.
func (l *lane) run(ctx, stop context.Context, progress *groupReporter) error {
	defer l.setBehind(false)
	var ranges []source.Range
	for _, p := range l.held {
		ranges = append(ranges, p.toRead())
	}
	reader := l.cluster.Read(ranges, source.Options{Budget: l.budget, PrefetchBytes: l.PrefetchBytes, OnEmptyTail: func(tail source.EmptyTail) {
		l.emptyTails.Store(tail.Partition, tail)
	}})
	defer reader.Close()
	var input loader.Input = blamedOnKafka{reader}
	if len(l.After) > 0 {
		ordered := &gate{lane: l, work: ctx, input: input, cleared: map[source.Partition]int64{}}
		defer ordered.close()
		input = ordered
	}
	stream := l.plan.Start(ctx, input)
	defer stream.Close()

	for {
		if err := stream.Wait(stop); err != nil {
			if loader.Ended(err) {
				return nil
			}
			return err
		}
		l.setBehind(true)
		result, err := l.commitBatch(ctx, stop, stream)
		if err != nil {
			return err
		}
		l.afterCommit(ctx, result, progress)
	}
}

// commitBatch is the one transaction that holds rows, rejects, history and offsets.
func (l *lane) commitBatch(ctx, stop context.Context, stream *loader.Stream) (result *loader.Result, err error) {
	var disconnected bool
	err = l.inTurn(ctx, stop, func(ctx, turn context.Context, tx pgx.Tx) error {
		var positions []*schema.Position
		for _, p := range l.held {
			positions = append(positions, &p.position)
		}
		if err := l.Microbatch.Schema.Claim(ctx, tx, l.ID, positions); err != nil {
			return err
		}
		limits := loader.Limits{Records: l.batchSize.limit(l.BatchRecords), Stop: turn, AllowFlood: l.ContinueOnRejectFlood}
		if result, err = stream.Write(ctx, tx, limits); err != nil {
			disconnected = tx.Conn().IsClosed()
			return err
		}
		if err := l.storeEmptyTails(ctx, tx, result); err != nil {
			return err
		}
		moves := make([]schema.Move, len(result.Partitions))
		for i, done := range result.Partitions {
			position := &l.held[source.Partition{Topic: done.Topic, Number: done.Partition}].position
			position.Next, position.LeaderEpoch, position.End = done.Next, done.LeaderEpoch, done.End
			moves[i] = schema.Move{
				Position: position, Messages: done.Messages, Bytes: done.Bytes,
				Loaded: done.Loaded, Rejected: done.Rejected, Skipped: done.Skipped, Altered: done.Altered,
			}
		}
		return l.Microbatch.Schema.Record(ctx, tx, l.ID, l.number, len(l.lanes), moves)
	})
	switch {
	case err == nil:
		l.batchSize.grow(result.Records())
		return result, nil
	case result != nil:
		return nil, l.resize(err, result.Records(), disconnected)
	default:
		return nil, l.resize(err, stream.Pending(), disconnected)
	}
}

// storeEmptyTails stores the tails that a batch has come to.
func (l *lane) storeEmptyTails(ctx context.Context, tx pgx.Tx, result *loader.Result) error {
	for _, done := range result.Partitions {
		if tail, met := l.emptyTailAt(done); met {
			if err := l.Microbatch.Schema.NoteEmptyTail(ctx, tx, l.ID, done.Topic, done.Partition, tail.From, tail.To); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lane) emptyTailAt(done *loader.Progress) (tail source.EmptyTail, met bool) {
	stored, _ := l.emptyTails.Load(source.Partition{Topic: done.Topic, Number: done.Partition})
	tail, met = stored.(source.EmptyTail)
	return tail, met && tail.From == done.Next
}

func (l *lane) afterCommit(ctx context.Context, result *loader.Result, progress *groupReporter) {
	for _, done := range result.Partitions {
		key := source.Partition{Topic: done.Topic, Number: done.Partition}
		reached := done.Next
		if tail, met := l.emptyTailAt(done); met {
			reached = tail.To + 1
			l.held[key].emptyUntil.Store(reached)
			l.warnOnce(ctx, tail.String())
		}
		l.held[key].next.Store(reached)
		progress.note(key, done.Next)
	}
	if result.Messages > 0 {
		l.noteMessage()
	}
	l.setBehind(!result.CaughtUp)
	if !l.proven {
		l.proven = true
		l.unproven.Add(-1)
	}
	if l.unproven.Load() == 0 {
		l.reportState(ctx, running, time.Time{})
	}
	if result.Diverted > 0 {
		l.warnOnce(ctx, fmt.Sprintf("a trigger or rule keeps some rows out of %s; they count as loaded", l.Spec.Table))
	}
	for _, field := range result.Unmatched {
		l.warnOnce(ctx, fmt.Sprintf("no column of %s takes the field %.100q", l.Spec.Table, field))
	}
	l.Logger.Debug("committed", "microbatch", l.Name, "loaded", result.Loaded, "rejected", result.Rejected, "skipped", result.Skipped)
}

func (l *lane) setBehind(behind bool) {
	switch {
	case behind && !l.behind:
		l.busy.Add(1)
	case !behind && l.behind:
		l.busy.Add(-1)
	}
	l.behind = behind
}

// blamedOnKafka marks a reader's failures, so that they are known once they have come through the load.
type blamedOnKafka struct{ *source.Reader }

func (b blamedOnKafka) Next(ctx context.Context) (*record.Run, error) {
	run, err := b.Reader.Next(ctx)
	if err != nil && !loader.Ended(err) {
		err = kafkaError{err}
	}
	return run, err
}
