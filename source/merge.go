package source

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch"
	"github.com/vkconf/vkconf/source/internal/memory"
)

// Merge makes a reader yield its messages in the order of their timestamps.
// Offsets still order each partition, so a message counts as no earlier than
// those before it. Ties go by topic, and then by partition.
//
// A message waits until each other partition has a later one, or has been read to
// where it ended after that message was fetched, open transactions included.
// So a merge reads past a range's end if messages there come before those
// that another range still has. Otherwise the next reader would take them too late.
//
// A run may be one message. Beside its prefetch, a merge may hold two fetched Kafka batches of each partition.
type Merge struct {
	// Confirm, unless nil, is called after messages are fetched and before they are
	// yielded, in a goroutine of the reader's. Its error ends the reader. It is
	// for the caller to check that no partition is missing from the merge.
	Confirm func(context.Context) error
	// WithinRanges keeps it from reading past the ranges' ends, or waiting for anything there.
	WithinRanges bool
}

// overdueProbes is for how many probes, at least, newer messages may keep going
// before one. Otherwise a busy partition would starve one whose clock is ahead.
const overdueProbes = 50

// merger picks the next message among its lanes. The reader's lock guards it.
type merger struct {
	reader *Reader
	inbox  *inbox
	prober *prober

	lanes   []*lane // by topic and partition
	byQueue map[*queue]*lane
	// Each lane is in heads, or in toFill, or has nothing fetched.
	heads  laneHeap
	toFill []*lane
	// awaited has nothing fetched, and is short of its log's end. It is nil if there is no such lane.
	awaited *lane

	unfinished int // lanes that are short of their range's end
	probes     int
	probing    bool
	bounded    bool
}

func newMerger(r *Reader, c *Cluster, ranges []Range, options *Merge) *merger {
	in := r.inbox
	in.share = min(max(in.prefetch/int64(len(ranges)), minShare), memory.MaxPooled)
	m := &merger{
		reader: r, inbox: in, byQueue: map[*queue]*lane{}, bounded: options.WithinRanges,
		prober: &prober{cluster: c, inbox: in, confirm: options.Confirm, wanted: make(chan struct{}, 1)},
	}
	for i, q := range in.queues {
		l := &lane{queue: q, decoder: batch.NewDecoder(c.codecs, in.budget), position: ranges[i].Start, reached: ranges[i].Start, end: ranges[i].End}
		l.decoder.LimitBlocks(int(in.share / 2))
		if m.lanes, m.byQueue[q] = append(m.lanes, l), l; l.reached < l.end {
			m.unfinished++
		}
	}
	slices.SortFunc(m.lanes, func(a, b *lane) int {
		return cmp.Or(cmp.Compare(a.queue.Topic, b.queue.Topic), cmp.Compare(a.queue.Number, b.queue.Number))
	})
	for rank, l := range m.lanes {
		l.rank = rank
	}
	return m
}

// poll returns neither a run nor an error if it must wait for a fetch or a probe.
func (m *merger) poll(ctx context.Context) (*record.Run, *EmptyTail, error) {
	for m.unfinished > 0 {
		if run, tail, err := m.update(ctx); run != nil || err != nil {
			return run, tail, err
		}
		if m.noteWait(); len(m.heads) == 0 || m.awaited != nil {
			return nil, nil, nil
		}
		switch l := m.heads[0]; {
		case l.head.Offset >= l.probed:
			if !m.probing {
				m.probing = true
				signal(m.prober.wanted)
			}
			return nil, nil, nil
		case l.ready != nil:
			return m.take(l), nil, nil
		case l.large != nil:
			m.copyOut(l, 1)
			return m.take(l), nil, nil
		default: // its block was evicted
			m.refillFirst()
		}
	}
	return nil, nil, io.EOF
}

// update takes in what has been fetched and probed. It returns any run with no message, since that need not wait.
func (m *merger) update(ctx context.Context) (*record.Run, *EmptyTail, error) {
	for _, q := range m.inbox.arrivals() {
		if l := m.byQueue[q]; !l.listed {
			l.listed, m.toFill = true, append(m.toFill, l)
		}
	}
	if len(m.toFill) == 0 && m.prober.answer.Load() == nil {
		return nil, nil, nil
	}
	for ; len(m.toFill) > 0; m.toFill = m.toFill[1:] {
		l := m.toFill[0]
		if run, tail, err := m.fill(ctx, l); run != nil || err != nil {
			return run, tail, err
		}
		if l.listed = l.ready != nil || l.result != nil; l.listed {
			m.heads.push(l)
		}
	}
	if answer := m.prober.answer.Swap(nil); answer != nil {
		if m.reader.err = answer.err; answer.err != nil {
			return nil, nil, answer.err
		}
		m.apply(answer)
	}
	m.awaited = nil
	if i := slices.IndexFunc(m.lanes, func(l *lane) bool { return !l.listed && l.reached < l.logEnd }); i >= 0 {
		m.awaited = m.lanes[i]
	}
	return nil, nil, nil
}

func (m *merger) apply(answer *probe) {
	m.probes, m.probing = m.probes+1, false
	for _, l := range m.lanes {
		l.probed, l.logEnd = answer.fetched[l.queue.Partition], answer.ends[l.queue.Partition]
		if m.bounded {
			l.logEnd = min(l.logEnd, l.end)
		}
		if m.probes%overdueProbes == 0 {
			l.overdue, l.nextOverdue = l.nextOverdue, min(l.logEnd, l.end)
		}
	}
	m.heads.reorder()
}

func (m *merger) noteWait() {
	switch current := m.prober.wait.Load(); {
	case m.awaited == nil || len(m.heads) == 0:
		if current != nil {
			m.prober.wait.Store(nil)
		}
	case current == nil || current.partition != m.awaited.queue.Partition:
		m.prober.wait.Store(&wait{m.awaited.queue.Partition, time.Now()})
	}
}

// take returns the first lane's messages, up to where it is another's turn.
func (m *merger) take(l *lane) *record.Run {
	messages, rival, until := l.ready.run.Messages[l.ready.taken:], m.heads.second(), l.probed
	if l.reached < l.end {
		until = min(until, l.end)
	}
	count := 1
	for ; count < len(messages); count++ {
		if l.setHead(&messages[count]); l.head.Offset >= until || rival != nil && rival.precedes(l) {
			break
		}
	}
	run := l.ready.take(count)
	if count == len(messages) {
		l.ready = nil
		m.refillFirst()
	} else {
		m.heads.sink(0)
	}
	m.advance(l, run.Next, run.Next)
	return run
}

func (m *merger) refillFirst() { m.toFill = append(m.toFill, m.heads.pop()) }

func (m *merger) advance(l *lane, position, reached int64) {
	if l.reached < l.end && reached >= l.end {
		m.unfinished--
	}
	l.position, l.reached = position, max(l.reached, reached)
}

func (m *merger) close() {
	for _, l := range m.lanes {
		m.dropBlock(l)
		if l.ready != nil {
			l.ready.release()
			l.ready = nil
		}
	}
	m.prober.wait.Store(nil)
}
