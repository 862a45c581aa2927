package scheduler

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestPushback(t *testing.T) {
	for policy, want := range map[pushback]string{
		{"FLAT", 5}:           "1s 1s 1s",
		{"LINEAR", 5}:         "1s 3s 5s",
		{"LINEAR", 0}:         "1s 1s 1s",
		{"EXPONENTIAL", 5}:    "1s 4s 16s",
		{"EXPONENTIAL", 1000}: "1s 4s 5m0s",
	} {
		if got := fmt.Sprint(policy.delay(1, time.Second), policy.delay(3, time.Second), policy.delay(100, time.Second)); got != want {
			t.Errorf("%v: got %s, want %s", policy, got, want)
		}
	}
}

func TestEveryWaiterGetsATurnWithinAFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const frame = 10 * time.Second
		turns := newTurns(2)
		backlog, drained := context.WithCancel(t.Context())
		var hogs sync.WaitGroup
		for range 20 {
			hogs.Go(func() {
				for turn, finish, err := turns.take(backlog, frame); err == nil; turn, finish, err = turns.take(backlog, frame) {
					<-turn.Done()
					finish()
				}
			})
		}
		synctest.Wait()
		asked := time.Now()
		_, finish, err := turns.take(t.Context(), frame)
		if waited := time.Since(asked); err != nil || waited > frame {
			t.Errorf("waited %s of the bubble's time (%v)", waited, err)
		}
		finish()
		drained()
		hogs.Wait()
	})
}
