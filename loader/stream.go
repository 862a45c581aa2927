package loader

import (
	"context"
	"io"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// Input gives a load its messages. Next returns io.EOF at the end. When its
// context is done it returns that context's error, and can be called again.
type Input interface {
	Next(ctx context.Context) (*record.Run, error)
}

// Ended reports whether err is an input's orderly end. A broken connection's
// error may wrap io.EOF too, and is no such thing.
func Ended(err error) bool {
	return err == io.EOF //nolint:errorlint // see above
}

// Stream is a load under way. It reads and encodes ahead of its transactions,
// and what one leaves unwritten is the next one's. After an error, or after a
// transaction that did not commit, it is out of step and must be closed.
type Stream struct {
	plan    *Plan
	encoder *encoder
	pieces  chan *piece
	cancel  context.CancelFunc
	stopped chan struct{}

	piece *piece // being written
	end   error
}

// Start begins to read input.
func (p *Plan) Start(ctx context.Context, input Input) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	s := &Stream{plan: p, pieces: make(chan *piece), cancel: cancel, stopped: make(chan struct{})}
	values := make([]record.Value, p.parsed+len(p.metadata))
	s.encoder = &encoder{
		Plan: p, input: input, pieces: s.pieces,
		behind: map[partition]bool{}, records: map[partition]int64{},
		values: values, row: record.Row{Values: values[:p.parsed]},
	}
	if noticer, ok := p.decoder.(record.Noticer); ok {
		noticer.OnUnmatched(s.encoder.noticeField)
		noticer.OnLeftOut(s.encoder.noticeLeftOut)
		if p.rejectsLeftOut {
			noticer.RejectLeftOut()
		}
	}
	if !p.takesWhole {
		p.layout.OnLeftOut(s.encoder.noticeLeftOut)
	}
	go func() {
		defer close(s.stopped)
		s.encoder.encodeAll(ctx)
	}()
	return s
}

// Close stops the stream and releases every run that it took.
func (s *Stream) Close() {
	s.cancel()
	<-s.stopped
	// The chunks are not recycled: a COPY that failed may still be reading them.
	for _, p := range []*piece{s.piece, s.encoder.piece} {
		if p != nil {
			p.releaseRuns()
		}
	}
	if s.encoder.run != nil {
		s.encoder.run.Release()
		s.encoder.run = nil
	}
}

// Wait returns nil once there is something to write, so that an idle load
// holds no transaction. At the input's end it returns io.EOF or the input's error.
func (s *Stream) Wait(ctx context.Context) error {
	for s.piece == nil && s.end == nil {
		select {
		case p := <-s.pieces:
			if s.piece = p; len(p.chunk.Rows) == 0 && len(p.finished) == 0 {
				s.finishPiece()
			}
		case <-s.stopped:
			s.end = context.Canceled
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.piece != nil {
		return nil
	}
	return s.end
}

func (s *Stream) finishPiece() {
	s.end = s.piece.end
	s.piece.releaseRuns()
	s.piece.chunk.Recycle()
	s.piece = nil
}

// Limits end a batch that has a backlog. It always ends with a whole message.
type Limits struct {
	// Records is how many records a batch may take; 0 is any number.
	Records int64
	// Stop ends the batch once it is done: at the frame's end, or on shutdown.
	Stop context.Context
	// AllowFlood lets a large batch commit although all of it was rejected.
	AllowFlood bool
}

// How long an open transaction waits for more.
const (
	// longestStall is for a backlog that does not come: the broker is slow, or others hold the process's memory.
	longestStall = 500 * time.Millisecond
	// longestGathering is for new messages. The server must not take the wait for a frozen client.
	longestGathering = 2 * time.Second
)

// Write writes one batch in tx. [Stream.Wait] must have returned nil.
func (s *Stream) Write(ctx context.Context, tx pgx.Tx, limits Limits) (*Result, error) {
	return s.inBatch(ctx, tx, limits.AllowFlood, func(b *batch) error {
		due := s.piece.began.Add(s.plan.options.BatchDuration)
		for {
			p := s.piece
			if err := b.advance(ctx, limits.Records); err != nil {
				return err
			}
			if p.midMessage && s.piece == nil {
				if err := s.Wait(ctx); err != nil {
					return err
				}
				continue
			}
			b.result.CaughtUp = p.caughtUp && s.piece == nil
			patience := longestStall
			if b.result.CaughtUp {
				patience = min(time.Until(due), longestGathering)
			}
			if s.piece != nil || b.writer.Spent() || limits.Records > 0 && b.result.Records() >= limits.Records || !s.comes(limits.Stop, patience) {
				return nil
			}
		}
	})
}

func (s *Stream) inBatch(ctx context.Context, tx pgx.Tx, allowFlood bool, fill func(*batch) error) (*Result, error) {
	b := &batch{Stream: s, tx: tx, result: newResult()}
	err := s.plan.writing(ctx, tx, func(w *sink.Writer) error {
		b.writer = w
		return fill(b)
	})
	if err != nil {
		return nil, err
	}
	return b.finish(allowFlood)
}

// comes reports whether more can be written within patience, and before stop.
func (s *Stream) comes(stop context.Context, patience time.Duration) bool {
	wait, cancel := context.WithTimeout(stop, patience)
	defer cancel()
	return wait.Err() == nil && s.Wait(wait) == nil
}

// Drain writes all of the input in tx, and calls progress, if any, as it goes.
func (s *Stream) Drain(ctx context.Context, tx pgx.Tx, progress func(*Result)) (*Result, error) {
	return s.inBatch(ctx, tx, true, func(b *batch) (err error) {
		for err = s.Wait(ctx); err == nil; err = s.Wait(ctx) {
			if err := b.advance(ctx, 0); err != nil {
				return err
			}
			if progress != nil {
				progress(b.result)
			}
		}
		if Ended(err) {
			return nil
		}
		return err
	})
}
