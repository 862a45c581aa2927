package source

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

const (
	// idlePoll is how long a broker may wait for new messages when all is caught up, and busyPoll otherwise.
	idlePoll = 5 * time.Second
	busyPoll = 500 * time.Millisecond
	// emptyFetchInterval spaces out the fetches from a broker that answers at once, with nothing.
	emptyFetchInterval = 50 * time.Millisecond

	// smallFetch is the least that is asked for. It never waits for the budget
	// when its reader has nothing else, so a backlog does not delay a quiet neighbour.
	smallFetch = 64 << 10
	// maxFetch is what brokers cap a fetch at, about.
	maxFetch = 48 << 20
	// partitionFetch is the least share of a fetch that one partition may fill.
	partitionFetch = 1 << 20
)

// fetcher reads a reader's partitions from one broker, one request at a time.
type fetcher struct {
	router  *router
	inbox   *inbox
	address string
	wake    chan struct{}
	frames  atomic.Int32 // how many of its responses are still in the inbox

	// cursors begin with the one that has waited longest, since a broker fills its answer in order.
	cursors []*cursor
	// resting are left out of the fetch in flight, since a merge has enough of them.
	resting []*cursor
	// limit is the largest fetch that the client's quota is likely to allow.
	limit int64

	mu        sync.Mutex
	assigned  []*cursor
	interrupt context.CancelFunc // ends the idle poll in flight
}

func newFetcher(r *router, address string) *fetcher {
	return &fetcher{router: r, inbox: r.inbox, address: address, limit: maxFetch, wake: make(chan struct{}, 1)}
}

func (f *fetcher) assign(cursors []*cursor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.assigned = append(f.assigned, cursors...)
	if f.interrupt != nil {
		f.interrupt()
	}
	signal(f.wake)
}

func (f *fetcher) run(ctx context.Context) {
	for active := false; ctx.Err() == nil; {
		f.adopt(ctx)
		if has := len(f.cursors) > 0; has && !active {
			active = true
			f.router.active.Add(1)
		} else if !has && active {
			active = false
			f.router.active.Add(-1)
		}
		switch {
		case active && f.inbox.merges():
			f.fetchForMerge(ctx)
		case active && f.hasRoom():
			f.fetch(ctx)
		default:
			select {
			case <-f.wake:
			case <-ctx.Done():
			}
		}
	}
}

// adopt takes on the newly assigned cursors whose positions the leader confirms.
func (f *fetcher) adopt(ctx context.Context) {
	f.mu.Lock()
	assigned := f.assigned
	f.assigned = nil
	f.mu.Unlock()
	if len(assigned) == 0 {
		return
	}
	byLeader := map[string][]*cursor{} // a follower's partitions may have several
	for _, c := range assigned {
		byLeader[c.lead.address] = append(byLeader[c.lead.address], c)
	}
	for _, led := range byLeader {
		for i, err := range f.router.cluster.verify(ctx, led) {
			if err != nil {
				f.router.fail(led[i], err)
			} else {
				f.cursors = slices.Insert(f.cursors, 0, led[i])
			}
		}
	}
}

// hasRoom is always true when nothing of this broker's is waiting, so that no broker starves.
func (f *fetcher) hasRoom() bool {
	in := f.inbox
	return f.frames.Load() == 0 || in.held.Load()+f.size() <= in.prefetch && in.budget.Used() < in.budget.Limit()/2
}

// size lets each broker have one answer decoded while the next arrives, and shrinks as the budget fills.
func (f *fetcher) size() int64 {
	share := f.inbox.prefetch / (2 * max(f.router.active.Load(), 1))
	return max(min(share*7/8, f.inbox.free()/8, f.limit), smallFetch) // an eighth is left for the rounding of buffers
}

