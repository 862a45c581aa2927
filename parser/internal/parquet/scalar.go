package parquet

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"

	meta "github.com/parquet-go/parquet-go/format"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

var little = binary.LittleEndian

// scalar reads the value at the cursor into v.
func (d *decoder) scalar(n *node, v *record.Value) {
	b := d.take(n)
	*v = n.means
	switch n.physical {
	case meta.Boolean:
		v.Int = int64(b[0])
	case meta.Int32:
		v.Int = int64(int32(little.Uint32(b)))
	case meta.Int64, meta.Double:
		v.Int = int64(little.Uint64(b))
	case meta.Int96:
		v.Int, v.Unit = int96(b)
	case meta.Float:
		*v = record.FloatValue(record.Float32, float64(math.Float32frombits(little.Uint32(b))))
	default:
		v.Bytes = b
	}
	if n.conversion != asIs {
		d.convert(n, v)
	}
}

func (d *decoder) convert(n *node, v *record.Value) {
	start := len(d.scratch)
	switch n.conversion {
	case fromUnsigned:
		if n.physical == meta.Int32 {
			v.Int = int64(uint32(v.Int))
		} else if v.Int < 0 {
			d.scratch = strconv.AppendUint(d.scratch, uint64(v.Int), 10)
			*v = record.Value{Kind: record.Number, Bytes: d.scratch[start:]}
		}
	case fromDecimal:
		if v.Bytes == nil {
			d.scratch = binary.BigEndian.AppendUint64(d.scratch, uint64(v.Int))
			v.Int, v.Bytes = 0, d.scratch[start:]
		}
		v.Bytes = d.narrow(v.Bytes)
	case fromFloat16:
		*v = record.FloatValue(record.Float32, float16(little.Uint16(v.Bytes)))
	case fromUUID:
		for _, size := range [...]int{4, 2, 2, 2, 6} {
			d.scratch, v.Bytes = append(hex.AppendEncode(d.scratch, v.Bytes[:size]), '-'), v.Bytes[size:]
		}
		v.Bytes = d.scratch[start : len(d.scratch)-1]
	case fromInterval:
		d.scratch = appendInterval(d.scratch, v.Bytes)
		v.Bytes = d.scratch[start:]
	case fromJulian:
		if beforeGregorian(v) {
			d.err = errJulian
		}
	default:
	}
}

var errLongDecimal = fault.TooLarge.Errorf("a decimal is over the limit of %d bytes", format.LongestDecimal)

// narrow drops the bytes that only repeat a decimal's sign.
func (d *decoder) narrow(unscaled []byte) []byte {
	for len(unscaled) > 1 && int8(unscaled[0]) == int8(unscaled[1])>>7 {
		unscaled = unscaled[1:]
	}
	if len(unscaled) > format.LongestDecimal {
		d.err = errLongDecimal
		return nil
	}
	return unscaled
}

// int96 reads the nanoseconds of a day, and its Julian number. Far from 1970 only microseconds
// fit. Spark's sum overflows after the year 287,000, and this one overflows back.
func int96(b []byte) (int64, record.Unit) {
	const julian1970, nanosPerDay, nanoDays = 2440588, 86400e9, math.MaxInt64/86400_000_000_000 - 1
	nanos, days := int64(little.Uint64(b)), int64(int32(little.Uint32(b[8:])))-julian1970
	if -nanoDays < days && days < nanoDays && -nanosPerDay < nanos && nanos < nanosPerDay {
		return days*nanosPerDay + nanos, record.Nanos
	}
	return days*(nanosPerDay/1000) + nanos/1000, record.Micros
}

func float16(bits uint16) (f float64) {
	switch exponent, fraction := int(bits>>10&0x1f), float64(bits&0x3ff); {
	case exponent == 0:
		f = math.Ldexp(fraction, -24)
	case exponent < 0x1f:
		f = math.Ldexp(fraction+0x400, exponent-25)
	case fraction == 0:
		f = math.Inf(1)
	default:
		return math.NaN()
	}
	return math.Copysign(f, float64(int16(bits)))
}

// appendInterval writes months, days and milliseconds in ISO 8601, which keeps them apart.
func appendInterval(buf, b []byte) []byte {
	months, days, millis := uint64(little.Uint32(b)), uint64(little.Uint32(b[4:])), uint64(little.Uint32(b[8:]))
	buf = strconv.AppendUint(append(buf, 'P'), months, 10)
	buf = strconv.AppendUint(append(buf, 'M'), days, 10)
	buf = strconv.AppendUint(append(buf, "DT"...), millis/1000, 10)
	return append(buf, '.', '0'+byte(millis/100%10), '0'+byte(millis/10%10), '0'+byte(millis%10), 'S')
}
