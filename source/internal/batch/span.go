package batch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// Aborted is a transaction that the broker lists as aborted.
type Aborted struct {
	Producer, FirstOffset int64
}

// Span is what one fetch brought for one partition, and how far it is decoded.
type Span struct {
	unread
	beforeBlock unread // for [Decoder.Rewind]
	position    int64  // where the next run begins
	until       int64
}

// unread is the batches that are not unpacked yet.
type unread struct {
	data     []byte
	upcoming []Aborted      // by first offset
	aborting map[int64]bool // the producers that are inside an aborted transaction
}

// NewSpan takes batches that [Scan] has passed, of which the offsets from
// from up to until are wanted.
func NewSpan(data []byte, from, until int64, aborted []Aborted) *Span {
	s := &Span{unread: unread{data: data, upcoming: aborted}, position: from, until: until}
	if len(aborted) > 0 {
		slices.SortFunc(aborted, func(a, b Aborted) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
		s.aborting = map[int64]bool{}
	}
	return s
}

// Empty reports whether every batch has been unpacked.
func (s *Span) Empty() bool { return len(s.data) == 0 }

func (u unread) clone() unread {
	u.aborting = maps.Clone(u.aborting)
	return u
}

// inAborted reports whether b's producer is inside an aborted transaction at b.
func (s *Span) inAborted(b raw) bool {
	for len(s.upcoming) > 0 && s.upcoming[0].FirstOffset < b.next() {
		s.aborting[s.upcoming[0].Producer] = true
		s.upcoming = s.upcoming[1:]
	}
	return b.has(transactionalBit) && s.aborting[b.producer()]
}

// readMarker ends the producer's aborted transaction, if the control batch b says so.
func (s *Span) readMarker(b raw, records []byte) error {
	if b.count() == 0 {
		return nil // compaction has removed the marker
	}
	var marker record.Message
	if _, ok := readRecord(records, &marker); !ok || len(marker.Key) < 4 {
		return errors.New("its transaction marker is malformed")
	}
	const abort = 0
	if binary.BigEndian.Uint16(marker.Key[2:]) == abort {
		delete(s.aborting, b.producer())
	}
	return nil
}
