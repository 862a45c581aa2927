package memory

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestCapacitiesAreTightAndStable(t *testing.T) {
	capacities := map[int]int{}
	for length := range 70_000 {
		class, capacity := sizeClass(length)
		again, same := sizeClass(capacity)
		if known, seen := capacities[class]; capacity < length || capacity > max(4, length+length/4) || again != class || same != capacity || seen && known != capacity {
			t.Fatalf("length %d has class %d and capacity %d", length, class, capacity)
		}
		capacities[class] = capacity
	}
}

// line puts waiters into a budget, and tells which have been served.
type line struct {
	budget *Budget
	served chan int
}

func (l line) join(ctx context.Context, size int, starving bool) {
	go func() {
		if _, err := l.budget.Await(ctx, size, func() bool { return starving }); err == nil {
			l.served <- size
		}
	}()
	synctest.Wait()
}

func (l line) expect(t *testing.T, want ...int) {
	t.Helper()
	synctest.Wait()
	var got []int
	for len(l.served) > 0 {
		got = append(got, <-l.served)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("served %v, want %v", got, want)
	}
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := line{NewBudget(128), make(chan int, 9)}
		first, second := l.budget.Bytes.Take(32), l.budget.Bytes.Take(64)
		l.join(t.Context(), 96, false)
		l.join(t.Context(), 16, false) // it would fit
		l.budget.Bytes.Give(first)
		time.Sleep(time.Minute)
		l.expect(t)
		l.budget.Bytes.Give(second[:0])
		l.expect(t, 16, 96)
	})
}

func TestStalledLineFeedsTheStarvingOneAtATime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := line{NewBudget(128), make(chan int, 9)}
		l.budget.Bytes.Take(128)
		l.join(t.Context(), 16, false)
		l.join(t.Context(), 32, true)
		l.join(t.Context(), 64, true)
		l.expect(t)
		time.Sleep(stallTime)
		l.expect(t, 32)
		time.Sleep(stallTime)
		l.expect(t, 64)
		time.Sleep(time.Minute)
		l.expect(t)
	})
}

func TestWaiterThatLeavesCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := line{NewBudget(128), make(chan int, 9)}
		held := l.budget.Bytes.Take(64)
		ctx, cancel := context.WithCancel(t.Context())
		l.join(ctx, 128, false)
		l.join(t.Context(), 16, false)
		cancel()
		l.expect(t, 16)
		l.budget.Bytes.Give(held)
		for range 100 { // granted and cancelled at once
			buffer, err := l.budget.Await(ctx, 8, nil)
			if err != nil && !errors.Is(err, context.Canceled) {
				t.Fatal(err)
			}
			l.budget.Bytes.Give(buffer)
		}
		if used := l.budget.Used(); used != 16 {
			t.Errorf("%d bytes are out, want 16", used)
		}
	})
}
