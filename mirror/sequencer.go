package mirror

import (
	"context"
	"io"
	"slices"
	"sync/atomic"
	"time"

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
	// begun is the transaction whose BEGIN is the last marker, if any. See interrupted.go.
	begun, interrupted int64
	restSince          time.Time
	probedForRest      bool
	// skipped has the commit's LSN of each transaction to be skipped, by its xid.
	skipped map[int64]int64
	// moves counts the tables that are moving.
	moves int

	// moved is true once a message has been consumed since the sequencer last waited.
	moved                bool
	lastMoved, rechecked time.Time
	// waiting says what has kept it from going on for some time, or is nil.
	waiting atomic.Pointer[string]
}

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
		if s.next.xid == s.interrupted { // it was interrupted while it was sent again
			s.interrupted = 0
		}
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
			taken, err := s.takeNext(ctx, t)
			if err != nil || !taken && t.moving { // nothing can be written until its other half has come
				return false, err
			}
			if !taken {
				complete = false
				break
			}
		}
	}
	if complete && s.next.xid == s.interrupted {
		return s.collectRest(ctx)
	}
	return complete, nil
}

// takeNext takes the open transaction's next event for a table, or a loose one that is in its way.
func (s *sequencer) takeNext(ctx context.Context, t *table) (taken bool, _ error) {
	l, err := s.first(ctx, t)
	switch {
	case err != nil || l == nil:
		return false, err
	case s.isLoose(&l.head):
		return s.takeLoose(ctx, l)
	case !s.isNext(t, &l.head):
		return false, nil
	case l.head.Order <= s.collected(t) || s.next.xid == s.interrupted: // its number does not show that none comes before it
		if isFirst, err := s.isSurelyFirst(ctx, l); !isFirst {
			return false, err
		}
	}
	return true, s.take(ctx, l)
}

// collected is how many of a table's events the open transaction has.
func (s *sequencer) collected(t *table) int64 {
	if t.taken.XID != s.next.xid {
		return 0
	}
	return t.count
}

func (s *sequencer) take(ctx context.Context, l *lane) error {
	t, e, what := l.table, &l.head, applied
	if e.commitLSN = s.next.lsn; e.op != 'r' {
		if e.XID != t.taken.XID {
			t.count = 0
		}
		inDoubt := s.isInDoubt(t, e)
		if t.count++; inDoubt || e.XID != t.taken.XID || e.LSN != t.taken.LSN {
			t.firstAtLSN, s.lost = e.Order, s.lost || inDoubt && l.message().Key == nil
		}
		t.taken, s.newest = e.EventPosition, max(s.newest, e.micros)
	}
	if s.snapshotEnded = s.snapshotEnded || e.snapshot == 0 || e.endsSnapshot; t.moving {
		s.moves--
	}
	if s.skips(l) {
		what = rejected
	}
	if t.moving = e.movesKey; t.moving {
		s.moves++
	}
	return s.advance(ctx, l, what)
}

// skips knows a transaction's event by its xid, which may be used again, and by an LSN before the commit's.
func (s *sequencer) skips(l *lane) bool {
	if l.head.loose && len(s.Config.Skip) > 0 && slices.Contains(s.Config.Skip, messageID(l.run, l.message())) {
		return true
	}
	return l.head.op != 'r' && l.head.LSN < s.skipped[l.head.XID]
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
