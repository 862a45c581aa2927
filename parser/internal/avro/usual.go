package avro

import (
	"encoding/binary"

	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// usualFields is a faster loop for a record's fields. It goes on while each is a well-formed number, boolean
// or string that needs no conversion and is the first for its slot, and returns how many it has read.
func (d *decoder) usualFields(fields []field, keys []*names.Key) (count int) {
	data := d.data
	fields = fields[:len(keys)]
	for i, key := range keys {
		n, at, v := fields[i].node, d.at, d.matcher.EmptySlot(key)
		if v == nil || key.Flattened || uint(at) >= uint(len(data)) {
			return i
		}
		if n.layout == asUnion {
			branch := int(data[at] / 2)
			if data[at]&0x81 != 0 || branch >= len(n.branches) || at+1 == len(data) {
				return i
			}
			n, at = n.branches[branch], at+1
		}
		first := data[at]
		number, end := unzigzag(uint64(first)), at+1
		if first >= 0x80 && n.layout != asDouble {
			if at > len(data)-8 {
				return i
			}
			word := binary.LittleEndian.Uint64(data[at:])
			if end = at + varintSize(word); end > at+8 {
				return i
			}
			number = unzigzag(varintValue(word))
		}

		switch {
		case n.repair != 0:
			return i
		case n.layout == asBytes && uint64(number) <= uint64(len(data)-end) && (number <= 8 || n.means.Kind != record.Decimal):
			v.Bytes, end = data[end:end+int(number)], end+int(number)
		case n.layout == asLong, n.layout == asInt && number == int64(int32(number)):
			v.Int = number
		case n.layout == asBoolean && first <= 1:
			v.Int = int64(first)
		case n.layout == asDouble && at <= len(data)-8:
			v.Int, end = int64(binary.LittleEndian.Uint64(data[at:])), at+8
		default:
			return i
		}
		v.Kind, v.Unit, v.Scale, d.at = n.means.Kind, n.means.Unit, n.means.Scale, end
	}
	return len(keys)
}
