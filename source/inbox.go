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
	held     atomic.Int64  // the bytes of all frames
	arrived  chan struct{} // wakes Next

	mu         sync.Mutex
	turns      []*lane // those with deliveries, the next to be served first
	unfinished int     // lanes whose last delivery is yet to be decoded
}

// lane is one partition's deliveries, in order. The inbox's lock guards them.
type lane struct {
	Partition
	deliveries []*delivery
}

// delivery is batches, or an empty tail, or the error that ends its lane.
type delivery struct {
	lane    *lane
	stretch *batch.Stretch
	frame   *frame
	tail    *EmptyTail
	epoch   int32 // of what precedes the tail
	stable  int64 // the partition's last stable offset
	last    bool
	err     error
}

// frame is the memory of one response, which its deliveries share.
type frame struct {
	*memory.Shared
	freed func()
}

func (f *frame) drop() {
	if f != nil && f.Drop() {
		f.freed()
	}
}

func newInbox(lanes int, budget *memory.Budget, prefetch int64) *inbox {
	return &inbox{budget: budget, prefetch: prefetch, unfinished: lanes, arrived: make(chan struct{}, 1)}
}

func (in *inbox) add(d *delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(d.lane.deliveries) == 0 {
		in.turns = append(in.turns, d.lane)
	}
	d.lane.deliveries = append(d.lane.deliveries, d)
	signal(in.arrived)
}

// peek returns the delivery whose turn it is, if any, and whether all lanes are finished.
func (in *inbox) peek() (d *delivery, finished bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.turns) == 0 {
		return nil, in.unfinished == 0
	}
	return in.turns[0].deliveries[0], false
}

// endTurn sends the first lane to the back, without its first delivery if that is used up.
func (in *inbox) endTurn(usedUp bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	l := in.turns[0]
	in.turns = in.turns[1:]
	if d := l.deliveries[0]; usedUp {
		l.deliveries[0], l.deliveries = nil, l.deliveries[1:]
		d.frame.drop()
		if d.last {
			in.unfinished--
		}
	}
	if len(l.deliveries) > 0 {
		in.turns = append(in.turns, l)
	}
}

func (in *inbox) discard() {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, l := range in.turns {
		for _, d := range l.deliveries {
			d.frame.drop()
		}
		l.deliveries = nil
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
