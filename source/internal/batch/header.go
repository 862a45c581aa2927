// Package batch turns Kafka's record batches into runs of committed messages.
// It does no I/O, and trusts none of the bytes that it is given.
package batch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/vkconf/vkconf/internal/fault"
)

// Where the fields of a batch's header begin.
const (
	lengthAt         = 8
	epochAt          = 12 // the length counts from here
	magicAt          = 16
	checksumAt       = 17
	attributesAt     = 21 // the checksum covers all from here
	lastDeltaAt      = 23
	firstTimestampAt = 27
	maxTimestampAt   = 35
	producerAt       = 43
	countAt          = 57
	recordsAt        = 61
)

// The bits of a batch's attributes.
const (
	codecBits        = 0b111
	logAppendTimeBit = 1 << 3
	transactionalBit = 1 << 4
	controlBit       = 1 << 5
)

// raw is one whole batch, as the broker sent it.
type raw []byte

// first returns the batch that data begins with. [Scan] must have passed data.
func first(data []byte) raw { return data[:epochAt+int(raw(data).int32At(lengthAt))] }

func (b raw) int32At(at int) int32 { return int32(binary.BigEndian.Uint32(b[at:])) }
func (b raw) int64At(at int) int64 { return int64(binary.BigEndian.Uint64(b[at:])) }

func (b raw) base() int64       { return b.int64At(0) }
func (b raw) next() int64       { return b.base() + int64(b.int32At(lastDeltaAt)) + 1 }
func (b raw) epoch() int32      { return max(b.int32At(epochAt), -1) }
func (b raw) count() int        { return int(b.int32At(countAt)) }
func (b raw) producer() int64   { return b.int64At(producerAt) }
func (b raw) codec() codec      { return codec(b[attributesAt+1] & codecBits) }
func (b raw) has(bit byte) bool { return b[attributesAt+1]&bit != 0 }

func (b raw) verify() error {
	stated := uint32(b.int32At(checksumAt))
	if actual := crc32.Checksum(b[attributesAt:], crc32.MakeTable(crc32.Castagnoli)); actual != stated {
		return fmt.Errorf("its CRC is %08x, and should be %08x", actual, stated)
	}
	if b.count() < 0 {
		return fmt.Errorf("it claims %d records", b.count())
	}
	return nil
}

func damaged(offset int64, cause error) error {
	return fault.KafkaError.Wrap(fmt.Errorf("the record batch at offset %d is damaged: %w; restore it from a replica, or move the offset past it", offset, cause))
}

// Extent says how far the whole batches in some fetched bytes reach.
type Extent struct {
	Size  int   // in bytes
	Next  int64 // the offset to fetch after them
	Epoch int32 // the leader epoch of the last one, or -1
	// Largest is the size of the largest one.
	Largest int
}

// Scan finds the whole batches in what was fetched at offset from, up to the
// one that reaches until. Brokers cut the last batch short as a matter of
// course, so that is no error. The extent before an error is good.
func Scan(data []byte, from, until int64) (Extent, error) {
	extent := Extent{Next: from, Epoch: -1}
	var floor int64
	for rest := raw(data); len(rest) > magicAt && extent.Next < until; rest = data[extent.Size:] {
		size := epochAt + int64(rest.int32At(lengthAt))
		switch magic := rest[magicAt]; {
		case magic < 2 && size > magicAt:
			return extent, fmt.Errorf("offset %d is stored in message format %d, from before Kafka 0.11, which vkconf does not read: "+
				"copy the messages to a new topic, or start after them", extent.Next, magic)
		case size < recordsAt:
			return extent, damaged(extent.Next, fmt.Errorf("it claims a size of %d bytes", size))
		case magic != 2:
			return extent, damaged(extent.Next, fmt.Errorf("it claims the unknown format %d", magic))
		case size > int64(len(rest)):
			return extent, nil
		case rest.base() < floor || rest.base() >= math.MaxInt64-math.MaxInt32 || rest.next() <= rest.base():
			return extent, damaged(extent.Next, errors.New("its offsets are out of order"))
		}
		floor = rest.next()
		extent = Extent{Size: extent.Size + int(size), Next: max(from, floor), Epoch: rest.epoch(), Largest: max(extent.Largest, int(size))}
	}
	return extent, nil
}
