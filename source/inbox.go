package source

import (
	"sync"
	"sync/atomic"

	"github.com/vkconf/vkconf/source/internal/batch"
	"github.com/vkconf/vkconf/source/internal/memory"
)

// inbox holds what has been fetched and not yet decoded.
type inbox struct {
	budget   *memory.Budget
	prefetch int64
	queues   []*queue
	held     atomic.Int64  // the bytes of all frames
	arrived  chan struct{} // wakes Next
	// share is each partition's part of prefetch in a merge, and zero otherwise.
	share int64
	// decoded is the memory of the large blocks that a merge holds.
	decoded atomic.Int64

	mu         sync.Mutex
	turns      []*queue // those with results, the next to be served first
	unfinished int      // queues whose last result is yet to be decoded
}

// queue is one partition's results, in order. The inbox's lock guards them.
type queue struct {
	Partition
	results []*fetchResult
	stable  int64        // the greatest among its results so far
	held    atomic.Int64 // the bytes of its results, in a merge
}

// fetchResult is batches, or an empty tail, or the error that ends its queue.
type fetchResult struct {
	queue  *queue
	span   *batch.Span
	frame  *frame
	tail   *EmptyTail
	epoch  int32 // of what precedes the tail
	stable int64 // the partition's last stable offset
	last   bool
	err    error
}

// frame is the memory of one response, which its results share.
type frame struct {
	*memory.Shared
	freed func()
}

func (f *frame) drop() {
	if f != nil && f.Drop() {
		f.freed()
	}
}

func newInbox(cursors []*cursor, budget *memory.Budget, prefetch int64) *inbox {
	in := &inbox{budget: budget, prefetch: prefetch, unfinished: len(cursors), arrived: make(chan struct{}, 1)}
	for _, c := range cursors {
		in.queues = append(in.queues, c.queue)
	}
	return in
}

func (in *inbox) add(result *fetchResult) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(result.queue.results) == 0 {
		in.turns = append(in.turns, result.queue)
	}
	result.queue.results, result.queue.stable = append(result.queue.results, result), max(result.queue.stable, result.stable)
	signal(in.arrived)
}

// peek returns the result whose turn it is, if any, and whether all queues are finished.
func (in *inbox) peek() (result *fetchResult, finished bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.turns) == 0 {
		return nil, in.unfinished == 0
	}
	return in.turns[0].results[0], false
}

// endTurn sends the first queue to the back, without its first result if that is used up.
func (in *inbox) endTurn(usedUp bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	q := in.turns[0]
	in.turns = in.turns[1:]
	if result := q.results[0]; usedUp {
		q.results[0], q.results = nil, q.results[1:]
		result.frame.drop()
		if result.last {
			in.unfinished--
		}
	}
	if len(q.results) > 0 {
		in.turns = append(in.turns, q)
	}
}

// arrivals returns the queues that have gained a first result since the last call.
// A merge uses it, with front and pop, in place of peek and endTurn.
func (in *inbox) arrivals() (queues []*queue) {
	in.mu.Lock()
	defer in.mu.Unlock()
	queues, in.turns = in.turns, nil
	return queues
}

// front returns a queue's first result, or nil.
func (in *inbox) front(q *queue) *fetchResult {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(q.results) == 0 {
		return nil
	}
	return q.results[0]
}

func (in *inbox) pop(q *queue) {
	in.mu.Lock()
	defer in.mu.Unlock()
	q.results[0].frame.drop()
	q.results[0], q.results = nil, q.results[1:]
}

func (in *inbox) discard() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, q := range in.queues {
		for _, result := range q.results {
			result.frame.drop()
		}
		q.results = nil
	}
	in.turns = nil
	signal(in.arrived)
}

// signal wakes whoever waits, or will next wait, on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
