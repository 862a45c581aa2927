package column

import (
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxDays is past every date, and near enough to 1970 that its seconds do not overflow.
const maxDays = 1 << 32

var unitNames = [...]fault.Public{
	record.Seconds: "seconds", record.Millis: "milliseconds", record.Micros: "microseconds", record.Nanos: "nanoseconds",
}

// count is a length of time: whole seconds, rounded down, and what is left.
type count struct {
	seconds int64
	micros  int32
	rounded bool // it came finer than microseconds
}

func (c count) inRange() bool {
	return c.seconds > -maxDays*secondsPerDay && c.seconds < maxDays*secondsPerDay
}

// countOf spells out each unit, since dividing by a constant is much quicker.
func countOf(n int64, unit record.Unit) count {
	switch unit {
	case record.Millis:
		seconds, rest := floorDivide(n, 1e3)
		return count{seconds: seconds, micros: int32(rest) * 1e3}
	case record.Micros:
		seconds, rest := floorDivide(n, 1e6)
		return count{seconds: seconds, micros: int32(rest)}
	case record.Nanos:
		seconds, rest := floorDivide(n, 1e9)
		micros, rounded := fractionMicros(rest, 9)
		return count{seconds, micros, rounded}
	default:
		return count{seconds: n}
	}
}

// counter reads bare numbers as lengths of time.
type counter struct {
	unit   record.Unit
	rules  record.Rules
	number decimal
}

// newCounter takes its unit from the format if that names one, and says whether it does.
func newCounter(rules record.Rules, format string) (c counter, isEpoch bool) {
	unit, isEpoch := map[string]record.Unit{
		"epoch_s": record.Seconds, "epoch_ms": record.Millis, "epoch_us": record.Micros, "epoch_ns": record.Nanos,
	}[strings.ToLower(format)]
	if !isEpoch {
		unit = rules.EpochUnit
	}
	return counter{unit: unit, rules: rules}, isEpoch
}

// scan reports whether text is a bare number. Its count means nothing without a unit.
func (c *counter) scan(text []byte, kind record.Kind) (n count, isNumber bool) {
	d := &c.number
	if !d.scan(text, pointOf(&c.rules, kind)) {
		return count{}, false
	}
	d.scale += 3 * (int(c.unit) - int(record.Seconds))
	const mostDigits = 18
	if !d.isZero() && d.magnitude() > mostDigits {
		return count{seconds: maxDays * secondsPerDay}, true
	}
	seconds, fraction := int64(d.span(0, mostDigits)), int64(d.span(-maxFractionDigits, maxFractionDigits))
	if d.negative {
		var borrow int64
		borrow, fraction = floorDivide(-fraction, powersOfTen[maxFractionDigits])
		seconds = borrow - seconds
	}
	micros, rounded := fractionMicros(fraction, maxFractionDigits)
	return count{seconds, micros, rounded}, true
}

// whole returns the whole part of the number that scan has just read, or 0 if that is long.
func (c *counter) whole() int64 {
	const mostDigits = 9
	d := c.number
	if d.scale -= 3 * (int(c.unit) - int(record.Seconds)); d.isZero() || d.magnitude() > mostDigits {
		return 0
	}
	return int64(d.span(0, mostDigits))
}

// checkSeparator refuses text that scan would have taken, but for its decimal separator.
func (c *counter) checkSeparator(what fault.Public, text []byte, kind record.Kind) error {
	if point := pointOf(&c.rules, kind); c.number.scan(text, '.'+','-point) { // the other one
		return invalid(what, text, separatorAdvice(text, point))
	}
	return nil
}

// newDays reads a whole number as days since 1970, which make a date in no zone.
func newDays(t *Type, rules record.Rules) (Encoder, error) {
	rules.EpochUnit = record.NoUnit
	encode, err := newTemporal(t, rules, "")
	var date record.Value
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		days, whole := v.Int, v.Kind == record.Int
		if v.Kind == record.Number || isFreeText(v.Kind) {
			days, whole = plainInteger(trimSpace(v.Bytes))
		}
		switch {
		case whole && (days <= -maxDays || days >= maxDays):
			return buf, 0, invalid("date", v.AppendText(nil), "in days it is out of range; check the unit")
		case whole:
			date = record.Value{Kind: record.Date, Int: days}
			return encode(buf, &date)
		case v.Kind == record.Number:
			return buf, 0, invalid("date", v.Bytes, "FORMAT 'epoch_days' takes a whole number")
		default:
			return encode(buf, v)
		}
	}, err
}

func needsUnit(what fault.Public, text []byte) error {
	// These are the years 1982 to 2064 to a spreadsheet. As epoch_days they would be 70 years late.
	if n, whole := plainInteger(text); whole && n > 30_000 && n < 60_000 && (what == "date" || what == "timestamp") {
		return invalid(what, text, "a number needs a unit, and this one may be a spreadsheet's, which counts days from 1899-12-30; "+
			"have it save dates as text, or read a FILLER n and give the column AS date '1899-12-30' + n")
	}
	return invalid(what, text, "a number needs a unit; set epoch_unit='s', 'ms', 'us' or 'ns', or give the column a FORMAT such as 'epoch_ms' or 'epoch_days'")
}

// appendClock spells microseconds as hours, minutes and seconds.
func appendClock(buf []byte, micros int64) []byte {
	if micros < 0 {
		buf, micros = append(buf, '-'), -micros
	}
	seconds := micros / microsPerSecond
	buf = strconv.AppendInt(buf, seconds/3600, 10)
	buf = appendPadded(append(buf, ':'), seconds/60%60, 2)
	buf = appendPadded(append(buf, ':'), seconds%60, 2)
	if micros %= microsPerSecond; micros != 0 {
		buf = appendPadded(append(buf, '.'), micros, 6)
	}
	return buf
}

func appendPadded(buf []byte, n int64, digits int) []byte {
	for digits--; digits >= 0; digits-- {
		buf = append(buf, '0'+byte(n/powersOfTen[digits]%10))
	}
	return buf
}
