package column

import (
	"encoding/binary"
	"math"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// temporal encodes date, time, timestamp, and the last two with time zone.
type temporal struct {
	t       *Type
	rules   record.Rules
	what    fault.Public // the type's name in a reason
	step    int32        // the microseconds that the column rounds to
	zones   zones
	counter counter
	ownUnit bool     // the counter has it from the column's FORMAT
	pattern *pattern // or nil

	// needsZone, unless it is nil, refuses each value that needs the load's zone.
	needsZone error

	reader                jsonReader
	structured, respelled []byte
}

func newTemporal(t *Type, rules record.Rules, format string) (Encoder, error) {
	e := &temporal{t: t, rules: rules, what: "timestamp", step: 1, zones: zones{own: rules.Zone}}
	if t.Modifier >= 0 && t.Modifier < 6 {
		e.step = int32(powersOfTen[6-t.Modifier])
	}
	if rules.ZoneInDoubt() {
		e.needsZone = refusef(fault.AmbiguousValue, "type %s needs a time zone for it, and the database's is %s; "+
			"set timezone to the zone that is meant, as in timezone='%[2]s' or timezone='UTC'", fault.Public(t.Name), fault.Public(rules.Database.Zone))
	}
	if e.isClock() {
		e.what = "time"
	} else if t.OID == pgtype.DateOID {
		e.what = "date"
	}
	if e.counter, e.ownUnit = newCounter(rules, format); !e.ownUnit && format != "" {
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
			out, outcome, err := e.put(buf, &m)
			if err != nil {
				err = e.refuse(v.AppendText(nil), err)
			}
			return out, outcome, err
		}
		return general(buf, v)
	}, nil
}

func (e *temporal) isClock() bool { return e.t.OID == pgtype.TimeOID || e.t.OID == pgtype.TimetzOID }

// typed reads a value that is a date, a time or a whole count, if the column can take it.
func (e *temporal) typed(v *record.Value, m *moment) bool {
	switch v.Kind {
	case record.Date:
		*m = moment{days: v.Int, dateOnly: true}
		return !e.isClock() && v.Int > -maxDays && v.Int < maxDays
	case record.Time:
		return e.isClock() && e.counted(countOf(v.Int, v.Unit), m)
	case record.Timestamp:
		return e.instant(countOf(v.Int, v.Unit), m)
	case record.LocalTimestamp:
		c := countOf(v.Int, v.Unit)
		*m = momentAt(c)
		return c.inRange()
	case record.Int:
		return e.isCount(v.Int) && e.counted(countOf(v.Int, e.counter.unit), m)
	case record.Number, record.Text, record.String:
		n, ok := plainInteger(v.Bytes)
		return ok && e.isCount(n) && e.counted(countOf(n, e.counter.unit), m)
	default:
		return false
	}
}

// isCount reports whether a whole number can only be a count of the unit.
// Under epoch_unit, which is for all columns, 20240304 may also be a date, and 19783 a count of days.
func (e *temporal) isCount(n int64) bool {
	if e.mayBeDays(n) {
		return false
	}
	if n < 1900_01_01 || n > 2100_12_31 || e.ownUnit || e.isClock() {
		return e.counter.unit != record.NoUnit
	}
	_, isDate := civilDays(int(n/1e4), int(n/100%100), int(n%100))
	return e.counter.unit != record.NoUnit && !isDate
}

// mayBeDays is true for a date column, of a count that would not get past the first day of 1970.
func (e *temporal) mayBeDays(n int64) bool {
	const daysToYear10000 = 2932897
	if e.t.OID != pgtype.DateOID || e.ownUnit || n == 0 || n <= -daysToYear10000 || n >= daysToYear10000 {
		return false
	}
	seconds := countOf(n, e.counter.unit).seconds
	return seconds > -secondsPerDay && seconds < secondsPerDay
}

// counted reads a count as the time since midnight for a time column, and since 1970 for the others.
func (e *temporal) counted(c count, m *moment) bool {
	if !e.isClock() {
		return e.instant(c, m)
	}
	*m = moment{seconds: int32(c.seconds), micros: c.micros, rounded: c.rounded}
	return c.seconds >= 0 && c.seconds <= secondsPerDay && m.sinceMidnight() <= microsPerDay
}

func (e *temporal) instant(c count, m *moment) bool {
	if !c.inRange() {
		return false
	}
	*m = momentAt(c)
	m.zoned = true
	if e.t.OID == pgtype.DateOID || e.isClock() {
		*m = m.in(e.zones.own)
	}
	return true
}

func (e *temporal) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	if kind == record.Nested {
		return e.encodeStruct(buf, text)
	}
	takesISO := e.pattern == nil && !e.isClock()
	if is, negative := infinite(trimSpace(text)); is && takesISO {
		return e.appendInfinity(buf, negative), Binary, nil
	}
	var m moment
	if !takesISO || !isFreeText(kind) || !e.scanSignedYear(text, &m) {
		m = moment{}
		if err := e.read(trimSpace(text), kind, &m); err != nil {
			return buf, 0, err
		}
	}
	return e.putOrRefuse(buf, text, &m)
}

func (e *temporal) putOrRefuse(buf, text []byte, m *moment) ([]byte, Outcome, error) {
	out, outcome, err := e.put(buf, m)
	if err != nil {
		err = e.refuse(text, err)
	}
	return out, outcome, err
}

// read sets m to what text says.
func (e *temporal) read(text []byte, kind record.Kind, m *moment) error {
	switch kind {
	case record.Date, record.Time, record.Timestamp, record.LocalTimestamp:
		return e.refuseTyped(text, kind)
	case record.Bool, record.Bits:
		return wrongKind(e.what, text, kind)
	default:
	}
	if e.pattern != nil {
		return e.pattern.read(e.what, text, m)
	}
	if c, isNumber := e.counter.scan(text, kind); isNumber {
		return e.readNumber(c, text, kind, m)
	}
	if err := e.counter.checkSeparator(e.what, text, kind); err != nil {
		return err
	}
	if len(text) == 0 {
		return invalid(e.what, text, "")
	}
	if refusal := e.readWords(text, m); refusal != "" {
		return invalid(e.what, text, refusal)
	}
	return nil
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
		if e.mayBeDays(e.counter.whole()) { // pandas writes 19783.0
			return invalid(e.what, text, "in "+unitNames[e.counter.unit]+" it is at the start of 1970, so it may count days; "+
				"give the column FORMAT 'epoch_days', or a FORMAT such as 'epoch_ms' if it does not")
		}
		if n, whole := plainInteger(text); whole && !e.isCount(n) {
			return invalid(e.what, text, "it may be a date or a count of "+unitNames[e.counter.unit]+"; give the column a FORMAT such as 'YYYYMMDD' or 'epoch_s'")
		}
		if !e.counted(c, m) {
			return invalid(e.what, text, "in "+unitNames[e.counter.unit]+" it is out of range; check the unit")
		}
		return nil
	}
	const basicISO = len("20240304")
	if _, digits := leadingNumber(text, basicISO); digits == basicISO && len(text) == basicISO && isFreeText(kind) && !e.isClock() && e.readWords(text, m) == "" {
		return nil
	}
	return needsUnit(e.what, text)
}

func (e *temporal) appendInfinity(buf []byte, negative bool) []byte {
	n := int64(math.MaxInt64)
	if negative {
		n = math.MinInt64
	}
	if e.t.OID == pgtype.DateOID {
		return binary.BigEndian.AppendUint32(buf, uint32(n>>32))
	}
	return binary.BigEndian.AppendUint64(buf, uint64(n))
}
