package column

import (
	"encoding/binary"
	"math"

	"github.com/vkconf/vkconf/parser/record"
)

type integer struct {
	t       *Type
	rules   record.Rules
	bits    int
	largest int64
	number  decimal
}

//go:noinline
func newInteger(t *Type, rules record.Rules, bits int) Encoder {
	e := &integer{t: t, rules: rules, bits: bits, largest: math.MaxInt64 >> (64 - bits)}
	general := numberViaText(rules, e.encodeText)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		n, ok := v.Int, v.Kind == record.Int
		if hasText(v.Kind) {
			n, ok = plainInteger(v.Bytes)
		} else if v.Kind == record.Float32 || v.Kind == record.Float64 {
			// A large float's shortest spelling is not its exact value.
			f := v.Float()
			n, ok = int64(f), f == math.Trunc(f) && f >= -(1<<63) && f < 1<<63
		}
		if !ok && e.rules.TimesAsIntegers {
			n, ok = v.Int, v.Kind == record.Date || v.Kind == record.Time || v.Kind == record.Timestamp || v.Kind == record.LocalTimestamp
		}
		if !ok || n > e.largest || n < -e.largest-1 {
			return general(buf, v)
		}
		return e.put(buf, n), Binary, nil
	}
}

// plainInteger reads up to 18 digits, which cannot overflow, after an optional minus.
func plainInteger(text []byte) (n int64, ok bool) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) == 0 || len(text) > 18 {
		return 0, false
	}
	for _, c := range text {
		if !isDigit(c) {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	if negative {
		n = -n
	}
	return n, true
}

func (e *integer) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	d, point := &e.number, pointOf(&e.rules, kind)
	if !d.scan(trimSpace(text), point) {
		return unusualNumber(buf, "integer", text, kind, point)
	}
	if !d.isWhole() {
		return buf, 0, invalid("integer", text, "it is not a whole number; a numeric column keeps the fraction")
	}
	n, fits := d.scaled(0, e.largest)
	if !fits {
		return buf, 0, outOfRange(text, e.t)
	}
	return e.put(buf, n), Binary, nil
}

func (e *integer) put(buf []byte, n int64) []byte {
	switch e.bits {
	case 16:
		return binary.BigEndian.AppendUint16(buf, uint16(n))
	case 32:
		return binary.BigEndian.AppendUint32(buf, uint32(n))
	default:
		return binary.BigEndian.AppendUint64(buf, uint64(n))
	}
}
