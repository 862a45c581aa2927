package json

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
	switch {
	case d.envelope.Wrapper:
		fields = d.schemas.last.fields
	case d.envelope.HasEvents():
		fields = d.event.schema.fields
		key := d.envelope.KeyOf(d.event.filled)
		if i := slices.IndexFunc(fields, func(f declaration) bool { return key != "" && f.Field == key && f.Type == "struct" }); i >= 0 {
			fields = fields[i].Fields
		}
	}
	return func(yield func(record.Declaration) bool) {
		for _, f := range fields {
			if !yield(record.Declaration{Name: f.Field, Type: f.sqlType()}) {
				return
			}
		}
	}
}

var connectKinds = map[string]record.Kind{
	"int8": record.Int, "int16": record.Int, "int32": record.Int, "int64": record.Int,
	"float": record.Float32, "float32": record.Float32, "double": record.Float64, "float64": record.Float64,
	"boolean": record.Bool, "string": record.String,
}

func (c *declaration) sqlType() sqltype.Type {
	if kind := c.kind(); kind != record.Text { // JSON in a string
		return kind.Type()
	}
	return sqltype.JSONB
}

func (c *declaration) kind() record.Kind {
	if c.Name == envelope.ZonedTimestamp {
		return record.Timestamp
	}
	if s := c.shape(); s != nil && s.means.Kind != record.Absent {
		return s.means.Kind
	}
	return cmp.Or(connectKinds[c.Type], record.Nested)
}
