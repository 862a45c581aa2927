package json

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// isConverted reports whether Kafka Connect's JsonSchemaConverter wrote a schema, and so its messages with Connect's types.
func isConverted(text []byte) bool { return bytes.Contains(text, []byte(`"connect.index"`)) }

var connectTypes = map[string]string{"integer": "int64", "number": "float64", "object": "struct"}

// connect returns the schema of Connect's that the converter has made s from.
func (r *resolver) connect(s subschema, depth int) *declaration {
	if depth > record.MaxDepth || r.budget < 0 {
		return &declaration{}
	}
	isNull := func(s subschema) bool { return slices.Equal(s.typeNames(), []string{"null"}) }
	if parts := r.parts(s, s.OneOf); len(parts) > 0 {
		optional, c := slices.ContainsFunc(parts, isNull), &declaration{Type: "map"} // a union may hold any JSON
		if parts = slices.DeleteFunc(parts, isNull); len(parts) == 1 {
			c = r.connect(parts[0], depth+1)
		}
		c.Optional = &optional
		return c
	}
	name := append(s.typeNames(), "")[0]
	c := &declaration{Type: cmp.Or(s.ConnectType, connectTypes[name], name), Name: s.Title, Optional: new(false), Default: s.Default, Parameters: s.ConnectParameters}
	if s.Items != nil {
		if c.Items = r.connect(r.read(s.Items, s.in), depth+1); c.Type == "map" { // whose keys are not strings
			c.Type = "array"
		}
	}
	if c.Type == "map" {
		c.Values = r.connect(r.read(s.AdditionalProperties, s.in), depth+1)
	}
	// The properties are in no order of their own.
	place := map[string]int{}
	for name, text := range members(s.Properties) {
		property := r.read(text, s.in)
		field := r.connect(property, depth+1)
		field.Field, place[name] = name, property.ConnectIndex
		c.Fields = append(c.Fields, *field)
	}
	slices.SortStableFunc(c.Fields, func(a, b declaration) int { return cmp.Compare(place[a.Field], place[b.Field]) })
	return c
}

func (r *registered) useConnect(root *declaration, text []byte) {
	r.connect = &schema{text: text, shape: root.shape(), fields: root.Fields}
	for _, f := range root.Fields {
		r.fields = append(r.fields, record.Declaration{Name: f.Field, Type: f.connectType().SQLType(0)})
	}
}

// converted returns Connect's schema of the current message, if a registry has one.
func (d *decoder) converted() *schema {
	if d.registered == nil || d.registered.connect == nil {
		return &noSchema
	}
	return d.registered.connect
}
