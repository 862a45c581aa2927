package batch

import (
	"errors"
	"fmt"

	"github.com/vkconf/vkconf/source/internal/memory"
)

const (
	// MaxBytes is the most that one batch may hold after decompression.
	MaxBytes = 256 << 20

	// blockBytes is how much is decompressed at a time, unless one batch is larger.
	blockBytes = 512 << 10
	// maxGuess caps a buffer whose size rests only on how earlier batches expanded.
	maxGuess = 4 << 20
)

var (
	errTooLarge = errors.New("the batch is over the limit")
	// ErrOversized asks for a call of [Decoder.AwaitRoom].
	ErrOversized = errors.New("the batch needs the oversized buffer")
)

// part is one batch of a block, and how far it has been read.
type part struct {
	base, next int64
	timestamp  int64
	appendTime bool // the timestamp is every record's, not the base of theirs

	records []byte
	count   int
	floor   int64 // the least offset that the next record may have
}

// unpack checks and decompresses the next batches of s, all of one leader
// epoch, into a block. A batch that fails, unless it is the first, is left for
// the next call, so that the messages before it are delivered.
func (d *Decoder) unpack(s *Span) error {
	var buffer []byte
	var err error
	if d.room != nil {
		buffer = d.room.Bytes()[:0]
	}
	d.parts, d.read, d.epoch, s.beforeBlock = d.parts[:0], 0, first(s.data).epoch(), s.clone()
	for err == nil && !s.Empty() {
		b := first(s.data)
		if b.epoch() != d.epoch || len(buffer) > 0 && (len(buffer) >= d.blockBytes || d.guess(b, len(b)-recordsAt) > cap(buffer)-len(buffer)) {
			break
		}
		var p part
		if p, err = d.unpackBatch(s, b, &buffer); err == nil {
			d.parts, s.data = append(d.parts, p), s.data[len(b):]
		}
	}
	if d.block, d.room = d.room, nil; d.block == nil {
		d.block = d.budget.Share(buffer)
	}
	if d.blockSize = d.block.Size(); len(d.parts) == 0 {
		d.Close()
		return err
	}
	return nil
}

// unpackBatch appends b's records to the buffer, if any of them is wanted.
func (d *Decoder) unpackBatch(s *Span, b raw, buffer *[]byte) (part, error) {
	p := part{base: b.base(), next: b.next(), floor: b.base()}
	if err := b.verify(); err != nil {
		return p, err
	}
	aborted, control := s.inAborted(b), b.has(controlBit)
	hasMessages := !aborted && !control && p.next > s.position && p.base < s.until
	hasMarker := aborted && control
	if !hasMessages && !hasMarker || b.count() == 0 && len(b) == recordsAt {
		return p, nil
	}

	records, err := d.expand(s, b, buffer)
	switch {
	case err != nil:
		return p, err
	case hasMarker:
		return p, s.readMarker(b, records)
	case b.count() > len(records)/minRecordBytes:
		return p, fmt.Errorf("it claims %d records in %d bytes", b.count(), len(records))
	}
	*buffer = (*buffer)[:len(*buffer)+len(records)]
	p.records, p.count, p.timestamp = records, b.count(), b.int64At(firstTimestampAt)
	if b.has(logAppendTimeBit) {
		p.timestamp, p.appendTime = b.int64At(maxTimestampAt), true
	}
	return p, nil
}

// expand decompresses b into the buffer's spare room. Only an empty buffer may grow.
func (d *Decoder) expand(s *Span, b raw, buffer *[]byte) ([]byte, error) {
	if *buffer == nil {
		size := max(min(d.guess(b, len(s.data)), d.blockBytes), d.guess(b, len(b)-recordsAt))
		if size = min(size, d.maxBytes); size > memory.MaxPooled {
			return nil, ErrOversized
		}
		*buffer = d.budget.Bytes.Take(size)[:0]
	}
	for {
		room := (*buffer)[len(*buffer):cap(*buffer)]
		n, err := d.codecs.expand(b.codec(), room[:min(len(room), d.maxBytes)], b[recordsAt:])
		switch {
		case err == nil:
			if b.codec() != uncompressed {
				d.ratio = float64(n) / float64(max(len(b)-recordsAt, 1))
			}
			return room[:n], nil
		case !errors.Is(err, errNoRoom) || len(*buffer) > 0:
			return nil, err
		case len(room) >= d.maxBytes:
			return nil, errTooLarge
		case len(room) >= memory.MaxPooled:
			return nil, ErrOversized
		}
		d.budget.Bytes.Give(*buffer)
		*buffer = d.budget.Bytes.Take(min(2*len(room), d.maxBytes, memory.MaxPooled))[:0]
	}
}

// guess is the room that size bytes of batches like b are likely to need.
func (d *Decoder) guess(b raw, size int) int {
	if b.codec() == uncompressed {
		return size
	}
	const margin = 1.25
	return max(size, int(min(float64(size)*d.ratio*margin, maxGuess)))
}
