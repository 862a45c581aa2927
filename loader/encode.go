package loader

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// chunk is a set of rows on its way from the encoder to the writer.
type chunk struct {
	*sink.Chunk
	// finished are the runs whose last message is in this chunk or an earlier one.
	finished  []*record.Run
	held      int // bytes of messages
	usualSize int
	began     time.Time
	// unmatched are the fields, first seen here, that no column takes.
	unmatched []string
	fields    Presences

	midMessage bool  // its last message continues in the next chunk
	caughtUp   bool  // no partition had more to give
	end        error // why the input ended after it, if it did

	written int // how many rows the writer has written or rejected
}

func (p *chunk) releaseRuns() {
	for _, run := range p.finished {
		run.Release()
	}
	p.finished = nil
}

func partitionOf(run *record.Run) source.Partition {
	return source.Partition{Topic: run.Topic, Number: run.Partition}
}

// partitionState is how far the encoder has come in a partition.
type partitionState struct {
	source.Partition
	next    int64
	records int64 // counted only while SKIP needs it
	// goal is where it ended at its first run in the chunk of that number. It is
	// behind until it gets there: a merge is seldom at the latest end of all at once.
	goal   int64
	chunk  int
	behind bool
}

// encoder turns an input into chunks, in a goroutine of its own, so that the
// next chunk is ready when the server has taken the last.
type encoder struct {
	*Plan
	input  Input
	chunks chan<- *chunk

	chunk *chunk      // nil until something is in it
	run   *record.Run // not yet finished
	// due ends when the chunk has waited for the batch duration.
	due       context.Context
	cancelDue context.CancelFunc

	partitions map[source.Partition]*partitionState
	partition  *partitionState // the run's
	behind     int             // how many partitions are
	flushed    int             // how many chunks
	order      *orderCheck
	presence   presenceCounter
}

func (e *encoder) encodeAll(ctx context.Context) {
	err := e.encodeUntilError(ctx)
	e.open(ctx).end = err
	_ = e.flush(ctx) // if the stream is closed, nobody is reading
}

