package mirror

import (
	"context"
	"slices"
	"time"
	"unsafe"

	"github.com/vkconf/vkconf/parser/record"
)

// outcome is what becomes of a message.
type outcome uint8

const (
	// skipped are markers, tombstones, repeats and the events of excluded tables.
	skipped outcome = iota
	applied
	rejected
)

// entry is a message in its place, or a run that has none, or else only a note that the sequencer has settled.
type entry struct {
	run     *record.Run
	message *record.Message
	// table and event are set for a change that is applied or rejected.
	table *table
	event event
	// commit is set for an END.
	commit commit
	// begun and interrupted are the sequencer's.
	begun, interrupted int64
	outcome            outcome
	// isCopy is true of one from a look ahead, which moves no offset.
	isCopy bool
	// endsRun is true if the run can be released after it.
	endsRun bool
	// endsUnit is true if a batch may end after it.
	endsUnit bool
	// settles says that all of the snapshot, and every late event, is in order before it.
	settles bool
	// followsLoss says that a transaction before it lacks some of its events.
	followsLoss bool
}

// commit is a source transaction. The zero commit is none.
type commit struct{ xid, lsn, micros int64 }

// slice is some entries on their way from the sequencer to the writer.
type slice struct {
	entries []entry
	// caughtUp is true if it ends because nothing more had been fetched.
	caughtUp bool
	// end is why the sequencer stopped after it, if it did.
	end error
}

// spills is true if its last transaction goes on in the next slice.
func (s *slice) spills() bool { return len(s.entries) > 0 && !s.entries[len(s.entries)-1].endsUnit }

func release(entries []entry) {
	for i := range entries {
		if entries[i].endsRun {
			entries[i].run.Release()
		}
	}
}

// sliceBytes bounds a slice with the messages that it keeps alive. Three may be held at once.
const sliceBytes = 12 << 20

// output gathers the sequencer's entries into slices.
type output struct {
	slices  chan *slice
	entries []entry
	size    int
	// whole is how many of the entries, of wholeSize, make up whole transactions. The first of those came at began.
	whole, wholeSize int
	began            time.Time
	// spilled is when a part of the open transaction was last sent, or zero.
	spilled time.Time
	// commits and lost are for the next entry.
	commits commit
	lost    bool
}

func (s *sequencer) add(ctx context.Context, e entry) error {
	e.commit, e.followsLoss, s.commits, s.lost = s.commits, s.lost, commit{}, false
	e.endsUnit, e.begun, e.interrupted = !s.open && s.moves == 0, s.begun, s.interrupted
	if s.size += int(unsafe.Sizeof(e)); e.message != nil {
		s.size += len(e.message.Key) + len(e.message.Value) + len(e.message.Headers)
	}
	if s.entries = append(s.entries, e); e.endsUnit {
		if s.whole == 0 {
			s.began = time.Now()
		}
		s.whole, s.wholeSize, s.spilled = len(s.entries), s.size, time.Time{}
	}
	// The two halves of a change of key stay together.
	if s.size < sliceBytes || s.whole == 0 && s.moves > 0 {
		return nil
	}
	return s.flush(ctx, false)
}

// flushDue returns when to flush though no slice is full, or zero. The writer must hear of a spilled transaction however slowly it comes.
func (s *sequencer) flushDue() time.Time {
	switch {
	case s.whole > 0:
		return s.began.Add(s.Microbatch.BatchDuration)
	case !s.spilled.IsZero() && len(s.entries) > 0 && s.moves == 0:
		return s.spilled.Add(spillTimeout / 5)
	default:
		return time.Time{}
	}
}

// flush sends the whole transactions or, if there is none, the start of one that is too large to be held.
func (s *sequencer) flush(ctx context.Context, caughtUp bool) error {
	spills := s.whole == 0
	if spills {
		s.whole, s.wholeSize = len(s.entries), s.size
	}
	select {
	case s.slices <- &slice{entries: s.entries[:s.whole], caughtUp: caughtUp}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if spills {
		s.spilled = time.Now()
	}
	rest := s.entries[s.whole:]
	s.entries = append(slices.Grow([]entry(nil), len(s.entries)+len(s.entries)/8), rest...)
	s.size, s.whole, s.wholeSize = s.size-s.wholeSize, 0, 0
	return nil
}

// finish sends the whole transactions that are left, and why there are no more.
func (s *sequencer) finish(ctx context.Context, cause error) {
	select {
	case s.slices <- &slice{entries: s.entries[:s.whole], caughtUp: true, end: cause}:
		s.entries = s.entries[s.whole:]
	case <-ctx.Done():
	}
}

// close comes once the writer is done too, since its entries may be in the same runs.
func (s *sequencer) close() {
	defer s.reader.Close()
	release(s.entries)
	for _, l := range s.lanes {
		if l.run != nil {
			l.run.Release()
		}
	}
}
