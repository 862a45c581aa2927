package sink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
)

// proof plays each key's changes through as if none were refused, and marks as suspects those
// that might be. It validates in one query the rows that they leave, which it calls images.
type proof struct {
	set *changeSet
	// constraints are those that a change could break, other than NOT NULL and the key.
	constraints, otherUnique []constraint
	// tracked are the columns of an image: those that are validated, and then those that only decide the order.
	tracked   []trackedColumn
	validated int
	// needsStored is true if the stored row, or whether there is one, may decide whether a whole upsert is refused.
	needsStored bool
	// lookedUp is true once it is known which keys are stored.
	lookedUp bool
	// screens is true if every change is validated, and not only those that may be folded.
	screens bool
	// predictsRefusal is true if some suspect is likely to be refused.
	predictsRefusal bool

	assigned, notNull, indexed []bool // for each of the set's columns
	// insertFails is true if a NOT NULL column is neither filled nor has a default.
	insertFails bool
	scope       []int

	images              *stage
	fields, image, next []field
	marks               []byte
}

type trackedColumn struct {
	*Column
	// source is its index among the set's columns, or -1.
	source int
	unique bool
}

const (
	// maxIndexedBytes is below the size at which an index refuses a value.
	maxIndexedBytes = 2000
	// A row of more columns may not fit into a page, even with its long values stored apart.
	maxNarrowColumns, pageBytes = 400, 8000
	// maxImageBytes bounds the copies of a large value that many partial updates leave as it is.
	maxImageBytes = 32 << 20
)

var errNoProof = errors.New("the net effect may differ from that of the changes")

// newProof leaves out the other unique indexes for changes that are known to keep their values there.
func (s *changeSet) newProof(keepsUnique bool) *proof {
	w := s.w
	p := &proof{set: s, screens: s.chunk.search.hasScreened(), fields: s.newFields()}
	indexed := w.mentioned(w.traits.IndexedSQL)
	for _, c := range s.columns {
		p.assigned = append(p.assigned, w.isAssigned(c.column))
		p.notNull, p.indexed = append(p.notNull, w.traits.of(c.column).NotNull), append(p.indexed, slices.Contains(indexed, c.column))
	}
	filled := map[*Column]bool{}
	for _, c := range s.columns {
		filled[c.column] = true
	}
	for i := range w.table.Columns {
		c := &w.table.Columns[i]
		p.insertFails = p.insertFails || !filled[c] && w.traits.of(c).NotNull && c.defaultSQL == ""
	}

	for _, k := range w.traits.constraints {
		// What the server alone puts into a row, such as a serial number, is no record's fault.
		byServer := !slices.ContainsFunc(k.columns, func(c *Column) bool { return filled[c] }) && slices.ContainsFunc(k.columns, (*Column).DefaultVaries)
		if byServer || k.Kind == notNull && !slices.ContainsFunc(k.columns, func(c *Column) bool { return c.Generated }) ||
			k.covers(w.method.Key) || keepsUnique && k.Kind == uniqueIndex {
			continue
		}
		if p.constraints = append(p.constraints, k); k.Kind == uniqueIndex {
			p.otherUnique = append(p.otherUnique, k)
		}
		for _, c := range k.columns {
			if !c.Generated {
				tracked := &p.tracked[p.track(c)]
				tracked.unique = tracked.unique || k.Kind == uniqueIndex
				p.needsStored = p.needsStored || !filled[c] || c.AlwaysIdentity && !slices.Contains(w.method.Key, c.Name) || !w.isAssigned(c) && !w.equalAsBytes(c)
			}
		}
	}
	if len(p.otherUnique) > 0 {
		p.trackAll(s.key)
	}
	p.validated, p.needsStored = len(p.tracked), p.needsStored || p.insertFails
	return p
}

// track returns a column's place in an image.
func (p *proof) track(c *Column) int {
	place := slices.IndexFunc(p.tracked, func(t trackedColumn) bool { return t.Column == c })
	if place < 0 {
		place, p.tracked = len(p.tracked), append(p.tracked, trackedColumn{Column: c, source: p.set.indexOf(c.Name)})
	}
	return place
}

