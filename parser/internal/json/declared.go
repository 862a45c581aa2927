package json

import (
	"cmp"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	switch {
	case d.envelope.Wrapper:
		return d.schemas.last.ref()
	case d.envelope.HasEvents():
		return d.event.schema.ref()
	default:
		return nil
	}
}

func (s *schema) ref() record.SchemaRef {
	if s == nil || !s.given() {
		return nil
	}
	return s
}

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	var fields []declaration
	var from envelope.Connector
	switch {
	case d.envelope.Wrapper:
		fields = d.schemas.last.fields
	case d.envelope.HasEvents():
		fields = d.event.schema.fields
		for _, f := range fields {
			from = cmp.Or(from, envelope.ConnectorOf(f.Name))
		}
		key := d.envelope.KeyOf(d.event.filled)
		if i := slices.IndexFunc(fields, func(f declaration) bool { return key != "" && f.Field == key && f.Type == "struct" }); i >= 0 {
			fields = fields[i].Fields
		}
	}
	return func(yield func(record.Declaration) bool) {
		for _, f := range fields {
			required := f.Optional != nil && !*f.Optional
			if !yield(record.Declaration{Name: f.Field, Type: f.connectType().SQLType(from), Required: required, Default: f.defaultValue()}) {
				return
			}
		}
	}
}

// defaultValue is absent if the field has no default, or one that does not fit its type.
func (c *declaration) defaultValue() record.Value {
	if len(c.Default) == 0 || skipValue(c.Default, 0, 0) == broken {
		return record.Value{}
	}
	d := decoder{message: c.Default}
	if v := d.whole(0, &names.Key{}, c.shape()); d.problem == nil {
		return v
	}
	return record.Value{}
}
