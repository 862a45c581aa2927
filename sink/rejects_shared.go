package sink

import (
	"fmt"
	"time"
)

// A message's rejects have the same headers and key, and often the same framing, such as
// a header line or a schema. Where those are large, only the last of them stores them.
// A replay takes a message's records in order, so it deletes that one last.

// minSharedBytes is the size from which that is done. Smaller ones are repeated, which keeps queries simple.
const minSharedBytes = 4 << 10

// sameAs is what the other rejects have as kafka_headers. No real header is a number.
const sameAs = `{"same_as_row_number": %d, "shared_bytes": %d}`

// messageParts are a reject's kafka_key, kafka_headers and rejected_bytes.
type messageParts struct {
	key, headers, record []byte
}

// lastReject is the last of a message's rejects among the rows being stored.
type lastReject struct {
	messageParts
	index  int
	number int64
}

// findLast returns the last reject of the message that rows[from] belongs to. In a replay
// each record is a message of its own, so it compares their positions and times.
func (r *Rejects) findLast(rows []Row, from int, first int64, now time.Time) *lastReject {
	one, index := &rows[from], from
	for i := from + 1; i < len(rows); i++ {
		other := &rows[i]
		if other.Message.Offset != one.Message.Offset || other.Run.Partition != one.Run.Partition || other.Run.Topic != one.Run.Topic ||
			other.Rejected() && (!r.rejection(other, now).Time.Equal(r.rejection(one, now).Time) || r.toLocate(other) != nil) {
			break
		}
		if other.Rejected() {
			index = i
		}
	}
	last := &rows[index]
	return &lastReject{messageParts{last.Message.Key, last.Message.Headers.AppendJSON(nil, r.asciiOnly), last.Replayable()}, index, first + int64(index)}
}

// partsOf returns what the reject at an index stores, given the last of its message.
func (r *Rejects) partsOf(row *Row, index int, last *lastReject) messageParts {
	if index == last.index {
		return last.messageParts
	}
	own := messageParts{key: row.Message.Key, record: row.Replayable()}
	shared, framing := 0, min(len(own.record)-len(row.Raw), len(last.record))
	for shared < framing && own.record[shared] == last.record[shared] {
		shared++
	}
	if shared < minSharedBytes {
		shared = 0
	}
	if shared == 0 && max(len(last.headers), len(last.key)) < minSharedBytes {
		own.headers = row.Message.Headers.AppendJSON(nil, r.asciiOnly)
		return own
	}
	if len(own.key) >= minSharedBytes {
		own.key = nil
	}
	own.headers, own.record = fmt.Appendf(nil, sameAs, last.number, shared), own.record[shared:]
	return own
}

// Replayable returns the record as a message that can be parsed alone.
func (o *Origin) Replayable() []byte {
	if o.Framing == nil {
		return o.Raw
	}
	return o.Framing.Wrap(o.Raw)
}