func (p *proof) trackAll(columns []int) (places []int) {
	for _, i := range columns {
		places = append(places, p.track(p.set.columns[i].column))
	}
	return places
}

// needsLookUp is mostly false of whole upserts.
func (p *proof) needsLookUp() bool {
	s, w := p.set, p.set.w
	return p.needsStored || s.partial || len(p.otherUnique) > 0 || s.comparesVersions() || w.method.KeepStored || w.holds() ||
		w.hypertable.isCompressed() || !slices.Contains(p.assigned, true)
}

// lookUp reads what the proof needs of the stored rows.
func (p *proof) lookUp(ctx context.Context, histories []history) error {
	s := p.set
	if p.lookedUp = p.needsLookUp(); !p.lookedUp {
		return nil
	}
	var version int
	var key []int
	if s.comparesVersions() {
		version, p.scope = p.trackAll([]int{s.version})[0], p.trackAll(s.versionScope())
	}
	if s.notesEachDeletion() {
		key = p.trackAll(s.key)
	}
	columns := make([]*Column, len(p.tracked))
	for i, t := range p.tracked {
		columns[i] = t.Column
	}
	err := s.lookUp(ctx, histories, columns)
	if err == nil && s.comparesVersions() {
		err = s.rankVersions(ctx, histories, version)
	}
	if err == nil && s.notesEachDeletion() {
		err = s.findDeleted(ctx, histories, key)
	}
	return err
}

// findSuspects fails with errNoProof if the changes without suspects may not be independent of the others.
func (p *proof) findSuspects(ctx context.Context, histories []history) error {
	if err := p.lookUp(ctx, histories); err != nil {
		return err
	}
	columns := []stageColumn{{"vkconf_key", integerType}, {"vkconf_new", boolType}, {"vkconf_marks", byteaType}}
	for i, t := range p.tracked[:p.validated] {
		columns = append(columns, stageColumn{fmt.Sprint("v", i), t.typ})
	}
	p.images, p.marks = p.set.w.newStage("images", columns...), make([]byte, p.validated)
	p.image, p.next = make([]field, len(p.tracked)), make([]field, len(p.tracked))
	for n := range histories {
		if p.play(n, &histories[n]); len(p.images.data) > maxImageBytes {
			return errNoProof
		}
	}
	broken, err := p.validate(ctx)
	if err != nil {
		return err
	}
	for n := range histories {
		h := &histories[n]
		for i := range h.changes {
			if ch := &h.changes[i]; ch.image >= 0 && broken[ch.image] || i == 0 && h.image >= 0 && broken[h.image] {
				ch.suspect, p.predictsRefusal = true, true
			}
		}
		if !p.knowsUniqueValues(h) {
			return errNoProof
		}
	}
	return nil
}

// rowState is a key's row at some point of its history. Its values are the proof's image.
type rowState struct {
	exists         bool
	version, image int32
}

// play says which of a key's changes are outdated, stages their images, and marks the suspects that need no query.
func (p *proof) play(key int, h *history) {
	s, w := p.set, p.set.w
	if ch := &h.changes[0]; len(h.changes) == 1 && !ch.deletes && !p.lookedUp && !p.screens {
		ch.suspect = ch.movesKey
		return // the table itself will judge it
	}
	if h.exists {
		if decodeFields(p.image, h.stored); len(p.otherUnique) > 0 {
			h.image = p.stageImage(key, p.image, false)
		}
	}
	row := rowState{h.exists || !p.lookedUp, h.version, h.image}
	for i := range h.changes {
		ch := &h.changes[i]
		decodeFields(p.fields, ch.fields)
		ch.suspect, ch.image = ch.movesKey || h.wasDeleted && i == 0, -1
		ch.outdated = row.exists && (w.method.KeepStored && !ch.deletes || ch.version != 0 && ch.version < row.version && p.inScope())
		next := rowState{image: -1}
		if ch.deletes {
			ch.suspect = ch.suspect || s.notesEachDeletion() || w.traits.SeesDeletionOrder || w.traits.IsReferenced && p.screens
		} else if !ch.outdated || len(p.otherUnique) > 0 { // after a refusal, an outdated change may take a unique value after all
			p.playUpsert(key, h, ch, row)
			next = rowState{true, ch.version, ch.image}
		}
		if !ch.outdated {
			row, p.image, p.next = next, p.next, p.image
		}
	}
}

