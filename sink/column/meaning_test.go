package column

import (
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

func TestADatabaseOutsideUTCNeedsTimezone(t *testing.T) {
	s := newServer(t, "CREATE TYPE visit AS (at timestamptz)")
	const ask = "!the database's is Asia/Tokyo; set timezone"
	instant := timed(record.Timestamp, 1709600400, record.Seconds)
	examples := []example{
		{"timestamptz", text("2024-03-01 10:00:00"), ask},
		{"timestamptz", text("2024-03-01"), ask},
		{"timestamptz", text("March 1, 2024 10:00"), ask},
		{"timestamptz FORMAT DD.MM.YYYY", text("1.3.2024"), ask},
		{"timestamptz", timed(record.LocalTimestamp, 0, record.Seconds), ask},
		{"timetz", text("10:00"), ask},
		{"timestamp", text("2024-03-01T10:00:00Z"), ask},
		{"timestamp", text("Fri, 01 Mar 2024 10:00:00 GMT"), ask},
		{"timestamp", instant, ask},
		{"date", instant, ask},
		{"time", instant, ask},
		{"date FORMAT epoch_s", whole(0), ask},
		{"timestamptz[]", nested(`["2024-03-01 10:00"]`), ask},
		{"tstzrange", text("[2024-03-01,)"), ask},
		{"visit", nested(`{"at":"2024-03-01 10:00"}`), ask},
	}
	rules := utc
	rules.Database.Zone, rules.NullOnTypeError = "Asia/Tokyo", true
	s.expect(t, rules, examples)
	s.expect(t, rules, []example{
		{"timestamptz", text("2024-03-01T10:00:00Z"), "2024-03-01 10:00:00+00"},
		{"timestamptz", instant, "2024-03-05 01:00:00+00"},
		{"timestamp", text("2024-03-01 10:00:00"), "2024-03-01 10:00:00"},
		{"date", text("2024-03-01"), "2024-03-01"},
		{"date", text("2024-03-01T23:00:00Z"), "~2024-03-01"}, // as written, whatever the zone
		{"timetz", text("10:00+02"), "10:00:00+02"},
	})

	given, alias := rules, rules
	given.ZoneGiven, alias.Database.Zone = true, "Etc/UTC"
	for _, e := range examples {
		sqlType, format, _ := strings.Cut(e.column, " FORMAT ")
		for _, settled := range []record.Rules{given, alias} {
			if r := s.load(t, sqlType, settled, format, []record.Value{e.value})[0]; r.stored == refused || r.stored == "NULL" {
				t.Errorf("%s into %s with %+v: %v", e.value.AppendText(nil), e.column, settled, r.err)
			}
		}
	}
}

func TestATimeThatNeverWasOrHasTwoReadingsIsRejected(t *testing.T) {
	s := newServer(t)
	const relative, skipped, repeated, several = "!when it is loaded", "!clocks skipped", "!that time twice", "!several meanings; set timezone"
	s.expect(t, in(t, "America/New_York"), []example{
		{"timestamptz", text("now"), relative},
		{"date", text("Today"), relative},
		{"timestamp", text("tomorrow 10:00"), relative},
		{"time", text("now"), relative},
		{"daterange", text("[yesterday,)"), relative},
		{"timestamptz", text("2024-03-10 02:30:00"), skipped},
		{"timestamptz", text("Mar 10 2024 2:30 AM"), skipped},
		{"timestamptz", text("2024-03-31 02:30 Europe/Paris"), skipped},
		{"timestamptz FORMAT YYYYMMDDHH24MI", text("202403100230"), skipped},
		{"timestamptz", timed(record.LocalTimestamp, 1710037800, record.Seconds), skipped},
		{"timestamptz", text("2024-11-03 01:30:00"), repeated},
		{"timestamptz[]", text("{2024-11-03 01:00}"), repeated},
		{"timestamptz", text("2024-11-03 01:30:00 EDT"), "2024-11-03 01:30:00-04"},
		{"timestamptz", text("2024-11-03 01:30:00 EST"), "2024-11-03 01:30:00-05"},
		{"timestamptz", text("2024-11-03 02:00:00"), "2024-11-03 02:00:00-05"},
		{"timestamptz", text("2024-03-10 03:00:00"), "2024-03-10 03:00:00-04"},
		{"timetz", text("10:00"), "!no date to choose one by"},
		{"date", text("04-Mar-24"), "!set date_order"},
		{"timestamptz", text("2024-03-01 10:00 IST"), several},
		{"timestamptz", text("Fri Mar 01 18:00:05 CST 2024"), several},
		{"timestamptz", text("2024-03-01 10:00 GMT+2"), "!which way GMT+n"},
	})
	s.expect(t, in(t, "Asia/Shanghai"), []example{
		{"timestamptz", text("Fri Mar 01 18:00:05 CST 2024"), "2024-03-01 18:00:05+08"},
		{"timetz", text("10:00"), "10:00:00+08"},
	})
	s.expect(t, in(t, "America/Chicago"), []example{{"timestamptz", text("2024-07-01 10:00 cst"), "2024-07-01 11:00:00-05"}})
	s.expect(t, in(t, "America/Sao_Paulo"), []example{{"timestamptz", text("2018-11-04"), "2018-11-04 01:00:00-02"}})
}

func TestDatesInWordsAreStoredAsTheServerStoresThem(t *testing.T) {
	s, rules := newServer(t), in(t, "Europe/Berlin")
	rules.DateOrder = record.DayFirst
	dated := []string{
		"January 8, 1999", "1999-Jan-08", "Jan-08-1999", "08-Jan-1999", "08-Jan-99", "8 sept. 1999", "08Jan1999", "8/1/99", "January 8, 99 BC",
		"Fri, 08 Jan 1999 04:05:06 -0800", "Fri Jan  8 04:05:06 1999", "Fri Jan 08 04:05:06 PST 1999", "Friday, 08-Jan-99 04:05:06 GMT",
		"Jan 8 1999 4:05PM", "January 8, 1999 at 12:05 am", "1999-01-08 04:05:06 -8:00", "1999-01-08 04:05:06+5", "1999-01-08 04:05+530",
		"1883-01-08 04:05:06+00:53:28", "19990108T040506Z", "19990108 040506.789", "19990108T0405-08", "1999-008", "1999-01-08t04:05:06z",
		"1999-07-08 04:05:06 America/New_York", "1999-01-08 04:05 America/Port-au-Prince", "1999-01-08 04:05:06 Etc/GMT+2", "04:05 1999-01-08",
		"0044-03-15 12:00:00+00 BC", "12345-01-08", "1999-01-08 +02", "1999-01-08 04:05:06.1234567890123456789", "epoch",
		"08/Jan/1999:04:05:06 -0700", "1999-01-08_04:05:06", "8 1 1999",
	}
	for name := range abbreviations {
		dated = append(dated, "2024-01-08 04:05 "+name)
	}
	clocks := []string{"T040506", "T0405", "T04:05:06", "04:05:06.789-8", "040506-08", "04:05:06 PST", "2003-04-12 04:05:06 America/New_York", "allballs"}
	for sqlType, spellings := range map[string][]string{"timestamptz": dated, "date": dated, "time": clocks, "timetz": clocks[3:]} {
		values := make([]record.Value, len(spellings))
		for i, spelling := range spellings {
			values[i] = text(spelling)
		}
		results := s.load(t, sqlType, rules, "", values)
		for i, want := range s.input(t, sqlType, spellings) {
			if got := results[i]; got.err != nil || got.stored != want && want != refused {
				t.Errorf("%s: %q is stored as %q (%v), want %q", sqlType, spellings[i], got.stored, got.err, want)
			}
		}
	}
}

func TestWhatATypeRoundsOrCutsIsCounted(t *testing.T) {
	newServer(t, "CREATE TYPE price AS (amount numeric(4,1))").expect(t, utc, []example{
		{"numeric(6,2)", number("0.004"), "~0.00"},
		{"numeric(6,2)", number("4e-3"), "~0.00"},
		{"numeric(6,2)", scaled("\x7a\xb7", 4), "~3.14"},
		{"numeric(6,2)", number("1.500"), "1.50"},
		{"numeric(6,2)", number("1.500e0"), "1.50"},
		{"numeric(6,2)", number("0e-9"), "0.00"},
		{"money", number("0.005"), "~$0.01"},
		{"real", number("16777217"), "~1.6777216e+07"},
		{"real", number("3.14159265358979"), "~3.1415927"},
		{"real", number("3.1415927"), "3.1415927"},
		{"real", double(float64(float32(0.1))), "0.1"},
		{"float8", whole(1<<53 + 1), "~9.007199254740992e+15"},
		{"float8", number("0.30000000000000004"), "0.30000000000000004"},
		{"float8", number("1.5000000000000000000"), "1.5"},
		{"date", text("2024-03-01 10:00:00"), "~2024-03-01"},
		{"date", text("March 1, 2024 10:00"), "~2024-03-01"},
		{"date", text("2024-03-01T00:00:00"), "2024-03-01"},
		{"time", text("2024-03-01 10:00:00"), "~10:00:00"},
		{"time", text("10:00+02"), "~10:00:00"},
		{"time(0)", text("10:00:00.4"), "~10:00:00"},
		{"timetz(1)", text("10:00:00.44+02"), "~10:00:00.4+02"},
		{"timestamp(3)", text("2024-03-01T10:00:00.1234"), "~2024-03-01 10:00:00.123"},
		{"timestamp(3)", text("2024-03-01T10:00:00.123000000"), "2024-03-01 10:00:00.123"},
		{"timestamptz", text("2024-03-01T10:00:00.123456001Z"), "~2024-03-01 10:00:00.123456+00"},
		{"timestamptz", timed(record.Timestamp, 1, record.Nanos), "~1970-01-01 00:00:00+00"},
		{"interval", text("00:00:01.0000001"), "~00:00:01"},
		{"interval", text("1.25 hours"), "01:15:00"},
		{"interval(0)", text("PT1.4S"), "~00:00:01"},
		{"interval(0)", text("1400 ms"), "~00:00:01"},
		{"interval(0)", text("1.5 min 2000 ms"), "00:01:32"},
		{"interval(0)", timed(record.Time, 1400, record.Millis), "~00:00:01"},
		{"interval minute", text("01:02:03"), "~01:02:00"},
		{"interval minute", text("01:02:00"), "01:02:00"},
		{"interval day", text("1 day 24 hours"), "~1 day"},
		{"interval day", text("P1M2D"), "1 mon 2 days"},
		{"interval year", text("14 months"), "~1 year"},
		{"interval year", text("24 months"), "2 years"},
		{"numeric(6,2)[]", nested("[1, 0.004]"), "~{1.00,0.00}"},
		{"price", nested(`{"amount":1.26}`), "~(1.3)"},
		{"daterange", text("[2024-03-01 10:00,)"), "~[2024-03-01,)"},
	})
}

func TestAnInferredColumnKeepsAValuesMeaning(t *testing.T) {
	rules := utc
	rules.Inferred = true
	const widen = "!widen the column"
	newServer(t).expect(t, rules, []example{
		{"bigint", text("007"), widen},
		{"bigint", str("-007"), widen},
		{"bigint", text("+7"), widen},
		{"bigint", text("12e3"), widen},
		{"bigint", text("0x1F"), widen},
		{"bigint", text("1_000"), widen},
		{"bigint", str("1.0"), widen},
		{"numeric", text("00.5"), widen},
		{"numeric(6,2)", number("0.004"), widen},
		{"float8", number("9007199254740993"), widen},
		{"bool", text("NO"), widen},
		{"bool", number("1"), widen},
		{"date", text("2024-03-01 10:00:00"), widen},
		{"date", text("2024-03-01T00:00:00+09:00"), widen},
		{"time", text("10:00+02"), widen},
		{"timestamp", text("2024-03-01T10:00:00+09:00"), widen},
		{"timestamptz", text("1990-05-17"), widen},

		{"bigint", text("0"), "0"},
		{"bigint", str("-7"), "-7"},
		{"bigint", text(" 7.0"), "7"},
		{"bigint", number("1e3"), "1000"},
		{"bigint", text("A"), "!invalid integer format"},
		{"numeric", str("1.50"), "1.50"},
		{"numeric", str("0.5"), "0.5"},
		{"numeric", str("0E-8"), "0.00000000"},
		{"numeric", text("1.5e3"), "1500"},
		{"numeric", text("NaN"), "NaN"},
		{"bool", text("TRUE"), "t"},
		{"date", text("2024-03-01 00:00:00"), "2024-03-01"},
		{"timestamptz", text("2024-03-01T10:00:00.123456789Z"), "~2024-03-01 10:00:00.123457+00"},
	})
}

func TestMoneyIsReadByTheLoadsRulesInAnyCurrency(t *testing.T) {
	s := newServer(t)
	_, single := s.column(t, "money")
	_, many := s.column(t, "money[]")
	for one, want := range map[string]struct {
		coins  int64
		inside string
	}{
		"$1.00": {1250, `{"(12.50)"}`}, "1,00 €": {1250, `{"(12,50)"}`}, "kr. 1,00": {1250, `{"(12,50)"}`},
		"￥1": {13, `{"(13)"}`}, "KD 1.000": {12500, `{"(12.500)"}`},
	} {
		rules := utc
		rules.Database.Money = one
		encode, err := New(single, rules, "")
		must(t, err)
		if form, outcome, err := encode(nil, new(number("12.5"))); Signed(form) != want.coins || outcome&ForServer != 0 {
			t.Errorf("where 1 is %s, 12.5 becomes %q (%v), want %d coins", one, form, err, want.coins)
		}
		if _, _, err := encode(nil, new(text("$12.50"))); (err == nil) != (one == "$1.00") {
			t.Errorf("where 1 is %s, dollars give %v", one, err)
		}
		encode, err = New(many, rules, "")
		must(t, err)
		if form, _, err := encode(nil, new(nested("[-12.5]"))); string(form) != want.inside {
			t.Errorf("where 1 is %s, [-12.5] becomes %q (%v), want %s", one, form, err, want.inside)
		}
	}
	s.expect(t, utc, []example{
		{"money", text("($1,234.50)"), "-$1,234.50"},
		{"money", text("-$5"), "-$5.00"},
		{"money", text("$-5"), "-$5.00"},
		{"money", text("5-"), "-$5.00"},
		{"money", text("--5"), "!invalid money format"},
		{"money", number("92233720368547758.08"), "!out of range"},
		{"money[]", nested("[-92233720368547758.08]"), `{"-$92,233,720,368,547,758.08"}`},
	})
}

func TestTheSessionsSettingsChangeNoValue(t *testing.T) {
	s := newServer(t, "CREATE TYPE stay AS (day date, span interval)")
	rules := utc
	rules.DateOrder = record.DayFirst
	for sqlType, spelling := range map[string]string{
		"timestamptz[]": "{3/4/24 10:00}", "timetz": "10:00", "tstzrange": "[2024-03-04 10:00 EST,)", "stay": `(1.2.03,"-1 day, 23:00:00")`,
	} {
		_, described := s.column(t, sqlType)
		encode, err := New(described, rules, "")
		must(t, err)
		form, _, err := encode(nil, new(text(spelling)))
		must(t, err)
		var stored []string
		for _, settings := range []string{
			"SET timezone = 'UTC'; SET datestyle = 'DMY'; SET intervalstyle = postgres; SET timezone_abbreviations = 'Default'",
			"SET timezone = 'Asia/Tokyo'; SET datestyle = 'YMD'; SET intervalstyle = sql_standard; SET timezone_abbreviations = 'Australia'",
		} {
			s.Exec(settings + "; CREATE TEMP TABLE kept AS SELECT '" + string(form) + "'::" + sqlType + " AS v; RESET ALL")
			stored = append(stored, s.Query("SELECT v::text FROM kept"))
			s.Exec("DROP TABLE kept")
		}
		if stored[0] != stored[1] {
			t.Errorf("%s into %s depends on the settings: %q", spelling, sqlType, stored)
		}
	}
	s.expect(t, utc, []example{
		{"interval", text("-1 2:03:04"), "!give each field its sign"},
		{"interval", text("-1h30m"), "!give each field its sign"},
		{"interval", text("-1 day, 23:00:00"), "-1 days +23:00:00"},
		{"interval", text("-1 days -02:00:00"), "-1 days -02:00:00"},
		{"interval", text("-1-2"), "-1 years -2 mons"},
		{"interval", text("-10.5 hours"), "-10:30:00"},
		{"interval", text("-12:30:00.5"), "-12:30:00.5"},
		{"interval", text("P-1DT2H"), "-1 days +02:00:00"},
	})
}

func TestACompositesKeys(t *testing.T) {
	s := newServer(t, "CREATE TYPE place AS (city text)", "CREATE TYPE person AS (id int, homes place[])")
	_, people := s.column(t, "person[]")
	var reported []string
	encode, err := newReporting(people, utc, "", func(path string) { reported = append(reported, path) })
	must(t, err)
	for range 2 {
		_, _, err = encode(nil, new(nested(`[{"ID":2,"id":1,"age":3,"none":null,"Homes":[{"city":"a","zip":"b"}]}]`)))
		must(t, err)
	}
	if want := []string{"homes.zip", "ID", "age"}; !slices.Equal(reported, want) {
		t.Errorf("reported %q, want %q", reported, want)
	}

	s.expect(t, utc, []example{
		{"person", nested(`{"id":1,"id":2}`), "!reject_on_duplicate=false"},
		{"person", nested(`{"ID":1,"ID":2}`), "!reject_on_duplicate=false"},
		{"person", nested(`{"id":1,"id":1}`), "(1,)"},
	})
	rules := utc
	rules.LastKeyWins, rules.RejectLeftOut, rules.NullOnTypeError = true, true, true
	s.expect(t, rules, []example{
		{"person", nested(`{"id":1,"id":2}`), "(2,)"},
		{"person", nested(`{"ID":1,"ID":2,"age":null}`), "(2,)"},
		{"person", nested(`{"homes":[{"city":"a","zip":"b"}]}`), "!type place has no field for the key 'zip'"},
	})
}

func TestARedactedReasonHasTheCauseAndNoValue(t *testing.T) {
	s := newServer(t, "CREATE TYPE card AS (number int)")
	for column, cause := range map[string]string{
		"bool": "invalid boolean format", "int": "invalid integer format", "numeric": "invalid numeric format", "real": "invalid float format",
		"money": "invalid money format", "uuid": "invalid uuid format", "varchar(3)": "too long for type character varying(3)",
		"date": "invalid date format", "date FORMAT YYYY": "FORMAT 'YYYY' leaves", "time FORMAT HH24:MI": "wants ':'", "jsonb": "invalid json format",
		"bytea FORMAT hex": "invalid hex format", "int[]": "write an array as", "card": "(number)", "int4range": "write a range as",
	} {
		sqlType, format, _ := strings.Cut(column, " FORMAT ")
		err := s.load(t, sqlType, utc, format, []record.Value{text("4111 secret")})[0].err
		if got := fault.Redacted(err); !strings.Contains(got, cause) || strings.Contains(got, "secret") || strings.Contains(got, "4111") {
			t.Errorf("%s: %v is redacted as %q, want %q in it", column, err, got, cause)
		}
	}
}
