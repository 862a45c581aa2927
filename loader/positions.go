package loader

import (
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/loadspec"
)

// PositionColumns returns the column of each field, for [loadspec.Spec.PositionColumns].
// It is nil unless the load goes by position and has no column list.
func (p *Plan) PositionColumns() ([]string, error) {
	format, _, err := formats(p.spec, p.options)
	if err != nil || !format.Positional() || len(p.spec.Columns) > 0 {
		return nil, err
	}
	items, err := listedColumns(p.spec, p.table, true)
	return positionNames(items), err
}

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
		place := slices.IndexFunc(before, func(name string) bool { return !slices.Contains(now, name) })
		return nil, fmt.Errorf("table %s has no column %s any more, which took field %d; "+
			"add it again, or list the column of each field with microbatch --update --target-columns", spec.Table, before[place], place+1)
	}
	ordered := slices.DeleteFunc(items, takesPosition)
	for _, name := range slices.Concat(kept, added) {
		ordered = append(ordered, loadspec.Column{Name: name})
	}
	return ordered, nil
}
