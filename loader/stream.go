package loader

import (
	"context"
	"io"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Input gives a load its messages. Next returns io.EOF at the end. When its
// context is done it returns that context's error, and can be called again.
type Input interface {
	Next(ctx context.Context) (*record.Run, error)
}

// Ended reports whether err is an input's orderly end. A broken connection's
// error may wrap io.EOF too, so errors.Is would be wrong.
func Ended(err error) bool {
	return err == io.EOF //nolint:errorlint // see above
}

// Stream is a running load. It reads and encodes ahead of its transactions,
// and each continues where the last one stopped. After an error, or after a
// transaction that did not commit, its position is wrong and it must be closed.
type Stream struct {
	plan    *Plan
	encoder *encoder
	chunks  chan *chunk
	cancel  context.CancelFunc
	stopped chan struct{}

	chunk *chunk // being written
	end   error
}

// Start begins to read input.
func (p *Plan) Start(ctx context.Context, input Input) *Stream {
	ctx, cancel := context.WithCancel(ctx)
	s := &Stream{plan: p, chunks: make(chan *chunk), cancel: cancel, stopped: make(chan struct{})}
	s.encoder = &encoder{Plan: p, input: input, chunks: s.chunks, partitions: map[source.Partition]*partitionState{}, order: newOrderCheck(p)}
	p.reader.out = s.encoder
	if noticer, ok := p.reader.decoder.(record.Noticer); ok {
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
	for _, p := range []*chunk{s.chunk, s.encoder.chunk} {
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
	for s.chunk == nil && s.end == nil {
		select {
		case p := <-s.chunks:
			if s.chunk = p; len(p.Rows) == 0 && len(p.finished) == 0 {
				s.finishChunk()
			}
		case <-s.stopped:
			s.end = context.Canceled
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if s.chunk != nil {
		return nil
	}
	return s.end
}

func (s *Stream) finishChunk() {
	s.end = s.chunk.end
	s.chunk.releaseRuns()
	s.chunk.Recycle()
	s.chunk = nil
}

// Pending returns how many rows the next statement would be given, or was given if it failed.
func (s *Stream) Pending() int64 {
	if s.chunk == nil {
		return 0
	}
	return int64(len(s.chunk.Rows) - s.chunk.written)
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
	// backlogTimeout is for a backlog that does not come: the broker is slow, or others hold the process's memory.
	backlogTimeout = 500 * time.Millisecond
	// maxLinger is for new messages. The server must not take the wait for a frozen client.
	maxLinger = 2 * time.Second
)

// Write writes one batch in tx. [Stream.Wait] must have returned nil.
func (s *Stream) Write(ctx context.Context, tx pgx.Tx, limits Limits) (*Result, error) {
	return s.inBatch(ctx, tx, limits.AllowFlood, func(b *batch) error {
		due := s.chunk.began.Add(s.plan.options.BatchDuration)
		for {
			p := s.chunk
			if err := b.advance(ctx, limits.Records); err != nil {
				return err
			}
			if p.midMessage && s.chunk == nil {
				if err := s.Wait(ctx); err != nil {
					return err
				}
				continue
			}
			b.result.CaughtUp = p.caughtUp && s.chunk == nil
			timeout := backlogTimeout
			if b.result.CaughtUp {
				timeout = min(time.Until(due), maxLinger)
			}
			if s.chunk != nil || b.writer.ShouldCommit() || limits.Records > 0 && b.result.Records() >= limits.Records || !s.moreArrives(limits.Stop, timeout) {
				return nil
			}
		}
	})
}

func (s *Stream) inBatch(ctx context.Context, tx pgx.Tx, allowFlood bool, fill func(*batch) error) (*Result, error) {
	b := &batch{Stream: s, tx: tx, result: &Result{byPartition: map[source.Partition]*Progress{}}}
	err := s.plan.writing(ctx, tx, func(w *sink.Writer) error {
		b.writer = w
		return fill(b)
	})
	if err != nil {
		return nil, err
	}
	return b.finish(allowFlood)
}

// moreArrives reports whether more can be written within timeout, and before stop.
func (s *Stream) moreArrives(stop context.Context, timeout time.Duration) bool {
	wait, cancel := context.WithTimeout(stop, timeout)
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
