package move

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash"
	"iter"
	"slices"
	"time"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/source"
)

// message stands for one of either cluster.
type message struct {
	offset, timestamp int64
	// contents is a digest of the key, the value and the headers.
	contents [sha256.Size]byte
}

func (m message) equals(other message) bool {
	return m.timestamp == other.timestamp && m.contents == other.contents
}

func (m message) time() time.Time { return time.UnixMilli(m.timestamp).UTC() }

func (m message) String() string {
	return fmt.Sprintf("offset %d, of %s", m.offset, m.time().Format(timeLayout))
}

func digest(h hash.Hash, m *record.Message) message {
	h.Reset()
	var size [8]byte
	for _, part := range [...][]byte{m.Key, m.Value} {
		if binary.BigEndian.PutUint64(size[:], uint64(len(part))); part == nil {
			size[0] = 1 // null is not empty
		}
		h.Write(size[:])
		h.Write(part)
	}
	h.Write(m.Headers)
	return message{m.Offset, m.Timestamp, [sha256.Size]byte(h.Sum(nil))}
}

// log is a partition's committed messages, within the bounds that were last looked up.
type log struct {
	source.Bounds
	cluster *source.Cluster
	key     source.Partition
	topicID [16]byte
}

func (l *log) lookUpBounds(ctx context.Context) error {
	bounds, err := l.cluster.Bounds(ctx, []source.Partition{l.key})
	l.Bounds = bounds[l.key]
	return err
}

// offsetAt returns an offset before which no message has this timestamp, or a later one.
func (l *log) offsetAt(ctx context.Context, timestamp int64) (int64, error) {
	if timestamp < 0 {
		return l.Oldest, nil
	}
	offsets, err := l.cluster.OffsetsAt(ctx, []source.Partition{l.key}, time.UnixMilli(timestamp))
	return max(offsets[l.key], l.Oldest), err
}

// read yields the messages of a range. An error is the last thing that it yields.
func (l *log) read(ctx context.Context, start, end int64) iter.Seq2[message, error] {
	return func(yield func(message, error) bool) {
		reader, h := l.cluster.Read([]source.Range{{Partition: l.key, Start: start, End: end, TopicID: l.topicID}}, source.Options{}), sha256.New()
		defer reader.Close()
		for more := true; more; {
			run, err := reader.Next(ctx)
			if err != nil {
				if !loader.Ended(err) {
					yield(message{}, err)
				}
				return
			}
			for i := 0; more && i < len(run.Messages); i++ {
				more = yield(digest(h, &run.Messages[i]), nil)
			}
			run.Release()
		}
	}
}

// first returns the first message from an offset on, or nil.
func (l *log) first(ctx context.Context, start int64) (*message, error) {
	for m, err := range l.read(ctx, start, l.End) {
		return &m, err
	}
	return nil, nil
}

// before returns the last messages before an offset: count of them, or all that there are.
// Markers, aborted messages and compaction make that take more offsets than messages.
func (l *log) before(ctx context.Context, end int64, count int) (found []message, _ error) {
	for span := int64(count) * 2; len(found) < count && end > l.Oldest; span *= 4 {
		start := max(end-span, l.Oldest)
		var earlier []message
		for m, err := range l.read(ctx, start, end) {
			if err != nil {
				return nil, err
			}
			earlier = lastOf(append(earlier, m), count-len(found))
		}
		found, end = append(earlier, found...), start
	}
	return found, nil
}

// match is some messages in a row, given by the offsets of the first and the last.
type match struct {
	first, last int64
	length      int
}

// matches are where a log has some wanted messages.
type matches struct {
	// whole are the first two places that have them all.
	whole []match
	// longest has as many of the last of them as any place has.
	longest match
	// restamped is like the last of them but for its timestamp, or is nil.
	restamped *message
}

// find reads from the earliest of the messages' times to the log's end, since timestamps need not rise.
func (l *log) find(ctx context.Context, wanted []message) (found matches, _ error) {
	start, err := l.offsetAt(ctx, slices.MinFunc(wanted, func(a, b message) int { return cmp.Compare(a.timestamp, b.timestamp) }).timestamp)
	if err != nil {
		return found, err
	}
	last := wanted[len(wanted)-1]
	var seen []message
	for m, err := range l.read(ctx, start, l.End) {
		if err != nil {
			return found, err
		}
		if m.contents == last.contents && !m.equals(last) {
			found.restamped = new(m)
		}
		seen = lastOf(append(seen, m), len(wanted))
		n := commonSuffix(seen, wanted)
		if n == 0 {
			continue
		}
		here := match{seen[len(seen)-n].offset, m.offset, n}
		if n > found.longest.length {
			found.longest = here
		}
		if n == len(wanted) {
			if found.whole = append(found.whole, here); len(found.whole) > 1 {
				break
			}
		}
	}
	return found, nil
}

func commonSuffix(a, b []message) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n].equals(b[len(b)-1-n]) {
		n++
	}
	return n
}

func lastOf(messages []message, count int) []message { return messages[max(0, len(messages)-count):] }
