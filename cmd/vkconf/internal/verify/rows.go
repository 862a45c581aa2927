package verify

import (
	"context"

	"github.com/vkconf/vkconf/parser/record"
)

// firstOffset is where a stint's rows can be expected. Rows that were loaded
// before the table had the columns are not missing.
func (t *table) firstOffset(ctx context.Context, s *stint) int64 {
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

// chargeUnplaced sets the rows that a frame lacks before firstOffset against those that have no position.
func (t *table) chargeUnplaced(s *stint, from, to, rows int64) {
	if from >= to || rows <= 0 || t.diverts {
		return
	}
	if lacking := min(rows, t.charged+rows-t.unplaced); lacking > 0 {
		s.find(missingFirst, between(from, to), lacking)
	}
	t.charged += rows
}

// checkAhead looks at the rows past the last frame, which the next batches would load again.
func (t *table) checkAhead(ctx context.Context, s *stint) {
	for offset := t.rows.peek(ctx, s); offset != nil; offset = t.rows.peek(ctx, s) {
		if t.rows.pop(); *offset >= max(s.end, s.repeatsUntil) {
			s.find(ahead, between(*offset, *offset+1), 1)
		}
	}
}

// heap is some rows, and the offsets that they are at or belong at.
type heap struct {
	rows int64
	at   Offsets
}

func (h *heap) add(offset, rows int64) {
	if rows > 0 {
		h.rows += rows
		h.at.add(offset, offset+1)
	}
}

// tally holds a frame's rows and rejects to its messages.
type tally struct {
	table *table
	stint *stint
	frame frame
	// from and to are the part of the frame whose rows are looked at.
	from, to int64

	// offered and skipped are the records that today's spec finds.
	offered, skipped int64
	rows, rejects    int64
	// short are records with no row or reject; over are rows with no record, and stray with
	// no message; repeated are either of those, where an earlier stint may have left them.
	short, over, stray, repeated heap
}

func (t *tally) meet(ctx context.Context, run *record.Run, m *record.Message) error {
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

func (t *tally) finish(ctx context.Context) {
	if t.from < t.to {
		t.passTo(ctx, t.to)
	}
}

// passTo takes the rows and rejects before an offset, which no message has claimed.
func (t *tally) passTo(ctx context.Context, end int64) {
	rows, rejects := t.table.rows, t.table.rejects
	for at := rows.peek(ctx, t.stint); at != nil && *at < end; at = rows.peek(ctx, t.stint) {
		if rows.pop(); *at >= t.from {
			t.rows++
			t.extra(&t.stray, *at, 1)
		}
	}
	for at := rejects.peek(ctx, t.stint); at != nil && *at < end; at = rejects.peek(ctx, t.stint) {
		if rejects.pop(); *at >= t.frame.start {
			t.rejects++
		}
	}
}

func (t *tally) takeAt(ctx context.Context, offset int64) (rows, rejects int64) {
	t.passTo(ctx, offset)
	take := func(c *cursor[int64]) (n int64) {
		for at := c.peek(ctx, t.stint); at != nil && *at == offset; at = c.peek(ctx, t.stint) {
			c.pop()
			n++
		}
		return n
	}
	rows, rejects = take(t.table.rows), take(t.table.rejects)
	t.rows, t.rejects = t.rows+rows, t.rejects+rejects
	return rows, rejects
}

func (t *tally) extra(to *heap, offset, rows int64) {
	if offset < t.stint.repeatsUntil {
		to = &t.repeated
	}
	to.add(offset, rows)
}

// judge weighs two kinds of evidence. The parser tells what each offset should
// have, but not what --where filtered or which rejects have been deleted since.
// History tells how many rows the frame loaded, but not at which offsets.
func (t *tally) judge(seen witness, compacted bool) {
	if t.from >= t.to {
		return
	}
	s, f := t.stint, t.frame
	if t.from != f.start {
		seen = unsure
	}
	parsedAlike, filtered := s.sameParsing, t.table.filtered
	if records := t.offered + t.skipped; seen == intact {
		filtered = f.Skipped > t.skipped
		if alike := records == f.Records() && f.Skipped >= t.skipped; alike || !s.sameParsing || f.Rejected > 0 {
			parsedAlike = alike
		} else {
			s.find(wrongRecords, between(t.from, t.to), max(records-f.Records(), f.Records()-records), f.Records(), records)
			seen, filtered = unsure, t.table.filtered
		}
	}
	if compacted {
		t.stray = heap{}
	}
	if !parsedAlike {
		t.short, t.over = heap{}, heap{}
		s.findIn(otherParsing, t.from, t.to)
	}
	t.report(stray, t.stray)
	t.report(doubled, t.over)
	if t.repeated.rows > 0 && parsedAlike && !compacted {
		t.report(reloaded, t.repeated)
	}
	if t.judgeNumber(seen, parsedAlike, filtered) && parsedAlike {
		s.Rows.add(t.from, t.to, t.rows)
	}
}

// judgeNumber looks for missing rows and for more than were loaded, and reports whether it could tell.
func (t *tally) judgeNumber(seen witness, parsedAlike, filtered bool) (sure bool) {
	f, all := t.frame, between(t.from, t.to)
	gone := max(0, f.Rejected-t.rejects) // replayed, or deleted
	repeats := f.start < t.stint.repeatsUntil
	var lacking int64
	if own := t.rows - t.over.rows - t.stray.rows; seen == intact && parsedAlike {
		lacking = f.Loaded - own + t.repeated.rows
	} else if seen != unsure {
		lacking = f.Loaded - own
	} else {
		// The frame's sums still bound what can be excused.
		excused := gone
		if filtered {
			excused += max(0, f.Skipped-t.skipped)
		}
		lacking = max(0, t.short.rows-excused)
	}
	suspects := all
	if seen != thinned && parsedAlike {
		suspects = t.short.at
	}

	named := t.short.rows > 0 && (!filtered && gone == 0 || seen == intact && lacking == t.short.rows)
	switch {
	case (named || lacking > 0) && t.table.diverts:
		t.report(diverted, heap{max(lacking, t.short.rows), suspects})
		return false
	case named && lacking <= t.short.rows:
		t.report(missing, t.short)
	case lacking > 0:
		t.report(missingAmong, heap{lacking, suspects})
	case -lacking > gone && !repeats && (parsedAlike || f.Rejected == 0):
		t.report(surplusAmong, heap{-lacking - gone, all})
	case t.short.rows > 0 && (seen == unsure || gone+lacking > 0):
		t.report(unaccounted, t.short)
		return false
	case t.short.rows > 0:
		t.report(filteredOut, t.short)
	}
	return t.repeated.rows == 0
}

func (t *tally) report(k *kind, h heap) {
	if h.rows > 0 {
		t.stint.find(k, h.at, h.rows)
	}
}
