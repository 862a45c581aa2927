package column

import (
	"bytes"
	"strconv"

	"github.com/vkconf/vkconf/parser/record"
)

// Dates and times as Java writes them: with an astronomical year, in which 0 is 1 BC,
// either in ISO 8601 or in the structs of Debezium's time.precision.mode=structured.

// The calendar repeats every 400 years.
const cycleYears, cycleDays = 400, 146097

// sameCalendar returns a year of four digits with the calendar of another, and the days from it to that one.
func sameCalendar(year int64) (same int, days int64) {
	cycles, rest := floorDivide(year-2000, cycleYears)
	return 2000 + int(rest), cycles * cycleDays
}

// javaInfinities are how Debezium spells infinity in time.precision.mode=isostring. PostgreSQL has no such dates.
var javaInfinities = map[string]bool{
	"+292278994-08-16T23:00:00": true, "-292275055-05-16T23:00:00": true, "+5877611-06-21": true, "-5877611-06-22": true,
}

// infinite reports whether text is infinity, or its negative.
func infinite(text []byte) (is, negative bool) {
	negative, word := cutSign(text)
	return isWord(word, "infinity") || len(word) < len(text) && javaInfinities[string(bytes.TrimSuffix(text, []byte{'Z'}))], negative
}

// scanSignedYear reads ISO 8601 with a year such as -0043 or +12000. Unless Debezium
// wrote it, 0000 means no date, and the sign in -2024-03-04 may be a stray dash.
func (e *temporal) scanSignedYear(text []byte, m *moment) bool {
	negative, unsigned := cutSign(text)
	year, digits := leadingNumber(unsigned, 7)
	signed := len(unsigned) < len(text)
	sure := signed && (digits > 4 || year < 1000 || bytes.IndexByte(text, 'T') >= 0)
	if digits < 4 || !sure && (!e.rules.Debezium.Events || !signed && year != 0) {
		return false
	}
	if negative {
		year = -year
	}
	same, days := sameCalendar(int64(year))
	e.respelled = append(strconv.AppendInt(e.respelled[:0], int64(same), 10), unsigned[digits:]...)
	if !scanISO(e.respelled, m) {
		return false
	}
	m.days += days
	return true
}

var (
	momentKeys   = []string{"year", "month", "day", "hour", "minute", "second", "nanos", "offsetSeconds", "zoneId", "specialValue", "precision"}
	durationKeys = []string{"years", "months", "days", "hours", "minutes", "seconds", "nanos", "precision"}
)

// appendStructured appends a date or time in ISO 8601. The struct must have one of the
// keys that are Debezium's own, since other programs may count months from 0.
func appendStructured(buf, text []byte, r *jsonReader) (out []byte, ok bool) {
	var p [11]rawJSON
	if !r.members(text, momentKeys, p[:]) || p[9] == nil && p[10] == nil {
		return buf, false
	}
	if special := specialOf(p[9].text()); !p[9].isNull() {
		return append(buf, record.Infinity(special == minusInfinity).Bytes...), special == minusInfinity || special == plusInfinity
	}
	var n [8]int64
	for i, limit := range [...]int64{1e7, 100, 100, 100, 100, 100, 1e9, secondsPerDay} {
		signed := i == 0 || i == 7
		needed := p[i] != nil || i < 3 && p[0] != nil || i >= 3 && i < 7 && p[3] != nil
		if n[i], ok = plainInteger(p[i]); needed && (!ok || n[i] >= limit || n[i] <= -limit || n[i] < 0 && !signed) {
			return buf, false
		}
	}
	if p[0] != nil {
		buf = appendYear(buf, n[0])
		buf = appendPadded(append(appendPadded(append(buf, '-'), n[1], 2), '-'), n[2], 2)
	}
	if p[0] != nil && p[3] != nil {
		buf = append(buf, 'T')
	}
	if p[3] != nil {
		buf = appendPadded(append(appendPadded(buf, n[3], 2), ':'), n[4], 2)
		buf = appendPadded(append(appendPadded(append(buf, ':'), n[5], 2), '.'), n[6], 9)
	}
	if p[7] != nil {
		buf = appendOffset(buf, n[7])
	}
	return buf, true
}

func appendYear(buf []byte, year int64) []byte {
	switch {
	case year < 0:
		return appendPadded(append(buf, '-'), -year, 7)
	case year == 0 || year > 9999:
		return appendPadded(append(buf, '+'), year, 7)
	default:
		return appendPadded(buf, year, 4)
	}
}

func appendOffset(buf []byte, seconds int64) []byte {
	sign := byte('+')
	if seconds < 0 {
		sign, seconds = '-', -seconds
	}
	buf = appendPadded(append(appendPadded(append(buf, sign), seconds/3600, 2), ':'), seconds/60%60, 2)
	if seconds%60 != 0 {
		buf = appendPadded(append(buf, ':'), seconds%60, 2)
	}
	return buf
}

// duration is Debezium's struct for an interval, or for MySQL's TIME.
type duration struct {
	months, days int64
	clock        count
}

func readDuration(text []byte, r *jsonReader) (d duration, ok bool) {
	var p [8]rawJSON
	if !r.members(text, durationKeys, p[:]) {
		return d, false
	}
	var n [7]int64
	for i := range n {
		if n[i], ok = plainInteger(p[i]); !ok || n[i] > maxIntervalSeconds || n[i] < -maxIntervalSeconds {
			return d, false
		}
	}
	d = duration{months: 12*n[0] + n[1], days: n[2], clock: countOf(n[6], record.Nanos)}
	d.clock.seconds += 3600*n[3] + 60*n[4] + n[5]
	return d, isInterval(d.clock)
}

// appendText gives each field its sign, so that IntervalStyle does not matter.
func (d duration) appendText(buf []byte) []byte {
	plus := func(n int64) {
		if n >= 0 {
			buf = append(buf, '+')
		}
	}
	plus(d.months)
	buf = append(strconv.AppendInt(buf, d.months, 10), " mons "...)
	plus(d.days)
	buf = append(strconv.AppendInt(buf, d.days, 10), " days "...)
	plus(d.clock.seconds)
	return appendClock(buf, d.clock.seconds*microsPerSecond+int64(d.clock.micros))
}

// encodeStruct encodes any of Debezium's structs that the column can take.
func (e *temporal) encodeStruct(buf, text []byte) ([]byte, Outcome, error) {
	var ok bool
	if e.structured, ok = appendStructured(e.structured[:0], text, &e.reader); ok && e.pattern == nil {
		return e.encodeText(buf, e.structured, record.String)
	}
	if d, ok := readDuration(text, &e.reader); ok && e.isClock() {
		var m moment
		if d.months != 0 || d.days != 0 || !e.counted(d.clock, &m) {
			return buf, 0, outOfRange(d.appendText(nil), e.t)
		}
		return e.putOrRefuse(buf, text, &m)
	}
	return buf, 0, wrongKind(e.what, text, record.Nested)
}
