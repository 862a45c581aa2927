package avro

import (
	"cmp"

	hamba "github.com/hamba/avro/v2"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// connectTypes are Kafka Connect's names for Avro's types.
var connectTypes = map[hamba.Type]string{
	hamba.Int: "int32", hamba.Long: "int64", hamba.Float: "float", hamba.Double: "double",
	hamba.Boolean: "boolean", hamba.String: "string", hamba.Bytes: "bytes", hamba.Array: "array",
}

// applyConnect gives a type the meaning that Kafka Connect's properties add to it.
func (n *node) applyConnect(schema hamba.Schema) {
	s, ok := schema.(hamba.PropertySchema)
	if !ok {
		return
	}
	narrower, _ := s.Prop("connect.type").(string)
	c := envelope.ConnectType{Type: cmp.Or(narrower, connectTypes[schema.Type()])}
	c.Name, _ = s.Prop("connect.name").(string)
	c.Parameters, _ = s.Prop("connect.parameters").(map[string]any)
	switch m := c.Meaning(); {
	case n.layout == asRecord:
		c.Name = cmp.Or(c.Name, string(n.name))
	case n.layout == asArray:
		c.Items = n.items.connectItem()
	case n.layout == asMap:
	case m.Kind == n.means.Kind: // its logical type says so too
		n.repair = m.Repair
	case c.Type == "" || n.means.Kind != primitives[schema.Type()].kind || n.declared.Known() || m.Scaleless:
		return // Avro's own type says more
	case writtenAs(m.Kind) == n.means.Kind:
		n.means, n.repair = m.Value, m.Repair
	}
	n.connect = c
}

// connectItem returns the type of an array's elements, which may be null.
func (n *node) connectItem() *envelope.ConnectType {
	if n.layout != asUnion {
		return &n.connect
	}
	for _, branch := range n.branches {
		if branch.layout != asNull && !n.hasAlternatives() {
			return &branch.connect
		}
	}
	return nil
}

// writtenAs returns the kind of the Avro type that holds one of Connect's.
func writtenAs(kind record.Kind) record.Kind {
	switch kind {
	case record.Decimal, record.Bits:
		return record.Bytes
	case record.Text:
		return record.String
	case record.Date, record.Time, record.Timestamp, record.LocalTimestamp:
		return record.Int
	default:
		return kind
	}
}

// connector says which database the current event is from.
func (d *decoder) connector() (from envelope.Connector) {
	if event := d.event.images[envelope.Whole].node; event != nil {
		for _, f := range event.fields {
			from = cmp.Or(from, envelope.ConnectorOf(f.node.connect.Name))
		}
	}
	return from
}
