package loader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// wholeRecordColumn takes the whole record, as a flex table's does.
const wholeRecordColumn = "__raw__"

// columnList is a load's columns, sorted by what fills them.
type columnList struct {
	// items are the parser's columns, then the message's, then the expressions.
	items    []loadspec.Column
	fields   []record.Field
	metadata []metadata
	// keyIsUnnamed is true if kafka_key is there only in case a procedure reads it.
	keyIsUnnamed bool
	// positions is as [Plan.Positions].
	positions []string
}

func resolveColumns(spec *loadspec.Spec, table *sink.Table, format *parser.Parser) (*columnList, error) {
	positional := format.Positional()
	items, err := listedColumns(spec, table, positional)
	if err != nil {
		return nil, err
	}
	var list columnList
	if positional && len(spec.Columns) == 0 {
		list.positions = positionNames(items)
	}
	if items, err = completeColumns(items, spec, table, format); err != nil {
		return nil, err
	}

	list.keyIsUnnamed = !lists(items, keyColumn) && !sqlNames(items, spec.Write, keyColumn)
	var fromMessage, computed []loadspec.Column
	for i, item := range append(items, mentionedMetadata(items, spec.Write)...) {
		known := metadataNamed(item.Name)
		switch {
		case item.Expression != "":
			computed = append(computed, item)
		case known >= 0 && len(item.From) == 0 && (i >= len(items) || !TakesOwnField(item.Name, format)):
			fromMessage, list.metadata = append(fromMessage, item), append(list.metadata, metadataColumns[known])
		default:
			list.items, list.fields = append(list.items, item), append(list.fields, fieldOf(item, spec, table, format))
		}
	}
	list.items = slices.Concat(list.items, fromMessage, computed)
	return &list, nil
}

// completeColumns adds to a list what the spec reads without listing it.
func completeColumns(items []loadspec.Column, spec *loadspec.Spec, table *sink.Table, format *parser.Parser) (_ []loadspec.Column, err error) {
	if items = withOperands(items, table); len(spec.Columns) > 0 && spec.Write.MaxColumns > 0 {
		if items, err = withUnlisted(items, table, format); err != nil {
			return nil, err
		}
	}
	if format.Exploded() != "" {
		items = withPosition(items, spec.Write)
	}
	if items, err = withIDs(items, spec.Write.DedupeBy, table, format); err != nil {
		return nil, err
	}
	return items, applyColumnOptions(items, spec.ColumnOptions)
}

func fieldOf(item loadspec.Column, spec *loadspec.Spec, table *sink.Table, format *parser.Parser) record.Field {
	field := record.Field{Name: item.Name, From: keysOf(item, format), Options: map[string]string{}}
	field.Whole = item.Name == wholeRecordColumn && len(item.From) == 0
	// A change event's map or array may be a placeholder for one that is unchanged.
	field.UnsetIsNull = spec.Write.Mode == loadspec.Upsert && !format.Changes()
	if item.FillerType != "" {
		// One that the list does not declare matches as a column would. Under --evolve,
		// another spelling of a masked field must not get a column of its own.
		field.TakesSimilar = spec.Write.MaxColumns > 0 || len(item.From) > 0 || !lists(spec.Columns, item.Name)
	} else if c, err := table.Find(item.Name); err == nil {
		field.Numeric, field.HasDefault = c.IsNumeric(), c.HasDefault()
		// A default is the column's value already, and where vkconf makes columns, each spelling gets its own.
		field.TakesSimilar = !c.HasDefault() && !c.IsInferred() && !table.HoldsEveryField && spec.Write.MaxColumns == 0
		if spec.Write.Transform == "" { // which may take the text apart
			field.Holds = c.Holds()
		}
	}
	for _, p := range item.Params {
		field.Options[p.Name] = p.Value
	}
	return field
}

// TakesOwnField reports whether a column that has a [FilledType] is an ordinary one in this format.
func TakesOwnField(name string, format *parser.Parser) bool {
	return name == schemaColumn && !format.NamesRecords() && !format.Positional()
}

// listedColumns returns the spec's column list under the table's own spelling
// of the names, or the list that stands for none.
func listedColumns(spec *loadspec.Spec, table *sink.Table, positional bool) ([]loadspec.Column, error) {
	items := slices.Clone(spec.Columns)
	if len(items) == 0 {
		for _, c := range table.Columns {
			// As in Vertica, an identity that is always generated takes no position.
			if !c.Generated && (!positional || !c.AlwaysIdentity) {
				items = append(items, loadspec.Column{Name: c.Name})
			}
		}
		if positional {
			return keepPositions(spec, items)
		}
		return items, nil
	}

	listed := map[string]bool{}
	for i := range items {
		item := &items[i]
		if item.FillerType == "" {
			c, err := table.Find(item.Name)
			if err != nil {
				return nil, err
			}
			item.Name = c.Name
		}
		// A filler may share its name with the column that is computed from it.
		key := fmt.Sprint(item.Expression != "", item.Name)
		if listed[key] {
			return nil, fmt.Errorf("the column list names %s twice", item.Name)
		}
		listed[key] = true
	}
	return items, nil
}

func applyColumnOptions(items, options []loadspec.Column) error {
	for _, option := range options {
		i := slices.IndexFunc(items, func(c loadspec.Column) bool { return c.Name == option.Name })
		if i < 0 {
			i = slices.IndexFunc(items, func(c loadspec.Column) bool { return strings.EqualFold(c.Name, option.Name) })
		}
		if i < 0 {
			return fmt.Errorf("COLUMN OPTION names %s, which is not among the columns loaded", option.Name)
		}
		items[i].Format = cmp.Or(option.Format, items[i].Format)
		items[i].EnforceLength = items[i].EnforceLength || option.EnforceLength
		items[i].Params = slices.Concat(items[i].Params, option.Params)
	}
	return nil
}

// mentionedMetadata returns a filler for each kafka_* name that the spec's SQL
// may use and the list lacks. A transform always gets those that cost nothing
// and cannot fail, and all of them if it calls a procedure.
func mentionedMetadata(items []loadspec.Column, write loadspec.Write) []loadspec.Column {
	var fillers []loadspec.Column
	for i, m := range metadataColumns {
		wanted := sqlNames(items, write, m.name) || write.Transform != "" && (i < cheapMetadata || mentions(write.Transform, "call"))
		isID := slices.ContainsFunc(write.DedupeBy, func(id loadspec.Path) bool { return strings.EqualFold(id.String(), m.name) })
		if (wanted || isID) && !lists(items, m.name) {
			fillers = append(fillers, loadspec.Column{Name: m.name, FillerType: m.sqlType})
		}
	}
	return fillers
}

func lists(items []loadspec.Column, name string) bool {
	return slices.ContainsFunc(items, func(c loadspec.Column) bool { return strings.EqualFold(c.Name, name) && c.Expression == "" })
}

// sqlNames reports whether a name is a word of the spec's SQL. Strings count, as a DO block is one.
func sqlNames(items []loadspec.Column, write loadspec.Write, name string) bool {
	word := regexp.MustCompile(`(?i)\b` + name + `\b`)
	names := func(sql string) bool {
		return slices.ContainsFunc(sqlscan.All(sql), func(token sqlscan.Token) bool { return word.MatchString(sql[token.Start:token.End]) })
	}
	return names(write.Where) || names(write.Transform) || slices.ContainsFunc(items, func(item loadspec.Column) bool { return names(item.Expression) })
}
