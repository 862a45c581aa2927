package sink

import (
	"context"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// manyCreations is how many new rows make it worth a savepoint to insert them without a look for their keys.
const manyCreations = 100

// replicateKeyed deletes, updates and inserts, in that order, so that each finds the unique values that it needs free.
func (s *changeSet) replicateKeyed(ctx context.Context, histories []history) error {
	if err := s.check(ctx, histories); err != nil {
		return err
	}
	var deletes, updates, creations, inserts [][]change
	for _, h := range histories {
		last := len(h.changes)
		for last > 0 && !h.changes[last-1].deletes {
			last--
		}
		upserts := h.changes[last:]
		if last > 0 {
			deletes = append(deletes, h.changes)
		}
		switch {
		case len(upserts) == 0:
		case last > 0, s.w.checks.New && s.creates(upserts[0]):
			inserts = append(inserts, upserts)
		case s.creates(upserts[0]):
			creations = append(creations, upserts)
		default:
			updates = append(updates, upserts)
		}
	}
	if len(deletes) > 0 {
		if err := s.delete(ctx, deletes); err != nil {
			return err
		}
	}
	if len(creations) < manyCreations || s.w.metStoredCreation {
		return s.upsert(ctx, append(updates, creations...), inserts)
	}
	if err := s.upsert(ctx, updates, inserts); err != nil {
		return err
	}
	stored, err := s.w.tried(ctx, func() error { return s.insertWhole(ctx, creations) })
	if s.w.metStoredCreation = stored; stored {
		return s.upsert(ctx, creations, nil)
	}
	return err
}

func (s *changeSet) creates(ch change) bool { return s.chunk.Rows[ch.row].Creates && !ch.deletes }

// A source's key may be less than it seems to Debezium: a deferrable one, a partial index, or not the replica identity.
var (
	errKeyIsStored = &RefusedError{&Refusal{Code: fault.UniqueViolation, Reason: "a new row has the key of a stored one: " +
		"something else has written the table, or the source's key is deferrable or a partial index"}}
	errKeyIsNotStored = &RefusedError{&Refusal{Code: fault.MissingRow, Reason: "a deleted row is not stored: " +
		"something else has written the table, or the source's replica identity is not its key"}}
)

// check finds what folding would hide. A new row that is never deleted needs no look, since its insert would fail.
func (s *changeSet) check(ctx context.Context, histories []history) error {
	if !s.w.checks.New {
		return nil
	}
	var deleted [][]change
	for _, h := range histories {
		for i := 1; i < len(h.changes); i++ {
			if s.creates(h.changes[i]) && !h.changes[i-1].deletes {
				return errKeyIsStored
			}
		}
		if slices.ContainsFunc(h.changes, func(ch change) bool { return ch.deletes }) && (s.w.checks.Stored || s.creates(h.changes[0])) {
			deleted = append(deleted, h.changes)
		}
	}
	if len(deleted) == 0 {
		return nil
	}
	stored, err := s.storedKeys(ctx, deleted)
	for n := 0; err == nil && n < len(deleted); n++ {
		switch isNew := s.creates(deleted[n][0]); {
		case isNew && stored[n]:
			return errKeyIsStored
		case !isNew && !stored[n]:
			return errKeyIsNotStored
		}
	}
	return err
}

// upsert updates some keys, and inserts those of them that are not stored along with others.
func (s *changeSet) upsert(ctx context.Context, updates, inserts [][]change) error {
	if len(updates) > 0 {
		reached, err := s.updateOrReplace(ctx, updates)
		if err != nil {
			return err
		}
		for n, upserts := range updates {
			if !reached[n] {
				inserts = append(inserts, upserts)
			}
		}
	}
	if len(inserts) == 0 {
		return nil
	}
	return s.insertWhole(ctx, inserts)
}

// replicated says of each column whether a later change replaces its value.
func (s *changeSet) replicated() []bool {
	return slices.Repeat([]bool{true}, len(s.columns))
}

// insertWhole refuses a row that lacks a value which only the stored row could give.
func (s *changeSet) insertWhole(ctx context.Context, keys [][]change) error {
	fields, scratch, assigned := s.newFields(), s.newFields(), s.replicated()
	if s.partial && slices.ContainsFunc(keys, func(upserts []change) bool {
		return slices.ContainsFunc(merge(fields, scratch, upserts, assigned), func(f field) bool { return f.mark&unavailable != 0 })
	}) {
		return errNoStoredRow
	}
	return s.insert(ctx, keys, assigned)
}

// updateOrReplace replaces the rows where an UPDATE cannot do it: one checks each unique
// value at once, so it cannot swap two, and it cannot set an identity that is always generated.
func (s *changeSet) updateOrReplace(ctx context.Context, keys [][]change) (reached []bool, err error) {
	w, assigned := s.w, s.replicated()
	update := func() (err error) {
		reached, err = s.update(ctx, keys, assigned, nil)
		return err
	}
	setsIdentity := slices.ContainsFunc(s.columns, func(c computed) bool { return c.column.AlwaysIdentity && !slices.Contains(w.method.Key, c.column.Name) })
	mayConflict := w.traits.OtherConflicts || slices.ContainsFunc(w.traits.constraints, func(k constraint) bool {
		return k.Kind == uniqueIndex && !k.includes(w.method.Key)
	})
	switch {
	case setsIdentity:
	case len(s.columns) == len(s.key):
		return s.storedKeys(ctx, keys)
	case !mayConflict:
		return reached, update()
	default:
		if conflicted, err := w.tried(ctx, update); !conflicted {
			return reached, err
		}
	}
	stage := s.stageMerged("updates", keys, assigned)
	return s.replace(ctx, stage, s.value)
}

func (s *changeSet) storedKeys(ctx context.Context, keys [][]change) ([]bool, error) {
	histories, stored := make([]history, len(keys)), make([]bool, len(keys))
	for n := range keys {
		histories[n].changes = keys[n]
	}
	err := s.lookUp(ctx, histories, nil)
	for n := range histories {
		stored[n] = histories[n].exists
	}
	return stored, err
}

// replace deletes the rows with some keys, and then inserts them again as changed. It says which it found.
func (s *changeSet) replace(ctx context.Context, stage *changeStage, oldKey func(column int) string) ([]bool, error) {
	staged, err := stage.send(ctx)
	if err != nil {
		return nil, err
	}
	var names, values []string
	for _, c := range s.w.table.Columns {
		value := "stored." + pg.Name(c.Name)
		if i := s.indexOf(c.Name); i >= 0 {
			value = stage.valueOr(i, keepsStored, value)
		}
		if !c.Generated {
			names, values = append(names, pg.Name(c.Name)), append(values, value+" AS "+pg.Name(c.Name))
		}
	}
	// The sort makes all the deletions come before the first insert.
	sql := fmt.Sprintf("WITH gone AS (DELETE FROM %s USING %s WHERE %s RETURNING vkconf_row, %s),\nback AS (%s SELECT %s FROM gone ORDER BY vkconf_row)\nSELECT vkconf_row FROM gone",
		s.target(), staged.sql, s.compareKeys(s.storedValue, oldKey), commaList(values), s.w.insertInto(names), commaList(names))
	reached := make([]bool, stage.rows)
	return reached, s.runJoin(ctx, sql, staged, func(values [][]byte) { reached[integerOf(values[0])] = true })
}

// moveRow applies a change of key, the set's only one, and takes the values that it lacks from the old row.
func (s *changeSet) moveRow(ctx context.Context) error {
	var oldKey []stageColumn
	for _, i := range s.key {
		oldKey = append(oldKey, stageColumn{fmt.Sprint("old", i), s.columns[i].column.typ})
	}
	stage, fields := s.newStage("moves", s.allColumns(), oldKey...), s.newFields()
	stage.add(0, decodeFields(fields, s.changes[1].fields))
	decodeFields(fields, s.changes[0].fields)
	for _, i := range s.key {
		stage.addValue(fields[i].value)
	}
	// Without transaction metadata, a change that is sent again finds the row moved already.
	reached, err := s.replace(ctx, stage, func(column int) string { return fmt.Sprint("vkconf_change.old", column) })
	if err == nil && !reached[0] {
		err = s.upsert(ctx, [][]change{s.changes[1:]}, nil)
	}
	if err != nil {
		return err
	}
	return s.writeHistory(ctx, []history{{changes: s.changes[:1]}, {changes: s.changes[1:], followsLast: true}})
}
