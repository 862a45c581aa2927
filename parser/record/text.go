package record

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"time"
)

// AppendText appends the value in a spelling that PostgreSQL reads back
// exactly: times in ISO 8601, decimals in full, text and bytes as they are.
// An absent or null value appends nothing.
func (v *Value) AppendText(buf []byte) []byte {
	switch v.Kind {
	case Absent, Null:
		return buf
	case Bool:
		return strconv.AppendBool(buf, v.Int != 0)
	case Int:
		return strconv.AppendInt(buf, v.Int, 10)
	case Float32:
		return appendFloat(buf, v.Float(), 32)
	case Float64:
		return appendFloat(buf, v.Float(), 64)
	case Decimal:
		return appendDecimal(buf, v.Bytes, int(v.Scale))
	case Bits:
		return v.appendBits(buf)
	case Date:
		return appendDated(buf, time.Unix(v.Int*secondsPerDay, 0), "-01-02")
	case Time:
		return v.appendClock(buf)
	case Timestamp:
		return appendDated(buf, v.instant(), "-01-02T15:04:05.999999999Z")
	case LocalTimestamp:
		return appendDated(buf, v.instant(), "-01-02T15:04:05.999999999")
	default:
		return append(buf, v.Bytes...)
	}
}

// AppendJSON appends the value as JSON, in the manner of PostgreSQL's to_json:
// bytes become a string of \x and hex digits, and NaN and the infinities strings.
// Invalid UTF-8 is kept, so that the column encoder can refuse it.
func (v *Value) AppendJSON(buf []byte) []byte {
	switch v.Kind {
	case Absent, Null:
		return append(buf, "null"...)
	case Text, String:
		return appendQuoted(buf, v.Bytes)
	case Bytes, Bits:
		return append(hex.AppendEncode(append(buf, `"\\x`...), v.Bytes), '"')
	case Date, Time, Timestamp, LocalTimestamp:
		return append(v.AppendText(append(buf, '"')), '"')
	case Float32, Float64:
		if f := v.Float(); math.IsNaN(f) || math.IsInf(f, 0) {
			return append(v.AppendText(append(buf, '"')), '"')
		}
	default:
	}
	return v.AppendText(buf)
}

// appendBits drops only zeros to reach the length. With none, it writes all of the bytes.
func (v *Value) appendBits(buf []byte) []byte {
	all := max(8*len(v.Bytes), 1)
	length, started := cmp.Or(int(v.Scale), all), false
	for i := max(length, all) - 1; i >= 0; i-- {
		var bit byte
		if i/8 < len(v.Bytes) {
			bit = v.Bytes[i/8] >> (i % 8) & 1
		}
		if started = started || bit == 1 || i < length; started {
			buf = append(buf, '0'+bit)
		}
	}
	return buf
}

const secondsPerDay = 24 * 60 * 60

func (v *Value) instant() time.Time {
	per := v.Unit.perSecond()
	return time.Unix(v.Int/per, v.Int%per*(1e9/per))
}

// appendClock does not wrap round the clock: what is no time of day may be an interval.
func (v *Value) appendClock(buf []byte) []byte {
	size, per := uint64(v.Int), uint64(v.Unit.perSecond())
	if v.Int < 0 {
		buf, size = append(buf, '-'), -size
	}
	hours, rest := size/(3600*per), size%(3600*per)
	if hours < 10 {
		buf = append(buf, '0')
	}
	return time.Unix(0, int64(rest*(1e9/per))).UTC().AppendFormat(strconv.AppendUint(buf, hours, 10), ":04:05.999999999")
}

// appendDated writes the year itself, because Go's year 0 is PostgreSQL's 1 BC.
func appendDated(buf []byte, t time.Time, layoutAfterYear string) []byte {
	t = t.UTC()
	year, era := t.Year(), ""
	if year < 1 {
		year, era = 1-year, " BC"
	}
	for width := 1000; width > year; width /= 10 {
		buf = append(buf, '0')
	}
	buf = strconv.AppendInt(buf, int64(year), 10)
	return append(t.AppendFormat(buf, layoutAfterYear), era...)
}

func appendFloat(buf []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(buf, "Infinity"...)
	case math.IsInf(f, -1):
		return append(buf, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(buf, f, 'e', -1, bits)
	default:
		return strconv.AppendFloat(buf, f, 'f', -1, bits)
	}
}

// longestPadding keeps a wild scale from becoming gigabytes of zeros.
const longestPadding = 1024

func appendDecimal(buf, unscaled []byte, scale int) []byte {
	var small [20]byte
	digits := appendSigned(small[:0], unscaled)
	if scale < 0 || scale > longestPadding {
		return strconv.AppendInt(append(append(buf, digits...), 'e'), int64(-scale), 10)
	}
	if rest, negative := bytes.CutPrefix(digits, []byte{'-'}); negative {
		buf, digits = append(buf, '-'), rest
	}
	whole := len(digits) - scale
	if whole > 0 {
		buf, digits = append(buf, digits[:whole]...), digits[whole:]
	} else {
		buf = append(buf, '0')
	}
	if scale > 0 {
		buf = append(buf, '.')
	}
	for ; whole < 0; whole++ {
		buf = append(buf, '0')
	}
	return append(buf, digits...)
}

func appendSigned(buf, twosComplement []byte) []byte {
	negative := len(twosComplement) > 0 && twosComplement[0] >= 0x80
	if len(twosComplement) > 8 {
		n := new(big.Int).SetBytes(twosComplement)
		if negative {
			n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(twosComplement))))
		}
		return append(buf, n.String()...)
	}
	var n int64
	if negative {
		n = -1
	}
	for _, b := range twosComplement {
		n = n<<8 | int64(b)
	}
	return strconv.AppendInt(buf, n, 10)
}

// appendQuoted differs from the JSON libraries in one way: they replace
// invalid UTF-8, which would change a value silently.
func appendQuoted(buf, text []byte) []byte {
	buf = append(buf, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			buf = append(buf, '\\', c)
		case c < ' ':
			buf = hex.AppendEncode(append(buf, `\u00`...), []byte{c})
		default:
			buf = append(buf, c)
		}
	}
	return append(buf, '"')
}
