// Package memory lends out recycled buffers, and keeps their sum within a budget.
package memory

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/vkconf/vkconf/parser/record"
)

// stallTime is how long waiters make no progress before the first may overdraw.
const stallTime = 250 * time.Millisecond

// Budget counts the bytes that are lent out. It is safe for concurrent use.
//
// Fetched bytes wait their turn, in [Budget.Await]. Decoded bytes never wait,
// since decoding is what frees fetched ones, unless they are oversized: see [Holder].
type Budget struct {
	Bytes    Pool[byte]
	Messages Pool[record.Message]

	giveBytes func([]byte) // Bytes.Give, bound once
	limit     int64
	oversized oversized

	mu      sync.Mutex
	used    int64
	waiters []*waiter
	moved   time.Time // when the line last formed or advanced
}

type waiter struct {
	size     int64
	starving func() bool
	granted  chan struct{}
}

// NewBudget returns a budget of limit bytes.
func NewBudget(limit int64) *Budget {
	b := &Budget{limit: limit, oversized: oversized{holders: map[*Holder]bool{}, freed: make(chan struct{})}}
	b.Bytes.budget, b.Messages.budget, b.giveBytes = b, b, b.Bytes.Give
	return b
}

// Limit is the size of the budget.
func (b *Budget) Limit() int64 { return b.limit }

// Used is the number of bytes that are lent out.
func (b *Budget) Used() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.used
}

// Await is like Bytes.Take, but waits in line until the buffer fits.
//
// Those who hold the budget may be waiting for this very buffer, or be stuck on
// a locked table. So when the line has stalled, the first waiter that is
// starving, having nothing else to work on, overdraws. The starving function
// is called under the budget's lock.
func (b *Budget) Await(ctx context.Context, size int, starving func() bool) ([]byte, error) {
	_, capacity := sizeClass(size)
	w := &waiter{size: int64(capacity), starving: starving, granted: make(chan struct{})}
	b.mu.Lock()
	if len(b.waiters) == 0 {
		b.moved = time.Now()
	}
	b.waiters = append(b.waiters, w)
	b.admitLocked()
	b.mu.Unlock()

	for {
		select {
		case <-w.granted:
			return b.Bytes.get(size), nil
		case <-time.After(stallTime):
			b.overdraw()
		case <-ctx.Done():
			b.withdraw(w)
			return nil, ctx.Err()
		}
	}
}

func (b *Budget) charge(size int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used += size
	b.admitLocked()
}

func (b *Budget) admitLocked() {
	for len(b.waiters) > 0 && (b.used == 0 || b.used+b.waiters[0].size <= b.limit) {
		b.grantLocked(0)
	}
}

func (b *Budget) grantLocked(i int) {
	b.used += b.waiters[i].size
	close(b.waiters[i].granted)
	b.waiters = slices.Delete(b.waiters, i, i+1)
	b.moved = time.Now()
}

func (b *Budget) overdraw() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if time.Since(b.moved) < stallTime {
		return
	}
	if i := slices.IndexFunc(b.waiters, func(w *waiter) bool { return w.starving() }); i >= 0 {
		b.grantLocked(i)
	}
}

func (b *Budget) withdraw(w *waiter) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.Index(b.waiters, w); i >= 0 {
		b.waiters = slices.Delete(b.waiters, i, i+1)
	} else {
		b.used -= w.size // it was granted meanwhile
	}
	b.admitLocked()
}
