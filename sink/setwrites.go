package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
)

// delete deletes the key of each list of changes.
func (s *changeSet) delete(ctx context.Context, keys [][]change) error {
	stage, fields := s.newStage("keys", s.key), s.newFields()
	for n, changes := range keys {
		stage.add(n, decodeFields(fields, changes[0].fields))
	}
	staged, err := stage.send(ctx)
	if err == nil {
		sql := fmt.Sprintf("DELETE FROM %s USING %s WHERE %s", s.target(), staged.sql, s.joinOn(&staged))
		err = s.runJoin(ctx, sql, staged, nil)
	}
	return err
}

func (s *changeSet) stageMerged(purpose string, keys [][]change, assigned []bool) *changeStage {
	stage, fields, scratch := s.newStage(purpose, s.allColumns()), s.newFields(), s.newFields()
	for n, upserts := range keys {
		stage.add(n, merge(fields, scratch, upserts, assigned))
	}
	return stage
}

// update says which keys it reached: those that are stored, with the same values in the columns kept. It is
// not ON CONFLICT, which locks each row first, and refuses a partial update for the columns that it lacks.
func (s *changeSet) update(ctx context.Context, keys [][]change, assigned []bool, kept []int) ([]bool, error) {
	stage := s.stageMerged("updates", keys, assigned)
	staged, err := stage.send(ctx)
	if err != nil {
		return nil, err
	}
	conditions := []string{s.joinOn(&staged)}
	if s.comparesVersions() && len(s.w.versionScope) == 0 {
		conditions = append(conditions, "NOT "+s.isOlder())
	}
	for _, i := range kept {
		conditions = append(conditions, s.storedValue(i)+" IS NOT DISTINCT FROM "+s.value(i))
	}
	reached := make([]bool, len(keys))
	err = s.runJoin(ctx, fmt.Sprintf("UPDATE %s SET %s FROM %s WHERE %s RETURNING vkconf_row", s.target(), commaList(s.assignments(stage)), staged.sql, strings.Join(conditions, " AND ")),
		staged, func(values [][]byte) { reached[integerOf(values[0])] = true })
	return reached, err
}

// insert adds the rows in the order in which they first came, as a sequence would number them.
func (s *changeSet) insert(ctx context.Context, keys [][]change, assigned []bool) error {
	slices.SortFunc(keys, func(a, b []change) int { return cmp.Compare(a[0].row, b[0].row) })
	stage := s.stageMerged("inserts", keys, assigned)
	stage.ordered = slices.ContainsFunc(s.w.table.Columns, func(c Column) bool { return c.DefaultVaries() })
	staged, err := stage.send(ctx)
	if err == nil {
		insert, values := s.insertion(stage)
		err = s.w.afterTrial(ctx, func() error {
			_, err := s.w.run(ctx, fmt.Sprintf("%s SELECT %s FROM %s", insert, commaList(values), staged.sql), staged, nil)
			return err
		})
	}
	return err
}

// rehearse runs each kind of statement with no changes.
func (s *changeSet) rehearse(ctx context.Context, deletes bool) error {
	if err := s.insert(ctx, nil, nil); err != nil {
		return err
	}
	if err := s.lookUp(ctx, nil, nil); err != nil {
		return err
	}
	if slices.ContainsFunc(s.columns, func(c computed) bool { return s.w.isAssigned(c.column) }) && (!s.w.method.KeepStored || s.w.holds()) {
		if _, err := s.update(ctx, nil, nil, nil); err != nil {
			return err
		}
	}
	if deletes && s.w.method.Deletions != nil {
		if err := s.noteKeys(ctx, nil); err != nil {
			return err
		}
	}
	if deletes {
		return s.delete(ctx, nil)
	}
	return nil
}
