package loader

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// withOperands puts a filler before each expression that reads its own column's name, or a path, that the list lacks.
// Any other name stays an error, so that a misspelt one is not a field that is always NULL.
func withOperands(listed []loadspec.Column, table *sink.Table) (items []loadspec.Column) {
	for _, item := range listed {
		for _, operand := range slices.Backward(loadspec.Operands(item.Expression)) {
			filler := loadspec.Column{Name: operand.Path.String(), FillerType: "text"}
			if len(operand.Path) > 1 {
				filler.From = []loadspec.Path{operand.Path}
				item.Expression = item.Expression[:operand.Start] + pg.Name(filler.Name) + item.Expression[operand.End:]
			} else if !strings.EqualFold(filler.Name, item.Name) || metadataNamed(item.Name) >= 0 {
				continue
			}
			if !lists(listed, filler.Name) && !lists(items, filler.Name) {
				items = append(items, typedAsColumn(filler, table))
			}
		}
		items = append(items, item)
	}
	return items
}

// typedAsColumn gives a filler the type of the column of its name, if there is one, without its limits.
func typedAsColumn(filler loadspec.Column, table *sink.Table) loadspec.Column {
	if c, err := table.Find(filler.Name); err == nil {
		filler.FillerType = cmp.Or(c.BareType(), filler.FillerType)
	}
	return filler
}

// explainExpression says how to declare the field that an expression could not use.
func explainExpression(spec *loadspec.Spec, err error) error {
	mayNeedFiller := []string{pgerrcode.UndefinedColumn, pgerrcode.UndefinedTable, pgerrcode.UndefinedFunction, pgerrcode.CannotCoerce, pgerrcode.DatatypeMismatch}
	if !slices.Contains(mayNeedFiller, pg.Code(err)) || !slices.ContainsFunc(spec.Columns, func(c loadspec.Column) bool { return c.Expression != "" }) {
		return err
	}
	return fmt.Errorf("%w; to read a field that is not in the column list, or to give one another type, list it as NAME FILLER TYPE", err)
}

// keysOf returns the names of the keys that an item asks for with FROM.
func keysOf(item loadspec.Column, format *parser.Parser) (keys []string) {
	for _, path := range item.From {
		keys = append(keys, strings.Join(path, format.Separator()))
	}
	return keys
}

// withUnlisted adds the table's other columns to a list, since those that --evolve adds are in none.
// A filler's field is kept out of them: it may be one that the list masks or drops.
func withUnlisted(items []loadspec.Column, table *sink.Table, format *parser.Parser) ([]loadspec.Column, error) {
	hidden := hiddenFields(items, format)
	for _, c := range table.Columns {
		isSame := func(key string) bool { return strings.EqualFold(key, c.Name) || parser.SimilarNames(key, c.Name) }
		if c.Generated || slices.ContainsFunc(hidden, isSame) || slices.ContainsFunc(items, func(item loadspec.Column) bool { return item.Name == c.Name }) {
			continue
		}
		if i := slices.IndexFunc(hidden, func(key string) bool { return overlap(c.Name, key, format) }); i >= 0 {
			return nil, fmt.Errorf("--evolve loads the columns that --target-columns lacks, and column %s could hold the field %s, which that does not store as it is; "+
				"list the column to load it, or list %s AS NULL to leave it empty", c.Name, hidden[i], pg.Name(c.Name))
		}
		items = append(items, loadspec.Column{Name: c.Name})
	}
	return items, nil
}

// hiddenFields returns the names under which a list's fillers read the record.
func hiddenFields(items []loadspec.Column, format *parser.Parser) (hidden []string) {
	for _, item := range items {
		if item.FillerType != "" && metadataNamed(item.Name) < 0 {
			hidden = append(append(hidden, item.Name), keysOf(item, format)...)
		}
	}
	return hidden
}

// overlap reports whether a column would take a value that has the key's in it, or a part of that.
func overlap(column, key string, format *parser.Parser) bool {
	if column == wholeRecordColumn || strings.EqualFold(column, valueColumn) || strings.EqualFold(column, format.Exploded()) {
		return true
	}
	separator := format.Separator()
	parts := func(name string) []string {
		if prefix := format.Exploded() + separator; len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			name = name[len(prefix):]
		}
		return strings.Split(name, separator)
	}
	a, b := parts(column), parts(key)
	shared := min(len(a), len(b))
	return len(a) != len(b) && slices.EqualFunc(a[:shared], b[:shared], func(a, b string) bool { return strings.EqualFold(a, b) || parser.SimilarNames(a, b) })
}

// withPosition adds the filler for an element's position, if the spec's SQL may use it.
func withPosition(items []loadspec.Column, write loadspec.Write) []loadspec.Column {
	if lists(items, record.PositionField) || write.Transform == "" && !sqlNames(items, write, record.PositionField) {
		return items
	}
	return append(items, loadspec.Column{Name: record.PositionField, FillerType: "integer"})
}

// withIDs adds a filler for each field of --dedupe-by that is not loaded anyway.
func withIDs(items []loadspec.Column, ids []loadspec.Path, table *sink.Table, format *parser.Parser) ([]loadspec.Column, error) {
	for _, path := range ids {
		filler := loadspec.Column{Name: path.String(), FillerType: "text"}
		switch known := metadataNamed(filler.Name); {
		case lists(items, filler.Name):
			continue
		case known >= 0:
			continue // mentionedMetadata adds it
		case slices.ContainsFunc(items, func(item loadspec.Column) bool { return strings.EqualFold(item.Name, filler.Name) }):
			return nil, fmt.Errorf("--dedupe-by comes before the expressions, so it cannot use column %s; name the fields that it is computed from", filler.Name)
		case format.Positional():
			return nil, fmt.Errorf("--dedupe-by names %s, which is not among the columns loaded; list it in --target-columns, as a FILLER if the table lacks it", filler.Name)
		case len(path) > 1:
			filler.From = []loadspec.Path{path}
		}
		items = append(items, typedAsColumn(filler, table))
	}
	return items, nil
}

// slotsFeeding returns the parser's fields that some columns take, or are computed from.
func (l *columnList) slotsFeeding(columns []string) (slots []int) {
	for slot, field := range l.fields {
		if slices.ContainsFunc(l.items, func(item loadspec.Column) bool {
			return slices.Contains(columns, item.Name) && (item.Name == field.Name || mentions(item.Expression, field.Name))
		}) {
			slots = append(slots, slot)
		}
	}
	return slots
}
