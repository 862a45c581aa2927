package avro

import (
	"iter"

	"github.com/vkconf/vkconf/parser/record"
)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	if d.filled == nil {
		return nil
	}
	return d.filled
}

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	return func(yield func(record.Declaration) bool) {
		for _, f := range d.filled.fields {
			branches := f.node.branches
			if f.node.layout != asUnion {
				branches = []*node{f.node}
			}
			for _, n := range branches {
				kind := n.means.Kind
				if n.layout >= asRecord || kind == record.Text { // JSON in a string
					kind = record.Nested
				} else if n.zoned {
					kind = record.Timestamp
				}
				if !yield(record.Declaration{Name: string(f.name), Type: kind.Type()}) {
					return
				}
			}
		}
	}
}
