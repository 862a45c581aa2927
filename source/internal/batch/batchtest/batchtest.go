// Package batchtest makes record batches by hand, for what no test broker would write.
package batchtest

import (
	"encoding/binary"
	"hash/crc32"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Batch describes a record batch. Nothing about it has to make sense.
type Batch struct {
	Base       int64
	Epoch      int32
	Attributes int16
	Producer   int64
	Key        []byte // of every record
	Values     []string
	Deltas     []int32 // of the records' offsets
	LastDelta  int32
	Count      int32
	// Pack turns the records into what the batch holds. Nil leaves them as they are.
	Pack func(records []byte) []byte
}

// The times of every batch. A record's own is FirstTime plus its offset's delta.
const (
	FirstTime = 1_700_000_000_000
	MaxTime   = 1_800_000_000_000
)

// Of returns a sound batch of values at consecutive offsets.
func Of(base int64, values ...string) Batch {
	b := Batch{Base: base, Producer: -1, Values: values, LastDelta: int32(max(len(values)-1, 0)), Count: int32(len(values))}
	for i := range values {
		b.Deltas = append(b.Deltas, int32(i))
	}
	return b
}

// Bytes encodes the batch, with a right CRC.
func (b Batch) Bytes() []byte {
	var records []byte
	for i, value := range b.Values {
		r := kmsg.Record{OffsetDelta: b.Deltas[i], TimestampDelta64: int64(b.Deltas[i]), Key: b.Key, Value: []byte(value)}
		body := r.AppendTo(nil)[1:] // without its length of zero
		records = append(binary.AppendVarint(records, int64(len(body))), body...)
	}
	if b.Pack != nil {
		records = b.Pack(records)
	}
	header := kmsg.RecordBatch{
		FirstOffset: b.Base, PartitionLeaderEpoch: b.Epoch, Magic: 2, Attributes: b.Attributes, LastOffsetDelta: b.LastDelta,
		FirstTimestamp: FirstTime, MaxTimestamp: MaxTime, ProducerID: b.Producer, NumRecords: b.Count, Records: records,
	}
	data := header.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	Seal(data)
	return data
}

// Seal gives one encoded batch its right CRC.
func Seal(data []byte) {
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
}