func (e *encoder) encodeUntilError(ctx context.Context) error {
	for {
		wait := ctx
		if e.chunk != nil {
			wait = e.due
		}
		run, err := e.input.Next(wait)
		timedOut := e.chunk != nil && errors.Is(err, context.DeadlineExceeded) && fault.Of(err) != fault.Transient
		if err == nil {
			err = e.encodeRun(ctx, run)
		}
		if timedOut || err == nil && (e.holds(1) || e.behind == 0 && e.due.Err() != nil) {
			err = e.flush(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (e *encoder) open(ctx context.Context) *chunk {
	if e.chunk == nil {
		e.chunk = &chunk{Chunk: e.layout.NewChunk(), usualSize: e.options.copier.chunkSize(e.layout.ChunkSize(e.flushed)), began: time.Now()}
		e.due, e.cancelDue = context.WithTimeout(ctx, e.options.BatchDuration)
	}
	return e.chunk
}

// holds reports whether the chunk has reached so many times its usual size.
func (e *encoder) holds(times int) bool {
	return e.chunk.Size()+e.chunk.held >= times*e.chunk.usualSize
}

func (e *encoder) flush(ctx context.Context) error {
	e.cancelDue()
	e.chunk.caughtUp = e.behind == 0 && e.run == nil
	e.chunk.fields = e.presence.take(e.reader.list.fields)
	e.flushed++
	e.layout.ReadAhead(e.chunk.Chunk)
	select {
	case e.chunks <- e.chunk:
		e.chunk = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *encoder) encodeRun(ctx context.Context, run *record.Run) error {
	e.run, e.partition = run, e.partitionState(partitionOf(run))
	e.open(ctx).held += int(unsafe.Sizeof(*run))
	for i := range run.Messages {
		if err := e.encodeMessage(ctx, &run.Messages[i]); err != nil {
			return err
		}
	}
	p := e.partition
	if p.chunk != e.flushed {
		p.chunk, p.goal = e.flushed, run.End
	}
	if p.behind {
		e.behind--
	}
	if p.next, p.behind = run.Next, run.Next < min(p.goal, run.End); p.behind {
		e.behind++
	}
	e.chunk.finished, e.run = append(e.chunk.finished, run), nil
	return nil
}

func (e *encoder) partitionState(key source.Partition) *partitionState {
	p := e.partitions[key]
	if p == nil {
		p = &partitionState{Partition: key, next: e.Merge.Starts[key], chunk: -1}
		e.partitions[key] = p
	}
	return p
}

// makeRoom flushes a full chunk before a record is added. An ordinary message
// stays whole, but one of many small records can fill many chunks.
func (e *encoder) makeRoom(ctx context.Context, midMessage bool) error {
	if !e.holds(1) {
		return nil
	}
	if rows := len(e.chunk.Rows); midMessage && !e.holds(2) || rows == 0 || e.chunk.EndsMidRecord(rows) {
		return nil
	}
	e.chunk.midMessage = midMessage
	if err := e.flush(ctx); err != nil {
		return err
	}
	e.open(ctx)
	return nil
}

// encodeMessage adds at least one row, so that every message is accounted for.
// After an error, no row of the message is left in the chunk.
func (e *encoder) encodeMessage(ctx context.Context, m *record.Message) error {
	if err := e.makeRoom(ctx, false); err != nil {
		return err
	}
	e.chunk.held += len(m.Key) + len(m.Value) + len(m.Headers)
	var err error
	if e.reader.filter(e.run, m) {
		e.chunk.held += max(0, len(e.reader.origin.Raw)-len(m.Value))
		err = e.reader.decode(ctx)
	}
	if err == nil && e.evolver != nil && len(e.evolver.needed) > 0 {
		err = &NewColumnsError{Table: e.spec.Table, Columns: e.evolver.needed}
	}
	if err != nil {
		rows := &e.chunk.Rows
		for len(*rows) > 0 && (*rows)[len(*rows)-1].Message == m {
			*rows = (*rows)[:len(*rows)-1]
		}
		return fmt.Errorf("%s, offset %d: %w", partitionOf(e.run), m.Offset, err)
	}
	return nil
}

// admit makes room for a record, notes the columns that it needs, checks that a truncate is in its place, and applies SKIP.
func (e *encoder) admit(ctx context.Context, origin *sink.Origin) (bool, error) {
	if e.wasRejected(origin) {
		return false, e.makeRoom(ctx, origin.Ordinal > 1)
	}
	if e.evolver != nil {
		e.noticeUnmatched(e.evolver.review(&e.reader.row)...)
	}
	if origin.Op == record.Truncate && e.reader.deleter != nil && !e.reader.shards.inKey {
		if err := e.checkTruncate(ctx, origin.Message); err != nil {
			return false, err
		}
	}
	if err := e.makeRoom(ctx, origin.Ordinal > 1); err != nil || e.spec.Skip == 0 || origin.Op == record.Supersede {
		return true, err
	}
	if c := e.options.copier; c != nil && c.extent.resumed[e.partition.Partition] {
		return true, nil
	}
	e.partition.records++
	return e.partition.records > e.spec.Skip, nil
}

func (e *encoder) wasRejected(origin *sink.Origin) bool {
	return e.options.WasRejected != nil && e.options.WasRejected(origin.Run, origin.Message.Offset, origin.Ordinal)
}

func (e *encoder) accept(origin *sink.Origin, values []record.Value) {
	if origin.Message.Value == nil && e.wasRejected(origin) { // a tombstone is not admitted first
		e.skip(origin)
		return
	}
	if e.options.CountFields && origin.Op == record.Insert {
		e.presence.count(e.reader.list.fields, values)
	}
	if e.identifier != nil && origin.Op == record.Insert {
		id, err := e.identifier.Identify(values, e.reader.sharedElement(e.identifier.Slots))
		if err != nil {
			e.reject(origin, sink.Filtered, err)
			return
		}
		e.chunk.SetID(id)
	}
	if e.order != nil {
		e.acceptInOrder(origin, values)
	} else {
		e.layout.Append(e.chunk.Chunk, origin, values)
	}
	if e.spec.Write.History {
		e.chunk.SetTime(e.commitTime(origin.Message))
	}
}

// commitTime is when the source made the current change, or else the message's own time.
func (e *encoder) commitTime(m *record.Message) int64 {
	if timer, ok := e.reader.decoder.(record.CommitTimer); ok && m.Value != nil {
		if micros, known := timer.CommitTime(); known {
			return micros
		}
	}
	if m.Timestamp < 0 {
		return time.Now().UnixMicro()
	}
	return 1000 * m.Timestamp
}

func (e *encoder) skip(origin *sink.Origin) { e.chunk.Skip(origin) }

func (e *encoder) reject(origin *sink.Origin, stage sink.Stage, cause error) {
	if e.wasRejected(origin) {
		e.skip(origin)
		return
	}
	e.chunk.Reject(stage, origin, cause)
}
