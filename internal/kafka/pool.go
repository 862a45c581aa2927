package kafka

import (
	"context"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// throttleMemory is how long a throttle is still reported after its end. Under
// a steady overload that bridges the gaps between one and the next.
const throttleMemory = 10 * time.Second

// pool is the connections to one broker for one kind of request.
//
// A broker enforces a quota by answering at once and then ignoring that
// connection for a while. So fetches, which have a byte quota, get a pool of
// their own, and a heartbeat never lands on a throttled connection.
type pool struct {
	transport *kafkago.Transport
	throttle  atomic.Pointer[throttle]
}

type throttle struct {
	delay time.Duration
	until time.Time
}

// noteThrottle must be called before the response's connection is free for another request.
func (p *pool) noteThrottle(response kmsg.Response) {
	throttled, ok := response.(kmsg.ThrottleResponse)
	if !ok {
		return
	}
	millis, afterResponse := throttled.Throttle()
	if millis <= 0 {
		return
	}
	t := &throttle{delay: time.Duration(millis) * time.Millisecond, until: time.Now()}
	if afterResponse { // before Kafka 2.0 the broker held the response back instead
		t.until = t.until.Add(t.delay)
	}
	for {
		old := p.throttle.Load()
		if old != nil && old.until.After(t.until) || p.throttle.CompareAndSwap(old, t) {
			return
		}
	}
}

// awaitThrottle keeps a request off connections that the broker is ignoring, where it would time out.
func (p *pool) awaitThrottle(ctx context.Context) {
	for t := p.throttle.Load(); t != nil && time.Now().Before(t.until) && ctx.Err() == nil; t = p.throttle.Load() {
		Pause(ctx, time.Until(t.until))
	}
}

// FetchThrottle returns the longest recent delay that a broker has imposed on fetches, or 0.
func (c *Client) FetchThrottle() (address string, delay time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, b := range c.brokers {
		if t := b.fetches.throttle.Load(); t != nil && time.Since(t.until) < throttleMemory && t.delay > delay {
			address, delay = b.address, t.delay
		}
	}
	return address, delay
}
