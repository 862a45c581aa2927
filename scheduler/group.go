package scheduler

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

const (
	groupInterval = time.Second
	groupTimeout  = 2 * time.Second
)

// groupReporter copies committed offsets to a Kafka group, for lag tools.
// Nothing reads them back, so the lanes never wait for it and it may fail.
type groupReporter struct {
	*session
	noted   chan struct{}
	cancel  context.CancelFunc
	stopped chan struct{}

	mu     sync.Mutex
	unsent map[source.Partition]int64
}

func (s *session) startReporting(ctx context.Context) *groupReporter {
	g := &groupReporter{session: s, noted: make(chan struct{}, 1), stopped: make(chan struct{}), unsent: map[source.Partition]int64{}}
	for _, p := range s.own() {
		g.note(p.Partition, p.position.Next) // a crash may have come between the two commits
	}
	var open context.Context
	open, g.cancel = context.WithCancel(ctx)
	go func() {
		defer close(g.stopped)
		for open.Err() == nil {
			select {
			case <-g.noted:
				g.send(ctx)
				sleep(open, groupInterval)
			case <-open.Done():
			}
		}
		g.send(ctx)
	}()
	return g
}

func (g *groupReporter) note(key source.Partition, next int64) {
	if g.Group == "" {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unsent[key] = next
	select {
	case g.noted <- struct{}{}:
	default:
	}
}

func (g *groupReporter) send(ctx context.Context) {
	g.mu.Lock()
	offsets := maps.Clone(g.unsent)
	g.mu.Unlock()
	if len(offsets) == 0 {
		return
	}
	timely, cancel := context.WithTimeout(ctx, groupTimeout)
	defer cancel()
	if err := g.commit(timely, offsets); err != nil {
		// Under scale-out a refusal only means that the partitions are changing hands.
		if failure, _ := diagnose(kafkaError{err}); failure == halted && timely.Err() == nil && !g.ScaleOut {
			g.warnOnce(ctx, "offsets are not being copied to Kafka: "+err.Error())
		}
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.unsent, func(key source.Partition, next int64) bool { sent, ok := offsets[key]; return ok && sent == next })
}

func (g *groupReporter) commit(ctx context.Context, offsets map[source.Partition]int64) error {
	note := kafka.CopyNote + g.Name
	if g.share != nil && g.sharingGroup() == g.Group {
		return g.share.member.Commit(ctx, offsets, note)
	}
	return g.cluster.CommitGroup(ctx, g.Group, offsets, note)
}

// close sends what is left.
func (g *groupReporter) close() {
	g.cancel()
	<-g.stopped
}
