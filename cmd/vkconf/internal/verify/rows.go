package verify

import (
	"context"

	"github.com/vkconf/vkconf/parser/record"
)

// firstOffset is where a range's rows can be expected. Rows that were loaded
// before the table had the columns are not missing.
func (t *table) firstOffset(ctx context.Context, s *loadedRange) int64 {
	if t.unplaced == 0 || s.rowsTo == 0 {
		return s.from
	}
	first := s.to
	if offset := t.rows.peek(ctx, s); offset != nil {
		first = min(first, *offset)
	}
	s.findIn(unplaced, s.from, first)
	return first
}

// chargeUnplaced offsets the rows that a frame lacks before firstOffset by those that have no position.
func (t *table) chargeUnplaced(s *loadedRange, from, to, rows int64) {
	if from >= to || rows <= 0 || t.diverts {
		return
	}
	if absent := min(rows, t.charged+rows-t.unplaced); absent > 0 {
		s.find(missingFirst, between(from, to), absent)
	}
	t.charged += rows
}

// checkAhead looks at the rows past the last frame, which the next batches would load again.
func (t *table) checkAhead(ctx context.Context, s *loadedRange) {
	for offset := t.rows.peek(ctx, s); offset != nil; offset = t.rows.peek(ctx, s) {
		if t.rows.pop(); *offset >= max(s.end, s.repeatsUntil) {
			s.find(ahead, between(*offset, *offset+1), 1)
		}
	}
}

// rowSet is some rows, and the offsets that they are at or belong at.
type rowSet struct {
	rows int64
	at   Offsets
}

func (h *rowSet) add(offset, rows int64) {
	if rows > 0 {
		h.rows += rows
		h.at.add(offset, offset+1)
	}
}

// rowCheck compares a frame's rows and rejects with its messages.
type rowCheck struct {
	table       *table
	loadedRange *loadedRange
	frame       frame
	// from and to are the part of the frame whose rows are looked at.
	from, to int64

	// offered and skipped are the records that the current spec finds.
	offered, skipped int64
	rows, rejects    int64
	// short are records with no row or reject; over are rows with no record, and noMessage with
	// no message; repeated are either of those, where an earlier range may have left them.
	short, over, noMessage, repeated rowSet
}

func (t *rowCheck) addMessage(ctx context.Context, run *record.Run, m *record.Message) error {
	if m.Offset < t.from || m.Offset >= t.to {
		return nil
	}
	offered, skipped, err := t.table.counter.Count(ctx, run, m)
	if err != nil {
		return err
	}
	t.offered, t.skipped = t.offered+offered, t.skipped+skipped
	rows, rejects := t.takeAt(ctx, m.Offset)
	due := max(0, offered-rejects)
	t.short.add(m.Offset, due-rows)
	t.extra(&t.over, m.Offset, rows-due)
	return nil
}

func (t *rowCheck) finish(ctx context.Context) {
	if t.from < t.to {
		t.skipTo(ctx, t.to)
	}
}

// skipTo takes the rows and rejects before an offset, which no message has claimed.
func (t *rowCheck) skipTo(ctx context.Context, end int64) {
	rows, rejects := t.table.rows, t.table.rejects
	for at := rows.peek(ctx, t.loadedRange); at != nil && *at < end; at = rows.peek(ctx, t.loadedRange) {
		if rows.pop(); *at >= t.from {
			t.rows++
			t.extra(&t.noMessage, *at, 1)
		}
	}
	for at := rejects.peek(ctx, t.loadedRange); at != nil && *at < end; at = rejects.peek(ctx, t.loadedRange) {
		if rejects.pop(); *at >= t.frame.start {
			t.rejects++
		}
	}
}

func (t *rowCheck) takeAt(ctx context.Context, offset int64) (rows, rejects int64) {
	t.skipTo(ctx, offset)
	take := func(c *cursor[int64]) (n int64) {
		for at := c.peek(ctx, t.loadedRange); at != nil && *at == offset; at = c.peek(ctx, t.loadedRange) {
			c.pop()
			n++
		}
		return n
	}
	rows, rejects = take(t.table.rows), take(t.table.rejects)
	t.rows, t.rejects = t.rows+rows, t.rejects+rejects
	return rows, rejects
}

