package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/pg"
)

// remembersVersions is false of offsets, which come in order.
func (s *changeSet) remembersVersions() bool {
	return s.w.method.Deletions != nil && s.comparesVersions() && !s.w.versionIsOffset
}

// notesEachDeletion is true if what becomes of a change depends on the deletions before it.
func (s *changeSet) notesEachDeletion() bool {
	return s.w.holds() || s.remembersVersions()
}

// hasVersion is true of the remembered versions that may be a change's key's. It is what the
// deletions table indexes: a form of the key that is the same for 'Bob' and 'bob', or 1 and 1.0.
func (s *changeSet) hasVersion() string {
	const coarse = `translate(lower(%s::text), '"0. ', '')`
	return fmt.Sprintf("%s AND deletion.version IS NOT NULL AND "+coarse+" = "+coarse, s.w.method.Deletions.own(), "deletion.key", s.jsonKeyOf("vkconf_change"))
}

func (s *changeSet) isHeld(relation string) string {
	return fmt.Sprintf("%s AND deletion.held AND deletion.key = %s", s.w.method.Deletions.own(), s.jsonKeyOf(relation))
}

// findDeleted marks the keys that are held, or whose versions are remembered. A stored key is at these places.
func (s *changeSet) findDeleted(ctx context.Context, histories []history, places []int) error {
	stage, fields, stored := s.newStage("keys", s.key), s.newFields(), make([]field, slices.Max(places)+1)
	for n := range histories {
		h := &histories[n]
		decodeFields(fields, h.changes[0].fields)
		for i := 0; i < len(places) && h.exists; i++ {
			fields[s.key[i]] = decodeFields(stored, h.stored)[places[i]]
		}
		if !h.exists || s.w.holds() {
			stage.add(n, fields)
		}
	}
	if stage.rows == 0 {
		return nil
	}
	staged, err := stage.send(ctx)
	if err != nil {
		return err
	}
	// LIMIT has each key looked up by the index, however many deletions there are.
	const exists = "(SELECT true FROM %s WHERE %s LIMIT 1)"
	condition, table := "false", s.w.method.Deletions.table()
	if s.w.holds() {
		condition += " OR " + fmt.Sprintf(exists, table, s.isHeld("vkconf_change"))
	}
	if s.remembersVersions() {
		condition += " OR " + fmt.Sprintf(exists, table, s.hasVersion())
	}
	found, err := s.w.numbers(ctx, fmt.Sprintf("SELECT vkconf_row FROM %s WHERE %s", staged.sql, condition), staged)
	for _, n := range found {
		histories[n].wasDeleted = true
	}
	return err
}

// addDeletionParts has the loop note each deletion, and heed the earlier ones. values are those of its insert.
func (s *changeSet) addDeletionParts(p *loopParts, values []string) {
	d, read, version := s.w.method.Deletions, slices.Clone(s.key), "NULL"
	if s.remembersVersions() {
		read = append(read, s.version)
		version = fmt.Sprintf("nullif(jsonb_strip_nulls(jsonb_build_object(%s, coalesce(%s, vkconf_stored.v%d))), '{}')",
			pg.Literal(s.w.method.Version), s.value(s.version), s.version)
		p.OlderThanDeleted = fmt.Sprintf("EXISTS (SELECT FROM %s, %s WHERE %s AND %s AND %s)",
			d.table(), s.asStored("deletion.key || deletion.version", compact(read)), s.hasVersion(), s.matches(), s.isOlder())
	}
	for _, i := range compact(read) {
		p.StoredValues += fmt.Sprintf(", %s AS v%d", s.storedValue(i), i)
	}
	p.NoteDeletion = d.note(fmt.Sprintf("CASE WHEN vkconf_exists THEN %s ELSE %s END, %s, vkconf_exists AND %t, %s",
		s.jsonKeyOf("vkconf_stored"), s.jsonKeyOf("vkconf_change"), originValues, d.Hold, version), "")
	if !d.Hold {
		return
	}
	p.IsHeld = fmt.Sprintf("EXISTS (SELECT FROM %s WHERE %s)", d.table(), s.isHeld("vkconf_stored"))
	p.Unhold = fmt.Sprintf("UPDATE %s SET held = false, last_error = NULL WHERE %s", d.table(), s.isHeld("vkconf_stored"))
	// A key that comes back replaces the whole of the held row.
	var assignments []string
	for i := range s.w.table.Columns {
		if c := &s.w.table.Columns[i]; s.w.isAssigned(c) {
			value := "DEFAULT"
			if source := s.indexOf(c.Name); source >= 0 {
				value = values[source]
			}
			assignments = append(assignments, pg.Name(c.Name)+" = "+value)
		}
	}
	p.Revive = commaList(assignments)
}

func compact(columns []int) []int {
	return slices.Compact(slices.Sorted(slices.Values(columns)))
}
