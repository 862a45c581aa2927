// Package record holds the types that a load's stages share: the [Message]
// that a source reads, and the [Row] of [Value]s that a parser makes of it.
//
// Nothing here owns its bytes. They are borrowed from a fetch buffer or from a
// decoder, and each type says for how long.
package record

import (
	"encoding/binary"
	"iter"
)

// Message is one Kafka message. Its bytes last until its [Run] is released.
// A nil Key or Value is Kafka's null, which is not the same as empty.
type Message struct {
	Offset    int64
	Timestamp int64 // milliseconds since 1970, or -1 for none
	Key       []byte
	Value     []byte
	Headers   Headers
}

// Run is a range of one partition: every committed message from where the
// previous run ended up to Next. It may hold no message at all, when only
// markers, aborted messages or compacted gaps were passed.
type Run struct {
	Topic     string
	Partition int32
	Messages  []Message

	// Next is the offset to read after this run.
	Next int64
	// LeaderEpoch is the epoch under which all of the run was written, or -1.
	LeaderEpoch int32
	// End is where the partition's committed messages ended when it was fetched.
	End int64

	// Unreadable is set when the run is one Kafka batch that cannot be opened
	// within the limits. The only message then holds that batch as it was sent.
	Unreadable error

	// Release gives the run's memory back. It is called once, from any goroutine.
	Release func()
}

// Headers are a message's headers in Kafka's wire form, without their count:
// for each, a key and a value, each behind its length as a signed varint.
// Most loads never look at them, so they are decoded on demand.
type Headers []byte

// All yields each header's key and value in order. A null value is nil.
func (h Headers) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for rest := []byte(h); len(rest) > 0; {
			var key, value []byte
			key, rest = cutSized(rest)
			value, rest = cutSized(rest)
			if !yield(key, value) {
				return
			}
		}
	}
}

func cutSized(b []byte) (item, rest []byte) {
	size, n := binary.Varint(b)
	if n <= 0 || size > int64(len(b)-n) {
		return nil, nil
	}
	if size < 0 {
		return nil, b[n:]
	}
	return b[n : n+int(size)], b[n+int(size):]
}
