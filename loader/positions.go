package loader

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

func takesPosition(item loadspec.Column) bool {
	return metadataNamed(item.Name) < 0 && item.Name != wholeRecordColumn
}

func positionNames(items []loadspec.Column) (names []string) {
	for _, item := range items {
		if takesPosition(item) {
			names = append(names, item.Name)
		}
	}
	return names
}

// keepPositions orders a table's columns so that each field goes where it went before.
func keepPositions(spec *loadspec.Spec, items []loadspec.Column) ([]loadspec.Column, error) {
	before, now := spec.PositionColumns, positionNames(items)
	moved := func(name string) bool { i := slices.Index(now, name); return i >= 0 && i != slices.Index(before, name) }
	if !slices.ContainsFunc(before, moved) {
		return items, nil // at most, columns were renamed, or added or dropped at the end
	}

	kept := slices.DeleteFunc(slices.Clone(before), func(name string) bool { return !slices.Contains(now, name) })
	added := slices.DeleteFunc(slices.Clone(now), func(name string) bool { return slices.Contains(before, name) })
	if len(kept) < len(before) && (len(added) > 0 || !slices.Equal(kept, before[:len(kept)])) {
		return nil, missingPosition(spec, slices.IndexFunc(before, func(name string) bool { return !slices.Contains(now, name) }))
	}
	ordered := slices.DeleteFunc(items, takesPosition)
	for _, name := range slices.Concat(kept, added) {
		ordered = append(ordered, loadspec.Column{Name: name})
	}
	return ordered, nil
}

// checkRenamed refuses new names for the last columns, unless they can only be
// renames. A column that was dropped and replaced leaves its slot in the catalog.
func checkRenamed(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec, now []string) error {
	before := spec.PositionColumns
	end := min(len(before), len(now))
	start := end
	for start > 0 && before[start-1] != now[start-1] {
		start--
	}
	if start == end {
		return nil
	}
	var replaced bool
	err := tx.QueryRow(ctx, `
		WITH a AS (SELECT attname, attnum, attisdropped FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass)
		SELECT EXISTS (SELECT FROM a WHERE attisdropped AND attnum < (SELECT attnum FROM a WHERE attname = $3)
		               AND attnum > coalesce((SELECT max(attnum) FROM a WHERE attname = ANY ($2::text[])), 0))`,
		pg.Name(spec.Table.Schema, spec.Table.Name), now[:start], now[end-1]).Scan(&replaced)
	if err == nil && replaced {
		err = missingPosition(spec, start)
	}
	return err
}

func missingPosition(spec *loadspec.Spec, i int) error {
	return fault.MissingColumn.Wrap(fmt.Errorf("table %s has no column %s any more, which took field %d; "+
		"add it again, or list the column of each field with microbatch --update --target-columns", spec.Table, spec.PositionColumns[i], i+1))
}
