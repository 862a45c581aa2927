package scheduler

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// barrier is where another microbatch's partitions ended at some moment. Once it
// has passed the barrier, it has loaded all that was produced before that moment.
type barrier struct {
	id   int64
	name string
	ends map[source.Partition]int64
}

// barriersFor returns the present ends of some microbatches.
func (a *attempt) barriersFor(ctx context.Context, ids []int64) ([]*barrier, error) {
	barriers := make([]*barrier, len(ids))
	for i, id := range ids {
		other, _, err := a.db.readMicrobatch(ctx, a.stop, id)
		if err != nil {
			return nil, err
		}
		barriers[i] = &barrier{id: id, name: other.Name}
		if barriers[i].ends, err = a.highWatermarks(ctx, other); err != nil {
			return nil, fmt.Errorf("microbatch %s, which it is ordered with: %w", other.Name, err)
		}
	}
	return barriers, nil
}

// highWatermarks are not the stable ends, since a message that was produced may be behind an open transaction.
func (a *attempt) highWatermarks(ctx context.Context, other *schema.Microbatch) (ends map[source.Partition]int64, _ error) {
	input, err := pipeline.ParseInput(other)
	if err != nil || len(other.Sources) == 0 {
		return nil, err
	}
	cluster, release, err := a.in.clusters.use(input)
	if err != nil {
		return nil, err
	}
	defer release()
	found, err := input.Metadata(ctx, cluster)
	if err == nil {
		ends, err = cluster.Watermarks(ctx, found.Partitions)
	}
	if err != nil {
		return nil, kafkaError{err}
	}
	return ends, nil
}

// dropPassed returns the barriers from the first that has not been passed.
func (a *attempt) dropPassed(ctx context.Context, barriers []*barrier) ([]*barrier, error) {
	leader := a.microbatch.runner.leader
	for ; len(barriers) > 0; barriers = barriers[1:] {
		b := barriers[0]
		other, positions, err := a.db.readMicrobatch(ctx, a.stop, b.id)
		if err != nil {
			return nil, err
		}
		for _, p := range positions {
			if key := pipeline.PartitionOf(p); p.Reached >= b.ends[key] {
				delete(b.ends, key)
			}
		}
		maps.DeleteFunc(b.ends, func(_ source.Partition, end int64) bool { return end == 0 })
		if len(b.ends) > 0 {
			if _, gaveUp := leader.result(jobKey{schema.MicrobatchJob, b.id}); gaveUp != nil || a.in.config.StopOnEOF && !other.Enabled {
				return nil, fmt.Errorf("it waits for microbatch %s, which is not loading", b.name)
			}
			leader.need(b.id)
			break
		}
	}
	return barriers, nil
}

// orderedInput holds back a worker's messages until the microbatches that it comes
// after have loaded what was produced before them. One wait clears all that the
// partitions held when it began, so a backlog waits once.
type orderedInput struct {
	attempt *attempt
	// ctx outlasts a call of Next, whose short deadline would only cost connections.
	ctx        context.Context
	input      loader.Input
	partitions []source.Partition

	cleared map[source.Partition]source.Bounds
	pending *record.Run
	// The wait in progress: what it is for, what it will clear, and when it began.
	barriers []*barrier
	clearing map[source.Partition]source.Bounds
	since    time.Time
	// err is final, or the pending run could pass with no barriers to wait for.
	err error
}

// reportedWait is how long a wait lasts before stream_status shows it.
const reportedWait = time.Second

func (o *orderedInput) Next(ctx context.Context) (run *record.Run, err error) {
	if o.err != nil {
		return nil, o.err
	}
	if o.pending == nil {
		if run, err = o.input.Next(ctx); err != nil || run.Next <= o.cleared[source.Partition{Topic: run.Topic, Number: run.Partition}].End {
			return run, err
		}
		o.pending = run
		if o.err = o.beginWait(); o.err != nil {
			return nil, o.err
		}
	}
	for {
		if o.barriers, o.err = o.attempt.dropPassed(o.ctx, o.barriers); o.err != nil {
			return nil, o.err
		}
		if len(o.barriers) == 0 {
			break
		}
		waited := time.Since(o.since)
		if waited > reportedWait {
			o.attempt.status.waitFor(o.ctx, o.barriers[0].name)
		}
		if !sleep(ctx, min(10*time.Millisecond+waited/4, heartbeatInterval)) {
			return nil, ctx.Err()
		}
	}
	run, o.pending, o.cleared = o.pending, nil, o.clearing
	return run, nil
}

func (o *orderedInput) beginWait() (err error) {
	o.since = time.Now()
	// Our own ends first: all before them is then older than the barriers.
	if o.clearing, err = o.attempt.cluster.Bounds(o.ctx, o.partitions); err != nil {
		return kafkaError{err}
	}
	o.barriers, err = o.attempt.barriersFor(o.ctx, o.attempt.pipeline.After)
	return err
}

func (o *orderedInput) close() {
	if o.pending != nil {
		o.pending.Release()
	}
}
