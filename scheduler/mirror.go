package scheduler

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/source"
)

// mirrorStream is a worker's stream, with what it last said of itself.
type mirrorStream struct {
	*mirror.Stream
	notTransactional atomic.Pointer[string]
}

func (w *worker) startMirror(ctx, stop context.Context, ranges []source.Range, reading source.Options) (*mirrorStream, error) {
	a := w.attempt
	options := a.pipeline.MirrorOptions(a.loadOptions())
	options.Cluster, options.Ranges, options.Reading = a.cluster, ranges, reading
	options.KafkaFailed = func(err error) error {
		if err == nil || isOutOfDate(err) {
			return err
		}
		return kafkaError{err}
	}
	options.Confirm = func(ctx context.Context) error {
		found, err := a.pipeline.Input.Metadata(ctx, a.cluster)
		if err == nil && !slices.Equal(found.Partitions, a.keys()) {
			return errReplan
		}
		return err
	}

	s := new(mirrorStream)
	err := a.db.inSlot(ctx, stop, func(reading context.Context, tx pgx.Tx) (err error) {
		s.Stream, err = mirror.Open(reading, tx, options)
		return err
	})
	if err != nil {
		return nil, err
	}
	s.Start(ctx)
	s.notTransactional.Store(new(s.NotTransactional()))
	w.mirror.Store(s)
	return s, nil
}

// afterMirrorCommit logs what a batch did to the tables, and shows whether readers see whole transactions.
func (w *worker) afterMirrorCommit(ctx context.Context, s *mirrorStream) {
	for _, event := range s.Events() {
		w.attempt.status.log(ctx, event)
	}
	if now := s.NotTransactional(); *s.notTransactional.Swap(&now) != now {
		w.attempt.reportDelay(ctx)
	}
}

// describeMirror returns "" if there is nothing to say.
func (a *attempt) describeMirror() (fault.Code, string) {
	if len(a.workers) == 0 {
		return fault.MissingTopic, "no topic has the prefix yet; is the connector running?"
	}
	switch s := a.workers[0].mirror.Load(); {
	case s == nil:
	case s.Waiting() != "":
		return fault.IncompleteTransaction, s.Waiting()
	case *s.notTransactional.Load() != "":
		return fault.NotTransactional, "not transactional: " + *s.notTransactional.Load()
	}
	return "", ""
}
