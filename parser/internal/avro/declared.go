package avro

import (
	"iter"

	"github.com/vkconf/vkconf/parser/record"
)

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq2[string, record.Kind] {
	return func(yield func(string, record.Kind) bool) {
		for _, f := range d.filled.fields {
			branches := f.node.branches
			if f.node.layout != asUnion {
				branches = []*node{f.node}
			}
			for _, n := range branches {
				kind := n.means.Kind
				if n.layout >= asRecord {
					kind = record.Nested
				} else if n.zoned {
					kind = record.Timestamp
				}
				if !yield(string(f.name), kind) {
					return
				}
			}
		}
	}
}
