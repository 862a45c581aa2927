package sink

import (
	"context"
	"fmt"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
)

var errNoSuchRow = &RefusedError{&Refusal{
	Code: fault.MissingRow, Reason: "a change is for a row that the table does not have; it has no key, so a row must match in every column",
}}

// replicateKeyless counts how many copies of each row the changes add or remove.
func (s *changeSet) replicateKeyless(ctx context.Context) error {
	var deletes, inserts [][]change
	for i := range s.changes {
		s.changes[i].key = s.changes[i].fields
	}
	for _, h := range s.histories() {
		added := 0
		for _, ch := range h.changes {
			if added++; ch.deletes {
				added -= 2
			}
		}
		if added < 0 {
			deletes = append(deletes, h.changes[:-added])
		}
		for i := range added {
			inserts = append(inserts, h.changes[i:i+1])
		}
	}
	if len(deletes) > 0 {
		if err := s.deleteCopies(ctx, deletes); err != nil {
			return err
		}
	}
	return s.upsert(ctx, nil, inserts)
}

// deleteCopies deletes one stored row for each change. Those of one list are all equal.
func (s *changeSet) deleteCopies(ctx context.Context, copies [][]change) error {
	stage, fields, wanted := s.newStage("copies", s.allColumns(), stageColumn{"vkconf_copies", integerType}), s.newFields(), 0
	hasNull := make([]bool, len(fields))
	for n, changes := range copies {
		stage.add(n, decodeFields(fields, changes[0].fields))
		for i, f := range fields {
			hasNull[i] = hasNull[i] || f.value == nil
		}
		stage.addInteger(len(changes))
		wanted += len(changes)
	}
	staged, err := stage.send(ctx)
	if err != nil {
		return err
	}
	// Text compares NULLs, and types that have no equality, and can be hashed.
	var stored, given []string
	var indexable strings.Builder
	for i, c := range s.columns {
		if !hasNull[i] && s.w.equalAsBytes(c.column) {
			fmt.Fprintf(&indexable, " AND %s = %s", s.storedValue(i), s.value(i))
		}
		stored, given = append(stored, s.storedValue(i)), append(given, stage.valueOr(i, keepsStored, "NULL"))
	}
	tag, err := s.w.run(ctx, fmt.Sprintf(`DELETE FROM %[1]s USING (
    SELECT stored.tableoid AS vkconf_table, stored.ctid AS vkconf_place, vkconf_copies, row_number() OVER (PARTITION BY vkconf_row) AS vkconf_copy
    FROM %[1]s JOIN %[2]s ON ROW(%[3]s)::text = ROW(%[4]s)::text%[5]s) AS found
WHERE stored.tableoid = vkconf_table AND stored.ctid = vkconf_place AND vkconf_copy <= vkconf_copies`,
		s.target(), staged.sql, commaList(stored), commaList(given), &indexable), staged, nil)
	if err == nil && tag.RowsAffected() < int64(wanted) {
		return errNoSuchRow
	}
	return err
}
