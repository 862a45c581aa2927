package column

import (
	"bytes"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// untypedTimes reads Debezium's dates, times and intervals that came with no schema.
type untypedTimes struct {
	t     *Type
	rules record.Rules
	// means has the kind and unit of a number. The unit is unknown unless the connector's settings give it.
	means record.Value
	// adaptive is true if the source column's precision chose between milliseconds and microseconds.
	adaptive  bool
	hasFormat bool
	value     record.Value
}

func newUntypedTimes(t *Type, rules record.Rules, format string) *untypedTimes {
	u := &untypedTimes{t: t, rules: rules, hasFormat: format != "", means: record.Value{Kind: record.LocalTimestamp}}
	switch t.OID {
	case pgtype.DateOID:
		u.means.Kind = record.Date
	case pgtype.TimeOID, pgtype.TimetzOID, pgtype.IntervalOID:
		u.means.Kind = record.Time
	}
	switch modes := rules.Debezium; {
	case t.OID == pgtype.IntervalOID:
		u.means.Unit = intervalUnitOf(modes)
	case modes.Times == record.TimesAdaptive, modes.Times == record.TimesAdaptiveMicros && u.means.Kind != record.Time:
		if u.adaptive, u.means.Unit = true, record.Micros; t.Modifier >= 0 && t.Modifier <= 3 {
			u.means.Unit = record.Millis
		}
	default:
		u.means.Unit = fixedUnits[modes.Times]
	}
	return u
}

var fixedUnits = map[record.TimeMode]record.Unit{
	record.TimesAdaptiveMicros: record.Micros, record.TimesMicros: record.Micros, record.TimesConnect: record.Millis, record.TimesNanos: record.Nanos,
}

// intervalUnitOf allows for two sources: PostgreSQL's interval, which is in
// microseconds in every mode, and MySQL's TIME, which follows time.precision.mode.
func intervalUnitOf(modes record.Debezium) record.Unit {
	switch {
	case modes.Intervals == record.IntervalsNumeric:
		return record.Micros
	case modes.Times != record.TimesConnect && modes.Times != record.TimesNanos && modes.Times != "":
		return record.Micros
	case modes.Intervals == record.IntervalsString:
		return fixedUnits[modes.Times]
	default:
		return record.NoUnit
	}
}

func (u *untypedTimes) interpret(v *record.Value) (*record.Value, error) {
	switch {
	case v.Untyped && v.Kind == record.Number:
		return u.number(v)
	case v.Untyped && v.Kind == record.String && !u.hasFormat:
		return u.text(v)
	case v.Kind == record.Timestamp && u.t.OID == pgtype.TimestampOID && u.rules.Debezium.Events:
		return u.instant(v)
	default:
		return v, nil
	}
}

func (u *untypedTimes) number(v *record.Value) (*record.Value, error) {
	n, err := strconv.ParseInt(string(v.Bytes), 10, 64)
	if err != nil {
		return v, nil //nolint:nilerr // it is none of Debezium's, so the usual rules apply
	}
	u.value = u.means
	if u.value.Int = n; u.value.RestoreInfinity() {
		return &u.value, nil
	}
	switch isDate := u.means.Kind == record.Date; {
	case u.hasFormat:
		return v, nil
	case isDate && u.rules.Debezium.Times != "":
		return &u.value, nil
	case isDate:
		return nil, refusef(fault.AmbiguousValue, "the number %s may count days, and %s give the connector's time.precision.mode "+
			"as time_precision_mode, or give the column FORMAT 'epoch_days'", show(v.Bytes), noSchema)
	case u.adaptive && u.fitsOtherUnit(n):
		return nil, refusef(fault.AmbiguousValue, "the number %s may count milliseconds or microseconds, as the source column's precision decides, and %s "+
			"give the column that precision, or FORMAT 'epoch_ms' or 'epoch_us'", show(v.Bytes), noSchema)
	case u.means.Unit != record.NoUnit:
		return &u.value, nil
	case u.rules.EpochUnit != record.NoUnit:
		return v, nil
	case u.t.OID == pgtype.IntervalOID:
		return nil, refusef(fault.AmbiguousValue, "the number %s needs a unit, and %s give the connector's interval.handling.mode "+
			"as interval_handling_mode, or give the column a FORMAT such as 'epoch_us'", show(v.Bytes), noSchema)
	default:
		return nil, refusef(fault.AmbiguousValue, "the number %s needs a unit, and %s give the connector's time.precision.mode "+
			"as time_precision_mode, or give the column a FORMAT such as 'epoch_us'", show(v.Bytes), noSchema)
	}
}

// fitsOtherUnit reports whether a number looks as it would if the source column's precision
// were not the target's, as when MySQL's DATETIME goes into a plain timestamp.
func (u *untypedTimes) fitsOtherUnit(n int64) bool {
	const millisTo2286, millisTo10000 = 1e13, 253402300800000
	switch {
	case u.means.Unit == record.Millis:
		return u.means.Kind != record.Time && (n >= millisTo10000 || n <= -millisTo10000)
	case u.t.Modifier >= 0 || n == 0:
		return false
	case u.means.Kind == record.Time:
		return n <= secondsPerDay*1000
	default:
		return n > -millisTo2286 && n < millisTo2286
	}
}

// text drops the Z that time.precision.mode=isostring puts after values with no zone.
func (u *untypedTimes) text(v *record.Value) (*record.Value, error) {
	local, marked := bytes.CutSuffix(v.Bytes, []byte{'Z'})
	mode := u.rules.Debezium.Times
	switch oid := u.t.OID; {
	case !marked || oid == pgtype.TimetzOID || oid == pgtype.TimestamptzOID:
		return v, nil
	case oid == pgtype.TimestampOID && mode == "" && u.rules.Zone != time.UTC:
		return nil, zoneInDoubt(v)
	case oid == pgtype.TimestampOID && mode != record.TimesISO:
		return v, nil
	default:
		u.value = record.Value{Kind: record.String, Bytes: local}
		return &u.value, nil
	}
}

// instant reads Connect's Timestamp, which time.precision.mode=connect uses for values with no zone.
func (u *untypedTimes) instant(v *record.Value) (*record.Value, error) {
	switch mode := u.rules.Debezium.Times; {
	case mode == record.TimesConnect:
		u.value = record.Value{Kind: record.LocalTimestamp, Unit: v.Unit, Int: v.Int}
		return &u.value, nil
	case mode == "" && u.rules.Zone != time.UTC:
		return nil, zoneInDoubt(v)
	default:
		return v, nil
	}
}

func zoneInDoubt(v *record.Value) error {
	return refusef(fault.AmbiguousValue, "the time %s may be in UTC or in no zone; give the connector's time.precision.mode as time_precision_mode", show(v.AppendText(nil)))
}
