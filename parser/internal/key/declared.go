package key

import (
	"iter"

	"github.com/vkconf/vkconf/parser/record"
)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	if declarer, ok := d.inner.(record.Declarer); ok {
		return declarer.DeclaredBy()
	}
	return nil
}

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	if d.DeclaredBy() == nil {
		return func(func(record.Declaration) bool) {}
	}
	return d.inner.(record.Declarer).Declared()
}
