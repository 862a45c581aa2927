package avro

import (
	"cmp"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	if d.filled == nil {
		return nil
	}
	return d.filled
}

// Declared implements [record.Declarer]. A field that fills a column by an alias has that name.
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	return func(yield func(record.Declaration) bool) {
		if d.filled == nil {
			return
		}
		keys := d.matcher.Children(d.matcher.Root(), &d.filled.members)
		for i, f := range d.filled.fields {
			declared := record.Declaration{Name: cmp.Or(keys[i].Name, string(f.name)), Default: f.defaultValue()}
			for _, alias := range f.aliases {
				declared.Aliases = append(declared.Aliases, string(alias))
			}
			declared.Required = !slices.ContainsFunc(f.node.alternatives(), func(n *node) bool { return n.layout == asNull })
			for _, n := range f.node.alternatives() {
				if declared.Type = n.sqlType(d.connector()); !yield(declared) {
					return
				}
			}
		}
	}
}

func (n *node) sqlType(from envelope.Connector) sqltype.Type {
	switch {
	case n.connect.Name != "" || n.connect.Parameters != nil || n.connect.Items != nil && (from != 0 || n.connect.Items.Name != ""):
		return n.connect.SQLType(from)
	case n.declared.Known():
		return n.declared
	case n.layout >= asRecord:
		return sqltype.JSONB
	case n.layout == asInt && n.means.Kind == record.Int:
		return sqltype.Integer
	default:
		return n.means.Kind.Type()
	}
}
