package avro

import (
	"encoding/hex"
	"math"
	"strconv"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

var (
	errBoolean     = fault.InvalidAvro.New("a boolean is neither 0 nor 1")
	errLongDecimal = fault.TooLarge.Errorf("a decimal is over the limit of %d bytes", format.LongestDecimal)
	errBigDecimal  = fault.InvalidAvro.New("a big-decimal is not its digits and then its scale")
)

// scalar reads into v, which is zero, anything but a union, a record, an array or a map.
func (d *decoder) scalar(n *node, v *record.Value) {
	v.Kind, v.Unit, v.Scale = n.means.Kind, n.means.Unit, n.means.Scale
	switch n.layout {
	case asLong:
		v.Int = d.long()
	case asInt:
		v.Int = d.int()
	case asBytes:
		v.Bytes = d.bytes()
	case asFixed:
		v.Bytes = d.take(int64(n.size))
	case asBoolean:
		if b := d.take(1); len(b) == 1 && b[0] <= 1 {
			v.Int = int64(b[0])
		} else {
			d.fail(errBoolean)
		}
	case asFloat:
		*v = record.FloatValue(record.Float32, float64(math.Float32frombits(uint32(d.littleEndian(4)))))
	case asDouble:
		*v = record.FloatValue(record.Float64, math.Float64frombits(d.littleEndian(8)))
	case asEnum:
		if i, ok := d.choice(len(n.symbols), "enum symbol"); ok {
			v.Bytes = n.symbols[i]
		}
	case asName:
		v.Bytes = n.name
	case asUUID:
		v.Bytes = d.uuid()
	case asDuration:
		v.Bytes = d.duration()
	case asBigDecimal:
		inner := cursor{data: d.bytes()}
		v.Bytes = inner.bytes()
		if v.Scale = int32(inner.int()); inner.err != nil || len(inner.rest()) > 0 {
			d.fail(errBigDecimal)
		}
	case asVariableDecimal:
		v.Scale = int32(d.int())
		v.Bytes = d.bytes()
	default:
	}
	if v.Kind == record.Decimal && len(v.Bytes) > 8 {
		v.Bytes = d.narrow(v.Bytes)
	} else if n.repair != 0 {
		d.scratch = n.repair.Apply(v, d.scratch)
	}
}

// narrow drops the bytes that only repeat a decimal's sign. A wide fixed is
// mostly those, and eight bytes or fewer are much cheaper to convert.
func (d *decoder) narrow(unscaled []byte) []byte {
	for len(unscaled) > 1 && int8(unscaled[0]) == int8(unscaled[1])>>7 {
		unscaled = unscaled[1:]
	}
	if len(unscaled) > format.LongestDecimal {
		d.fail(errLongDecimal)
		return nil
	}
	return unscaled
}

func (d *decoder) uuid() []byte {
	start := len(d.scratch)
	for i, size := range [...]int64{4, 2, 2, 2, 6} {
		if i > 0 {
			d.scratch = append(d.scratch, '-')
		}
		d.scratch = hex.AppendEncode(d.scratch, d.take(size))
	}
	return d.scratch[start:]
}

// duration writes months, days and milliseconds in ISO 8601, which keeps them apart.
func (d *decoder) duration() []byte {
	months, days, millis := d.littleEndian(4), d.littleEndian(4), d.littleEndian(4)
	start := len(d.scratch)
	b := strconv.AppendUint(append(d.scratch, 'P'), months, 10)
	b = strconv.AppendUint(append(b, 'M'), days, 10)
	b = strconv.AppendUint(append(b, "DT"...), millis/1000, 10)
	b = append(b, '.', '0'+byte(millis/100%10), '0'+byte(millis/10%10), '0'+byte(millis%10), 'S')
	d.scratch = b
	return d.scratch[start:]
}
