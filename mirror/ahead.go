package mirror

import (
	"bytes"
	"context"
	"slices"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// A message with no key, such as a truncate or any event of a table with no key, may go to any partition. One that
// a killed connector lost is then sent again to another, where it can lie behind events that come after it.
// The sequencer then reads ahead, and takes copies. When it comes to the messages themselves, they are repeats.

// lookAheadSpare is how many more events a look takes after the one that is wanted, since others were lost with it.
const lookAheadSpare = 5000

// found is an event that lies ahead in a lane.
type found struct {
	message record.Message
	event   event
}

// lookAhead reports whether it has found the next event that the open transaction has for a table.
func (s *sequencer) lookAhead(ctx context.Context, t *table) (bool, error) {
	var ranges []source.Range
	look := look{xid: s.next.xid, collected: s.collected(t)}
	for _, l := range t.lanes {
		if look.ends += l.logEnd; l.hasHead {
			ranges = append(ranges, source.Range{Partition: l.Partition, Start: s.position(l), End: l.logEnd})
		}
	}
	if len(t.lanes) < 2 || len(ranges) == 0 || look == t.lastLook {
		return false, nil
	}
	t.lastLook = look
	events, hasWanted, err := s.readAhead(ctx, t, ranges)
	if !hasWanted {
		return false, err
	}
	t.ahead = nil
	for partition, ahead := range events {
		slices.SortStableFunc(ahead, func(a, b found) int { return a.event.compare(&b.event) })
		l := &lane{Partition: partition, isCopy: true, run: &record.Run{Topic: partition.Topic, Partition: partition.Number, Release: func() {}}}
		for _, f := range ahead {
			l.run.Messages = append(l.run.Messages, f.message)
		}
		if t.ahead = append(t.ahead, l); err == nil {
			err = s.fill(ctx, l)
		}
	}
	return true, err
}

// look is what a look ahead was for, and how far it went. There is no point in the same one again.
type look struct{ xid, collected, ends int64 }

func (s *sequencer) readAhead(ctx context.Context, t *table, ranges []source.Range) (_ map[source.Partition][]found, hasWanted bool, _ error) {
	reader := s.Cluster.Read(ranges, source.Options{Budget: s.Reading.Budget})
	defer reader.Close()
	events, size := map[source.Partition][]found{}, 0
	for spare := lookAheadSpare; spare > 0; {
		run, err := reader.Next(ctx)
		if loader.Ended(err) {
			break
		} else if err != nil {
			return nil, false, s.KafkaFailed(err)
		}
		key := source.Partition{Topic: run.Topic, Number: run.Partition}
		for _, m := range run.Messages {
			if hasWanted {
				spare--
			}
			e, isEvent := s.eventWithNoKey(ctx, t, run, &m)
			isWanted := isEvent && s.isNext(t, &e)
			if hasWanted = hasWanted || isWanted; isWanted || isEvent && (e.XID == s.next.xid || hasWanted) && size < sliceBytes {
				m.Value, m.Headers = bytes.Clone(m.Value), slices.Clone(m.Headers)
				events[key], size = append(events[key], found{m, e}), size+len(m.Value)
			}
		}
		run.Release()
	}
	return events, hasWanted, nil
}

// eventWithNoKey passes over what it cannot read, which is dealt with in its turn.
func (s *sequencer) eventWithNoKey(ctx context.Context, t *table, run *record.Run, m *record.Message) (event, bool) {
	if m.Key != nil || len(m.Value) == 0 || run.Unreadable != nil {
		return event{}, false
	}
	values, err := s.eventReader.read(ctx, run, m)
	if err != nil {
		return event{}, false
	}
	e, name, _, err := readEvent(values, m, s.name[:0])
	return e, err == nil && e.counted && string(name) == t.name && !s.isRepeat(t, &e)
}
