package memory

import (
	"context"
	"sync"
	"time"
)

const (
	// MaxPooled is the largest buffer that is recycled. Decoded bytes beyond it are oversized.
	MaxPooled = 16 << 20
	// OversizedBytes is the size of an oversized buffer: 256 MiB, and slack for a codec that overshoots.
	OversizedBytes = 257 << 20

	// oversizedStall is how long one holder may keep the others waiting. It may be
	// stuck on a locked table, or be waiting for one of them.
	oversizedStall = time.Minute
)

// oversized lends one oversized buffer at a time. That is outside the budget's
// limit, so that readers of ordinary messages go on meanwhile.
type oversized struct {
	mu      sync.Mutex
	holders map[*Holder]bool
	lent    time.Time     // when a buffer was last lent
	freed   chan struct{} // closed, and replaced, when one comes back
}

// Holder is one borrower, which never has more than one buffer.
type Holder struct{ from *oversized }

// NewHolder returns a borrower of the budget's oversized buffer.
func (b *Budget) NewHolder() *Holder { return &Holder{from: &b.oversized} }

// Await waits for the buffer. If that is free, it succeeds even though ctx is done.
func (h *Holder) Await(ctx context.Context) (*Shared, error) {
	for {
		granted, freed := h.try()
		if granted {
			return h.share(), nil
		}
		select {
		case <-freed:
		case <-time.After(stallTime):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (h *Holder) try() (granted bool, freed <-chan struct{}) {
	o := h.from
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.holders) > 0 && (o.holders[h] || time.Since(o.lent) < oversizedStall) {
		return false, o.freed
	}
	o.holders[h], o.lent = true, time.Now()
	return true, nil
}

func (h *Holder) share() *Shared {
	return newShared(takeRegion(), func(region []byte) {
		giveRegion(region)
		o := h.from
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.holders, h)
		close(o.freed)
		o.freed = make(chan struct{})
	})
}
