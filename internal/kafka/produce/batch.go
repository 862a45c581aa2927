package produce

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
)

// batchBytes is just below what a topic takes by default.
const batchBytes = 1_000_000

// sequence numbers the messages that one producer id writes to one partition.
type sequence struct {
	id    int64
	epoch int16
	next  int32
}

func (s *sequence) advance(messages int) { s.next = (s.next + int32(messages)) & math.MaxInt32 }

func (p *Producer) sequence(ctx context.Context, of partition) (*sequence, error) {
	if p.sequences[of] != nil {
		return p.sequences[of], nil
	}
	if p.spare == nil {
		if err := p.persist(ctx, func() error { return p.askForID(ctx) }); err != nil {
			return nil, fmt.Errorf("asking for a producer id: %w", err)
		}
	}
	p.sequences[of] = new(*p.spare)
	return p.sequences[of], nil
}

func (p *Producer) askForID(ctx context.Context) error {
	response, err := p.client.SendAny(ctx, kmsg.NewPtrInitProducerIDRequest())
	if err != nil {
		return err
	}
	granted := response.(*kmsg.InitProducerIDResponse)
	if err := kafka.Code(granted.ErrorCode); err != nil {
		return err
	}
	p.spare = &sequence{id: granted.ProducerID, epoch: granted.ProducerEpoch}
	return nil
}

// forgetSequence has a partition start afresh, under an id that it has never seen.
func (p *Producer) forgetSequence(of partition) {
	if old := p.sequences[of]; old != nil && p.spare != nil && old.id == p.spare.id {
		p.spare = nil
	}
	delete(p.sequences, of)
}

type batch struct {
	messages int
	encoded  []byte
}

// nextBatch encodes the front of a queue. It leaves no batch if all the rest is held.
func (s *sending) nextBatch(ctx context.Context, q *queue) error {
	var chosen []pending
	var records, record []byte
	passed := 0
	for _, m := range q.waiting {
		if len(chosen) == q.limit || len(chosen) > 0 && len(records)+m.Size() > batchBytes {
			break
		}
		if passed++; s.isHeld(m) {
			m.Err = ErrHeld
			continue
		}
		record = appendRecord(record[:0], m.Message, len(chosen))
		records, chosen = kbin.AppendVarintBytes(records, record), append(chosen, m)
	}
	q.waiting = q.waiting[passed-len(chosen):]
	if copy(q.waiting, chosen) == 0 {
		return nil
	}
	numbers, err := s.sequence(ctx, q.partition)
	if err != nil {
		return err
	}
	encoded, err := encodeBatch(records, len(chosen), s.codec, numbers)
	q.batch = &batch{len(chosen), encoded}
	return err
}

func appendRecord(buf []byte, m *Message, offsetDelta int) []byte {
	buf = append(buf, 0, 0) // no attributes, and the batch's own timestamp
	buf = kbin.AppendVarint(buf, int32(offsetDelta))
	buf = kbin.AppendVarintBytes(buf, m.Key)
	buf = kbin.AppendVarintBytes(buf, m.Value)
	buf = kbin.AppendVarint(buf, int32(len(m.Headers)))
	for _, h := range m.Headers {
		buf = kbin.AppendVarintBytes(kbin.AppendVarintString(buf, h.Key), h.Value)
	}
	return buf
}

func encodeBatch(records []byte, count int, codec compress.Compression, numbers *sequence) ([]byte, error) {
	if codec != compress.None {
		var packed bytes.Buffer
		writer := codec.Codec().NewWriter(&packed)
		_, err := writer.Write(records)
		if err = errors.Join(err, writer.Close()); err != nil {
			return nil, fmt.Errorf("%s: %w", codec, err)
		}
		records = packed.Bytes()
	}
	// The length and the checksum each cover all that follows them.
	const afterLength, atChecksum, afterChecksum, headerBytes = 12, 17, 21, 61
	now := time.Now().UnixMilli()
	header := kmsg.RecordBatch{
		Length: int32(headerBytes - afterLength + len(records)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(codec),
		LastOffsetDelta: int32(count - 1), FirstTimestamp: now, MaxTimestamp: now,
		ProducerID: numbers.id, ProducerEpoch: numbers.epoch, FirstSequence: numbers.next,
		NumRecords: int32(count), Records: records,
	}
	encoded := header.AppendTo(make([]byte, 0, headerBytes+len(records)))
	binary.BigEndian.PutUint32(encoded[atChecksum:], crc32.Checksum(encoded[afterChecksum:], crc32.MakeTable(crc32.Castagnoli)))
	return encoded, nil
}
