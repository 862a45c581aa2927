package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source/internal/memory"
)

// A run ends at either limit. The second matters for tiny records, each of
// which is a dozen times larger as a Message.
const (
	runBytes    = 1 << 20
	runMessages = 8192
)

// Decoder cuts spans into runs. It decompresses a block of batches at a
// time, which as a rule makes one run. It is for one goroutine.
type Decoder struct {
	codecs     *Codecs
	budget     *memory.Budget
	maxBytes   int
	blockBytes int
	ratio      float64 // by how much the latest batch expanded

	holder    *memory.Holder
	wantsRoom bool           // whether the next batch is known to be oversized
	room      *memory.Shared // the oversized buffer, from when it is granted until it is the block

	block     *memory.Shared // nil between blocks
	blockSize int64
	epoch     int32
	parts     []part
	read      int // how many parts are finished
	err       error
}

// NewDecoder returns a decoder that takes its memory from budget.
func NewDecoder(codecs *Codecs, budget *memory.Budget) *Decoder {
	return &Decoder{codecs: codecs, budget: budget, holder: budget.NewHolder(), maxBytes: MaxBytes, blockBytes: blockBytes, ratio: 4}
}

// LimitBlocks makes the decoder decompress at most so much at a time, unless one batch is larger.
func (d *Decoder) LimitBlocks(bytes int) { d.blockBytes = min(bytes, blockBytes) }

// BlockSize is the memory that the latest run's bytes keep alive.
func (d *Decoder) BlockSize() int64 { return d.blockSize }

// Rewind gives back the latest block, and moves s back to an offset within it.
func (d *Decoder) Rewind(s *Span, offset int64) {
	d.Close()
	s.unread, s.position, d.err = s.beforeBlock.clone(), offset, nil
}

// Busy reports whether the next call of Next must be for the same span.
func (d *Decoder) Busy() bool { return d.block != nil || d.wantsRoom || d.room != nil || d.err != nil }

// Close gives back the decoder's memory. Runs that are out stay good.
func (d *Decoder) Close() {
	if d.room != nil {
		d.room.Drop()
		d.room = nil
	}
	if d.block != nil {
		d.block.Drop()
		d.block = nil
		clear(d.parts)
	}
}

// AwaitRoom waits until no other oversized batch is in memory, this decoder's own included.
func (d *Decoder) AwaitRoom(ctx context.Context) (err error) {
	d.room, err = d.holder.Await(ctx)
	d.wantsRoom = err != nil
	return err
}

// Next returns the next run of s, without its topic, partition and end. Either
// s is not empty, or the decoder is busy with it. Any error but [ErrOversized] is final.
func (d *Decoder) Next(s *Span) (*record.Run, error) {
	if d.err != nil {
		return nil, d.err
	}
	if d.wantsRoom {
		return nil, ErrOversized
	}
	if d.block == nil {
		switch err := d.unpack(s); {
		case errors.Is(err, errTooLarge):
			return d.unreadable(s), nil
		case errors.Is(err, ErrOversized):
			d.wantsRoom = true
			return nil, err
		case err != nil:
			d.err = damaged(first(s.data).base(), err)
			return nil, d.err
		}
	}

	start, block := s.position, d.block
	messages := d.cut(s)
	block.Keep()
	release := func() {
		clear(messages) // lest the pool keep their bytes alive
		d.budget.Messages.Give(messages)
		block.Drop()
	}
	if d.read == len(d.parts) || s.position == s.until || d.err != nil {
		d.Close()
	}
	if d.err != nil && s.position == start {
		release()
		return nil, d.err
	}
	return &record.Run{Messages: slices.Clip(messages), Next: s.position, LeaderEpoch: d.epoch, Release: release}, nil
}

// cut reads one run's worth of messages from the block, and moves s past them.
func (d *Decoder) cut(s *Span) []record.Message {
	count := 0
	for i := d.read; i < len(d.parts) && count < runMessages; i++ {
		count += d.parts[i].count
	}
	messages := d.budget.Messages.Take(min(count, runMessages))[:0]

	for room := runBytes; d.read < len(d.parts); d.read++ {
		p := &d.parts[d.read]
		before := len(p.records)
		more, err := p.appendMessages(messages, room, s.position, s.until)
		if err != nil {
			d.err = damaged(p.base, err)
			break
		}
		messages, room = more, room-(before-len(p.records))
		if p.count > 0 {
			if p.floor > p.base {
				s.position = min(max(s.position, p.floor), s.until)
			}
			break
		}
		s.position = min(max(s.position, p.next), s.until)
	}
	return messages
}

// appendMessages reads records until they end, or messages is full, or room
// bytes are used up. It keeps those from offset from up to until.
func (p *part) appendMessages(messages []record.Message, room int, from, until int64) ([]record.Message, error) {
	records, count, floor := p.records, p.count, p.floor
	limit := min(cap(messages), runMessages)
	for stop := len(records) - room; count > 0 && len(records) > stop && len(messages) < limit; count-- {
		m := &messages[:len(messages)+1][len(messages)]
		var ok bool
		if records, ok = readRecord(records, m); !ok {
			return nil, fmt.Errorf("the record at or after offset %d is malformed or missing", floor)
		}
		if m.Offset += p.base; m.Offset < floor || m.Offset >= p.next {
			return nil, fmt.Errorf("a record claims offset %d, which is out of order", m.Offset)
		}
		floor = m.Offset + 1
		if m.Timestamp += p.timestamp; p.appendTime {
			m.Timestamp = p.timestamp
		}
		if m.Offset >= from && m.Offset < until {
			messages = messages[:len(messages)+1]
		}
	}
	if count == 0 && len(records) > 0 {
		return nil, fmt.Errorf("%d bytes follow its last record", len(records))
	}
	p.records, p.count, p.floor = records, count, floor
	return messages, nil
}

// unreadable returns the first batch of s undecoded, and moves s past it.
func (d *Decoder) unreadable(s *Span) *record.Run {
	b := first(s.data)
	value := d.budget.Bytes.Take(len(b))
	copy(value, b)
	message := record.Message{Offset: max(b.base(), s.position), Timestamp: b.int64At(maxTimestampAt), Value: slices.Clip(value)}
	s.data, s.position = s.data[len(b):], min(max(s.position, b.next()), s.until)
	return &record.Run{
		Messages:    []record.Message{message},
		Next:        s.position,
		LeaderEpoch: b.epoch(),
		Unreadable: fault.UnreadableBatch.Wrap(fmt.Errorf("the Kafka batch of offsets %d to %d is over the limit of %d MiB after decompression: have its producer send smaller batches",
			b.base(), b.next()-1, d.maxBytes>>20)),
		Release: func() { d.budget.Bytes.Give(value) },
	}
}
