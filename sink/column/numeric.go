package column

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// A binary numeric is four 16-bit words (the count of groups, the first one's
// power of 10,000, the sign and the scale) and then its groups of four digits.
const (
	signPlus          = 0x0000
	signMinus         = 0x4000
	signNaN           = 0xc000
	signPlusInfinity  = 0xd000
	signMinusInfinity = 0xf000

	mostWholeDigits = 131072
	largestScale    = 16383
)

// smallDigits is how many digits leave room in an int64 to fill up a group.
const smallDigits = 15

type numeric struct {
	t     *Type
	rules record.Rules
	// A bounded column has a scale, and room for so many digits before the
	// point. Either may be negative.
	bounded     bool
	scale, room int
	number      decimal
}

func numericLimits(t *Type) (precision, scale int, bounded bool) {
	packed := int(t.Modifier - modifierBase)
	return packed >> 16, (packed&0x7ff ^ 0x400) - 0x400, packed >= 0
}

func newNumeric(t *Type, rules record.Rules) Encoder {
	e := &numeric{t: t, rules: rules}
	if precision, scale, bounded := numericLimits(t); bounded {
		e.bounded, e.scale, e.room = true, scale, precision-scale
	}
	general := numberViaText(rules, e.encodeText)
	if e.scale < 0 || e.room < 0 {
		return general
	}
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		n, scale, ok := v.Int, 0, v.Kind == record.Int
		if hasText(v.Kind) {
			n, scale, ok = smallDecimal(v.Bytes, pointOf(&e.rules, v.Kind))
		} else if v.Kind == record.Decimal && v.Scale >= 0 && v.Scale <= smallDigits {
			n, scale, ok = Signed(v.Bytes), int(v.Scale), fitsInt64(v.Bytes)
		}
		if ok {
			if out, outcome, fits := e.appendSmall(buf, n, scale); fits {
				return out, outcome, nil
			}
		}
		return general(buf, v)
	}
}

// smallDecimal reads a short number with no exponent as n / 10^scale.
func smallDecimal(text []byte, point byte) (n int64, scale int, ok bool) {
	negative, text := cutSign(text)
	if len(text) > smallDigits {
		return 0, 0, false
	}
	for i, c := range text {
		switch {
		case isDigit(c):
			n = n*10 + int64(c-'0')
		case c != point || scale > 0 || i == len(text)-1:
			return 0, 0, false
		default:
			scale = len(text) - 1 - i
		}
	}
	if negative {
		n = -n
	}
	return n, scale, len(text) > 0
}

// fitsInt64 reports whether two's complement has nothing but its sign before
// its last eight bytes, as a small decimal of a fixed size does.
func fitsInt64(b []byte) bool {
	for i := len(b) - 9; i >= 0; i-- {
		if int8(b[i]) != int8(b[i+1])>>7 {
			return false
		}
	}
	return true
}

// Signed reads big-endian two's complement that fits an int64.
func Signed(b []byte) (n int64) {
	if len(b) > 0 && b[0] >= 0x80 {
		n = -1
	}
	for _, c := range b {
		n = n<<8 | int64(c)
	}
	return n
}

// appendSmall appends n / 10^scale, unless it is too large for an int64's arithmetic or for the column.
func (e *numeric) appendSmall(buf []byte, n int64, scale int) (out []byte, outcome Outcome, fits bool) {
	sign, shown := signPlus, scale
	if n < 0 {
		sign, n = signMinus, -n
	}
	if uint64(n) >= uint64(powersOfTen[smallDigits]) {
		return buf, 0, false
	}
	if e.bounded {
		if shown = e.scale; scale > shown {
			unit := powersOfTen[scale-shown]
			rounded := (n + unit/2) / unit
			if rounded*unit != n {
				if outcome = Altered; e.rules.Inferred {
					return buf, 0, false
				}
			}
			n, scale = rounded, shown
		}
		if digits := e.room + scale; digits <= smallDigits && n >= powersOfTen[digits] {
			return buf, 0, false
		}
	}
	// Two groups hold most numbers. The server drops groups of leading zeros.
	whole := uint64(n * powersOfTen[-scale&3])
	fractionGroups := (scale + 3) / 4
	if whole < 1e8 {
		buf = appendNumericHeader(buf, 2, 1-fractionGroups, sign, shown)
	} else {
		buf = appendNumericHeader(buf, 5, 4-fractionGroups, sign, shown)
		buf = appendTwoGroups(binary.BigEndian.AppendUint16(buf, uint16(whole/1e16)), uint32(whole/1e8%1e8))
		whole %= 1e8
	}
	return appendTwoGroups(buf, uint32(whole)), outcome, true
}

