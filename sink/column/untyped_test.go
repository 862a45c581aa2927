package column

import (
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func untyped(v record.Value) record.Value {
	v.Untyped = true
	return v
}

func TestAChangeEventWithNoSchemaIsNeverMisread(t *testing.T) {
	s, rules := newServer(t), in(t, "America/New_York")
	rules.Changes, rules.Debezium.Events, rules.EpochUnit, rules.NullOnTypeError = true, true, record.Micros, true
	s.expect(t, rules, []example{
		{"numeric", untyped(str("1234")), "!may be a decimal in base64"},
		{"numeric", untyped(str("B88=")), "!schemas.enable=true"},
		{"float8", untyped(str("12e4")), "!base64"},
		{"bigint[]", untyped(nested(`[[null,"1"],[2,"+123"]]`)), "!base64"},
		{"numeric", str("1234"), "1234"},
		{"numeric", untyped(number("1234")), "1234"},
		{"numeric[]", untyped(nested(`["19.99",1234]`)), "{19.99,1234}"},
		{"float8", untyped(str("Infinity")), "Infinity"},
		{"text", untyped(str("1234")), "1234"},
		{"bytea", untyped(str("AP8=")), "!FORMAT 'base64'"},
		{"bytea FORMAT base64", untyped(str("AP8=")), `\x00ff`},
		{"jsonb", untyped(str(`{"a":1}`)), `{"a": 1}`},
		{"date", untyped(number("19786")), "!epoch_days"},
		{"date FORMAT epoch_days", untyped(number("19786")), "2024-03-04"},
	})
	rules.Debezium.Decimals = record.DecimalsString
	s.expect(t, rules, []example{{"numeric", untyped(str("1234")), "1234"}})
}

func TestATimeOutsideADayIsAnInterval(t *testing.T) {
	newServer(t).expect(t, utc, []example{
		{"interval", timed(record.Time, 90_000_500, record.Millis), "25:00:00.5"},
		{"text", timed(record.Time, -90_000_500, record.Millis), "-25:00:00.5"},
		{"time", timed(record.Time, 90_000_500, record.Millis), "!out of range"},
		{"time[]", nested(`["25:00:00.5"]`), "!no such time"},
		{"time[]", nested(`["-01:00:00"]`), "!its spelling is not known"},
	})
}

func TestEpochDays(t *testing.T) {
	newServer(t).expect(t, in(t, "America/New_York"), []example{
		{"date FORMAT epoch_days", whole(-1), "1969-12-31"},
		{"date FORMAT EPOCH_DAYS", text(" 19786 "), "2024-03-04"},
		{"date FORMAT epoch_days", text("2024-03-04"), "2024-03-04"},
		{"date[] FORMAT epoch_days", nested("[0,1]"), "{1970-01-01,1970-01-02}"},
		{"timestamp FORMAT epoch_days", number("1"), "1970-01-02 00:00:00"},
		{"date", text("45355"), "!a spreadsheet's"},
		{"date FORMAT epoch_days", number("1.5"), "!whole number"},
		{"date FORMAT epoch_days", number("1700000000000"), "!check the unit"},
	})
}
