package source

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/kafka"
)

// probeInterval is the least time from one probe to the next.
const probeInterval = 10 * time.Millisecond

// probe says that the messages before fetched were all in Kafka when the partitions ended at ends.
// Those are high watermarks, since an open transaction may hide earlier messages.
type probe struct {
	fetched, ends map[Partition]int64
	err           error
}

// prober asks where a merge's partitions end. A fetch could tell too, but the
// one in flight is too old, and to interrupt its long poll costs the connection.
type prober struct {
	cluster *Cluster
	inbox   *inbox
	confirm func(context.Context) error

	wanted chan struct{}
	answer atomic.Pointer[probe]
	// wait is nil unless the merge holds messages back for a partition.
	wait atomic.Pointer[wait]
}

type wait struct {
	partition Partition
	since     time.Time
}

func (p *prober) run(ctx context.Context) {
	for again := time.Tick(idlePoll); ; {
		select {
		case <-p.wanted:
		case <-again: // the awaited offsets may have been truncated since
			if p.wait.Load() == nil {
				continue
			}
		case <-ctx.Done():
			return
		}
		began := time.Now()
		answer := p.ask(ctx)
		for answer.err != nil && isRetriable(answer.err) && time.Since(began) < p.cluster.retryTimeout && ctx.Err() == nil {
			kafka.Pause(ctx, backOff(time.Since(began)))
			answer = p.ask(ctx)
		}
		p.answer.Store(answer)
		if signal(p.inbox.arrived); answer.err != nil {
			return
		}
		kafka.Pause(ctx, probeInterval-time.Since(began))
	}
}

func (p *prober) ask(ctx context.Context) *probe {
	answer := &probe{fetched: p.inbox.stableOffsets()}
	var group errgroup.Group
	if p.confirm != nil {
		group.Go(func() error { return p.confirm(ctx) })
	}
	if len(answer.fetched) > 1 {
		group.Go(func() (err error) {
			answer.ends, err = p.cluster.Watermarks(ctx, slices.Collect(maps.Keys(answer.fetched)))
			return err
		})
	}
	answer.err = group.Wait()
	return answer
}

// stableOffsets returns where each partition ended when it was last fetched.
func (in *inbox) stableOffsets() map[Partition]int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	offsets := make(map[Partition]int64, len(in.queues))
	for _, q := range in.queues {
		offsets[q.Partition] = q.stable
	}
	return offsets
}

// Waiting returns the partition for which a merge holds back the messages of
// others, and for how long it has. That is zero if there is none. Any goroutine may call it.
func (r *Reader) Waiting() (Partition, time.Duration) {
	if r.merger != nil {
		if w := r.merger.prober.wait.Load(); w != nil {
			return w.partition, max(time.Since(w.since), 1)
		}
	}
	return Partition{}, 0
}