func (t *rowCheck) extra(to *rowSet, offset, rows int64) {
	if offset < t.loadedRange.repeatsUntil {
		to = &t.repeated
	}
	to.add(offset, rows)
}

// evaluate combines two kinds of evidence. The parser tells what each offset should
// have, but not what --where filtered or which rejects have been deleted since.
// History tells how many rows the frame loaded, but not at which offsets.
func (t *rowCheck) evaluate(seen coverage, compacted bool) {
	if t.from >= t.to {
		return
	}
	s, f := t.loadedRange, t.frame
	if t.from != f.start {
		seen = unreliable
	}
	parsedAlike, filtered := s.sameParsing, t.table.filtered
	if records := t.offered + t.skipped; seen == complete {
		filtered = f.Skipped > t.skipped
		if alike := records == f.Records() && f.Skipped >= t.skipped; alike || !s.sameParsing || f.Rejected > 0 {
			parsedAlike = alike
		} else {
			s.find(wrongRecords, between(t.from, t.to), max(records-f.Records(), f.Records()-records), f.Records(), records)
			seen, filtered = unreliable, t.table.filtered
		}
	}
	if compacted {
		t.noMessage = rowSet{}
	}
	if !parsedAlike {
		t.short, t.over = rowSet{}, rowSet{}
		s.findIn(otherParsing, t.from, t.to)
	}
	t.report(noMessage, t.noMessage)
	t.report(doubled, t.over)
	if t.repeated.rows > 0 && parsedAlike && !compacted {
		t.report(reloaded, t.repeated)
	}
	if t.evaluateTotal(seen, parsedAlike, filtered) && parsedAlike {
		s.Rows.add(t.from, t.to, t.rows)
	}
}

// evaluateTotal looks for missing rows and for more than were loaded, and reports whether it could tell.
func (t *rowCheck) evaluateTotal(seen coverage, parsedAlike, filtered bool) (sure bool) {
	f, all := t.frame, between(t.from, t.to)
	gone := max(0, f.Rejected-t.rejects) // replayed, or deleted
	repeats := f.start < t.loadedRange.repeatsUntil
	var absent int64
	if own := t.rows - t.over.rows - t.noMessage.rows; seen == complete && parsedAlike {
		absent = f.Loaded - own + t.repeated.rows
	} else if seen != unreliable {
		absent = f.Loaded - own
	} else {
		// The frame's sums still bound what can be explained.
		explained := gone
		if filtered {
			explained += max(0, f.Skipped-t.skipped)
		}
		absent = max(0, t.short.rows-explained)
	}
	candidates := all
	if seen != compactedAway && parsedAlike {
		candidates = t.short.at
	}

	named := t.short.rows > 0 && (!filtered && gone == 0 || seen == complete && absent == t.short.rows)
	switch {
	case (named || absent > 0) && t.table.diverts:
		t.report(diverted, rowSet{max(absent, t.short.rows), candidates})
		return false
	case named && absent <= t.short.rows:
		t.report(missing, t.short)
	case absent > 0:
		t.report(missingAmong, rowSet{absent, candidates})
	case -absent > gone && !repeats && (parsedAlike || f.Rejected == 0):
		t.report(surplusAmong, rowSet{-absent - gone, all})
	case t.short.rows > 0 && (seen == unreliable || gone+absent > 0):
		t.report(unaccounted, t.short)
		return false
	case t.short.rows > 0 && t.table.dedupes:
		t.report(duplicates, t.short)
	case t.short.rows > 0:
		t.report(filteredOut, t.short)
	}
	return t.repeated.rows == 0
}

func (t *rowCheck) report(k *kind, h rowSet) {
	if h.rows > 0 {
		t.loadedRange.find(k, h.at, h.rows)
	}
}
