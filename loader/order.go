package loader

import (
	"encoding/binary"
	"hash/maphash"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Merge describes an input whose partitions are merged by timestamp, as by [source.Merge].
type Merge struct {
	// Starts has the first offset of each partition in the input.
	Starts map[source.Partition]int64
	// Partial is true if other streams load more partitions into the table.
	Partial bool
	// Cluster, unless nil, is asked whether a truncate is in its place.
	Cluster *source.Cluster
}

// MergeOf describes the merge of some ranges.
func MergeOf(cluster *source.Cluster, ranges []source.Range) Merge {
	m := Merge{Starts: map[source.Partition]int64{}, Cluster: cluster}
	for _, r := range ranges {
		m.Starts[r.Partition] = r.Start
	}
	return m
}

// recentKeys is how many keys, at least, a stream remembers the last change of. It is at most twice that.
const recentKeys = 25_000

// stamp says where a change came from, and when.
type stamp struct {
	from      *partitionState
	timestamp int64
	// content is a hash of the record, or zero for a deletion.
	content uint64
}

// orderCheck finds the records that a merge may have put in the wrong order.
type orderCheck struct {
	// slots are the values that a row's key is made of. There are none if a version column decides.
	slots []int
	// firstWins is true if no row ever changes once it is stored.
	firstWins bool

	seed          maphash.Seed
	text          []byte
	recent, older map[uint64]stamp // by the hash of a key
	// latest is the greatest timestamp so far, and olderLatest what that was when older was filled.
	latest, olderLatest int64
	truncate            stamp
	// formerKey is the key in the first half of the latest update.
	formerKey uint64
}

// newOrderCheck returns nil if there is nothing to check.
func newOrderCheck(p *Plan) *orderCheck {
	if !p.Keyed || len(p.Merge.Starts) < 2 {
		return nil
	}
	o := &orderCheck{firstWins: p.spec.Write.Mode == loadspec.Ignore && p.reader.deleter == nil, seed: maphash.MakeSeed(), recent: map[uint64]stamp{}}
	if version, err := p.table.Find(p.spec.Write.Version); err == nil && version.Name != offsetColumn {
		return o
	}
	key, _ := p.table.KeyOf(p.spec.Write.Key) // Prepare has checked it
	items := p.reader.list.items
	for slot, input := range items[:len(p.reader.values)] {
		if slices.ContainsFunc(items, func(item loadspec.Column) bool {
			return item.FillerType == "" && slices.Contains(key, item.Name) && (item.Expression == "" && item.Name == input.Name || mentions(item.Expression, input.Name))
		}) {
			o.slots = append(o.slots, slot)
		}
	}
	return o
}

// hashKey goes by the values' text, which is the same in a message's key as in its value.
func (o *orderCheck) hashKey(values []record.Value) uint64 {
	o.text = o.text[:0]
	for _, slot := range o.slots {
		start := len(o.text)
		o.text = values[slot].AppendText(o.text)
		if kind := values[slot].Kind; kind == record.Null || kind == record.Absent {
			start++ // to differ from an empty string
		}
		o.text = binary.LittleEndian.AppendUint32(o.text, uint32(len(o.text)-start))
	}
	return maphash.Bytes(o.seed, o.text)
}

// last returns a key's last change. It may leave out one from before a timestamp, which raises no doubt.
func (o *orderCheck) last(key uint64, timestamp int64) stamp {
	last, known := o.recent[key]
	if !known && (timestamp <= o.olderLatest || o.firstWins) {
		last = o.older[key]
	}
	return last
}

// remember notes a change that followed last.
func (o *orderCheck) remember(key uint64, change, last stamp) {
	switch {
	case last.from == nil:
	case o.firstWins, last.from != change.from && last.timestamp == change.timestamp: // it changes nothing
		change = last
	default:
		change.timestamp = max(change.timestamp, last.timestamp)
	}
	if len(o.recent) >= recentKeys {
		if o.recent, o.older = o.older, o.recent; o.recent == nil {
			o.recent = map[uint64]stamp{}
		}
		clear(o.recent)
		o.olderLatest = o.latest
	}
	o.recent[key], o.latest = change, max(o.latest, change.timestamp)
}

// mayPrecede reports whether a change could have been produced before one that was taken earlier, and would then end otherwise.
func (s stamp) mayPrecede(taken stamp) bool {
	return taken.from != nil && taken.from != s.from && (s.timestamp < taken.timestamp || s.timestamp == taken.timestamp && s.content != taken.content)
}

// acceptInOrder adds a record to the chunk, or rejects it if its place among its row's changes is in doubt.
func (e *encoder) acceptInOrder(origin *sink.Origin, values []record.Value) {
	o, change := e.order, stamp{from: e.partition, timestamp: origin.Message.Timestamp}
	if origin.Op == record.Insert {
		change.content = maphash.Bytes(o.seed, origin.Raw) | 1
	}
	switch {
	case origin.Op == record.Truncate:
		o.truncate = change
	case origin.Op == record.Supersede:
		o.formerKey = o.hashKey(values)
	case change.mayPrecede(o.truncate):
		e.reject(origin, sink.Filtered, fault.AmbiguousOrder.Errorf(
			"it came after a truncate in %s that is stamped no earlier; produce it again if it followed the truncate at the source", fault.Public(o.truncate.from.String())))
		return
	case len(o.slots) > 0:
		e.acceptByKey(origin, values, change)
		return
	}
	e.layout.Append(e.chunk.Chunk, origin, values)
}

func (e *encoder) acceptByKey(origin *sink.Origin, values []record.Value, change stamp) {
	o, rows := e.order, len(e.chunk.Rows)
	key, deletion := o.hashKey(values), stamp{from: change.from, timestamp: change.timestamp}
	last := o.last(key, change.timestamp)
	var former stamp
	changesKey := e.chunk.EndsMidRecord(rows) && e.chunk.Rows[rows-1].Loadable() && o.formerKey != key
	if changesKey {
		former = o.last(o.formerKey, change.timestamp)
	}
	switch {
	case change.mayPrecede(last):
		e.reject(origin, sink.Filtered, errAmbiguous(change, last))
	case deletion.mayPrecede(former):
		e.reject(origin, sink.Filtered, errAmbiguous(change, former))
	default:
		if e.layout.Append(e.chunk.Chunk, origin, values); !e.chunk.Rows[rows].Loadable() {
			return
		}
		if o.remember(key, change, last); changesKey {
			o.remember(o.formerKey, deletion, former)
		}
	}
}

func errAmbiguous(change, taken stamp) error {
	how := "has the same timestamp"
	if change.timestamp < taken.timestamp {
		how = "is stamped later, but came first"
	}
	return fault.AmbiguousOrder.Errorf("a message for the same row in %s %s; name a column that orders a row's changes with --version-column, "+
		"or give them one Kafka key", fault.Public(taken.from.String()), fault.Public(how))
}