func (p *proof) playUpsert(key int, h *history, ch *change, row rowState) {
	w, repeats := p.set.w, len(h.changes) > 1
	validates := len(p.constraints) > 0 && (repeats || p.screens || len(p.otherUnique) > 0)
	same := p.nextImage(row.exists)
	switch {
	case p.lacksValue(row.exists):
		ch.suspect, p.predictsRefusal = true, true
	case repeats && (w.traits.OtherChecks || p.mayBeTooLong(ch)), validates && !row.exists && p.takesUnknownDefault(repeats || p.screens):
		ch.suspect = true
	case w.table.hasChildren && !h.exists && h.changes[len(h.changes)-1].deletes:
		ch.suspect = true // only an insert shows whether a partition takes the key
	}
	if ch.image = row.image; validates && (row.image < 0 || !same) {
		ch.image = p.stageImage(key, p.next, true)
	}
}

func (p *proof) inScope() bool {
	return !slices.ContainsFunc(p.scope, func(place int) bool {
		return !bytes.Equal(p.image[place].value, p.fields[p.tracked[place].source].value)
	})
}

// nextImage applies the current change's fields to the image, and reports whether the validated columns stay the same.
func (p *proof) nextImage(exists bool) (same bool) {
	same = exists
	for i, t := range p.tracked {
		f := field{mark: keepsStored | takesDefault}
		if t.source >= 0 {
			f = p.fields[t.source]
		}
		if exists && (f.mark&keepsStored != 0 || p.lookedUp && !p.assigned[t.source]) {
			f = p.image[i]
		}
		f.mark &= takesDefault
		same = same && (i >= p.validated || f.equals(p.image[i]))
		p.next[i] = f
	}
	return same
}

// lacksValue reports whether the current change leaves a NULL that the table refuses, or inserts without a TOASTed value.
func (p *proof) lacksValue(exists bool) bool {
	for i, f := range p.fields {
		switch {
		case f.value != nil && f.mark == 0:
		case exists && p.lookedUp && (f.mark&keepsStored != 0 || !p.assigned[i]):
		case f.mark&unavailable != 0:
			return true
		case f.value == nil && p.notNull[i] && (f.mark&takesDefault == 0 || p.set.columns[i].column.defaultSQL == ""):
			return true
		}
	}
	return !exists && p.insertFails
}

func (p *proof) mayBeTooLong(ch *change) bool {
	if len(ch.fields) <= maxIndexedBytes && len(p.set.w.table.Columns) <= maxNarrowColumns {
		return false
	}
	size := 0
	for i, f := range p.fields {
		if p.indexed[i] {
			size += len(f.value)
		}
	}
	return size > maxIndexedBytes || len(p.set.w.table.Columns) > maxNarrowColumns && (len(ch.fields) > pageBytes || !ch.whole)
}

// takesUnknownDefault reports whether the next image has a default that only the insert can work out, in a unique column or in any.
func (p *proof) takesUnknownDefault(anywhere bool) bool {
	for i, t := range p.tracked[:p.validated] {
		if p.next[i].mark&takesDefault != 0 && t.DefaultVaries() && (anywhere || t.unique) {
			return true
		}
	}
	return false
}

// knowsUniqueValues reports whether all the unique values that a key may take were among its
// images, whichever suspects are refused. A partial update may put two columns together anew.
func (p *proof) knowsUniqueValues(h *history) bool {
	first := -1
	if len(p.otherUnique) > 0 {
		first = h.firstSuspect()
	}
	for i := first; i >= 0 && i < len(h.changes); i++ {
		if h.changes[i].deletes || i == first && !h.wasDeleted {
			continue
		}
		decodeFields(p.fields, h.changes[i].fields)
		for _, k := range p.otherUnique {
			lacks := func(c *Column) bool {
				source := p.set.indexOf(c.Name)
				return !c.Generated && (source < 0 || p.fields[source].mark != 0)
			}
			if slices.ContainsFunc(k.columns, lacks) && (len(k.columns) > 1 || k.columns[0].defaultSQL != "" || k.NullsCount || k.Names[0] == "") {
				return false
			}
		}
	}
	return true
}
