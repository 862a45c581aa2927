package mirror

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/source"
)

// sequencer puts the messages of all partitions in the order in which they are to be applied.
type sequencer struct {
	*Options
	output

	reader                    *source.Lanes
	eventReader, markerReader *fieldReader
	lanes                     []*lane
	byPartition               map[source.Partition]*lane
	topics                    map[string][]*lane
	// markers is nil if there is no transaction topic. next is its head.
	markers *lane
	next    marker
	tables  map[string]*table
	listed  []*table
	name    []byte

	// open is true while the events of next are being collected.
	open bool
	// committed is the LSN of the last transaction that was put in order, and newest the latest time of any change.
	committed, committedXID, newest int64
	// mustSettle holds transactions back until no partition has a snapshot's row, or a late event, left to give.
	mustSettle bool
	// snapshotEnded is true once the connector is known to have finished its first snapshot.
	snapshotEnded, probedAfterSnapshot bool
	// moves counts the tables that are moving.
	moves int

	// moved is true once a message has been consumed since the sequencer last waited.
	moved                bool
	lastMoved, rechecked time.Time
	// waiting says what has kept it from going on for some time, or is nil.
	waiting atomic.Pointer[string]
}

const (
	// recheckInterval is how often a wait looks for new topics, and for events that will never come.
	recheckInterval = 250 * time.Millisecond
	// reportedWait is when a wait shows in the status. A bounded run gives up at maxWait.
	reportedWait, maxWait = 5 * time.Second, 20 * time.Second
)

// run returns [io.EOF] at the end of a bounded run.
func (s *sequencer) run(ctx context.Context) error {
	for s.lastMoved = time.Now(); ; {
		for _, p := range s.reader.Arrivals() {
			if err := s.fill(ctx, s.byPartition[p]); err != nil {
				return err
			}
		}
		s.moved = false
		if err := s.step(ctx); err != nil {
			return err
		}
		switch {
		case s.moved:
			s.lastMoved = time.Now()
			s.waiting.Store(nil)
		case s.isFinished():
			return io.EOF
		default:
			if err := s.wait(ctx); err != nil {
				return err
			}
		}
	}
}

// step puts in order all that it can of what has been fetched.
func (s *sequencer) step(ctx context.Context) error {
	for {
		if !s.open {
			if err := s.begin(ctx); err != nil || !s.open {
				return err
			}
		}
		if complete, err := s.collect(ctx); err != nil || !complete {
			return err
		}
		if err := s.commit(ctx); err != nil {
			return err
		}
	}
}

func (s *sequencer) hasMarker() bool {
	return s.markers != nil && s.markers.hasHead && s.position(s.markers) < s.markers.end
}

// begin opens the next transaction, unless other events must go first.
func (s *sequencer) begin(ctx context.Context) error {
	for s.hasMarker() && s.next.lsn <= s.committed {
		// A connector that restarts may end its last transaction once more, with the time of the next.
		if err := s.checkRepeat(s.markers, s.next.micros); err != nil && s.next.xid != s.committedXID {
			return err
		}
		if err := s.advance(ctx, s.markers, skipped); err != nil {
			return err
		}
	}
	if s.mustSettle || s.moves > 0 || !s.hasMarker() {
		if err := s.settle(ctx); err != nil {
			return err
		}
	}
	s.open = s.hasMarker() && !s.mustSettle && s.moves == 0
	return nil
}

// collect takes the open transaction's events, each table's in order, and reports whether it has them all.
func (s *sequencer) collect(ctx context.Context) (complete bool, _ error) {
	complete = true
	for _, count := range s.next.counts {
		for t := s.tableNamed(count.Table); t.included && s.collected(t) < count.Events; {
			l, err := s.first(ctx, t)
			switch {
			case err != nil:
			case l != nil && l.head.counted && l.head.XID == s.next.xid && l.head.Order == s.collected(t)+1:
				err = s.take(ctx, l)
			case l != nil && s.isLoose(&l.head):
				var taken bool
				if taken, err = s.takeLoose(ctx, l); !taken {
					l = nil
				}
			default:
				l = nil
			}
			if err != nil {
				return false, err
			}
			if l == nil {
				complete = false
				break
			}
		}
	}
	return complete, nil
}

