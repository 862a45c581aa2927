package protobuf

import (
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
)

// message is one message type, ready for one decoder. Types form a cycle where they are recursive.
type message struct {
	name     protoreflect.FullName
	fullName []byte // the same
	meaning  meaning
	fields   []field
	places   map[protowire.Number]int
	members  names.Members // of the fields
}

type field struct {
	name   []byte
	quoted []byte // the name as JSON, with its colon
	number protowire.Number
	kind   protoreflect.Kind
	wire   protowire.Type
	// presence is true if the field is absent, and not zero, when it is not set.
	presence bool
	// unset is what the field holds when it is not sent, if the schema gives it a default.
	unset        *item
	alternatives []int // the other fields of its oneof

	element *field // of a repeated field or a map
	isMap   bool
	message *message
	symbols map[int32][]byte
	isNull  bool // it is the enum google.protobuf.NullValue
	// partial is true once the field has held a date that lacks its day or its year.
	partial bool
}

// root returns a field that stands for a whole message of the type.
func (p planner) root(of protoreflect.MessageDescriptor) *field {
	return &field{kind: protoreflect.MessageKind, message: p.message(of)}
}

// planner has the types made so far.
type planner map[protoreflect.FullName]*message

func (p planner) message(of protoreflect.MessageDescriptor) *message {
	if m := p[of.FullName()]; m != nil {
		return m
	}
	m := &message{name: of.FullName(), fullName: []byte(of.FullName()), meaning: meaningOf(of), places: map[protowire.Number]int{}}
	p[m.name] = m
	for i := range of.Fields().Len() {
		f := p.field(of.Fields().Get(i))
		m.fields, m.places[f.number] = append(m.fields, f), i
		m.members.Names = append(m.members.Names, f.name)
	}
	return m
}

func (p planner) field(of protoreflect.FieldDescriptor) field {
	name := []byte(of.TextName())
	f := field{
		name: name, quoted: format.AppendKey(nil, name),
		number: of.Number(), kind: of.Kind(), wire: wireType(of.Kind()), presence: of.HasPresence(),
	}
	if of.Message() != nil {
		f.message = p.message(of.Message())
	}
	if enum := of.Enum(); enum != nil {
		f.symbols, f.isNull = map[int32][]byte{}, enum.FullName() == "google.protobuf.NullValue"
		for i := enum.Values().Len() - 1; i >= 0; i-- { // of aliases, the first stands
			f.symbols[int32(enum.Values().Get(i).Number())] = []byte(enum.Values().Get(i).Name())
		}
	}
	for i, oneof := 0, of.ContainingOneof(); oneof != nil && i < oneof.Fields().Len(); i++ {
		if other := oneof.Fields().Get(i).Index(); other != of.Index() {
			f.alternatives = append(f.alternatives, other)
		}
	}
	if of.HasDefault() && of.ContainingOneof() == nil {
		f.presence, f.unset = false, defaultOf(of)
	}
	if of.Cardinality() == protoreflect.Repeated {
		f.element = new(f)
		f.isMap, f.message = of.IsMap() && of.Message().Fields().Len() == 2, nil
	}
	return f
}

// defaultOf returns a field's default as it would be sent.
func defaultOf(of protoreflect.FieldDescriptor) *item {
	switch v := of.Default(); of.Kind() {
	case protoreflect.StringKind:
		return &item{data: []byte(v.String())}
	case protoreflect.BytesKind:
		return &item{data: v.Bytes()}
	case protoreflect.BoolKind:
		return &item{bits: protowire.EncodeBool(v.Bool())}
	case protoreflect.EnumKind:
		return &item{bits: uint64(v.Enum())}
	case protoreflect.FloatKind:
		return &item{bits: uint64(math.Float32bits(float32(v.Float())))}
	case protoreflect.DoubleKind:
		return &item{bits: math.Float64bits(v.Float())}
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		return &item{bits: protowire.EncodeZigZag(v.Int())}
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return &item{bits: v.Uint()}
	default:
		return &item{bits: uint64(v.Int())}
	}
}

func wireType(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	default:
		return protowire.VarintType
	}
}

// packs reports whether many values of the field may stand behind one tag.
func (f *field) packs() bool {
	return f.element != nil && f.wire != protowire.BytesType && f.wire != protowire.StartGroupType
}

// place returns which field has the number, or -1.
func (m *message) place(number protowire.Number) int {
	if i := int(number) - 1; i < len(m.fields) && m.fields[i].number == number {
		return i
	}
	if i, known := m.places[number]; known {
		return i
	}
	return -1
}