func (f *fetcher) fetch(ctx context.Context) {
	idle := len(f.resting) == 0 && f.behind() == 0
	poll, cancel := context.WithCancel(ctx)
	defer cancel()
	if idle && !f.allowInterrupt(cancel) {
		return
	}

	var received *frame
	began := time.Now()
	request := f.request(idle)
	response, err := f.router.cluster.client.SendInto(poll, f.address, request, func(ctx context.Context, size int) ([]byte, error) {
		buffer, err := f.allocate(ctx, size)
		if err == nil {
			received = f.newFrame(buffer)
		}
		return buffer, err
	})
	f.allowInterrupt(nil)
	if err != nil {
		received.drop()
		if poll.Err() == nil {
			f.failAll(err)
		}
		return
	}

	fetched := response.(*kmsg.FetchResponse)
	// A broker withholds the whole of a response that is over the quota, so a large fetch might never pass.
	if fetched.ThrottleMillis > 0 {
		f.limit = max(int64(request.MaxBytes)/2, smallFetch)
	} else {
		f.limit = min(f.limit+f.limit/8, maxFetch)
	}
	moved := f.distribute(ctx, fetched, received)
	if received.drop(); !moved {
		f.pause(ctx, emptyFetchInterval-time.Since(began))
	}
}

// behind counts the cursors that may have more to fetch.
func (f *fetcher) behind() (count int64) {
	for _, c := range f.cursors {
		if !c.caughtUp {
			count++
		}
	}
	return count
}

// pause ends early if a resting cursor may be wanted again.
func (f *fetcher) pause(ctx context.Context, duration time.Duration) {
	var wake <-chan struct{}
	if len(f.resting) > 0 {
		wake = f.wake
	}
	select {
	case <-wake:
	case <-time.After(duration):
	case <-ctx.Done():
	}
}

func (f *fetcher) failAll(err error) {
	for _, c := range f.cursors {
		if errors.Is(err, kafka.ErrTimeout) { // that alone took longer than retryTimeout
			c.failingSince = time.Now().Add(-f.router.cluster.retryTimeout)
		}
		f.router.fail(c, err)
	}
	f.cursors = nil
}

// allowInterrupt reports false if there is a reason to interrupt already.
func (f *fetcher) allowInterrupt(interrupt context.CancelFunc) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.interrupt = interrupt
	return len(f.assigned) == 0
}

// allocate charges the budget only once the answer's size is known, so a long poll costs nothing.
func (f *fetcher) allocate(ctx context.Context, size int) ([]byte, error) {
	starving := func() bool { return f.inbox.held.Load() == 0 }
	if f.inbox.merges() {
		starving = f.anyRanOut()
	}
	if (size <= smallFetch || f.inbox.merges() && f.inbox.free() > 0) && starving() {
		return f.inbox.budget.Bytes.Take(size), nil
	}
	return f.inbox.budget.Await(ctx, size, starving)
}

func (f *fetcher) newFrame(buffer []byte) *frame {
	shared := f.inbox.budget.Share(buffer)
	if f.inbox.merges() { // its results are copies
		return &frame{Shared: shared, freed: func() {}}
	}
	f.frames.Add(1)
	f.inbox.held.Add(shared.Size())
	return &frame{Shared: shared, freed: func() {
		f.inbox.held.Add(-shared.Size())
		f.frames.Add(-1)
		signal(f.wake)
	}}
}

// idleFetch says how many new bytes a broker is to wait for, and for how long.
func (c *Cluster) idleFetch() (least int32, wait time.Duration) {
	if least, wait = max(c.settings.Number(conf.FetchMinBytes, 1), 1), idlePoll; least > 1 {
		wait = busyPoll // the wait now delays messages, and this is Kafka's default for it
	}
	return least, c.settings.Millis(conf.FetchMaxWait, c.settings.Millis(conf.FetchWaitMax, wait))
}

func (f *fetcher) request(idle bool) *kmsg.FetchRequest {
	size, least, wait := f.size(), int32(1), busyPoll
	if idle { // a backlog has nothing to wait for
		least, wait = f.router.cluster.idleFetch()
	} else if len(f.resting) > 0 {
		wait = 0 // they may be wanted at any moment
	}
	partitionSize := f.partitionSize(size)
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.IsolationLevel = -1, -1, readCommitted
	request.MinBytes, request.MaxBytes, request.MaxWaitMillis = min(least, int32(size)), int32(size), int32(wait.Milliseconds())
	request.Rack = f.rack()
	for i, c := range f.cursors {
		if i == 0 || c.Topic != f.cursors[i-1].Topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.Topic, TopicID: c.lead.topicID})
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = c.Number, c.Start, c.lead.epoch
		p.PartitionMaxBytes = int32(partitionSize(c))
		topic := &request.Topics[len(request.Topics)-1]
		topic.Partitions = append(topic.Partitions, p)
	}
	return request
}
