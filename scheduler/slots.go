package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// slots shares the database connections among the workers, first come first served.
type slots struct {
	count   int
	free    *semaphore.Weighted
	waiting atomic.Int64
}

func newSlots(connections int) *slots {
	return &slots{count: connections, free: semaphore.NewWeighted(int64(connections))}
}

// acquire waits for a connection, unless stop comes first. The slot that it
// returns is done when the holder should commit; release gives the connection back.
func (s *slots) acquire(stop context.Context, frame time.Duration) (slot context.Context, release func(), _ error) {
	s.waiting.Add(1)
	err := s.free.Acquire(stop, 1)
	s.waiting.Add(-1)
	if err != nil {
		return nil, nil, err
	}
	slot, end := context.WithCancel(stop)
	go func() {
		defer end()
		for began := time.Now(); sleep(slot, min(frame/20, 50*time.Millisecond)); {
			if time.Since(began) >= s.timeSlice(frame) {
				return
			}
		}
	}()
	return slot, func() {
		end()
		s.free.Release(1)
	}, nil
}

// timeSlice is how long a slot may last, so that all who wait get theirs within half a frame.
func (s *slots) timeSlice(frame time.Duration) time.Duration {
	waiting := s.waiting.Load()
	if waiting == 0 {
		return frame
	}
	rounds := (waiting + int64(s.count) - 1) / int64(s.count)
	return frame / time.Duration(2*rounds)
}
