package protobuf

import (
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

var errDamaged = fault.InvalidProtobuf.New("the data is cut off or damaged")

// item is a field's value as it was sent.
type item struct {
	*field
	set    bool
	merged bool // data is the item's own, and not the message's
	bits   uint64
	// data is a string's or a message's bytes. Of a repeated field it is the
	// part of its parent that holds all of its values.
	data []byte
}

// reader reads the wire format. After an error it finds nothing more.
type reader struct {
	err     error
	stack   []item // the fields of the messages that are open
	scratch []byte // scalars that had to be converted to text
	copied  int    // bytes of messages that came in parts
	unknown []unknownField
}

// unknownField is one that a message has and its type lacks.
type unknownField struct {
	of     *message
	number protowire.Number
}

// maxUnknown bounds the unknown fields that are noted in one record.
const maxUnknown = 32

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err = err
	}
}

// open returns an item for each field of a message, to be given back to close.
func (r *reader) open(m *message, data []byte, depth int) []item {
	base := len(r.stack)
	r.stack = slices.Grow(r.stack, len(m.fields))[:base+len(m.fields)]
	items := r.stack[base:]
	for i := range items {
		items[i] = item{field: &m.fields[i]}
	}
	if depth >= record.MaxDepth {
		r.fail(format.ErrTooDeep)
	}
	for rest := m.storeUsual(items, data); len(rest) > 0 && r.err == nil; rest = m.storeUsual(items, rest) {
		start := rest
		var sent item
		var number protowire.Number
		var wire protowire.Type
		number, wire, rest = r.next(rest, &sent)
		if i := m.place(number); i >= 0 {
			r.store(items, i, wire, &sent, start[:len(start)-len(rest)])
		} else if f := (unknownField{m, number}); len(r.unknown) < maxUnknown && !slices.Contains(r.unknown, f) {
			r.unknown = append(r.unknown, f)
		}
	}
	return items
}

// storeUsual is a faster loop for the fields that data begins with, while each is a single
// number or short string with a tag of one byte. It returns what it has not read.
func (m *message) storeUsual(items []item, data []byte) (rest []byte) {
	at := 0
	for at < len(data)-1 && data[at]-8 < 0x80-8 {
		i, wire := m.place(protowire.Number(data[at]>>3)), protowire.Type(data[at]&7)
		if i < 0 {
			break
		}
		it, first := &items[i], int(data[at+1])
		if wire != it.wire || it.element != nil || it.message != nil || len(it.alternatives) > 0 {
			break
		}
		if end := at + 2 + first; wire == protowire.BytesType && first < 0x80 && end <= len(data) {
			it.data, at = data[at+2:end], end
		} else if bits, size := protowire.ConsumeVarint(data[at+1:]); wire == protowire.VarintType && size > 0 {
			it.bits, at = bits, at+1+size
		} else {
			break
		}
		it.set = true
	}
	return data[at:]
}

func (r *reader) close(items []item) { r.stack = r.stack[:len(r.stack)-len(items)] }

// store follows Protobuf's rules for a field that is sent again: a scalar is
// replaced, a message is merged, and a oneof keeps only its last member.
func (r *reader) store(items []item, i int, wire protowire.Type, sent *item, whole []byte) {
	it := &items[i]
	switch {
	case wire != it.wire && (wire != protowire.BytesType || !it.packs()):
		r.fail(fault.InvalidProtobuf.Errorf("field %s (%d) is not written as its type, %s, would be", fault.Public(it.name), int(it.number), fault.Public(it.kind.String())))
	case it.element != nil && it.set:
		it.data = it.data[:cap(it.data)-cap(whole)+len(whole)] // both are slices of the parent
	case it.element != nil:
		it.data = whole
	case it.message != nil && it.set:
		if !it.merged {
			it.data, it.merged, r.copied = slices.Clip(it.data), true, r.copied+len(it.data)
		}
		if it.data, r.copied = append(it.data, sent.data...), r.copied+len(sent.data); r.copied > format.LongestJSON {
			r.fail(format.ErrLongJSON)
		}
	default:
		it.bits, it.data = sent.bits, sent.data
	}
	it.set = true
	for _, other := range it.alternatives {
		items[other] = item{field: items[other].field}
	}
}

// next reads one tag, and the value behind it into v.
func (r *reader) next(data []byte, v *item) (number protowire.Number, wire protowire.Type, rest []byte) {
	number, wire, n := protowire.ConsumeTag(data)
	if n < 0 {
		r.fail(errDamaged)
		return protowire.MaxValidNumber + 1, 0, nil
	}
	return number, wire, r.value(data[n:], number, wire, v)
}

func (r *reader) value(data []byte, number protowire.Number, wire protowire.Type, v *item) (rest []byte) {
	n := -1
	switch wire {
	case protowire.VarintType:
		v.bits, n = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		v.bits, n = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		v.bits = uint64(bits)
	case protowire.BytesType:
		v.data, n = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		v.data, n = protowire.ConsumeGroup(number, data)
	default:
	}
	if n < 0 {
		r.fail(errDamaged)
		return nil
	}
	return data[n:]
}

// elements goes through the values of a repeated field.
type elements struct {
	of           *field
	rest, packed []byte
}

func (r *reader) nextElement(e *elements) (v item, found bool) {
	for r.err == nil && len(e.packed)+len(e.rest) > 0 {
		v = item{field: e.of.element, set: true}
		if len(e.packed) > 0 {
			e.packed = r.value(e.packed, v.number, v.wire, &v)
			return v, r.err == nil
		}
		number, wire, rest := r.next(e.rest, &v)
		if e.rest = rest; number == v.number && wire == v.wire {
			return v, true
		} else if number == v.number {
			e.packed = v.data
		}
	}
	return v, false
}

// scalar returns the value of a field that is neither repeated nor a message.
func (r *reader) scalar(it *item) record.Value {
	whole := func(n int64) record.Value { return record.Value{Kind: record.Int, Int: n} }
	if !it.set && it.unset != nil {
		it.bits, it.data = it.unset.bits, it.unset.data
	}
	switch it.kind {
	case protoreflect.StringKind:
		return record.Value{Kind: record.String, Bytes: it.data}
	case protoreflect.BytesKind:
		return record.Value{Kind: record.Bytes, Bytes: it.data}
	case protoreflect.BoolKind:
		return record.Value{Kind: record.Bool, Int: int64(min(it.bits, 1))}
	case protoreflect.FloatKind:
		return record.FloatValue(record.Float32, float64(math.Float32frombits(uint32(it.bits))))
	case protoreflect.DoubleKind:
		return record.FloatValue(record.Float64, math.Float64frombits(it.bits))
	case protoreflect.EnumKind:
		if symbol := it.symbols[int32(it.bits)]; it.isNull {
			return record.Value{Kind: record.Null}
		} else if symbol != nil {
			return record.Value{Kind: record.String, Bytes: symbol}
		}
		return whole(int64(int32(it.bits)))
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return whole(int64(int32(it.bits)))
	case protoreflect.Uint32Kind:
		return whole(int64(uint32(it.bits)))
	case protoreflect.Sint32Kind:
		return whole(protowire.DecodeZigZag(it.bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		return whole(protowire.DecodeZigZag(it.bits))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		if start := len(r.scratch); it.bits > math.MaxInt64 {
			r.scratch = strconv.AppendUint(r.scratch, it.bits, 10)
			return record.Value{Kind: record.Number, Bytes: r.scratch[start:]}
		}
	default:
	}
	return whole(int64(it.bits))
}
