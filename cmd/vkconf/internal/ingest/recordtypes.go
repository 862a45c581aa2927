package ingest

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

const (
	schemaColumn = "kafka_schema"
	unionKey     = "__type__"
)

// tellTypesApart keeps the name of each record that could be of another type with the same fields.
func (g *guess) tellTypesApart(ctx context.Context) (err error) {
	if !g.traits().NeedsSchema() && !slices.ContainsFunc(g.sample, func(m message) bool { return parser.HasSchemaID(m.value, m.metadata) }) {
		return nil
	}
	// Only an Avro parser takes the parameter.
	trial := []string{"union_type_key=" + quote(unionKey)}
	if _, err := g.newParser(trial...); err != nil || g.has("union_type_key") {
		trial = nil
	}
	var names []string
	var inUnion bool
	var example message
	err = g.each(ctx, wholeRecord, func(d *decoded) {
		if d.Err != nil || d.Op != record.Insert {
			return
		}
		if len(names) < 2 && d.Schema != nil && !slices.Contains(names, string(d.Schema)) {
			names, example = append(names, string(d.Schema)), g.sample[d.message]
		}
		inUnion = inUnion || bytes.Contains(d.Values[0].Bytes, []byte(`{"`+unionKey+`":`))
	}, trial...)
	if inUnion {
		g.params = append(g.params, trial...)
	}
	if g.manyTypes = len(names) > 1; len(names) == 1 && err == nil {
		g.manyTypes, err = g.expectsOtherTypes(ctx, names[0], example)
	}
	if g.manyTypes && g.columns != nil && !slices.Contains(g.columns, schemaColumn) && len(g.spec.Columns) == 0 && g.spec.Write.Where == "" {
		g.note("The topic may hold records of several types. To tell them apart, give the table a text column %s, or use that name in --where.", schemaColumn)
	}
	return err
}

// expectsOtherTypes reports whether a record's schema is a union, or is registered under the record's name, as is done for topics of several types.
func (g *guess) expectsOtherTypes(ctx context.Context, name string, m message) (bool, error) {
	registry, err := g.registry()
	if registry == nil {
		return false, err
	}
	schema, err := parser.SchemaOf(ctx, registry, parser.OfValue, m.value, m.metadata)
	if schema == nil {
		return false, ifTransient(err)
	}
	if strings.HasPrefix(strings.TrimSpace(schema.Text), "[") {
		return true, nil
	}
	for _, subject := range []string{name, m.metadata.Topic + "-" + name} {
		if versions, err := registry.Versions(ctx, subject); len(versions) > 0 || err != nil {
			return true, err
		}
	}
	return false, nil
}
