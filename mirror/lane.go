package mirror

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// lane is a partition, with the next of its messages that matters.
type lane struct {
	source.Partition
	// end is where a bounded run may stop, and logEnd where the partition ended at the latest probe.
	end, logEnd int64

	run *record.Run
	at  int
	// hasHead is true if the message at that place is a change event, or in the markers' lane an END.
	hasHead bool
	head    event
	table   *table
	// isCopy is true of one that holds what a look ahead has found.
	isCopy bool
}

func (l *lane) message() *record.Message { return &l.run.Messages[l.at] }

// table is a source's table, as the sequencer knows it.
type table struct {
	// name is schema.table, as markers have it. source is set once it has had an event.
	name     string
	source   loadspec.Table
	included bool
	// lanes are those of the topics that it may be in.
	lanes []*lane
	// ahead has the copies from the last look ahead.
	ahead    []*lane
	lastLook look
	// taken is the position of its last event that was put in order, which was number count of
	// its transaction's. The first event with that LSN had the number firstAtLSN from the connector.
	taken             schema.EventPosition
	count, firstAtLSN int64
	// moving is true between the two halves of a change of key.
	moving bool
}

func (s *sequencer) tableNamed(name string) *table {
	t := s.tables[name]
	if t == nil {
		t = &table{name: name, included: s.Config.includes(name), lanes: slices.Clone(s.topics[s.Config.Prefix+"."+inTopic(name)])}
		s.tables[name], s.listed = t, append(s.listed, t)
	}
	return t
}

// fill reads a lane up to its next head, if that has been fetched.
func (s *sequencer) fill(ctx context.Context, l *lane) (err error) {
	for !l.hasHead && err == nil && (l.run != nil || !l.isCopy) {
		if l.run == nil {
			if l.run, err = s.reader.Next(ctx, l.Partition); l.run == nil {
				return s.KafkaFailed(err)
			}
			if l.at = 0; len(l.run.Messages) == 0 {
				err = s.add(ctx, entry{run: l.run, endsRun: true})
				l.run = nil
				continue
			}
		}
		switch err = s.readHead(ctx, l); {
		case fault.Of(err) == fault.Record && slices.Contains(s.Config.Skip, messageID(l.run, l.message())):
			err = s.consume(ctx, l, rejected)
		case fault.Of(err) == fault.Record:
			err = s.unreadable(l, err)
		case err == nil && !l.hasHead:
			err = s.consume(ctx, l, skipped)
		}
	}
	return err
}

// messageID stands for a transaction's id where a message belongs to none.
func messageID(run *record.Run, m *record.Message) string {
	return fmt.Sprintf("%s:%d:%d", run.Topic, run.Partition, m.Offset)
}

func (s *sequencer) unreadable(l *lane, cause error) error {
	return fault.ChangeRefused.Wrap(fmt.Errorf("%s, offset %d: %s; correct the mirror's parser, leave the topic out with --exclude-tables, or skip the message with: %s",
		l.Partition, l.message().Offset, fault.Redacted(cause), s.skipCommand(messageID(l.run, l.message()))))
}

func (s *sequencer) readHead(ctx context.Context, l *lane) error {
	m := l.message()
	switch {
	case l.run.Unreadable != nil:
		return fault.Mark(fault.Record, l.run.Unreadable)
	case len(m.Value) == 0: // a tombstone follows its deletion
		return nil
	case l == s.markers:
		values, err := s.markerReader.read(ctx, l.run, m)
		if err != nil {
			return err
		}
		if l.hasHead, err = readMarker(values, &s.next); err == nil && !l.hasHead {
			s.noteMarker(s.next.xid, false)
		}
		return err
	}

	values, err := s.eventReader.read(ctx, l.run, m)
	if err != nil {
		return err
	}
	var schemaEnd int
	if l.head, s.name, schemaEnd, err = readEvent(values, m, s.name[:0]); err != nil {
		return err
	}
	if prefix := values[slotPrefix].Bytes; string(prefix) != s.Config.Prefix {
		return fault.InvalidEnvelope.Errorf("it is from the connector whose topic.prefix is %.100q", fault.Public(prefix))
	}
	if l.table == nil || l.table.name != string(s.name) {
		t := s.tableNamed(string(s.name))
		t.source = loadspec.Table{Schema: t.name[:schemaEnd], Name: t.name[schemaEnd+1:]}
		if l.table = t; !slices.Contains(t.lanes, l) && !l.isCopy {
			t.lanes = append(t.lanes, s.topics[l.Topic]...)
		}
	}
	if l.hasHead = l.table.included; l.hasHead && l.head.op == 'r' {
		s.mustSettle = true
	}
	return nil
}

// consume puts a lane's message in order.
func (s *sequencer) consume(ctx context.Context, l *lane, what outcome) error {
	e := entry{run: l.run, message: l.message(), outcome: what, isCopy: l.isCopy, endsRun: l.at+1 == len(l.run.Messages)}
	switch {
	case l == s.markers && l.hasHead:
		s.noteMarker(s.next.xid, true)
	case what != skipped && l.hasHead:
		e.table, e.event = l.table, l.head
	}
	if l.at, l.hasHead = l.at+1, false; e.endsRun {
		l.run = nil
	}
	s.moved = true
	return s.add(ctx, e)
}

// advance consumes a lane's head, and finds the next.
func (s *sequencer) advance(ctx context.Context, l *lane, what outcome) error {
	if err := s.consume(ctx, l, what); err != nil {
		return err
	}
	return s.fill(ctx, l)
}

// position is the offset of the first message that has not been put in order.
func (s *sequencer) position(l *lane) int64 {
	if l.run != nil {
		return l.message().Offset
	}
	return s.reader.Reached(l.Partition)
}

// isSettled reports whether a lane, which may be nil, has nothing unfetched that is older than the latest probe.
func (s *sequencer) isSettled(l *lane) bool {
	return l == nil || l.hasHead || s.position(l) >= l.logEnd
}

func (s *sequencer) areSettled(lanes []*lane) bool {
	return !slices.ContainsFunc(lanes, func(l *lane) bool { return !s.isSettled(l) })
}

// probe asks where the partitions end, once it knows that no topic is missing among them.
func (s *sequencer) probe(ctx context.Context) error {
	if err := s.Confirm(ctx); err != nil {
		return s.KafkaFailed(err)
	}
	partitions := make([]source.Partition, len(s.lanes))
	for i, l := range s.lanes {
		partitions[i] = l.Partition
	}
	ends, err := s.Cluster.Watermarks(ctx, partitions)
	for _, l := range s.lanes {
		l.logEnd = ends[l.Partition]
	}
	return s.KafkaFailed(err)
}

// probeAfter makes sure that the latest probe came after a lane's head was written.
func (s *sequencer) probeAfter(ctx context.Context, l *lane) error {
	if l.isCopy || s.position(l) < l.logEnd {
		return nil
	}
	return s.probe(ctx)
}

// skipCommand returns the command that adds an id to those to be skipped.
func (o *Options) skipCommand(id string) string {
	return o.command("--skip-transaction " + id)
}

func (o *Options) command(flags string) string {
	quote := func(word string) string {
		if notInTopics.MatchString(word) {
			return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		return word
	}
	command := "vkconf microbatch --update --microbatch " + quote(o.Microbatch.Name)
	if o.Microbatch.Schema != schema.Default {
		command += " --config-schema " + quote(string(o.Microbatch.Schema))
	}
	return command + " " + flags
}
