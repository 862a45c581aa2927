package sink

import (
	"bytes"
	"context"
	"slices"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/pg"
)

// applyNetEffect writes each key once or twice, in sets, and goes row by row only for keys with a suspect.
func (s *changeSet) applyNetEffect(ctx context.Context) error {
	p := s.newProof(false)
	histories := s.histories()
	s.trustCreations(histories, p)
	histories, err := s.updateKeepingUnique(ctx, histories, p.otherUnique)
	if err != nil {
		return err
	}
	if err := p.findSuspects(ctx, histories); err != nil {
		return err
	}

	plan := netPlan{updates: make([][]change, 0, len(histories))}
	for n := range histories {
		plan.add(&histories[n], p)
	}
	if s.w.shorten(s.chunk, s.rows, plan.versions) {
		return errRangeTooLong
	}
	s.result.outdated = append(s.result.outdated, plan.outdated...)

	if len(plan.deletes) > 0 {
		if err := s.delete(ctx, plan.deletes); err != nil {
			return err
		}
	}
	if len(plan.updates) > 0 && slices.Contains(p.assigned, true) {
		reached, err := s.update(ctx, plan.updates, p.assigned, nil)
		if err != nil {
			return err
		}
		// If a row that was looked up is not reached, another session has since deleted it or made it newer, and came last.
		for n, upserts := range plan.updates {
			if !reached[n] && !p.lookedUp {
				plan.inserts = append(plan.inserts, upserts)
			}
		}
	}
	if len(plan.inserts) > 0 {
		if err := s.insert(ctx, plan.inserts, p.assigned); err != nil {
			s.w.metStoredCreation = s.w.metStoredCreation || pg.Code(err) == pgerrcode.UniqueViolation
			return err
		}
	}
	return s.applySteps(ctx, plan.steps, p.screens || p.predictsRefusal)
}

// trustCreations takes a source's word that a row is new, where the insert is sure to fail if it is not. The range is then screened, without that.
func (s *changeSet) trustCreations(histories []history, p *proof) {
	w := s.w
	if p.screens || p.needsStored || s.partial || s.comparesVersions() || w.method.KeepStored || w.holds() || w.table.hasChildren || w.metStoredCreation {
		return
	}
	for n := range histories {
		h := &histories[n]
		h.isNew = s.chunk.Rows[h.changes[0].row].Creates && !slices.ContainsFunc(h.changes, func(ch change) bool { return ch.deletes || ch.movesKey })
	}
}

// netPlan sorts the keys by the statement that they go to. Each comes with the changes to be merged for it.
type netPlan struct {
	deletes, updates, inserts [][]change
	outdated                  []int
	// steps go one by one. versions is the most that one key has.
	steps    []change
	versions int
}

func (plan *netPlan) add(h *history, p *proof) {
	if w, before := p.set.w, len(plan.steps); h.firstSuspect() >= 0 || h.exists && w.hypertable.isCompressed() {
		plan.steps = h.appendSteps(plan.steps, !p.needsStored && !w.method.KeepStored)
		plan.versions = max(plan.versions, len(plan.steps)-before)
		return
	}
	var upserts []change
	deletes := false
	for i := range h.changes {
		switch ch := &h.changes[i]; {
		case ch.outdated:
			plan.outdated = append(plan.outdated, int(ch.row))
		case ch.deletes:
			deletes, upserts = true, nil
		case upserts == nil:
			upserts = h.changes[i:]
		}
	}
	// A row that is deleted and comes back is a new one, with defaults, and what referred to it is gone.
	mayExist := h.exists || !p.lookedUp && !h.isNew
	if deletes && mayExist {
		plan.deletes = append(plan.deletes, h.changes)
	}
	switch {
	case upserts == nil:
	case mayExist && !deletes:
		plan.updates = append(plan.updates, upserts)
	default:
		plan.inserts = append(plan.inserts, upserts)
	}
}

// updateKeepingUnique first applies the updates that leave the other unique columns as they are stored,
// and returns the other keys. Most do, and since such a row holds its values throughout, it needs no proof about them.
// Should the others have none, applying these again one by one leaves the same rows.
func (s *changeSet) updateKeepingUnique(ctx context.Context, histories []history, unique []constraint) ([]history, error) {
	var kept []int
	for _, k := range unique {
		for _, c := range k.columns {
			i := s.indexOf(c.Name)
			if i < 0 || !s.w.equalAsBytes(c) {
				return histories, nil
			}
			kept = append(kept, i)
		}
	}
	if len(kept) == 0 {
		return histories, nil
	}
	p := s.newProof(true)
	if p.needsLookUp() {
		return histories, nil
	}
	first, later, candidates := s.newFields(), s.newFields(), 0
	for n, h := range histories {
		decodeFields(first, h.changes[0].fields)
		if !h.isNew && !slices.ContainsFunc(h.changes, func(ch change) bool {
			decodeFields(later, ch.fields)
			return ch.deletes || slices.ContainsFunc(kept, func(i int) bool { return !first[i].equals(later[i]) })
		}) {
			histories[n], histories[candidates] = histories[candidates], h
			candidates++
		}
	}
	if err := p.findSuspects(ctx, histories[:candidates]); err != nil {
		return nil, err
	}
	var updates [][]change
	for _, h := range histories[:candidates] {
		if h.firstSuspect() < 0 {
			updates = append(updates, h.changes)
		}
	}
	if len(updates) == 0 {
		return histories, nil
	}
	reached, err := s.update(ctx, updates, p.assigned, compact(kept))
	if err != nil {
		return nil, err
	}
	histories = slices.DeleteFunc(histories, func(h history) (done bool) {
		if len(updates) > 0 && h.changes[0].row == updates[0][0].row {
			done, updates, reached = reached[0], updates[1:], reached[1:]
		}
		return done
	})
	slices.SortFunc(histories, func(a, b history) int { return bytes.Compare(a.changes[0].key, b.changes[0].key) })
	return histories, nil
}
