package mirror

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
)

// first returns the lane that has a table's oldest event, or nil. It drops the repeats before that.
func (s *sequencer) first(ctx context.Context, t *table) (oldest *lane, _ error) {
	for _, lanes := range [...][]*lane{t.lanes, t.ahead} {
		for _, l := range lanes {
			for l.hasHead && l.table == t && s.isRepeat(t, &l.head) {
				if err := s.checkRepeat(l, l.head.micros); err != nil {
					return nil, err
				}
				if err := s.advance(ctx, l, skipped); err != nil {
					return nil, err
				}
			}
			if l.hasHead && l.table == t && (!s.isBeyond(l) || !s.isLoose(&l.head)) && (oldest == nil || l.head.compare(&oldest.head) < 0) {
				oldest = l
			}
		}
	}
	return oldest, nil
}

// isRepeat is true of an event that has been put in order before. Without markers a partition may be ahead
// of another, and several events may share an LSN; what is then not known for a repeat is applied again.
func (s *sequencer) isRepeat(t *table, e *event) bool {
	switch last := &t.taken; {
	case !e.fromPostgres || e.op == 'r' || !e.counted && len(t.lanes) > 1:
		return false
	case e.XID != last.XID:
		return e.After < last.After && e.LSN < last.After
	case e.LSN != last.LSN:
		return e.LSN < last.LSN
	default:
		return e.counted && e.Order <= last.Order && !s.isInDoubt(t, e)
	}
}

// isInDoubt is true of an event that a connector has numbered afresh, among several with its LSN.
// Nothing says which of them it is, so they are all applied again.
func (s *sequencer) isInDoubt(t *table, e *event) bool {
	return s.open && e.XID == s.next.xid && e.XID == t.taken.XID && e.LSN == t.taken.LSN && e.Order < t.firstAtLSN && t.firstAtLSN < t.taken.Order
}

// isNext is true of an event, no repeat, that the open transaction needs next of its table.
// Its number is lower than its place if the connector has numbered it afresh.
func (s *sequencer) isNext(t *table, e *event) bool {
	return e.counted && e.XID == s.next.xid && e.Order <= s.collected(t)+1
}

// compare orders two events of one table as the connector first sent them.
func (e *event) compare(other *event) int {
	rank := func(e *event) int { // at one position, a snapshot's row comes first, and a key's deletion before its new row
		return -strings.IndexByte("dr", e.op)
	}
	switch {
	case e.op != 'r' && other.op != 'r' && e.XID == other.XID && e.fromPostgres:
		return cmp.Or(cmp.Compare(e.LSN, other.LSN), cmp.Compare(e.Order, other.Order), rank(e)-rank(other))
	case e.snapshot != 0 && other.followsNoCommit:
		return -1
	case other.snapshot != 0 && e.followsNoCommit:
		return 1
	case e.After != other.After:
		return cmp.Compare(e.After, other.After)
	case e.op == 'r' || other.op == 'r':
		return rank(e) - rank(other)
	default:
		return cmp.Or(cmp.Compare(e.Order, other.Order), rank(e)-rank(other))
	}
}

// checkRepeat refuses to skip what has an old position, but was committed after all that has been applied.
func (s *sequencer) checkRepeat(l *lane, micros int64) error {
	if micros/1000 <= s.newest/1000 {
		return nil
	}
	return fault.OffsetsReused.Wrap(fmt.Errorf("%s, offset %d: a new transaction has an older LSN than one that has been applied, so the source has been "+
		"restored or replaced; drop the mirror, empty its tables, and mirror a new connector with another topic.prefix", l.Partition, l.message().Offset))
}
