package sink

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/pg"
)

// history is the changes of one key, in order, and what was stored before them.
type history struct {
	changes []change
	exists  bool
	// stored are the values of the columns that were looked up, and version is a rank like a change's.
	stored  []byte
	version int32
	// image is the stored row, among those to be validated, or -1.
	image int32
	// isNew is true if its key is taken not to be stored, without a look.
	isNew bool
	// followsLast is true of a row's new key, if the key before it is its old one and gives it the values that it lacks.
	followsLast bool
	// wasDeleted is true if the deletions table has a say in what becomes of the changes.
	wasDeleted bool
}

// histories groups the changes by key. Keys in order also make for fewer index pages read.
func (s *changeSet) histories() []history {
	if histories := s.grouped; histories != nil {
		s.grouped = nil
		return histories
	}
	s.sortByKey()
	histories := slices.Grow(s.chunk.buffers.histories[:0], len(s.changes))
	s.chunk.buffers.histories = histories
	for rest := s.changes; len(rest) > 0; {
		n := 1
		for n < len(rest) && bytes.Equal(rest[n].key, rest[0].key) {
			n++
		}
		histories, rest = append(histories, history{changes: rest[:n], image: -1}), rest[n:]
	}
	return histories
}

// sortKey is quicker to sort than its change. Most keys differ in prefix, which is their first bytes.
type sortKey struct {
	prefix     uint64
	place, row int32
}

func (s *changeSet) sortByKey() {
	const whole = lengthSize + 8
	b, longest := &s.chunk.buffers, 0
	b.order = slices.Grow(b.order[:0], len(s.changes))
	order := b.order[:len(s.changes)]
	for n := range s.changes {
		var start [whole]byte
		copy(start[:], s.changes[n].key)
		order[n], longest = sortKey{binary.BigEndian.Uint64(start[lengthSize:]), int32(n), s.changes[n].row}, max(longest, len(s.changes[n].key))
	}
	// Keys of one length that the prefix holds need no second look.
	exact := longest <= whole && !slices.ContainsFunc(s.changes, func(ch change) bool { return !bytes.Equal(ch.key[:lengthSize], s.changes[0].key[:lengthSize]) })
	slices.SortFunc(order, func(a, b sortKey) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		if exact {
			return int(a.row - b.row)
		}
		return cmp.Or(bytes.Compare(s.changes[a.place].key, s.changes[b.place].key), int(a.row-b.row))
	})
	b.unsorted = append(b.unsorted[:0], s.changes...)
	for n, o := range order {
		s.changes[n] = b.unsorted[o.place]
	}
}

// lookUp finds the keys that are stored, with the values of some columns.
func (s *changeSet) lookUp(ctx context.Context, histories []history, columns []*Column) error {
	stage, fields := s.newStage("keys", s.key), s.newFields()
	for n := range histories {
		if !histories[n].isNew {
			stage.add(n, decodeFields(fields, histories[n].changes[0].fields))
		}
	}
	staged, err := stage.send(ctx)
	if err != nil {
		return err
	}
	values := []string{"vkconf_row"}
	for _, c := range columns {
		values = append(values, c.typ.received("stored."+pg.Name(c.Name)))
	}
	var encoded []byte
	query := fmt.Sprintf("SELECT %s FROM %s JOIN %s ON %s", commaList(values), staged.sql, s.target(), s.joinOn(&staged))
	return s.runJoin(ctx, query, staged, func(values [][]byte) {
		start := len(encoded)
		for _, value := range values[1:] {
			encoded = appendValue(append(encoded, 0), value)
		}
		h := &histories[integerOf(values[0])]
		h.exists, h.stored = true, encoded[start:]
	})
}

// rankVersions numbers the versions of the changes, and of the stored rows, which have theirs at this place.
func (s *changeSet) rankVersions(ctx context.Context, histories []history, place int) error {
	stage, fields, stored := s.newStage("versions", []int{s.version}), s.newFields(), make([]field, place+1)
	var ranks []*int32
	add := func(rank *int32) {
		if fields[s.version].value != nil {
			stage.add(len(ranks), fields)
			ranks = append(ranks, rank)
		}
	}
	for n := range histories {
		h := &histories[n]
		if !h.exists && len(h.changes) == 1 {
			continue
		}
		if h.exists {
			fields[s.version] = decodeFields(stored, h.stored)[place]
			add(&h.version)
		}
		for i := range h.changes {
			decodeFields(fields, h.changes[i].fields)
			add(&h.changes[i].version)
		}
	}
	if len(ranks) == 0 {
		return nil
	}
	return s.rank(ctx, stage, func(n int, rank []byte) { *ranks[n] = int32(integerOf(rank)) })
}

func (h *history) firstSuspect() int {
	for i := range h.changes {
		if h.changes[i].suspect {
			return i
		}
	}
	return -1
}

// merge fills fields with the upsert that does what some do in turn. scratch is as long as fields.
func merge(fields, scratch []field, upserts []change, assigned []bool) []field {
	decodeFields(fields, upserts[0].fields)
	from := len(upserts) - 1
	for from > 1 && (upserts[from].outdated || !upserts[from].whole) {
		from--
	}
	for n := max(from, 1); n < len(upserts); n++ {
		if upserts[n].outdated {
			continue
		}
		for i, f := range decodeFields(scratch, upserts[n].fields) {
			if assigned[i] && f.mark&keepsStored == 0 {
				fields[i] = f
			}
		}
	}
	return fields
}

// appendSteps appends the changes that must be applied one by one. It leaves out an upsert that is
// certain to be overwritten, but never the first of a run, which may free a unique value.
// recovers says whether a whole upsert leaves the same row, whatever became of those before it.
func (h *history) appendSteps(steps []change, recovers bool) []change {
	known, highest := true, h.version
	for i := range h.changes {
		ch := &h.changes[i]
		recovers = recovers && (!ch.deletes || known && !ch.suspect) && !h.wasDeleted
		known = !ch.suspect && (known || recovers && ch.whole && !ch.outdated && ch.version >= highest)
		ch.certain, highest = known, max(highest, ch.version)
	}
	applies := func(i int) bool {
		return i >= 0 && i < len(h.changes) && h.changes[i].certain && !h.changes[i].deletes && !h.changes[i].outdated
	}
	for i := range h.changes {
		if !applies(i-1) || !applies(i) || !applies(i+1) || !h.changes[i+1].whole {
			steps = append(steps, h.changes[i])
		}
	}
	return steps
}
