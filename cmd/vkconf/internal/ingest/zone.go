package ingest

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// checkZone refuses a sample whose times would be rejected for want of the parameter timezone.
// Names and types are those of the table's columns.
func (g *guess) checkZone(ctx context.Context, databaseZone string, names []string, types map[string]uint32) error {
	format, err := g.newParser()
	if err != nil {
		return err
	}
	withoutZone := format.Rules()
	if withoutZone.Database.Zone, withoutZone.NullOnTypeError = databaseZone, false; !withoutZone.ZoneInDoubt() {
		return nil
	}
	withZone := withoutZone
	withZone.ZoneGiven = true

	columns := g.loadedColumns(names)
	fields := make([]record.Field, len(columns))
	needsZone := make([]func(*record.Value) bool, len(columns))
	for i, c := range columns {
		fields[i].Name = c.Name
		t := &column.Type{OID: types[c.Name], Modifier: -1}
		without, err := column.New(t, withoutZone, c.Format)
		with, _ := column.New(t, withZone, c.Format)
		needsZone[i] = func(v *record.Value) bool {
			return err == nil && v.Kind != record.Absent && v.Kind != record.Null && refuses(without, v) && !refuses(with, v)
		}
	}
	found := -1
	err = g.each(ctx, fields, func(d *decoded) {
		for i := 0; found < 0 && d.Err == nil && i < len(fields); i++ {
			if needsZone[i](&d.Values[i]) {
				found = i
			}
		}
	})
	if err != nil || found < 0 {
		return err
	}
	fix := "give"
	if g.fixed {
		fix = "add to the load spec, with vkconf load-spec --update,"
	}
	return fmt.Errorf(`the times for column %s need a time zone, and the database's is not UTC; %s --parser-parameters "timezone=%s" or "timezone='UTC'", whichever the producer means`,
		columns[found].Name, fix, quote(databaseZone))
}

func refuses(encode column.Encoder, v *record.Value) bool {
	_, _, err := encode(nil, v)
	return err != nil
}

// loadedColumns lists the columns that take fields, in their order.
func (g *guess) loadedColumns(names []string) []loadspec.Column {
	columns := slices.Clone(g.spec.Columns)
	if len(columns) == 0 {
		for _, name := range names {
			if !g.format.Positional() || !slices.Contains(g.identities, name) {
				columns = append(columns, loadspec.Column{Name: name})
			}
		}
	}
	for i, c := range columns {
		if option, has := first(g.spec.ColumnOptions, func(o loadspec.Column) bool { return strings.EqualFold(o.Name, c.Name) }); has && option.Format != "" {
			columns[i].Format = option.Format
		}
	}
	return slices.DeleteFunc(columns, func(c loadspec.Column) bool { return c.Expression != "" || loader.FilledType(c.Name) != "" })
}
