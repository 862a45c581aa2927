package protobuf

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/parser/record"
)

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq2[string, record.Kind] {
	return func(yield func(string, record.Kind) bool) {
		for _, f := range d.root.message.fields {
			if !yield(string(f.name), f.declared()) {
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
		return scalarKind(f.kind)
	case m.name == "google.type.Decimal", m.meaning == asDecimal:
		return record.Decimal
	case m.meaning != asMember:
		return map[meaning]record.Kind{asTimestamp: record.Timestamp, asDuration: record.String, asDate: record.Date, asTimeOfDay: record.Time}[m.meaning]
	case len(m.fields) == 1 && m.fields[0].message == nil && m.fields[0].element == nil: // a wrapper
		return scalarKind(m.fields[0].kind)
	default:
		return record.Nested
	}
}

func scalarKind(kind protoreflect.Kind) record.Kind {
	switch kind {
	case protoreflect.StringKind, protoreflect.EnumKind:
		return record.String
	case protoreflect.BytesKind:
		return record.Bytes
	case protoreflect.BoolKind:
		return record.Bool
	case protoreflect.FloatKind:
		return record.Float32
	case protoreflect.DoubleKind:
		return record.Float64
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return record.Number
	default:
		return record.Int
	}
}
