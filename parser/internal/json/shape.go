package json

import (
	"bytes"
	"cmp"
	"encoding/json"

	"github.com/vkconf/vkconf/internal/cache"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// shape is the part of a Kafka Connect schema that changes how JSON is read.
// It is nil for a value in which everything means what it says.
type shape struct {
	// A logical type:
	name  string
	means envelope.Meaning
	bits  int

	// A struct:
	members []member
	places  map[string]int
	next    int // the member that is likely to be asked for next

	// An array, a map, or an entry of a map whose keys are not strings:
	elements, values *shape
	pair             [2]*shape
}

type member struct {
	name  string
	shape *shape
}

func memberOf[Name string | []byte](s *shape, name Name) *shape {
	if s.members == nil {
		return s.values
	}
	if s.members[s.next].name != string(name) {
		place, known := s.places[string(name)]
		if !known {
			return nil
		}
		s.next = place
	}
	found := s.members[s.next].shape
	if s.next++; s.next == len(s.members) {
		s.next = 0
	}
	return found
}

func (s *shape) element(n int) *shape {
	switch {
	case s == nil:
		return nil
	case s.elements == nil && n < len(s.pair):
		return s.pair[n]
	default:
		return s.elements
	}
}

// declaration is a schema as Connect's JSON converter writes it.
type declaration struct {
	Type, Name, Field   string
	Optional            *bool
	Default             json.RawMessage
	Parameters          map[string]any
	Fields              []declaration
	Items, Keys, Values *declaration
}

func (c *declaration) connectType() *envelope.ConnectType {
	if c == nil {
		return nil
	}
	return &envelope.ConnectType{Type: c.Type, Name: c.Name, Parameters: c.Parameters, Items: c.Items.connectType()}
}

func (c *declaration) shape() *shape {
	if c == nil {
		return nil
	}
	own := envelope.ConnectType{Type: c.Type, Name: c.Name, Parameters: c.Parameters}
	switch means := own.Meaning(); {
	case means.Kind == record.Bytes:
		return &shape{name: "base64 string", means: means}
	case means.Kind != record.Absent && c.Type == "int32":
		return &shape{name: c.Name, means: means, bits: 32}
	case means.Kind != record.Absent:
		return &shape{name: cmp.Or(c.Name, c.Type), means: means, bits: 64}
	case c.Type == "struct":
		return c.structShape()
	}
	if items := c.Items.shape(); items != nil {
		return &shape{elements: items}
	}
	if keys, values := c.Keys.shape(), c.Values.shape(); keys != nil || values != nil {
		return &shape{values: values, elements: &shape{pair: [2]*shape{keys, values}}}
	}
	return nil
}

func (c *declaration) structShape() *shape {
	s, plain := &shape{places: map[string]int{}}, true
	for place, field := range c.Fields {
		inner := field.shape()
		s.members, s.places[field.Field] = append(s.members, member{field.Field, inner}), place
		plain = plain && inner == nil
	}
	if plain {
		return nil
	}
	return s
}

type schema struct {
	text   []byte
	shape  *shape
	fields []declaration
	err    error
}

// noSchema is the schema of what comes with none.
var noSchema schema

func (s *schema) given() bool { return len(s.text) > 0 && s.text[0] == '{' }

// schemas remembers schemas, since every message repeats its own in full.
type schemas struct {
	last *schema
	// recent are tried first, since a comparison is much quicker than a search for the end.
	recent [8]*schema
	byText *cache.Map[string, *schema]
}

// read returns the schema at i, and the place after it.
func (m *schemas) read(b []byte, i int) (s *schema, end int) {
	for _, s := range m.recent {
		if s != nil && at(b, i) == '{' && bytes.HasPrefix(b[i:], s.text) {
			m.last = s
			return s, i + len(s.text)
		}
	}
	if end = skipValue(b, i, 0); end == broken {
		return nil, broken
	}
	s, found := cache.GetBytes(m.byText, b[i:end])
	if !found {
		s = compile(bytes.Clone(b[i:end]))
		m.byText.Put(string(s.text), s, len(s.text))
	}
	copy(m.recent[1:], m.recent[:])
	m.last, m.recent[0] = s, s
	return s, end
}

func compile(text []byte) *schema {
	var declared declaration
	if err := json.Unmarshal(text, &declared); err != nil {
		return &schema{text: text, err: fault.InvalidEnvelope.Errorf("the envelope's schema is not one of Kafka Connect's: %.80q", text)}
	}
	return &schema{text: text, shape: declared.shape(), fields: declared.Fields}
}
