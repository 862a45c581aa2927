package source

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
)

// cursor is how far a partition has been fetched. The router and the fetchers
// pass it between them, and only its holder touches it.
type cursor struct {
	Range      // Start and LeaderEpoch move on with each fetch
	queue      *queue
	lead       lead
	follower   follower
	stable     int64 // the last stable offset, as last seen
	batchSize  int64 // of the largest batch in the latest fetch
	caughtUp   bool  // whether the latest fetch succeeded and left nothing to read
	outOfRange bool  // whether the leader has refused Start

	failingSince time.Time
	emptyStreak  emptyStreak
}

func newCursor(r Range) *cursor {
	if r.LeaderEpoch == 0 && !r.EpochKnown {
		r.LeaderEpoch = -1
	}
	return &cursor{Range: r, queue: &queue{Partition: r.Partition}}
}

func (c *cursor) failingFor() time.Duration {
	if c.failingSince.IsZero() {
		return 0
	}
	return time.Since(c.failingSince)
}

// resetFailures follows a good fetch.
func (c *cursor) resetFailures() {
	c.failingSince, c.emptyStreak, c.follower.silences = time.Time{}, emptyStreak{}, 0
}

// router gives each of a reader's cursors to the fetcher of its leader, or of a follower.
type router struct {
	cluster *Cluster
	inbox   *inbox
	workers *sync.WaitGroup
	wake    chan struct{}

	fetchers map[string]*fetcher // by address; only run touches it
	active   atomic.Int64        // how many of them have cursors

	mu      sync.Mutex
	waiting []*cursor
}

func newRouter(cluster *Cluster, in *inbox, workers *sync.WaitGroup, cursors []*cursor) *router {
	return &router{
		cluster: cluster, inbox: in, workers: workers, waiting: cursors,
		wake: make(chan struct{}, 1), fetchers: map[string]*fetcher{},
	}
}

func (r *router) run(ctx context.Context) {
	for ctx.Err() == nil {
		cursors := r.takeWaiting()
		if len(cursors) == 0 {
			select {
			case <-r.wake:
			case <-ctx.Done():
			}
			continue
		}
		if failing := cursors[0].failingFor(); failing > 0 {
			kafka.Pause(ctx, backOff(failing))
		}
		r.route(ctx, append(cursors, r.takeWaiting()...))
	}
}

func (r *router) takeWaiting() []*cursor {
	r.mu.Lock()
	defer r.mu.Unlock()
	cursors := r.waiting
	r.waiting = nil
	return cursors
}

func (r *router) route(ctx context.Context, cursors []*cursor) {
	names := make([]string, len(cursors))
	for i, c := range cursors {
		names[i] = c.Topic
	}
	layout, layoutErr := r.cluster.layout(ctx, names)
	if ctx.Err() != nil {
		return
	}
	leaders := map[string][]*cursor{}
	for _, c := range cursors {
		err := layoutErr
		if err == nil {
			c.lead, err = layout.lead(c.Partition)
		}
		if err != nil {
			r.fail(c, err)
			continue
		}
		address := c.address(layout)
		leaders[address] = append(leaders[address], c)
	}
	for address, led := range leaders {
		f := r.fetchers[address]
		if f == nil {
			f = newFetcher(r, address)
			r.fetchers[address] = f
			r.workers.Go(func() { f.run(ctx) })
		}
		f.assign(led)
	}
}

// fail takes a cursor back for another try, or ends its queue with the error.
func (r *router) fail(c *cursor, err error) {
	if errors.Is(err, errRerouted) {
		r.reroute(c)
		return
	}
	if c.follower.inUse() {
		c.follower.abandon()
		c.failingSince = time.Time{}
		r.reroute(c)
		return
	}
	worthRetrying := isRetriable(err) || isMissing(err)
	if !worthRetrying || c.failingFor() >= r.cluster.retryTimeout {
		if worthRetrying {
			r.cluster.client.PreferAnotherBroker()
		}
		r.inbox.add(&fetchResult{queue: c.queue, err: c.describeError(err)})
		return
	}
	if c.failingSince.IsZero() {
		c.failingSince = time.Now()
	}
	r.reroute(c)
}

func (r *router) reroute(c *cursor) {
	c.caughtUp = false
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, c)
	signal(r.wake)
}

// describeError names the partition in err, unless err does so itself.
func (c *cursor) describeError(err error) error {
	if lost, ok := errors.AsType[*LostError](err); ok {
		return fault.OffsetsLost.Wrap(lost)
	}
	return about(c.Partition, err)
}
