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
