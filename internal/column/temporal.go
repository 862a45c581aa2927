package column

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// temporal encodes date, time, timestamp, and the last two with time zone.
type temporal struct {
	t       *Type
	what    string // the type's name in a reason
	zone    *time.Location
	scanner dateScanner
	counter counter
	pattern *pattern // or nil
	// mustConvert says that the server would drop an offset, so none may reach it.
	mustConvert bool
}

func newTemporal(t *Type, rules record.Rules, format string, inner bool) (Encoder, error) {
	e := &temporal{
		t:           t,
		what:        "timestamp",
		zone:        rules.Zone,
		scanner:     dateScanner{order: rules.DateOrder, decimalComma: rules.DecimalComma},
		mustConvert: inner && t.OID == pgtype.TimestampOID,
	}
	if e.isClock() {
		e.what = "time"
	} else if t.OID == pgtype.DateOID {
		e.what = "date"
	}
	var isEpoch bool
	if e.counter, isEpoch = newCounter(rules, format); !isEpoch && format != "" {
		var err error
		if e.pattern, err = compilePattern(format, e.isClock()); err != nil {
			return nil, err
		}
		e.counter.unit = record.NoUnit
	}
	general := viaText(rules, e.encodeText)
	takesISO := e.pattern == nil && !e.isClock()
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		var m moment
		if takesISO && isFreeText(v.Kind) && scanISO(v.Bytes, &m) || e.typed(v, &m) {
			if out, outcome, ok := e.put(buf, &m); ok {
				return out, outcome, nil
			}
		}
		return general(buf, v)
	}, nil
}

func (e *temporal) isClock() bool { return e.t.OID == pgtype.TimeOID || e.t.OID == pgtype.TimetzOID }

// typed reads a value that is a date, a time or a whole count, if the column can take it.
func (e *temporal) typed(v *record.Value, m *moment) bool {
	switch v.Kind {
	case record.Date:
		*m = moment{days: v.Int}
		return !e.isClock() && v.Int > -farDay && v.Int < farDay
	case record.Time:
		return e.isClock() && e.counted(countOf(v.Int, v.Unit), m)
	case record.Timestamp:
		return e.instant(countOf(v.Int, v.Unit), m)
	case record.LocalTimestamp:
		c := countOf(v.Int, v.Unit)
		*m = momentAt(c.seconds, c.micros)
		return c.isNear()
	case record.Int:
		return e.counter.unit != record.NoUnit && e.counted(countOf(v.Int, e.counter.unit), m)
	case record.Number, record.Text, record.String:
		n, ok := plainInteger(v.Bytes)
		return ok && e.counter.unit != record.NoUnit && e.counted(countOf(n, e.counter.unit), m)
	default:
		return false
	}
}

// counted reads a count as the time since midnight for a time column, and since 1970 for the others.
func (e *temporal) counted(c count, m *moment) bool {
	if !e.isClock() {
		return e.instant(c, m)
	}
	*m = moment{seconds: int32(c.seconds), micros: c.micros}
	return c.seconds >= 0 && c.seconds <= secondsPerDay && m.sinceMidnight() <= microsPerDay
}

func (e *temporal) instant(c count, m *moment) bool {
	if !c.isNear() {
		return false
	}
	*m = momentAt(c.seconds, c.micros)
	m.zoned = true
	if e.t.OID == pgtype.DateOID || e.isClock() {
		*m = m.in(e.zone)
	}
	return true
}

func (e *temporal) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	var m moment
	known, err := e.read(trimSpace(text), kind, &m)
	if err != nil {
		return buf, 0, err
	}
	if !known {
		return e.encodeUnknown(buf, trimSpace(text))
	}
	out, outcome, ok := e.put(buf, &m)
	if !ok {
		return buf, 0, outOfRange(text, e.t)
	}
	return out, outcome, nil
}

