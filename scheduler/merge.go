package scheduler

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/source"
)

// hasOneWriter is true if any two partitions may hold messages for the same row.
// A max_parallelism above 1 says that they do not.
func (a *attempt) hasOneWriter() bool {
	write, _, err := a.pipeline.Write()
	return err == nil && write.Mode != loadspec.Append && a.pipeline.MaxParallelism <= 1
}

// merge has a keyed plan's messages come in the order of their timestamps. It returns nil for any other plan.
func (w *worker) merge(ranges []source.Range) *source.Merge {
	if !w.plan.Keyed {
		return nil
	}
	a := w.attempt
	w.plan.Merge = loader.MergeOf(a.cluster, ranges)
	w.plan.Merge.Partial = len(ranges) < len(a.partitions)
	var due time.Time
	return &source.Merge{Confirm: func(ctx context.Context) error {
		sleep(ctx, time.Until(due))
		began := time.Now()
		found, err := a.pipeline.Input.Metadata(ctx, a.cluster)
		if a.pipeline.Input.HasPattern() { // it lists all topics, which may be many
			due = began.Add(min(10*time.Since(began), time.Second))
		}
		// A new partition may have messages from before those that are waiting.
		if err == nil && !slices.Equal(found.Partitions, a.keys()) {
			return errReplan
		}
		return err
	}}
}

// waiting is [source.Reader.Waiting] for the worker's reader, if it has one yet.
func (w *worker) waiting() (source.Partition, time.Duration) {
	if reader := w.reader.Load(); reader != nil {
		return reader.Waiting()
	}
	return source.Partition{}, 0
}

// describeWait returns "" unless a merge has been waiting for long.
func (a *attempt) describeWait() string {
	for _, w := range a.workers {
		if partition, waited := w.waiting(); waited > reportedWait {
			return fmt.Sprintf("to keep rows in order, it waits for partition %s, which has an open transaction or a slow broker", partition)
		}
	}
	return ""
}
