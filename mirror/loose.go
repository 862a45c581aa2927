package mirror

import (
	"context"
	"slices"
)

// isLoose is true of an event that no transaction which is still to come will ask for.
func (s *sequencer) isLoose(e *event) bool {
	if !e.counted || s.Replay != nil && s.Replay.Unordered {
		return true
	}
	horizon := s.committed
	if s.hasMarker() {
		horizon = max(horizon, s.next.lsn)
	}
	// It came before the commit at the horizon, and is not part of it.
	return e.After < horizon && e.LSN < horizon && (!s.hasMarker() || e.XID != s.next.xid)
}

// settle takes every loose event whose turn has come, and lets the transactions go on once there can be no other.
func (s *sequencer) settle(ctx context.Context) error {
	for _, t := range s.listed {
		// Nothing can be written while a change of key lacks its other half, so the other tables wait too.
		for taken := true; taken && (s.moves == 0 || t.moving); {
			var err error
			if taken, err = s.takeIfDue(ctx, t); err != nil {
				return err
			}
		}
	}
	if !s.mustSettle || !s.snapshotEnded && !s.hasMarker() || s.moves > 0 {
		return nil
	}

	// A probe that follows the snapshot's end covers all of its rows.
	if !s.probedAfterSnapshot {
		if err := s.probe(ctx); err != nil {
			return err
		}
		s.probedAfterSnapshot = true
	}
	if slices.ContainsFunc(s.lanes, func(l *lane) bool {
		return !s.isSettled(l) || l.hasHead && l != s.markers && s.isLoose(&l.head) && !s.awaitsTransaction(&l.head) && !s.isBeyond(l)
	}) {
		return nil
	}
	s.mustSettle, s.probedAfterSnapshot, s.snapshotEnded = false, false, true
	return s.add(ctx, entry{settles: true})
}

func (s *sequencer) takeIfDue(ctx context.Context, t *table) (taken bool, _ error) {
	l, err := s.first(ctx, t)
	if err != nil || l == nil {
		return false, err
	}
	if !s.isLoose(&l.head) { // but a transaction that began before a snapshot may seem older than its rows
		i := slices.IndexFunc(t.lanes, func(l *lane) bool { return l.hasHead && l.table == t && l.head.snapshot != 0 })
		if i < 0 {
			return false, nil
		}
		l = t.lanes[i]
	}
	if due, err := s.isDue(ctx, l); !due {
		return false, err
	}
	return s.takeLoose(ctx, l)
}

// awaitsTransaction is true of a snapshot's row that was read after the next transaction had committed.
func (s *sequencer) awaitsTransaction(e *event) bool {
	return e.op == 'r' && s.hasMarker() && s.next.lsn <= e.After
}

// isDue reports whether a loose event may go before the transactions that are still to come.
func (s *sequencer) isDue(ctx context.Context, l *lane) (bool, error) {
	if l.head.op != 'r' {
		return true, nil
	}
	err := s.probeAfter(ctx, l)
	return err == nil && s.isSettled(s.markers) && !s.awaitsTransaction(&l.head), err
}

// isSurelyFirst reports false if another of the table's partitions may have an older event that is not fetched yet.
func (s *sequencer) isSurelyFirst(ctx context.Context, l *lane) (bool, error) {
	if len(l.table.lanes) == 1 {
		return true, nil
	}
	err := s.probeAfter(ctx, l)
	return err == nil && s.areSettled(l.table.lanes), err
}

func (s *sequencer) takeLoose(ctx context.Context, l *lane) (taken bool, _ error) {
	if s.isBeyond(l) {
		return false, nil
	}
	if isFirst, err := s.isSurelyFirst(ctx, l); !isFirst {
		return false, err
	}
	if l.head.counted || l.head.op == 'r' {
		s.mustSettle = true
	}
	l.head.loose = true
	return true, s.take(ctx, l)
}
