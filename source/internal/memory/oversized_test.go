package memory

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestStuckHolderDoesNotStopTheOthersForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget := NewBudget(1 << 20)
		stuck, other := budget.NewHolder(), budget.NewHolder()
		await := func(h *Holder, timeout time.Duration) bool {
			ctx, cancel := context.WithTimeout(t.Context(), timeout)
			defer cancel()
			buffer, err := h.Await(ctx)
			if err == nil {
				t.Cleanup(func() { buffer.Drop() })
			}
			return err == nil
		}
		switch {
		case !await(stuck, 0):
			t.Error("the free buffer was refused")
		case await(other, oversizedStall/2):
			t.Error("two buffers are out before the first holder has stalled")
		case await(stuck, 2*oversizedStall):
			t.Error("one holder has two buffers")
		case !await(other, time.Second):
			t.Error("a stalled holder still keeps the other waiting")
		}
	})
}
