package source

import (
	"context"

	"github.com/vkconf/vkconf/parser/record"
)

// Lanes reads partitions in an order that its caller chooses. As in a merge, each has its own
// share of the prefetch, so one that is left waiting takes no memory from one that is wanted.
// It serves one goroutine, and must be closed.
type Lanes struct {
	reader      *Reader
	byPartition map[Partition]*lane
}

// ReadLanes starts fetching the ranges, of which there must be some. It ignores their ends, and [Options.Merge].
func (c *Cluster) ReadLanes(ranges []Range, options Options) *Lanes {
	open := make([]Range, len(ranges))
	for i, r := range ranges {
		open[i], open[i].End = r, NoEnd
	}
	options.Merge = new(Merge) // whose prober is never asked
	lanes := &Lanes{reader: c.Read(open, options), byPartition: map[Partition]*lane{}}
	if m := lanes.reader.merger; m != nil {
		for _, l := range m.lanes {
			lanes.byPartition[l.queue.Partition] = l
		}
	}
	return lanes
}

// Next returns a partition's next run, or nil if that has not been fetched. The partition is
// then among the [Lanes.Arrivals] once it has. An error is final.
func (ls *Lanes) Next(ctx context.Context, p Partition) (*record.Run, error) {
	r := ls.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return nil, r.err
	}
	m, l := r.merger, ls.byPartition[p]
	run, tail, err := m.fill(ctx, l)
	if tail != nil && r.onEmptyTail != nil {
		r.onEmptyTail(*tail)
	}
	if run != nil || err != nil || l.ready == nil && l.large == nil {
		return run, err
	}
	if l.ready == nil {
		m.copyOut(l, 1)
	}
	run, l.ready = l.ready.run, nil
	m.advance(l, run.Next, run.Next)
	return run, nil
}

// Reached returns the offset after a partition's last run, or after the empty tail that follows it.
func (ls *Lanes) Reached(p Partition) int64 { return ls.byPartition[p].reached }

// Arrivals lists the partitions that may have gained a run since the last call.
func (ls *Lanes) Arrivals() (partitions []Partition) {
	for _, q := range ls.reader.inbox.arrivals() {
		partitions = append(partitions, q.Partition)
	}
	return partitions
}

// Arrived yields when there may be [Lanes.Arrivals].
func (ls *Lanes) Arrived() <-chan struct{} { return ls.reader.inbox.arrived }

// Close is [Reader.Close].
func (ls *Lanes) Close() { ls.reader.Close() }
