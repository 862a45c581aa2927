package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// turns shares the database connections among the lanes, first come first served.
type turns struct {
	connections int
	free        *semaphore.Weighted
	waiting     atomic.Int64
}

func newTurns(connections int) *turns {
	return &turns{connections: connections, free: semaphore.NewWeighted(int64(connections))}
}

// take waits for a connection, unless stop comes first. The turn that it
// returns is done when the holder should wind up; finish gives the connection back.
func (t *turns) take(stop context.Context, frame time.Duration) (turn context.Context, finish func(), _ error) {
	t.waiting.Add(1)
	err := t.free.Acquire(stop, 1)
	t.waiting.Add(-1)
	if err != nil {
		return nil, nil, err
	}
	turn, end := context.WithCancel(stop)
	go func() {
		defer end()
		for began := time.Now(); sleep(turn, min(frame/20, 50*time.Millisecond)); {
			if time.Since(began) >= t.share(frame) {
				return
			}
		}
	}()
	return turn, func() {
		end()
		t.free.Release(1)
	}, nil
}

// share is how long a turn may last, so that all who wait get theirs within half a frame.
func (t *turns) share(frame time.Duration) time.Duration {
	waiting := t.waiting.Load()
	if waiting == 0 {
		return frame
	}
	rounds := (waiting + int64(t.connections) - 1) / int64(t.connections)
	return frame / time.Duration(2*rounds)
}
