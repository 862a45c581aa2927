package source

import (
	"cmp"
	"context"
	"slices"
)

// minShare keeps fetches worthwhile when a merge has very many partitions.
const minShare = 32 << 10

func (in *inbox) merges() bool { return in.share > 0 }

// free is what is left of the budget. A merge leaves out what it holds itself,
// since it can free none of that until the partition it waits for is fetched.
func (in *inbox) free() int64 {
	free := in.budget.Limit() - in.budget.Used()
	if in.merges() {
		free += in.held.Load() + in.decoded.Load()
	}
	return free
}

// fetchForMerge leaves out the partitions of which enough is waiting. Those
// that have run out are always fetched, and come first in the request.
func (f *fetcher) fetchForMerge(ctx context.Context) {
	in := f.inbox
	hasRoom, hasSpare := in.budget.Used() < in.budget.Limit(), in.held.Load() < in.prefetch/2
	var ranOut, low []*cursor
	for _, c := range f.cursors {
		switch held := c.queue.held.Load(); {
		case held == 0:
			ranOut = append(ranOut, c)
		case hasRoom && (hasSpare || held <= in.share/2):
			low = append(low, c)
		default:
			f.resting = append(f.resting, c)
		}
	}
	if f.cursors = slices.Concat(ranOut, low); len(f.cursors) > 0 {
		f.fetch(ctx)
	} else {
		f.pause(ctx, emptyFetchInterval)
	}
	f.cursors, f.resting = append(f.cursors, f.resting...), nil
}

// anyRanOut returns a test, for any goroutine, of whether a merge may be waiting for the fetch in flight.
func (f *fetcher) anyRanOut() func() bool {
	cursors := slices.Clone(f.cursors)
	return func() bool {
		return slices.ContainsFunc(cursors, func(c *cursor) bool { return c.queue.held.Load() == 0 })
	}
}

// partitionSize says how much of a fetch of that size each cursor may fill.
func (f *fetcher) partitionSize(size int64) func(*cursor) int64 {
	in := f.inbox
	if !in.merges() {
		return func(*cursor) int64 { return max(size/int64(len(f.cursors)), min(size, partitionFetch)) }
	}
	spare := (in.prefetch - in.held.Load()) / (2 * cmp.Or(f.behind(), 1))
	// Only the first partition in a request gets a batch that is larger than it asks for.
	return func(c *cursor) int64 { return min(max(in.share/2, spare, c.batchSize*5/4), size) }
}

// keep holds on to a partition's batches. A merge copies them, since it may take
// long to come to them, and they would keep all of the response in memory.
func (f *fetcher) keep(q *queue, batches []byte, received *frame) ([]byte, *frame) {
	in := f.inbox
	if !in.merges() {
		received.Keep()
		return batches, received
	}
	shared := in.budget.Share(append(in.budget.Bytes.Take(len(batches))[:0], batches...))
	in.held.Add(shared.Size())
	q.held.Add(shared.Size())
	return shared.Bytes(), &frame{Shared: shared, freed: func() {
		in.held.Add(-shared.Size())
		q.held.Add(-shared.Size())
		signal(f.wake)
	}}
}
