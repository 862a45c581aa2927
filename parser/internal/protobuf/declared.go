package protobuf

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef {
	if d.root.field == nil {
		return nil
	}
	return d.root.message
}

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	return func(yield func(record.Declaration) bool) {
		for _, f := range d.root.message.fields {
			if !yield(record.Declaration{Name: string(f.name), Type: f.sqlType(), Required: !f.presence && !f.isNull}) {
				return
			}
		}
	}
}

var meaningTypes = map[meaning]sqltype.Type{
	asObject: sqltype.JSONB, asTimestamp: sqltype.Timestamptz, asDuration: sqltype.Interval,
	asDate: sqltype.Date, asTimeOfDay: sqltype.Time, asDecimal: sqltype.Numeric,
}

func (f *field) sqlType() sqltype.Type {
	switch m := f.message; {
	case f.element != nil:
		return sqltype.JSONB
	case m == nil:
		return f.scalarType()
	case f.partial:
		return sqltype.Text
	case m.name == "google.type.Decimal":
		return sqltype.Numeric
	case m.meaning != asMember:
		return meaningTypes[m.meaning]
	case len(m.fields) == 1 && m.fields[0].message == nil && m.fields[0].element == nil: // a wrapper
		return m.fields[0].scalarType()
	default:
		return sqltype.JSONB
	}
}

func (f *field) scalarType() sqltype.Type {
	switch f.kind {
	case protoreflect.EnumKind:
		return sqltype.Text
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return sqltype.Integer
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return sqltype.Numeric
	default:
		return new(reader).scalar(&item{field: f}).Kind.Type()
	}
}
