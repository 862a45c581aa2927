package protobuf

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/parser/record"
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
			if !yield(record.Declaration{Name: string(f.name), Type: f.declared().Type()}) {
				return
			}
		}
	}
}

func (f *field) declared() record.Kind {
	switch m := f.message; {
	case f.element != nil, m != nil && m.meaning == asObject:
		return record.Nested
	case m == nil:
		return f.scalarKind()
	case m.name == "google.type.Decimal", m.meaning == asDecimal:
		return record.Decimal
	case m.meaning != asMember:
		return map[meaning]record.Kind{asTimestamp: record.Timestamp, asDuration: record.String, asDate: record.Date, asTimeOfDay: record.Time}[m.meaning]
	case len(m.fields) == 1 && m.fields[0].message == nil && m.fields[0].element == nil: // a wrapper
		return m.fields[0].scalarKind()
	default:
		return record.Nested
	}
}

// scalarKind is the kind of the field's zero value, but for the types whose values vary in kind.
func (f *field) scalarKind() record.Kind {
	switch f.kind {
	case protoreflect.EnumKind:
		return record.String
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return record.Number
	default:
		return new(reader).scalar(&item{field: f}).Kind
	}
}
