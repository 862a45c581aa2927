package avro

import (
	"math"

	hamba "github.com/hamba/avro/v2"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// layout is how a type is written. Logical types that need more than another
// [record.Kind] have their own.
type layout uint8

const (
	asNull layout = iota
	asBoolean
	asInt
	asLong
	asFloat
	asDouble
	asBytes // and string
	asFixed
	asEnum
	asUUID // a fixed of 16
	asDuration
	asBigDecimal
	asVariableDecimal // Debezium's record of a scale and digits
	asName            // of a record, which takes no bytes
	asUnion
	asRecord // this and those after it hold other values
	asArray
	asMap
)

// node is one type of a schema. Nodes form a cycle where the schema is recursive.
type node struct {
	layout  layout
	means   record.Value // a scalar's kind, unit and scale
	size    int          // of a fixed
	isBytes bool         // of the type bytes, whatever it means
	name    []byte       // a record's full name
	// declared is a column's type, where the kind does not say as much.
	declared sqltype.Type
	repair   envelope.Repair

	symbols  [][]byte
	branches []*node
	items    *node // of an array or a map
	fields   []field
	members  names.Members // of the fields

	connect envelope.ConnectType
}

// hasAlternatives reports whether n is a union of two or more types besides null.
func (n *node) hasAlternatives() bool {
	return len(n.branches) > 2 || len(n.branches) == 2 && n.branches[0].layout != asNull && n.branches[1].layout != asNull
}

type field struct {
	name    []byte
	quoted  []byte // the name as JSON, with its colon
	aliases [][]byte
	// defaultJSON is "null" if there is none.
	defaultJSON string
	node        *node
}

// compile returns new nodes for a schema, so each decoder has its own.
func compile(schema *record.Schema) (*node, error) {
	parsed, err := parse(schema)
	if err != nil {
		return nil, err
	}
	return compiler{}.node(parsed), nil
}

// compiler has the nodes made so far.
type compiler map[hamba.Schema]*node

func (c compiler) node(schema hamba.Schema) *node {
	if ref, ok := schema.(*hamba.RefSchema); ok {
		schema = ref.Schema()
	}
	if n := c[schema]; n != nil {
		return n
	}
	n := &node{}
	c[schema] = n
	switch s := schema.(type) {
	case *hamba.RecordSchema:
		n.layout, n.name = asRecord, originalFullName(s.FullName())
		for _, f := range s.Fields() {
			name := originalName(f.Name())
			defaultJSON, _ := f.Prop(defaultProperty).(string)
			n.fields = append(n.fields, field{name: name, quoted: format.AppendKey(nil, name), aliases: aliasesOf(f), defaultJSON: defaultJSON, node: c.node(f.Type())})
			n.members.Names, n.members.Aliases = append(n.members.Names, name), append(n.members.Aliases, aliasesOf(f))
		}
		if s.FullName() == envelope.VariableDecimal && len(n.fields) == 2 &&
			n.fields[0].node.layout == asInt && n.fields[1].node.layout == asBytes {
			*n = node{layout: asVariableDecimal, means: record.Value{Kind: record.Decimal}}
		}
	case *hamba.ArraySchema:
		n.layout, n.items = asArray, c.node(s.Items())
	case *hamba.MapSchema:
		n.layout, n.items = asMap, c.node(s.Values())
	case *hamba.UnionSchema:
		n.layout = asUnion
		for _, branch := range s.Types() {
			n.branches = append(n.branches, c.node(branch))
		}
	case *hamba.EnumSchema:
		n.layout, n.means.Kind = asEnum, record.String
		for _, symbol := range s.Symbols() {
			n.symbols = append(n.symbols, originalName(symbol))
		}
	case *hamba.FixedSchema:
		n.layout, n.means.Kind, n.size = asFixed, record.Bytes, s.Size()
		n.applyLogicalType(s)
	case *hamba.PrimitiveSchema:
		n.layout, n.means.Kind = primitives[s.Type()].layout, primitives[s.Type()].kind
		n.isBytes = s.Type() == hamba.Bytes
		n.applyLogicalType(s)
	default:
		n.means.Kind = record.Null
	}
	n.applyConnect(schema)
	return n
}

var primitives = map[hamba.Type]struct {
	layout layout
	kind   record.Kind
}{
	hamba.Boolean: {asBoolean, record.Bool},
	hamba.Int:     {asInt, record.Int},
	hamba.Long:    {asLong, record.Int},
	hamba.Float:   {asFloat, record.Float32},
	hamba.Double:  {asDouble, record.Float64},
	hamba.String:  {asBytes, record.String},
	hamba.Bytes:   {asBytes, record.Bytes},
}

// counts are the logical types that are a whole number, with the type that each needs.
var counts = map[string]struct {
	layout layout
	kind   record.Kind
	unit   record.Unit
}{
	"date":                   {asInt, record.Date, record.NoUnit},
	"time-millis":            {asInt, record.Time, record.Millis},
	"time-micros":            {asLong, record.Time, record.Micros},
	"timestamp-millis":       {asLong, record.Timestamp, record.Millis},
	"timestamp-micros":       {asLong, record.Timestamp, record.Micros},
	"timestamp-nanos":        {asLong, record.Timestamp, record.Nanos},
	"local-timestamp-millis": {asLong, record.LocalTimestamp, record.Millis},
	"local-timestamp-micros": {asLong, record.LocalTimestamp, record.Micros},
	"local-timestamp-nanos":  {asLong, record.LocalTimestamp, record.Nanos},
}

// applyLogicalType leaves the underlying type if the logical one does not fit it.
func (n *node) applyLogicalType(s interface {
	hamba.LogicalTypeSchema
	hamba.PropertySchema
},
) {
	// What the library does not know, or considers invalid, it leaves as properties.
	name, _ := s.Prop("logicalType").(string)
	if s.Logical() != nil {
		name = string(s.Logical().Type())
	}
	binary := n.means.Kind == record.Bytes
	switch count, counted := counts[name]; {
	case counted && count.layout == n.layout:
		n.means = record.Value{Kind: count.kind, Unit: count.unit}
	case name == "decimal" && binary:
		// A wrong precision leaves the value clear, while its raw bytes could pass for digits.
		scale, known := s.Prop("scale").(float64)
		if decimal, ok := s.Logical().(*hamba.DecimalLogicalSchema); ok {
			scale, n.declared = float64(decimal.Scale()), sqltype.Numeric.Scaled(decimal.Precision(), decimal.Scale())
		}
		if (known || s.Prop("scale") == nil) && scale == math.Trunc(scale) && math.Abs(scale) <= math.MaxInt32 {
			n.means = record.Value{Kind: record.Decimal, Scale: int32(scale)}
		}
	case name == "big-decimal" && binary && n.layout == asBytes:
		n.layout, n.means.Kind = asBigDecimal, record.Decimal
	case name == "uuid" && n.size == 16:
		n.layout, n.means.Kind, n.declared = asUUID, record.String, sqltype.UUID
	case name == "uuid" && n.means.Kind == record.String:
		n.declared = sqltype.UUID
	case name == "duration" && n.size == 12:
		n.layout, n.means.Kind, n.declared = asDuration, record.String, sqltype.Interval
	}
}