// collected is how many of a table's events the open transaction has.
func (s *sequencer) collected(t *table) int64 {
	if t.taken.XID != s.next.xid {
		return 0
	}
	return t.taken.Order
}

func (s *sequencer) take(ctx context.Context, l *lane) error {
	t, e, what := l.table, &l.head, applied
	if e.commitLSN = s.next.lsn; e.op != 'r' {
		t.taken, s.newest = e.EventPosition, max(s.newest, e.micros)
	}
	if s.snapshotEnded = s.snapshotEnded || e.snapshot == 0 || e.endsSnapshot; t.moving {
		s.moves--
	}
	if len(s.Config.Skip) > 0 && s.skips(l) {
		what = rejected
	}
	if t.moving = e.movesKey; t.moving {
		s.moves++
	}
	return s.advance(ctx, l, what)
}

// skips knows a transaction's event by its xid, which may be used again, and by an LSN before the commit's.
func (s *sequencer) skips(l *lane) bool {
	return slices.ContainsFunc(s.Config.Skip, func(id string) bool {
		var xid, lsn int64
		_, err := fmt.Sscanf(id, "%d:%d", &xid, &lsn)
		return err == nil && l.head.op != 'r' && l.head.XID == xid && l.head.lsn < lsn || id == messageID(l.run, l.message())
	})
}

func (s *sequencer) commit(ctx context.Context) error {
	for _, count := range s.next.counts {
		if t := s.tables[count.Table]; t.moving { // its other half is lost
			t.moving = false
			s.moves--
		}
	}
	s.committed, s.committedXID, s.newest, s.open = s.next.lsn, s.next.xid, max(s.newest, s.next.micros), false
	s.commits = commit{s.next.xid, s.next.lsn, s.next.micros}
	return s.advance(ctx, s.markers, skipped)
}

// isFinished is true of a bounded run that has come to each partition's end, or to an event that belongs after it.
func (s *sequencer) isFinished() bool {
	if s.open || s.moves > 0 || s.hasMarker() {
		return false
	}
	return !slices.ContainsFunc(s.lanes, func(l *lane) bool {
		return l.end == source.NoEnd || s.position(l) < l.end && (!l.hasHead || s.isLoose(&l.head) || s.markers == nil)
	})
}

// wait returns once there may be more to do.
func (s *sequencer) wait(ctx context.Context) error {
	var due, recheck <-chan time.Time
	if s.whole > 0 {
		remaining := time.Until(s.began.Add(s.Microbatch.BatchDuration))
		if remaining <= 0 {
			return s.flush(ctx, true)
		}
		due = time.After(remaining)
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
		if t := s.tables[count.Table]; s.open && t.included && s.collected(t) < count.Events {
			reason = fmt.Sprintf("it waits for event %d of the %d that transaction %s has for table %s", s.collected(t)+1, count.Events, s.next.id(), t.name)
			if err := s.checkMissing(ctx, t, count.Events, waited); err != nil || s.moved {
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

// checkMissing deals with an event that Kafka lacks although it has a later one of the table in each partition.
// With leave to go on, it is enough that the event has not come for some time: if it does, it is applied late.
func (s *sequencer) checkMissing(ctx context.Context, t *table, events int64, waited time.Duration) error {
	gone := len(t.lanes) > 0 && !slices.ContainsFunc(t.lanes, func(l *lane) bool { return !l.hasHead || l.table != t })
	if !s.Microbatch.ContinueOnDataLoss && !slices.Contains(s.Config.Skip, s.next.id()) {
		if !gone {
			return nil
		}
		return fault.OffsetsLost.Wrap(fmt.Errorf("transaction %s has %d events for table %s, and Kafka lacks number %d, as after retention or compaction; "+
			"mirror a new connector, or accept the loss with: %s", s.next.id(), events, t.name, s.collected(t)+1, s.command("--on-data-loss continue")))
	}
	if !gone && (waited < reportedWait || slices.ContainsFunc(t.lanes, func(l *lane) bool { return !s.isSettled(l) })) {
		return nil
	}
	l, err := s.first(ctx, t)
	if s.moved, s.lost = true, true; err == nil && l != nil && l.head.counted && l.head.XID == s.next.xid {
		return s.take(ctx, l)
	}
	i := slices.IndexFunc(s.next.counts, func(c tableCount) bool { return c.Table == t.name })
	s.next.counts[i].Events = 0
	return err
}
