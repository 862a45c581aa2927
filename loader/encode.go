package loader

import (
	"context"
	"errors"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// pieceSize bounds a piece's rows and the messages that they keep alive.
// It is large enough that the round trips around a COPY do not count.
const pieceSize = 6 << 20

// piece is a chunk on its way from the encoder to the writer.
type piece struct {
	chunk *sink.Chunk
	// finished are the runs whose last message is in this piece or an earlier one.
	finished []*record.Run
	held     int // bytes of messages
	began    time.Time
	// unmatched are the fields, first met here, that no column takes.
	unmatched []string

	midMessage bool  // its last message goes on in the next piece
	caughtUp   bool  // no partition had more to give
	end        error // why the input ended after it, if it did

	written int // how many rows the writer has settled
}

func (p *piece) releaseRuns() {
	for _, run := range p.finished {
		run.Release()
	}
	p.finished = nil
}

type partition struct {
	topic  string
	number int32
}

// encoder turns an input into pieces, in a goroutine of its own, so that the
// next piece is ready when the server has taken the last.
type encoder struct {
	*Plan
	input  Input
	pieces chan<- *piece

	piece *piece      // nil until something is in it
	run   *record.Run // not yet finished
	// due ends when the piece has waited for the batch duration.
	due       context.Context
	cancelDue context.CancelFunc

	behind  map[partition]bool
	records map[partition]int64 // counted only while SKIP needs it
	values  []record.Value
	row     record.Row
	// newColumns are those that the message in hand calls for.
	newColumns []sink.NewColumn
}

func (e *encoder) encodeAll(ctx context.Context) {
	err := e.encodeUntilError(ctx)
	e.open(ctx).end = err
	_ = e.handOver(ctx) // if the stream is closed, there is nobody to tell
}

func (e *encoder) encodeUntilError(ctx context.Context) error {
	for {
		wait := ctx
		if e.piece != nil {
			wait = e.due
		}
		run, err := e.input.Next(wait)
		timedOut := e.piece != nil && errors.Is(err, context.DeadlineExceeded) && fault.Of(err) != fault.Transient
		if err == nil {
			err = e.encodeRun(ctx, run)
		}
		if timedOut || err == nil && (e.full() || len(e.behind) == 0 && e.due.Err() != nil) {
			err = e.handOver(ctx)
		}
		if err != nil {
			return err
		}
	}
}

func (e *encoder) open(ctx context.Context) *piece {
	if e.piece == nil {
		e.piece = &piece{chunk: e.layout.NewChunk(), began: time.Now()}
		e.due, e.cancelDue = context.WithTimeout(ctx, e.options.BatchDuration)
	}
	return e.piece
}

func (e *encoder) full() bool {
	return e.piece.chunk.Size()+e.piece.held >= pieceSize
}

func (e *encoder) handOver(ctx context.Context) error {
	e.cancelDue()
	e.piece.caughtUp = len(e.behind) == 0 && e.run == nil
	select {
	case e.pieces <- e.piece:
		e.piece = nil
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *encoder) encodeRun(ctx context.Context, run *record.Run) error {
	e.run = run
	e.open(ctx)
	for i := range run.Messages {
		if err := e.encodeMessage(ctx, &run.Messages[i]); err != nil {
			return err
		}
	}
	if key := (partition{run.Topic, run.Partition}); run.Next < run.End {
		e.behind[key] = true
	} else {
		delete(e.behind, key)
	}
	e.piece.finished, e.run = append(e.piece.finished, run), nil
	return nil
}

// makeRoom hands over a full piece before the record next is added. A message
// of many small records can fill many pieces.
func (e *encoder) makeRoom(ctx context.Context, next *sink.Origin) error {
	if chunk := e.piece.chunk; !e.full() || len(chunk.Rows) == 0 || chunk.EndsMidRecord(len(chunk.Rows)) {
		return nil
	}
	e.piece.midMessage = next.Ordinal > 1
	if err := e.handOver(ctx); err != nil {
		return err
	}
	e.open(ctx)
	return nil
}
