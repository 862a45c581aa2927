package json

import (
	"cmp"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq2[string, record.Kind] {
	var fields []declaration
	switch d.envelope {
	case format.Connect:
		fields = d.schemas.last.fields
	case format.Debezium:
		fields = d.event.schema.fields
		if i := slices.IndexFunc(fields, func(f declaration) bool { return f.Field == "after" && f.Type == "struct" }); i >= 0 {
			fields = fields[i].Fields
		}
	}
	return func(yield func(string, record.Kind) bool) {
		for _, f := range fields {
			if !yield(f.Field, f.kind()) {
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

func (c *declaration) kind() record.Kind {
	if c.Name == format.ZonedTimestamp {
		return record.Timestamp
	}
	if s := c.shape(); s != nil && s.means.Kind != record.Absent {
		return s.means.Kind
	}
	return cmp.Or(connectKinds[c.Type], record.Nested)
}