func appendTwoGroups(buf []byte, n uint32) []byte {
	return binary.BigEndian.AppendUint32(buf, n/1e4<<16|n%1e4)
}

func appendNumericHeader(buf []byte, groups, weight, sign, scale int) []byte {
	return binary.BigEndian.AppendUint64(buf, uint64(groups)<<48|uint64(uint16(weight))<<32|uint64(sign)<<16|uint64(scale))
}

func (e *numeric) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	d := &e.number
	if !d.scan(trimSpace(text), pointOf(&e.rules, kind)) {
		return e.encodeUnusual(buf, text, kind)
	}
	shown, rounded := max(d.scale, 0), false
	if e.bounded {
		shown, rounded = max(e.scale, 0), d.round(e.scale)
		if !d.isZero() && d.magnitude() > e.room {
			return buf, 0, fault.Errorf("%w, which holds less than 10^%d", outOfRange(text, e.t), e.room)
		}
	}
	if !d.fitsNumeric() {
		return buf, 0, outOfRange(text, e.t)
	}
	if rounded {
		return inexact(buf, d.appendNumeric(buf, shown), text, e.t, &e.rules)
	}
	return d.appendNumeric(buf, shown), Binary, nil
}

// appendNumeric appends the binary form, which shows so many decimals.
func (d *decimal) appendNumeric(buf []byte, shown int) []byte {
	if d.isZero() {
		return appendNumericHeader(buf, 0, 0, signPlus, shown)
	}
	sign := signPlus
	if d.negative {
		sign = signMinus
	}
	first, last := (d.magnitude()-1)>>2, -d.scale>>2
	buf = appendNumericHeader(buf, first-last+1, first, sign, shown)
	for weight := first; weight >= last; weight-- {
		buf = binary.BigEndian.AppendUint16(buf, uint16(d.span(4*weight, 4)))
	}
	return buf
}

// fitsNumeric reports whether a numeric with no modifier can hold the number.
func (d *decimal) fitsNumeric() bool {
	return d.scale <= largestScale && (d.isZero() || d.magnitude() <= mostWholeDigits)
}

func (e *numeric) encodeUnusual(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	if s := specialOf(trimSpace(text)); s != finite {
		if e.bounded && s != notANumber {
			return buf, 0, outOfRange(text, e.t)
		}
		signs := [...]int{notANumber: signNaN, plusInfinity: signPlusInfinity, minusInfinity: signMinusInfinity}
		return appendNumericHeader(buf, 0, 0, signs[s], 0), Binary, nil
	}
	out, outcome, err := unusualNumber(buf, "numeric", text, kind, pointOf(&e.rules, kind))
	if err != nil && isConnectDecimal(text, kind) {
		err = invalid("numeric", text, "it looks like a Kafka Connect decimal in base64, which cannot be read without its schema; "+
			"send the schema and set envelope='connect', or set the producer's decimal.format=NUMERIC")
	}
	return out, outcome, err
}

func isConnectDecimal(text []byte, kind record.Kind) bool {
	if kind == record.Nested {
		return bytes.Contains(text, []byte(`"scale"`)) && bytes.Contains(text, []byte(`"value"`))
	}
	unscaled, err := base64.StdEncoding.AppendDecode(nil, text)
	return kind == record.String && err == nil && len(unscaled) > 0
}
