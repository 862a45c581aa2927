package column

import (
	"bytes"
	"regexp"
	"unicode"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// powersOfTen are those that fit an int64.
var powersOfTen = [...]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// maxExponent is where PostgreSQL stops reading exponents, and so do we.
const maxExponent = 1<<30 - 1

// decimal is a number of any size: digits / 10^scale. It is reused from value to value.
type decimal struct {
	negative bool
	digits   []byte // 0 to 9, with no leading zero; none for zero
	scale    int
}

// scan reads a sign, digits with at most one point, and an exponent.
func (d *decimal) scan(text []byte, point byte) bool {
	d.negative, text = cutSign(text)
	d.digits, d.scale = d.digits[:0], 0
	var anyDigit, inFraction bool
	for i, c := range text {
		switch {
		case isDigit(c):
			anyDigit = true
			if c != '0' || len(d.digits) > 0 {
				d.digits = append(d.digits, c-'0')
			}
			if inFraction {
				d.scale++
			}
		case c == point && !inFraction:
			inFraction = true
		default:
			return anyDigit && c|0x20 == 'e' && d.scanExponent(text[i+1:])
		}
	}
	return anyDigit
}

func (d *decimal) scanExponent(text []byte) bool {
	negative, text := cutSign(text)
	exponent := 0
	for _, c := range text {
		if exponent = exponent*10 + int(c-'0'); !isDigit(c) || exponent >= maxExponent {
			return false
		}
	}
	if negative {
		exponent = -exponent
	}
	d.scale -= exponent
	return len(text) > 0
}

func cutSign(text []byte) (negative bool, rest []byte) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return text[0] == '-', text[1:]
	}
	return false, text
}

func (d *decimal) isZero() bool { return len(d.digits) == 0 }

// magnitude is the number of digits before the point. It is negative when zeros follow the point.
func (d *decimal) magnitude() int { return len(d.digits) - d.scale }

// span returns the number made of n digits, from the one worth 10^lowest upward.
func (d *decimal) span(lowest, n int) uint64 {
	var value uint64
	end := d.magnitude() - lowest
	for i := end - n; i < end; i++ {
		value *= 10
		if i >= 0 && i < len(d.digits) {
			value += uint64(d.digits[i])
		}
	}
	return value
}

// scaled returns the number times 10^scale, without any fraction, unless that is outside a signed type whose limit is largest.
func (d *decimal) scaled(scale int, largest int64) (n int64, fits bool) {
	const mostDigits = 19
	size, limit := d.span(-scale, mostDigits), uint64(largest)
	if n = int64(size); d.negative {
		n, limit = -n, limit+1
	}
	return n, size <= limit && (d.isZero() || d.magnitude()+scale <= mostDigits)
}

func (d *decimal) isWhole() bool {
	fraction := d.digits[min(max(d.magnitude(), 0), len(d.digits)):]
	return len(bytes.TrimLeft(fraction, "\x00")) == 0
}

// round drops the digits past a scale, and reports whether that changed the
// number. A half goes away from zero, as in PostgreSQL.
func (d *decimal) round(scale int) (changed bool) {
	if d.scale <= scale {
		return false
	}
	keep := d.magnitude() + scale
	changed = len(d.significant()) > max(keep, 0)
	up := keep >= 0 && d.digits[keep] >= 5
	d.digits, d.scale = d.digits[:max(keep, 0)], scale
	for i := keep - 1; up && i >= 0; i-- {
		d.digits[i] = (d.digits[i] + 1) % 10
		up = d.digits[i] == 0
	}
	if up {
		d.digits = append(d.digits, 0)
		d.digits[0] = 1
	}
	return changed
}

// significant returns the digits without trailing zeros.
func (d *decimal) significant() []byte { return bytes.TrimRight(d.digits, "\x00") }

// pointOf returns the decimal separator of a value. Only free text can have a comma.
func pointOf(rules *record.Rules, kind record.Kind) byte {
	if rules.DecimalComma && isFreeText(kind) {
		return ','
	}
	return '.'
}

var (
	// serverNumber matches the spellings that only some versions, builds or types
	// read: other bases, underscores, a spaced or huge exponent, a signed NaN.
	serverNumber = regexp.MustCompile(`^(?i)[+-]?(0[xob][0-9a-f_.p+-]+|[0-9.e+-]*[0-9]_[0-9_.e+-]+|[0-9.]+e(\s+[+-]?[0-9]+|[+-]?[0-9]{10,})|nan(\(\w*\))?)$`)
	// punctuatedNumber matches a number in which only the separators can be wrong.
	punctuatedNumber = regexp.MustCompile(`^[+-]?[0-9.,][0-9.,' \x{a0}\x{202f}]*([eE][+-]?[0-9]+)?$`)
)

// unusualNumber deals with text that decimal.scan could not read: it goes to the
// server if that might read it, and is otherwise refused with the likely cause.
func unusualNumber(buf []byte, what fault.Public, text []byte, kind record.Kind, point byte) ([]byte, Outcome, error) {
	number := trimSpace(text)
	if serverNumber.Match(number) && !isWord(number, "nan") && (point == '.' || bytes.IndexByte(number, '.') < 0) {
		return append(buf, text...), ForServer, nil
	}
	switch hasDigits := bytes.ContainsFunc(number, unicode.IsDigit); {
	case hasDigits && punctuatedNumber.Match(number):
		return buf, 0, invalid(what, text, separatorAdvice(number, point))
	case hasDigits && isFreeText(kind):
		return buf, 0, invalid(what, text, "write only the digits 0 to 9 after a plain minus sign, with no unit, currency or brackets")
	case kind == record.Text && len(number) > 0:
		return buf, 0, invalid(what, text, "if it stands for no value, make it the load's NULL string")
	default:
		return buf, 0, wrongKind(what, text, kind)
	}
}

func separatorAdvice(number []byte, point byte) fault.Public {
	commas, points := bytes.Count(number, []byte{','}), bytes.Count(number, []byte{'.'})
	switch {
	case point == '.' && commas == 1 && points == 0:
		return "set decimal_separator=',' if the comma marks decimals; thousands separators are not read"
	case point == ',' && commas == 0 && points == 1:
		return "with decimal_separator=',' a point is ambiguous, since it may separate thousands"
	case commas+points > 1 || bytes.ContainsAny(number, "' \u00a0\u202f"):
		return "thousands separators are not read; send the number without them"
	default:
		return ""
	}
}

// special is a number that has no digits.
type special uint8

const (
	finite special = iota
	notANumber
	plusInfinity
	minusInfinity
)

func specialOf(text []byte) special {
	negative, word := cutSign(text)
	switch {
	case isWord(text, "nan"):
		return notANumber
	case string(text) == "POSITIVE_INFINITY": // Debezium's spellings
		return plusInfinity
	case string(text) == "NEGATIVE_INFINITY":
		return minusInfinity
	case !isWord(word, "inf") && !isWord(word, "infinity"):
		return finite
	case negative:
		return minusInfinity
	default:
		return plusInfinity
	}
}