// read sets m to what text says, or reports that its spelling is not known here.
func (e *temporal) read(text []byte, kind record.Kind, m *moment) (known bool, err error) {
	switch kind {
	case record.Date, record.Time, record.Timestamp, record.LocalTimestamp:
		return false, e.refuseTyped(text, kind)
	case record.Bool, record.Nested:
		return false, misplaced(e.what, text, kind)
	default:
	}
	if e.pattern != nil {
		return true, e.pattern.read(e.what, text, m)
	}
	if c, isNumber := e.counter.scan(text, kind); isNumber {
		return true, e.readNumber(c, text, kind, m)
	}
	if err := e.counter.checkSeparator(e.what, text, kind); err != nil {
		return false, err
	}
	var v verdict
	if e.isClock() {
		v = e.scanner.clock(text, m)
	} else {
		v = e.scanner.dateAndTime(text, m)
	}
	switch v {
	case impossible:
		return false, invalid(e.what, text, "there is no such "+e.impossibleThing(text))
	case needsComma:
		return false, invalid(e.what, text, "set decimal_separator=',' if the comma marks a fraction of a second")
	default:
		return v == understood, nil
	}
}

func (e *temporal) impossibleThing(text []byte) string {
	switch yearFirst := len(text) > 2 && isDigit(text[1]) && isDigit(text[2]); {
	case e.isClock():
		return "time of day"
	case yearFirst:
		return "date or time"
	case e.scanner.order == record.DayFirst:
		return "date or time with date_order='dmy'"
	default:
		return "date or time with date_order='mdy'"
	}
}

func (e *temporal) refuseTyped(text []byte, kind record.Kind) error {
	switch {
	case kind == record.Time && !e.isClock():
		return invalid(e.what, text, "it has no date")
	case kind == record.Date && e.isClock():
		return invalid(e.what, text, "it has no time of day")
	default:
		return outOfRange(text, e.t)
	}
}

func (e *temporal) readNumber(c count, text []byte, kind record.Kind, m *moment) error {
	if e.counter.unit != record.NoUnit {
		if !e.counted(c, m) {
			return invalid(e.what, text, "in "+unitNames[e.counter.unit]+" it is out of range; check the unit")
		}
		return nil
	}
	const basicISO = len("20240304")
	if len(text) == basicISO && isFreeText(kind) && !e.isClock() && e.scanner.dateAndTime(text, m) == understood {
		return nil
	}
	return needsUnit(e.what, text)
}

func (e *temporal) encodeUnknown(buf, text []byte) ([]byte, Outcome, error) {
	if negative := isWord(text, "-infinity"); !e.isClock() && (negative || isWord(text, "infinity")) {
		n := int64(math.MaxInt64)
		if negative {
			n = math.MinInt64
		}
		if e.t.OID == pgtype.DateOID {
			return binary.BigEndian.AppendUint32(buf, uint32(n>>32)), Binary, nil
		}
		return binary.BigEndian.AppendUint64(buf, uint64(n)), Binary, nil
	}
	if err := e.guard(text); err != nil {
		return buf, 0, err
	}
	return append(buf, text...), ForServer, nil
}

// put appends a moment, unless it is out of the type's range.
func (e *temporal) put(buf []byte, m *moment) (out []byte, outcome Outcome, ok bool) {
	seconds := m.wall()
	switch e.t.OID {
	case pgtype.TimestamptzOID:
		if m.zoned {
			seconds -= int64(m.offset)
		} else {
			seconds -= offsetOfWall(e.zone, seconds)
		}
	case pgtype.TimestampOID:
		if m.zoned {
			seconds -= int64(m.offset)
			seconds += offsetAt(e.zone, seconds+int64(m.micros/microsPerSecond))
		}
	case pgtype.DateOID:
		days := m.days - postgresEpoch
		return binary.BigEndian.AppendUint32(buf, uint32(days)), Binary, days >= firstDay && days < endOfDates
	case pgtype.TimeOID:
		return binary.BigEndian.AppendUint64(buf, uint64(m.sinceMidnight())), Binary, true
	default:
		return appendZonedClock(buf, m), ForServer, true
	}
	seconds -= postgresEpoch * secondsPerDay
	micros := seconds*microsPerSecond + int64(m.micros)
	ok = seconds >= firstDay*secondsPerDay && seconds < endOfTimestamps*secondsPerDay && micros < endOfTimestamps*microsPerDay
	return binary.BigEndian.AppendUint64(buf, uint64(micros)), Binary, ok
}

// appendZonedClock spells a time with time zone. Without an offset, it takes the session's.
func appendZonedClock(buf []byte, m *moment) []byte {
	buf = appendClock(buf, m.sinceMidnight())
	if !m.zoned {
		return buf
	}
	if m.offset >= 0 {
		buf = append(buf, '+')
	}
	return appendClock(buf, int64(m.offset)*microsPerSecond)
}
