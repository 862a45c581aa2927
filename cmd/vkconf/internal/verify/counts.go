package verify

import (
	"context"
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/source"
)

// checker goes through the ranges in the order of its cursors.
type checker struct {
	cluster *source.Cluster
	frames  *cursor[frame]
	table   *table
	// compaction holds the answers of readCompaction.
	compaction map[string]*kind
}

// coverage is how much of a frame Kafka still has.
type coverage uint8

const (
	// complete frames have all the messages that history counted.
	complete coverage = iota
	// compactedAway frames have lost some to compaction.
	compactedAway
	// unreliable frames have counts that prove nothing: part of the range is gone, or they are wrong.
	unreliable
)

// checkRange follows a range's chain of frames.
func (w *checker) checkRange(ctx context.Context, s *loadedRange) error {
	log := openLog(w.cluster, s)
	defer log.close()
	rowsFrom := w.table.firstOffset(ctx, s)
	reached := s.start
	for f := s.pruned; ; {
		s.findIn(hole, reached, f.start)
		s.findIn(overlap, f.start, min(reached, f.end))
		if err := w.checkFrame(ctx, s, log, f, reached, rowsFrom); err != nil {
			return err
		}
		reached = max(reached, f.end)
		next := w.frames.peek(ctx, s)
		if next == nil {
			break
		}
		f = *next
		w.frames.pop()
	}
	if s.resumes >= 0 && s.resumes != reached || s.resumes < 0 && s.endedBy == "" {
		s.find(moved, between(min(reached, max(s.resumes, 0)), max(reached, s.resumes)), 0, reached, s.resumes)
	}
	w.table.checkAhead(ctx, s)
	return errors.Join(w.frames.finish(ctx, s), w.table.rows.finish(ctx, s), w.table.rejects.finish(ctx, s))
}

// checkFrame compares a frame with its messages, of which those before reached have been read.
func (w *checker) checkFrame(ctx context.Context, s *loadedRange, log *log, f frame, reached, rowsFrom int64) error {
	from, to := max(f.start, reached), min(f.end, s.to)
	t := &rowCheck{table: w.table, loadedRange: s, frame: f, from: max(from, rowsFrom), to: min(to, s.rowsTo)}
	var messages, bytes int64
	for {
		m, err := log.nextBefore(ctx, to)
		if err != nil {
			return err
		}
		if m == nil {
			break
		}
		if m.Offset < from {
			continue // it is in a hole
		}
		messages, bytes = messages+1, bytes+int64(len(m.Value))
		t.from = max(t.from, log.left.Start)
		if err := t.addMessage(ctx, log.run, m); err != nil {
			return fmt.Errorf("%s, offset %d: %w", s.key, m.Offset, err)
		}
	}
	// Retention may have moved meanwhile.
	s.findIn(expired, max(from, s.from), min(log.left.Start, to))
	from, t.from = max(from, log.left.Start), max(t.from, log.left.Start)
	if f.start == f.end && f.Messages != 0 {
		s.find(wrongCounts, Offsets{}, f.Messages, f.Messages, f.Bytes, 0, 0)
	}
	if from >= to {
		return nil
	}
	t.finish(ctx)

	var compaction *kind
	if messages < f.Messages {
		var err error
		if compaction, err = w.compactionOf(ctx, s.Topic); err != nil {
			return err
		}
	}
	seen := unreliable
	switch whole := from == f.start && to == f.end; {
	case whole && messages == f.Messages && bytes == f.Bytes:
		seen = complete
		s.Counts.add(from, to, messages)
		w.table.chargeUnplaced(s, from, min(to, rowsFrom), f.Loaded-t.rows-t.short.rows)
	case !whole && messages <= f.Messages && bytes <= f.Bytes:
		s.findIn(cutFrame, from, to)
	case compaction != nil && bytes <= f.Bytes:
		seen = compactedAway
		s.find(compaction, between(from, to), f.Messages-messages)
	default:
		s.Counts.add(from, to, messages)
		s.find(wrongCounts, between(from, to), max(messages-f.Messages, f.Messages-messages), f.Messages, f.Bytes, messages, bytes)
	}
	t.evaluate(seen, compaction != nil)
	return nil
}

func (w *checker) compactionOf(ctx context.Context, topic string) (_ *kind, err error) {
	if _, asked := w.compaction[topic]; !asked {
		w.compaction[topic], err = readCompaction(ctx, w.cluster, topic)
	}
	return w.compaction[topic], err
}
