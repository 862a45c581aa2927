package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/record"
)

// bindExploded implements [explode.Formats].
func (o options) bindExploded(ofParent, ofElement []record.Field) (envelope.Rows, explode.Elements, error) {
	parent := o.bindRows(ofParent)
	return parent, &repeated{decoder: o.newDecoder(ofElement), parent: parent, cutter: &cutter{}}, nil
}

// repeated is a decoder of the values of a repeated field.
type repeated struct {
	*decoder
	parent       *decoder
	rest, packed []byte
	// mixed is true if other fields lie between the values.
	mixed  bool
	cutter *cutter
}

// Open implements [explode.Elements].
func (r *repeated) Open(raw []byte, _ *record.Value) (explode.Array, error) {
	r.array = r.parent.array
	r.rest, r.packed, r.mixed, r.err = r.array.data, nil, false, nil
	for found := true; found && r.err == nil; {
		_, _, found = r.nextValue()
	}
	if r.err != nil {
		return explode.Array{}, fault.Errorf("field %s of the Protobuf message: %w", fault.Public(r.array.name), r.err)
	}
	if r.rest = r.array.data; r.mixed {
		return explode.Array{}, nil
	}
	if c := (cutter{len(raw) - len(r.parent.root.data), r.array.number, r.array.wire}); c != *r.cutter {
		r.cutter = new(c)
	}
	return explode.Locate(raw, r.array.data, r.cutter), nil
}

// nextValue also returns the value as it was sent, without its tag.
func (r *repeated) nextValue() (it item, sent []byte, found bool) {
	it = item{field: r.array.element, set: true}
	for len(r.packed) == 0 && len(r.rest) > 0 {
		number, wire, size := protowire.ConsumeTag(r.rest) // which the parent has read
		sent = r.rest[size:]
		switch r.rest = r.value(sent, number, wire, &it); {
		case number != it.number:
			r.mixed = true
		case wire == it.wire:
			return it, sent[:len(sent)-len(r.rest)], true
		default:
			r.packed = it.data
		}
	}
	if sent = r.packed; len(sent) == 0 {
		return it, nil, false
	}
	r.packed = r.value(sent, it.number, it.wire, &it)
	return it, sent[:len(sent)-len(r.packed)], true
}

// NextElement implements [explode.Elements].
func (r *repeated) NextElement(values []record.Value, element *explode.Element) bool {
	it, sent, found := r.nextValue()
	if !found {
		return false
	}
	element.From = cap(r.array.data) - cap(sent)
	element.To = element.From + len(sent)
	if it.message != nil && it.message.meaning == asObject {
		r.root, element.Err = it, r.fill(it, values)
		return true
	}
	clear(values)
	r.reset()
	if r.root, element.Value = (item{}), r.whole(it, 0); r.err != nil {
		element.Err = r.err
	}
	return true
}

// cutter has the size of what precedes a message's fields, and the tag of an element.
type cutter struct {
	prefix int
	number protowire.Number
	wire   protowire.Type
}

// Cut implements [explode.Cutter].
func (c *cutter) Cut(raw []byte, from, to int, element []byte) []byte {
	field := append(protowire.AppendTag(nil, c.number, c.wire), element...)
	return slices.Concat(raw[:c.prefix], splice(raw[c.prefix:], from-c.prefix, to-c.prefix, field))
}

// splice replaces whole fields of a well-formed message, and corrects the lengths of the messages that they are in.
func splice(data []byte, from, to int, with []byte) []byte {
	for at := 0; at < from; {
		number, wire, size := protowire.ConsumeTag(data[at:])
		value := at + size
		if at = value; wire == protowire.StartGroupType || wire == protowire.EndGroupType {
			continue
		}
		if at += protowire.ConsumeFieldValue(number, wire, data[value:]); at > from {
			inner, _ := protowire.ConsumeBytes(data[value:])
			start := at - len(inner)
			return slices.Concat(data[:value], protowire.AppendBytes(nil, splice(inner, from-start, to-start, with)), data[at:])
		}
	}
	return slices.Concat(data[:from], with, data[to:])
}
