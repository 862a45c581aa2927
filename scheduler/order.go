package scheduler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// mark is where another microbatch's partitions ended at some moment. Once it
// has passed the mark, it has loaded all that was produced before that moment.
type mark struct {
	id   int64
	name string
	ends map[source.Partition]int64
}

// markAll marks the present ends of some microbatches.
func (s *session) markAll(ctx context.Context, ids []int64) ([]*mark, error) {
	marks := make([]*mark, len(ids))
	for i, id := range ids {
		other, _, err := s.snapshotOf(ctx, id)
		if err != nil {
			return nil, err
		}
		marks[i] = &mark{id: id, name: other.Name}
		if marks[i].ends, err = s.endsOf(ctx, other); err != nil {
			return nil, fmt.Errorf("microbatch %s, which it is ordered with: %w", other.Name, err)
		}
	}
	return marks, nil
}

func (s *session) endsOf(ctx context.Context, other *schema.Microbatch) (map[source.Partition]int64, error) {
	j, err := pipeline.ParseInput(other)
	if err != nil || len(other.Sources) == 0 {
		return nil, err
	}
	cluster, release, err := s.clusters.use(j)
	if err != nil {
		return nil, err
	}
	defer release()
	found, err := j.Metadata(ctx, cluster)
	if err != nil {
		return nil, kafkaError{err}
	}
	// Not the stable ends: a message that was produced may be behind an open transaction.
	ends, err := cluster.Watermarks(ctx, found.Partitions)
	if err != nil {
		return nil, kafkaError{err}
	}
	return ends, nil
}

// unpassed returns the marks from the first that has not been passed.
func (s *session) unpassed(ctx context.Context, marks []*mark) ([]*mark, error) {
	for ; len(marks) > 0; marks = marks[1:] {
		m := marks[0]
		other, positions, err := s.snapshotOf(ctx, m.id)
		if err != nil {
			return nil, err
		}
		for _, p := range positions {
			if key := keyOf(p); p.Reached >= m.ends[key] {
				delete(m.ends, key)
			}
		}
		maps.DeleteFunc(m.ends, func(_ source.Partition, end int64) bool { return end == 0 })
		if len(m.ends) > 0 {
			if _, gone := s.gaveUp.Load(m.id); s.StopOnEOF && (gone || !other.Enabled) {
				return nil, fmt.Errorf("it waits for microbatch %s, which is not loading", m.name)
			}
			s.noteWait()
			break
		}
	}
	return marks, nil
}

// gate holds back a lane's messages until the microbatches that it comes after
// have loaded what was produced before them. One wait clears all that the
// lane's partitions held when it began, so a backlog waits once.
type gate struct {
	*lane
	// work outlasts a call of Next, whose short deadline would only cost connections.
	work  context.Context
	input loader.Input

	cleared map[source.Partition]int64
	pending *record.Run
	// The wait in progress: what it is for, what it will clear, and when it began.
	marks    []*mark
	clearing map[source.Partition]source.Bounds
	since    time.Time
	// err is final, or the pending run could pass with no marks to wait for.
	err error
}

// reportedWait is how long a wait lasts before stream_status shows it.
const reportedWait = time.Second

func (g *gate) Next(ctx context.Context) (run *record.Run, err error) {
	if g.err != nil {
		return nil, g.err
	}
	if g.pending == nil {
		if run, err = g.input.Next(ctx); err != nil || run.Next <= g.cleared[partitionOf(run)] {
			return run, err
		}
		g.pending = run
		if g.err = g.beginWait(); g.err != nil {
			return nil, g.err
		}
	}
	for {
		if g.marks, g.err = g.unpassed(g.work, g.marks); g.err != nil {
			return nil, g.err
		}
		if len(g.marks) == 0 {
			break
		}
		waited := time.Since(g.since)
		if waited > reportedWait {
			g.reportWait(g.work, g.marks[0].name)
		}
		if !sleep(ctx, min(10*time.Millisecond+waited/4, pulseInterval)) {
			return nil, ctx.Err()
		}
	}
	for key, bounds := range g.clearing {
		g.cleared[key] = bounds.End
	}
	run, g.pending = g.pending, nil
	return run, nil
}

func (g *gate) beginWait() (err error) {
	g.since = time.Now()
	// Our own ends first: all before them is then older than the marks.
	if g.clearing, err = g.cluster.Bounds(g.work, slices.Collect(maps.Keys(g.held))); err != nil {
		return kafkaError{err}
	}
	g.marks, err = g.markAll(g.work, g.After)
	return err
}

func (g *gate) close() {
	if g.pending != nil {
		g.pending.Release()
	}
}

func partitionOf(run *record.Run) source.Partition {
	return source.Partition{Topic: run.Topic, Number: run.Partition}
}
