package source

import (
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/batch"
	"github.com/vkconf/vkconf/source/internal/memory"
)

const messageBytes = int64(unsafe.Sizeof(record.Message{}))

// lane is one partition of a merge.
//
// A merge needs the next message of every partition at once, but their batches
// may not all fit in memory once decompressed. So the messages of a block that is
// larger than the lane's share are copied out, a share at a time. The block can
// then be dropped whenever another lane needs the memory, and decoded again later.
type lane struct {
	queue   *queue
	rank    int
	decoder *batch.Decoder

	// position is the Next of its last run. reached is past that after an empty tail.
	position, reached int64
	end               int64 // of its range
	// The latest probe followed the fetch of all before probed, and found logEnd.
	probed, logEnd int64
	// The messages before overdue go before all that are not.
	overdue, nextOverdue int64

	listed bool // in the merger's heads or toFill
	head   struct{ Offset, Timestamp int64 }
	// ready begins with head, and is nil if that alone is larger than the lane's share.
	ready *sharedRun

	result *fetchResult // being decoded
	// large is what is still to be copied of a run from a large block, whose size is blockSize.
	large     *record.Run
	blockSize int64
}

func (l *lane) setHead(m *record.Message) { l.head.Offset, l.head.Timestamp = m.Offset, m.Timestamp }

// fill finds a lane's next message, if that has been fetched. If a run with no
// message comes first, it returns that, and must be called again.
func (m *merger) fill(ctx context.Context, l *lane) (*record.Run, *EmptyTail, error) {
	for l.ready == nil && l.large == nil {
		if l.result = m.inbox.front(l.queue); l.result == nil {
			return nil, nil, nil
		}
		tail := l.result.tail
		run, err := m.decode(ctx, l)
		switch {
		case err != nil:
			return nil, nil, err
		case tail != nil:
			m.advance(l, run.Next, tail.To+1)
			return run, tail, nil
		case len(run.Messages) > 0:
		case run.Next > l.position:
			m.advance(l, run.Next, run.Next)
			return run, nil, nil
		default: // it passed again what came before a rewind
			run.Release()
		}
	}

	run := l.large
	if l.ready != nil {
		run = l.ready.run
	}
	if l.setHead(&run.Messages[0]); l.reached < l.end && l.head.Offset >= l.end {
		m.advance(l, l.end, l.end)
		return &record.Run{Topic: run.Topic, Partition: run.Partition, Next: l.end, LeaderEpoch: run.LeaderEpoch, End: run.End, Release: func() {}}, nil, nil
	}
	if l.ready == nil {
		m.copyOut(l, 0)
	}
	return nil, nil, nil
}

// decode returns the lane's next run, which it also keeps as ready or large if it has messages.
func (m *merger) decode(ctx context.Context, l *lane) (*record.Run, error) {
	for !l.decoder.Busy() && m.inbox.decoded.Load() > m.inbox.budget.Limit()/4 {
		m.evict(false)
	}
	run, err := m.reader.decode(ctx, l.decoder, l.result, func() { m.evict(true) })
	if err != nil {
		return nil, err
	}
	size := l.decoder.BlockSize() + int64(len(run.Messages))*messageBytes
	switch {
	case len(run.Messages) == 0:
	case run.Unreadable != nil || size <= m.inbox.share:
		l.ready = share(run)
	default:
		l.large = run
		m.setBlockSize(l, size)
	}
	m.finishRun(l)
	return run, nil
}

// finishRun lets go of what the lane has decoded in full.
func (m *merger) finishRun(l *lane) {
	if l.large != nil || l.decoder.Busy() {
		return
	}
	m.setBlockSize(l, 0)
	if l.result.tail != nil || l.result.span.Empty() {
		m.inbox.pop(l.queue)
		l.result = nil
	}
}

func (l *lane) isOversized() bool { return l.blockSize >= memory.OversizedBytes }

// setBlockSize does not count the oversized buffer, which is outside the budget.
func (m *merger) setBlockSize(l *lane, size int64) {
	counted := func() int64 {
		if l.isOversized() {
			return 0
		}
		return l.blockSize
	}
	before := counted()
	l.blockSize = size
	m.inbox.decoded.Add(counted() - before)
}

// evict drops the oversized block, or else the ordinary large one that is needed last.
func (m *merger) evict(oversized bool) {
	var last *lane
	for _, l := range m.lanes {
		if l.blockSize > 0 && l.isOversized() == oversized && (last == nil || last.precedes(l)) {
			last = l
		}
	}
	if last == nil {
		return
	}
	resume := last.position
	if last.ready != nil {
		resume = last.ready.run.Next
	}
	m.dropBlock(last)
	last.decoder.Rewind(last.result.span, resume)
}

func (m *merger) dropBlock(l *lane) {
	if l.large != nil {
		l.large.Release()
		l.large = nil
	}
	l.decoder.Close()
	m.setBlockSize(l, 0)
}

// copyOut makes ready as many of the large run's messages as fit in the lane's share, but no fewer than least.
func (m *merger) copyOut(l *lane, least int) {
	var count int
	var bytes int64
	for ; count < len(l.large.Messages); count++ {
		message := &l.large.Messages[count]
		more := bytes + int64(len(message.Key)+len(message.Value)+len(message.Headers))
		if more+int64(count+1)*messageBytes > m.inbox.share && count >= least {
			break
		}
		bytes = more
	}
	if count == 0 {
		return
	}
	run, rest := *l.large, l.large.Messages[count:]
	if bytes > memory.MaxPooled { // a copy would escape the limit of one oversized buffer
		var users atomic.Int32
		users.Add(1)
		l.large.Release = releaseLast(&users, l.large.Release)
		run.Messages, run.Release = run.Messages[:count], l.large.Release
	} else {
		run.Messages, run.Release = copyMessages(m.inbox.budget, run.Messages[:count], int(bytes))
	}
	if l.large.Messages = rest; len(rest) > 0 {
		run.Next = rest[0].Offset
	} else {
		l.large.Release()
		l.large = nil
	}
	l.ready = share(&run)
	m.finishRun(l)
}
