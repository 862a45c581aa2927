package column

import (
	"math"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func TestDatesAreNeverGuessed(t *testing.T) {
	s := newServer(t)
	const order, unit = "!set date_order='dmy' or date_order='mdy'", "!a number needs a unit"
	s.expect(t, utc, []example{
		{"date", text("03/04/2024"), order},
		{"date", text("13/04/2024"), order},
		{"date", text("3.4.24"), order},
		{"date", text("24-03-04"), order},
		{"date", text("3 4 2024"), order},
		{"date", text("Mon 03/04/2024"), order},
		{"timestamp", text("03-04-2024 10:00"), order},
		{"timestamp", text("3/4/2024 1:05 PM"), order},
		{"timestamptz", text("10:00 +0100 03/04/2024"), order},
		{"timestamptz", text("03/04/2024 10:00 America/Marigot"), order},
		{"timestamp", text("040324 10:00"), "!six digits"},
		{"date", text("04-Mar-24"), order},
		{"date", text("March 4, 2024"), "2024-03-04"},
		{"date", text("2024/3/4"), "2024-03-04"},
		{"date", text("20240304"), "2024-03-04"},
		{"date", text("0044-03-15 BC"), "0044-03-15 BC"},
		{"date", text("epoch"), "1970-01-01"},
		{"date", text("2024-03-04T23:00:00-05:00"), "~2024-03-04"},
		{"timestamp", text("Mar 4 2024 10:00AM"), "2024-03-04 10:00:00"},
		{"timestamptz", text("Mon, 04 Mar 2024 10:00:00 +0100"), "2024-03-04 09:00:00+00"},
		{"timestamptz", text("2024-03-04 10:00 Europe/Paris"), "2024-03-04 09:00:00+00"},
		{"timestamptz", text("2024-03-04 10:00:00 europe/paris"), "2024-03-04 09:00:00+00"},
		{"timestamptz", text("2024-03-04 10:00:00 Japan"), "2024-03-04 01:00:00+00"},
		{"timestamptz", text("2024-03-04 10:00:00 Local"), "!its zone is unknown"},
		{"timestamptz", text("2024-03-04T10:00:00.Z"), "2024-03-04 10:00:00+00"},
		{"timestamptz", text("Mon, 4 Mar 24 10:00 GMT"), "2024-03-04 10:00:00+00"},
		{"timestamptz", text("Monday, 04-Mar-24 10:00:00 GMT"), "2024-03-04 10:00:00+00"},
		{"timestamptz", text("Mon, 24 Mar 04 10:00 GMT"), order},
		{"date", text("Mon Mar 04 10:00:00 CST 2024"), "~2024-03-04"},
		{"timestamptz", text("Mon Mar 04 10:00:00 CST 2024"), "!several meanings"},
		{"date", text("2024-02-30"), "!invalid date format '2024-02-30': there is no such date"},
		{"date", text("0000-00-00"), "!no such date"},
		{"date", text(""), "!the value is empty"},
		{"date", text("N/A"), "!invalid date format 'N/A'"},
		{"date", yes, "!invalid date format 'true'"},
		{"date", nested(`{"$date":1}`), "!an object or array"},
		{"timestamp", text("10:00"), "!it has no date"},
		{"timestamp", text("2024-03-04 10:00:00,123"), "!decimal_separator"},
		{"time", text("1:05 PM"), "13:05:00"},
		{"timestamp", text("Mar 4 2024 11:59:60 AM"), "2024-03-04 12:00:00"},
		{"timestamp", text("Mar 4 2024 11:59:60 PM"), "2024-03-05 00:00:00"},
		{"timestamp", text("Mar 4 2024 12:59:60 PM"), "2024-03-04 13:00:00"},
		{"time", text("11:59:60.5 PM"), "!no such time of day"},
		{"time", text("25:00"), "!no such time of day"},
		{"date", number("20240304"), unit},
		{"date", whole(20240304), unit},
		{"date", text("45355"), unit},
		{"date", text("240304"), unit},
		{"date", text("2024.064"), unit},
		{"timestamptz", str("1700000000"), unit},
		{"timestamptz", double(1.7e9), unit},
		{"time", text("103000"), unit},
		{"timetz", whole(1030), unit},
		{"interval", text("5"), unit},
		{"interval", text("PT1H30M"), "01:30:00"},
		{"interval", text("1 day, 2 hours"), "1 day 02:00:00"},
		{"interval", text("1,5 hours"), "!decimal_separator"},
		{"interval", text(" "), "!the value is empty"},
	})
	ordered := utc
	ordered.DateOrder = record.DayFirst
	s.expect(t, ordered, []example{
		{"date", text("03/04/2024"), "2024-04-03"},
		{"date", text("3.4.24"), "2024-04-03"},
		{"date", text("2024-03-04"), "2024-03-04"},
		{"date", text("04/13/2024"), "!no such date or time with date_order='dmy'"},
	})
	ordered.DateOrder = record.MonthFirst
	s.expect(t, ordered, []example{
		{"timestamp", text("3/4/2024 1:05 PM"), "2024-03-04 13:05:00"},
		{"date", text("13/04/2024"), "!no such date or time with date_order='mdy'"},
	})
}

func TestNumbersWithAUnit(t *testing.T) {
	rules := utc
	rules.EpochUnit = record.Seconds
	newServer(t).expect(t, rules, []example{
		{"timestamptz FORMAT epoch_ms", number("1700000000123"), "2023-11-14 22:13:20.123+00"},
		{"timestamptz FORMAT epoch_ms", number("-86400000"), "1969-12-31 00:00:00+00"},
		{"timestamptz FORMAT EPOCH_US", whole(-1), "1969-12-31 23:59:59.999999+00"},
		{"timestamptz FORMAT epoch_ns", text("1700000000123456789"), "~2023-11-14 22:13:20.123457+00"},
		{"timestamptz FORMAT epoch_ms", str("2024-03-04T10:00:00Z"), "2024-03-04 10:00:00+00"},
		{"timestamptz", number("1700000000.25"), "2023-11-14 22:13:20.25+00"},
		{"timestamptz", double(-0.25), "1969-12-31 23:59:59.75+00"},
		{"timestamptz", text(" 1.7E+9 "), "2023-11-14 22:13:20+00"},
		{"timestamptz", number("1700000000123456"), "!in seconds it is out of range"},
		{"timestamptz", whole(math.MinInt64), "!out of range"},
		{"timestamptz", text("1700000000,25"), "!decimal_separator"},
		{"timestamptz", number("1e40"), "!out of range"},
		{"date", text("20240304"), "!a date or a count of seconds"},
		{"timestamptz", whole(20240304), "!a date or a count of seconds"},
		{"date FORMAT epoch_s", text("20240304"), "~1970-08-23"},
		{"time FORMAT epoch_ms", whole(3_600_500), "01:00:00.5"},
		{"time", whole(86400), "24:00:00"},
		{"time", whole(86401), "!out of range"},
		{"time", whole(-1), "!out of range"},
		{"interval", number("90.5"), "00:01:30.5"},
		{"interval FORMAT epoch_ms", whole(-1500), "-00:00:01.5"},
		{"interval", number("1e15"), "!out of range"},
	})
}

func TestZones(t *testing.T) {
	const evening = 1709600400 // 2024-03-05 01:00 in UTC
	instant, local := timed(record.Timestamp, evening, record.Seconds), timed(record.LocalTimestamp, evening, record.Seconds)
	date, clock := timed(record.Date, 19786, record.NoUnit), timed(record.Time, 3600, record.Seconds)
	newServer(t).expect(t, in(t, "America/New_York"), []example{
		{"timestamp", text("2024-03-10 02:30:00"), "2024-03-10 02:30:00"},
		{"timestamp", text("2024-03-05T01:00:00Z"), "2024-03-04 20:00:00"},
		{"timestamptz", instant, "2024-03-04 20:00:00-05"},
		{"timestamp", instant, "2024-03-04 20:00:00"},
		{"date", instant, "~2024-03-04"},
		{"time", instant, "~20:00:00"},
		{"timetz", instant, "~20:00:00-05"},
		{"interval", instant, "!makes it a date or time"},
		{"timestamptz", local, "2024-03-05 01:00:00-05"},
		{"timestamp", local, "2024-03-05 01:00:00"},
		{"date", local, "~2024-03-05"},
		{"time", local, "~01:00:00"},
		{"timestamptz", date, "2024-03-04 00:00:00-05"},
		{"time", date, "!no time of day"},
		{"time", clock, "01:00:00"},
		{"interval", clock, "01:00:00"},
		{"interval", timed(record.Time, 90000, record.Seconds), "25:00:00"},
		{"timestamp", clock, "!no date"},
		{"timestamptz", timed(record.Timestamp, math.MaxInt64, record.Millis), "!out of range"},
	})
}

func TestPatterns(t *testing.T) {
	newServer(t).expect(t, utc, []example{
		{"date FORMAT DD/MM/YYYY", text(" 3/4/2024 "), "2024-04-03"},
		{"date FORMAT YYYYMMDD", whole(20240304), "2024-03-04"},
		{"date FORMAT dd mon yy", text("04 MAR 70"), "1970-03-04"},
		{"date FORMAT DD/MM/YYYY", timed(record.Date, 0, record.NoUnit), "1970-01-01"},
		{"date FORMAT YYYY-DD-MM", text("2024-03-04"), "2024-04-03"},
		{"date FORMAT DD/MM/YYYY", text("3/4/24"), "!FORMAT 'DD/MM/YYYY' wants 'YYYY' at '24'"},
		{"date FORMAT DD/MM/YYYY", text("3/4/2024 10:00"), "!leaves ' 10:00' unread"},
		{"date FORMAT DD/MM/YYYY", text("30/2/2024"), "!no such date"},
		{"date FORMAT DD/MM/YYYY", text(""), "!wants 'DD'"},
		{"date FORMAT YYYYMMDD", text("2024111"), "!wants 'DD'"},
		{"date FORMAT YYYY-DDD", text("2023-366"), "!no such date"},
		{"time FORMAT HH:MI", text("12:30"), "12:30:00"},
		{"time FORMAT HH:MI AM", text("12:30 am"), "00:30:00"},
		{"time FORMAT HH:MI AM", text("13:30 pm"), "!no such date or time"},
		{"time FORMAT HH24:MI:SS.MS", text("10:00:12.3"), "10:00:12.3"},
		{"time FORMAT HH24:MI:SS.FF", text("10:00:12.123456789"), "~10:00:12.123457"},
		{"timetz FORMAT HH24MI TZH:TZM", text("1000 -00:30"), "10:00:00-00:30"},
		{"timestamp FORMAT YYYY-MM-DDTHH24:MIOF", text("2024-03-04T10:00+05:30"), "2024-03-04 04:30:00"},
		{"timestamptz FORMAT YYYY-MM-DD HH24:MI OF", text("2024-03-04 10:00 Z"), "2024-03-04 10:00:00+00"},
	})
}
