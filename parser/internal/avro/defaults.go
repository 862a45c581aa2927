package avro

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/vkconf/vkconf/parser/record"
)

// defaultValue reads a field's default as a datum of the first branch that it fits.
// It is absent if there is none, or if it is null or nested.
func (f *field) defaultValue() record.Value {
	for _, n := range f.node.alternatives() {
		if data, fits := n.encode(f.defaultJSON); fits {
			var v record.Value
			d := decoder{cursor: newCursor(data)}
			if d.scalar(n, &v); d.err == nil && len(d.rest()) == 0 {
				return v
			}
		}
	}
	return record.Value{}
}

// encode turns a scalar, as a schema's JSON spells it, into a datum.
func (n *node) encode(text string) (data []byte, fits bool) {
	switch n.layout {
	case asBoolean:
		if text == "true" {
			return []byte{1}, true
		}
		return []byte{0}, text == "false"
	case asInt, asLong:
		i, err := strconv.ParseInt(text, 10, 64)
		return binary.AppendVarint(nil, i), err == nil
	case asFloat:
		f, err := strconv.ParseFloat(text, 32)
		return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(f))), err == nil
	case asDouble:
		f, err := strconv.ParseFloat(text, 64)
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)), err == nil
	case asEnum, asBytes, asBigDecimal, asFixed, asUUID, asDuration:
		var s *string
		if json.Unmarshal([]byte(text), &s) != nil || s == nil {
			return nil, false
		}
		return n.encodeString(*s)
	default:
		return nil, false
	}
}

func (n *node) encodeString(s string) (data []byte, fits bool) {
	switch {
	case n.layout == asEnum:
		i := slices.IndexFunc(n.symbols, func(symbol []byte) bool { return string(symbol) == s })
		return binary.AppendVarint(nil, int64(i)), i >= 0
	case n.layout == asBytes && !n.isBytes:
		data = []byte(s)
	default: // each character is a byte
		for _, r := range s {
			if r > math.MaxUint8 {
				return nil, false
			}
			data = append(data, byte(r))
		}
	}
	if n.layout == asBytes || n.layout == asBigDecimal {
		data = append(binary.AppendVarint(nil, int64(len(data))), data...)
	}
	return data, true
}
