package mirror

import (
	"context"
	"slices"
	"time"
)

// A connector that is killed in mid-transaction resumes there. If its slot was behind, it first sends an older BEGIN,
// which resets its counts: the END then counts only the rest of the transaction. Such a transaction is known by a BEGIN
// with no END before the next BEGIN, and is whole once no partition has any more of it.

// inFlight is how long after its END an event may still be on its way to Kafka.
const inFlight = time.Second

// noteMarker follows the markers as they are read, which is before their transactions are put in order.
func (s *sequencer) noteMarker(xid int64, isEnd bool) {
	switch {
	case isEnd && xid == s.begun:
		s.begun = 0
	case isEnd:
	default:
		if s.begun != 0 && s.interrupted == 0 {
			s.interrupted = s.begun
		}
		s.begun = xid
	}
}

// collectRest takes what an interrupted transaction has beyond its counts, and reports whether that is all.
func (s *sequencer) collectRest(ctx context.Context) (complete bool, _ error) {
	if s.restSince.IsZero() {
		s.restSince = time.Now()
		if written := time.UnixMilli(s.markers.message().Timestamp); written.Before(s.restSince) {
			s.restSince = written
		}
	}
	if time.Since(s.restSince) < inFlight {
		return false, nil
	}
	if !s.probedForRest {
		if err := s.probe(ctx); err != nil {
			return false, err
		}
		s.probedForRest = true
	}
	for _, t := range s.listed {
		for {
			l, err := s.first(ctx, t)
			if err != nil {
				return false, err
			}
			if l == nil || !l.head.counted || l.head.XID != s.next.xid || !s.areSettled(t.lanes) {
				break
			}
			if err := s.take(ctx, l); err != nil {
				return false, err
			}
		}
	}
	if !s.areSettled(s.lanes) || slices.ContainsFunc(s.lanes, func(l *lane) bool { return l.hasHead && l.head.counted && l.head.XID == s.next.xid }) {
		return false, nil
	}
	s.interrupted, s.restSince, s.probedForRest = 0, time.Time{}, false
	return true, nil
}
