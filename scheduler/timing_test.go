package scheduler

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/vkconf/vkconf/schema"
)

func TestBackoff(t *testing.T) {
	for policy, want := range map[schema.Backoff]string{
		{Policy: "FLAT", MaxCount: 5}:           "1s 1s 1s",
		{Policy: "LINEAR", MaxCount: 5}:         "1s 3s 5s",
		{Policy: "LINEAR", MaxCount: 0}:         "1s 1s 1s",
		{Policy: "EXPONENTIAL", MaxCount: 5}:    "1s 4s 16s",
		{Policy: "EXPONENTIAL", MaxCount: 1000}: "1s 4s 5m0s",
	} {
		if got := fmt.Sprint(backoff(policy, 1, time.Second), backoff(policy, 3, time.Second), backoff(policy, 100, time.Second)); got != want {
			t.Errorf("%v: got %s, want %s", policy, got, want)
		}
	}
}

func TestEveryWaiterGetsASlotWithinAFrame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const frame = 10 * time.Second
		slots := newSlots(2)
		backlog, drained := context.WithCancel(t.Context())
		var hogs sync.WaitGroup
		for range 20 {
			hogs.Go(func() {
				for slot, release, err := slots.acquire(backlog, frame); err == nil; slot, release, err = slots.acquire(backlog, frame) {
					<-slot.Done()
					release()
				}
			})
		}
		synctest.Wait()
		asked := time.Now()
		_, release, err := slots.acquire(t.Context(), frame)
		if waited := time.Since(asked); err != nil || waited > frame {
			t.Errorf("waited %s of the bubble's time (%v)", waited, err)
		}
		release()
		drained()
		hogs.Wait()
	})
}
