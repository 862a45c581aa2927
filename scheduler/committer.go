package scheduler

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

const (
	groupInterval = time.Second
	groupTimeout  = 2 * time.Second
)

// committer copies committed offsets to a Kafka group, for lag tools.
// Nothing reads them back, so the workers never wait for it and it may fail.
type committer struct {
	attempt *attempt
	noted   chan struct{}
	cancel  context.CancelFunc
	stopped sync.WaitGroup

	mu     sync.Mutex
	unsent map[source.Partition]int64
}

func startCommitter(ctx context.Context, a *attempt) *committer {
	c := &committer{attempt: a, noted: make(chan struct{}, 1), unsent: map[source.Partition]int64{}}
	for _, p := range a.assigned() {
		c.note(p.key, p.position.Next) // a crash may have come between the two commits
	}
	var open context.Context
	open, c.cancel = context.WithCancel(ctx)
	c.stopped.Go(func() {
		for open.Err() == nil {
			select {
			case <-c.noted:
				c.send(ctx)
				sleep(open, groupInterval)
			case <-open.Done():
			}
		}
		c.send(ctx)
	})
	return c
}

func (c *committer) note(key source.Partition, next int64) {
	if c.attempt.pipeline.Group == "" {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.unsent[key] = next
	notify(c.noted)
}

func (c *committer) send(ctx context.Context) {
	c.mu.Lock()
	offsets := maps.Clone(c.unsent)
	c.mu.Unlock()
	if len(offsets) == 0 {
		return
	}

	timely, cancel := context.WithTimeout(ctx, groupTimeout)
	defer cancel()
	if err := c.commit(timely, offsets); err != nil {
		// Under scale-out a refusal only means that the partitions are being reassigned.
		if fault.Of(err) != fault.Transient && timely.Err() == nil && !c.attempt.pipeline.ScaleOut {
			c.attempt.status.warnOnce(ctx, fault.ConfigWarning, "offsets are not being copied to Kafka: "+err.Error())
		}
		return
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.unsent, func(key source.Partition, next int64) bool { sent, ok := offsets[key]; return ok && sent == next })
}

func (c *committer) commit(ctx context.Context, offsets map[source.Partition]int64) error {
	p := c.attempt.pipeline
	note := kafka.CopyNote + p.Name
	if joined := c.attempt.microbatch.membership; joined != nil && joined.group == p.Group {
		return joined.member.Commit(ctx, offsets, note)
	}
	return c.attempt.cluster.CommitGroup(ctx, p.Group, offsets, note)
}

// close sends what is left.
func (c *committer) close() {
	c.cancel()
	c.stopped.Wait()
}
