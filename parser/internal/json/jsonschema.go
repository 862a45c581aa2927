package json

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// subschema is the part of a JSON Schema, of any draft, that decides a type.
type subschema struct {
	ID     string          `json:"$id"`
	Ref    string          `json:"$ref"`
	Title  string          `json:"title"`
	Type   json.RawMessage `json:"type"` // a name, or a list of them
	Format string          `json:"format"`

	Const, Default                          json.RawMessage
	Enum                                    []json.RawMessage
	AllOf, AnyOf, OneOf                     []json.RawMessage
	Properties, AdditionalProperties, Items json.RawMessage

	ConnectType       string         `json:"connect.type"`
	ConnectIndex      int            `json:"connect.index"`
	ConnectParameters map[string]any `json:"connect.parameters"`

	in *document
}

// document is a schema's text, or that of one of its references.
type document struct {
	name, id string
	text     []byte
}

// resolver follows $ref among a schema's documents.
type resolver struct {
	documents []*document
	// budget is the bytes that may yet be read, since references can form a cycle, or multiply.
	budget int
}

// readRegistered returns no fields for a schema that it cannot read.
func readRegistered(schema *record.Schema) *registered {
	r := &resolver{budget: 1<<20 + 256*schema.Size()}
	for _, reference := range append([]record.Reference{{Text: schema.Text}}, schema.References...) {
		in := &document{name: reference.Name, text: []byte(reference.Text)}
		in.id, r.documents = r.read(in.text, in).ID, append(r.documents, in)
	}
	found, root := &registered{}, r.read(r.documents[0].text, r.documents[0])
	title := root.Title
	if root.Ref != "" {
		title = cmp.Or(title, r.follow(root).Title)
	}
	if title != "" {
		found.title = []byte(title)
	}
	if text := r.documents[0].text; isConverted(text) {
		found.useConnect(r.connect(root, 0), bytes.TrimSpace(text))
	} else {
		r.addFields(found, root, 0)
	}
	if r.budget < 0 {
		return &registered{title: found.title}
	}
	return found
}

// read gives the empty schema for true, and for whatever else it cannot use.
func (r *resolver) read(text []byte, in *document) (s subschema) {
	if r.budget -= len(text) + 64; r.budget >= 0 {
		_ = json.Unmarshal(text, &s)
	}
	s.in = in
	return s
}

// parts returns the schemas that s is made of.
func (r *resolver) parts(s subschema, lists ...[]json.RawMessage) (parts []subschema) {
	if s.Ref != "" {
		parts = append(parts, r.follow(s))
	}
	for _, text := range slices.Concat(lists...) {
		parts = append(parts, r.read(text, s.in))
	}
	return parts
}

func (r *resolver) follow(s subschema) subschema {
	name, pointer, _ := strings.Cut(s.Ref, "#")
	in := s.in
	if name != "" {
		i := slices.IndexFunc(r.documents, func(d *document) bool { return d.name == name || d.id == name })
		if i < 0 { // relative to the $id
			i = slices.IndexFunc(r.documents, func(d *document) bool { return path.Base(d.name) == name || path.Base(d.id) == name })
		}
		if i < 0 {
			return subschema{in: in}
		}
		in = r.documents[i]
	}
	text := in.text
	pointer, _ = url.PathUnescape(pointer)
	if pointer != "" && pointer[0] != '/' { // an anchor
		text = nil
	}
	for step := range jsontext.Pointer(pointer).Tokens() {
		r.budget -= len(text) / 16 // skipping costs much less than reading
		outer := text
		text = nil
		for key, value := range members(outer) {
			if key == step {
				text = value
				break
			}
		}
	}
	return r.read(text, in)
}

// members yields an object's members in order, or an array's elements under their indexes.
func members(text []byte) func(yield func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true))
		opening, err := d.ReadToken()
		isObject := opening.Kind() == '{'
		for i := 0; err == nil && d.PeekKind() != '}' && d.PeekKind() != ']'; i++ {
			key := strconv.Itoa(i)
			if isObject {
				token, _ := d.ReadToken()
				key = token.String()
			}
			var value jsontext.Value
			if value, err = d.ReadValue(); err == nil && !yield(key, value) {
				return
			}
		}
	}
}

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
