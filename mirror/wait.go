package mirror

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/source"
)

const (
	// recheckInterval is how often a wait looks for new topics, and for events that will not come by themselves.
	recheckInterval = 250 * time.Millisecond
	// reportedWait is when a wait shows in the status. A bounded run gives up at maxWait.
	reportedWait, maxWait = 5 * time.Second, 20 * time.Second
)

// wait returns once there may be more to do.
func (s *sequencer) wait(ctx context.Context) error {
	var due, recheck <-chan time.Time
	if at := s.flushDue(); !at.IsZero() {
		if !time.Now().Before(at) {
			return s.flush(ctx, s.whole > 0)
		}
		due = time.After(time.Until(at))
	}
	if s.isHeldUp() {
		recheck = time.After(time.Until(s.rechecked.Add(recheckInterval)))
	} else {
		s.lastMoved = time.Now()
	}
	select {
	case <-s.reader.Arrived():
	case <-due:
	case <-recheck:
		s.rechecked = time.Now()
		return s.recheck(ctx)
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (s *sequencer) isHeldUp() bool {
	return s.open || s.moves > 0 || slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.hasHead })
}

// recheck looks into a wait that has lasted.
func (s *sequencer) recheck(ctx context.Context) error {
	waited := time.Since(s.lastMoved)
	if waited < recheckInterval {
		return nil
	}
	if err := s.probe(ctx); err != nil {
		return err
	}
	reason := fmt.Sprintf("it has events whose transaction has not ended in topic %s", s.Config.TransactionTopic())
	if s.moves > 0 {
		reason = "it waits for the second half of a change of key"
	}
	for _, count := range s.next.counts {
		if t := s.tableNamed(count.Table); s.open && t.included && s.collected(t) < count.Events {
			reason = fmt.Sprintf("it waits for event %d of the %d that transaction %s has for table %s", s.collected(t)+1, count.Events, s.next.id(), t.name)
			if err := s.findMissing(ctx, t, count.Events, waited); err != nil || s.moved {
				return err
			}
		}
	}
	if waited > reportedWait {
		s.waiting.Store(&reason)
	}
	if waited > maxWait && s.lanes[0].end != source.NoEnd {
		return fault.IncompleteTransaction.Errorf("%s; is the connector running?", fault.Public(reason))
	}
	return nil
}

// findMissing deals with an event that is not at the head of any of its table's partitions. It is gone if the table has one
// partition, and that has a later event. With leave to go on, it is enough that it has not come for some time: if it does, it is applied late.
func (s *sequencer) findMissing(ctx context.Context, t *table, events int64, waited time.Duration) (err error) {
	if s.moved, err = s.lookAhead(ctx, t); s.moved || err != nil {
		return err
	}
	gone := len(t.lanes) == 1 && t.lanes[0].hasHead && t.lanes[0].table == t && !s.isNext(t, &t.lanes[0].head)
	if !s.Microbatch.ContinueOnDataLoss && !slices.Contains(s.Config.Skip, s.next.id()) {
		if !gone {
			return nil
		}
		return fault.OffsetsLost.Wrap(fmt.Errorf("transaction %s has %d events for table %s, and Kafka lacks number %d, as after retention or compaction; "+
			"mirror a new connector, or accept the loss with: %s", s.next.id(), events, t.name, s.collected(t)+1, s.command("--on-data-loss continue")))
	}
	if !gone && (waited < reportedWait || !s.areSettled(t.lanes)) {
		return nil
	}
	l, err := s.first(ctx, t)
	if s.moved, s.lost = true, true; err == nil && l != nil && l.head.counted && l.head.XID == s.next.xid {
		t.count = l.head.Order - 1
		t.taken.XID = s.next.xid
		return s.take(ctx, l)
	}
	i := slices.IndexFunc(s.next.counts, func(c tableCount) bool { return c.Table == t.name })
	s.next.counts[i].Events = 0
	return err
}
