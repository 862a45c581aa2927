package json

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// addFields adds the properties of a record. A message may also be an array of them.
func (r *resolver) addFields(to *registered, s subschema, depth int) {
	if depth > record.MaxDepth || r.budget < 0 {
		return
	}
	for _, part := range r.parts(s, s.AllOf, s.AnyOf, s.OneOf) {
		r.addFields(to, part, depth+1)
	}
	if s.Items != nil {
		r.addFields(to, r.read(s.Items, s.in), depth+1)
	}
	for name, text := range members(s.Properties) {
		types := r.typesOf(r.read(text, s.in), depth)
		// Where one branch says nothing, only the values can tell.
		if len(types) == 0 || slices.Contains(types, sqltype.Type{}) {
			types = []sqltype.Type{{}}
		}
		for _, t := range types {
			to.fields = append(to.fields, record.Declaration{Name: name, Type: t})
		}
	}
}

// typesOf returns the type of each branch of a property but null.
func (r *resolver) typesOf(s subschema, depth int) (types []sqltype.Type) {
	unknown := []sqltype.Type{{}}
	if depth > record.MaxDepth || r.budget < 0 {
		return unknown
	}
	add := func(more ...sqltype.Type) {
		for _, t := range more {
			if !slices.Contains(types, t) {
				types = append(types, t)
			}
		}
	}
	if names := s.typeNames(); names != nil {
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == "null" }) {
			add(s.sqlType(name))
		}
		return types
	}
	for _, part := range r.parts(s, s.AllOf) { // a value meets them all, so any one will do
		part.Format = cmp.Or(part.Format, s.Format)
		if types := r.typesOf(part, depth+1); !slices.Contains(types, sqltype.Type{}) {
			return types
		}
	}
	if len(s.AnyOf)+len(s.OneOf) == 0 {
		return unknown
	}
	s.Ref = ""
	for _, part := range r.parts(s, s.AnyOf, s.OneOf) {
		part.Format = cmp.Or(part.Format, s.Format)
		add(r.typesOf(part, depth+1)...)
	}
	return types
}

// typeNames returns what type says, or else the types of the values that are listed.
func (s subschema) typeNames() (names []string) {
	var name string
	if json.Unmarshal(s.Type, &name) == nil {
		return []string{name}
	}
	if json.Unmarshal(s.Type, &names) == nil {
		return names
	}
	for _, value := range append(slices.Clip(s.Enum), s.Const) {
		if kind := jsontext.Value(value).Kind(); kind != 0 {
			names = append(names, kindNames[kind])
		}
	}
	return names
}

var kindNames = map[jsontext.Kind]string{'n': "null", 't': "boolean", 'f': "boolean", '"': "string", '0': "number", '{': "object", '[': "array"}

var (
	schemaTypes = map[string]sqltype.Type{
		"boolean": sqltype.Boolean, "integer": sqltype.Bigint, "number": sqltype.Numeric, "string": sqltype.Text,
		"object": sqltype.JSONB, "array": sqltype.JSONB,
	}
	// A time has an offset by the standard, and seldom in practice.
	stringFormats = map[string]sqltype.Type{
		"date-time": sqltype.Timestamptz, "date": sqltype.Date, "time": {}, "duration": sqltype.Interval, "uuid": sqltype.UUID,
	}
	numberFormats = map[string]sqltype.Type{"float": sqltype.Double, "double": sqltype.Double}
)

func (s subschema) sqlType(name string) sqltype.Type {
	if t, known := stringFormats[s.Format]; known && name == "string" {
		return t
	}
	if t, known := numberFormats[s.Format]; known && name == "number" {
		return t
	}
	return schemaTypes[name]
}
