package column

import (
	"math"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
)

// example is one value for one column, whose type may be followed by " FORMAT "
// and a format. Want is what is stored, after "~" if it counts as altered, or
// "!" and a part of the encoder's reason.
type example struct {
	column string
	value  record.Value
	want   string
}

func (s *server) expect(t *testing.T, rules record.Rules, examples []example) {
	t.Helper()
	for _, e := range examples {
		sqlType, format, _ := strings.Cut(e.column, " FORMAT ")
		r := s.load(t, sqlType, rules, format, []record.Value{e.value})[0]
		got := r.stored
		if r.err != nil {
			got = "!" + r.err.Error()
		} else if r.outcome&Altered != 0 {
			got = "~" + got
		}
		reason, wantRefusal := strings.CutPrefix(e.want, "!")
		if got != e.want && (!wantRefusal || r.err == nil || !strings.Contains(got, reason)) {
			t.Errorf("%.60q into %s\n got: %s\nwant: %s", e.value.AppendText(nil), e.column, got, e.want)
		}
	}
}

var yes = record.Value{Kind: record.Bool, Int: 1}

func double(f float64) record.Value { return record.FloatValue(record.Float64, f) }

func TestNumbers(t *testing.T) {
	s := newServer(t)
	s.expect(t, utc, []example{
		{"bool", text(" TRUE "), "t"},
		{"bool", whole(0), "f"},
		{"bool", yes, "t"},
		{"bool", whole(2), "!invalid boolean format '2'"},
		{"int", text("A"), "!invalid integer format 'A'"},
		{"int", text("n/a"), "!NULL string"},
		{"numeric", text("(0.75)"), "!no unit, currency or brackets"},
		{"numeric", str("−1"), "!plain minus sign"},
		{"int", text(""), "!the value is empty"},
		{"int", text(" 42 "), "42"},
		{"int", number("1.0"), "1"},
		{"int", number("1e3"), "1000"},
		{"int", text("1.5E+3"), "1500"},
		{"int", str("4"), "4"},
		{"int", number("1.5"), "!not a whole number"},
		{"int", number("1e-999999"), "!not a whole number"},
		{"int", number("1e999999"), "!out of range for type integer"},
		{"int", double(2.5), "!not a whole number"},
		{"int", double(math.NaN()), "!invalid integer format 'NaN'"},
		{"int", scaled("\x64", 2), "1"},
		{"int", yes, "!invalid integer format 'true'"},
		{"int", nested("[1]"), "!an object or array goes into"},
		{"int", text("1,234"), "!thousands separators"},
		{"bigint", timed(record.Timestamp, 5, record.Millis), "!makes it a date or time"},
		{"bigint", double(1 << 62), "4611686018427387904"},
		{"bigint", double(1 << 63), "!out of range"},
		{"bigint", number("9007199254740993"), "9007199254740993"},
		{"bigint", number("9223372036854775808"), "!the value '9223372036854775808' is out of range for type bigint"},
		{"numeric", number("123456789012345678901"), "123456789012345678901"},
		{"numeric", scaled("\x07\xcf", 2), "19.99"},
		{"numeric", scaled("\xff\x6a", 2), "-1.50"},
		{"numeric", scaled("\x7a\xb7", 4), "3.1415"},
		{"numeric", scaled(strings.Repeat("\x7f", maxDecimalBytes+1), 0), "!more digits than"},
		{"numeric", scaled(strings.Repeat("\xff", 15)+"\x6a", 2), "-1.50"},
		{"numeric", scaled("\x00"+strings.Repeat("\xff", 8), 0), "18446744073709551615"},
		{"numeric", scaled("\x01"+strings.Repeat("\x00", 8), 0), "18446744073709551616"},
		{"numeric", whole(math.MinInt64), "-9223372036854775808"},
		{"numeric", str("B88="), "!Kafka Connect decimal in base64"},
		{"numeric", nested(`{"scale":4,"value":"erc="}`), "!Kafka Connect decimal in base64"},
		{"numeric", text("1,5"), "!set decimal_separator=','"},
		{"numeric", text("1,234.50"), "!thousands separators"},
		{"numeric", text("1\u00a0234,50"), "!thousands separators"},
		{"numeric", text("12%"), "!invalid numeric format '12%'"},
		{"numeric(22,3)", scaled("\x00", 3), "0.000"},
		{"numeric(22,3)", scaled("\xff\x6a", 3), "-0.150"},
		{"numeric(3,2)", text("1.005"), "~1.01"},
		{"numeric(3,2)", double(1.005), "~1.01"},
		{"numeric(3,2)", text("9.995"), "!out of range for type numeric(3,2)"},
		{"float8", text("1,5"), "!set decimal_separator=','"},
		{"float8", record.FloatValue(record.Float32, float64(float32(1.1))), "1.1"},
		{"float8", text("0." + strings.Repeat("3", maxFloatDigits)), "~0.3333333333333333"},
		{"float4", double(1e39), "!out of range for type real"},
		{"money", text("$1,234.50"), "$1,234.50"},
		{"money", text("1,234,567"), "$1,234,567.00"},
		{"money", number("-1.5e3"), "-$1,500.00"},
		{"money", number("0.005"), "~$0.01"},
		{"money", number("1e30"), "!out of range"},
		{"money", text("1,5"), "!set decimal_separator=','"},
		{"money", text("1.234,50"), "!thousands separators"},
		{"money", text(""), "!the value is empty"},
	})
	comma := utc
	comma.DecimalComma = true
	s.expect(t, comma, []example{
		{"numeric", text("1,5"), "1.5"},
		{"numeric", str(" -1,5E+3"), "-1500"},
		{"numeric", number("1.234"), "1.234"},
		{"numeric", text("1.234"), "!a point is ambiguous"},
		{"numeric", text("1.234,5"), "!thousands separators"},
		{"numeric", text("1_000.5"), "!invalid numeric format"},
		{"int", text("2,0"), "2"},
		{"int", text("1.000"), "!a point is ambiguous"},
		{"float8", text("1,5"), "1.5"},
		{"float8", double(1.5), "1.5"},
		{"money", text("1,5"), "$1.50"},
		{"money", text("$1,5"), "$1.50"},
		{"money", text("1.234"), "!a point is ambiguous"},
		{"interval", text("1,5 hours"), "01:30:00"},
		{"interval FORMAT epoch_s", text("1,5"), "00:00:01.5"},
		{"interval FORMAT epoch_s", text("1.500"), "!a point is ambiguous"},
		{"timestamp FORMAT epoch_s", text("1.500"), "!a point is ambiguous"},
		{"time", text("10:00:00,25"), "10:00:00.25"},
		{"numeric[]", text(`{"1,5",2}`), "{1.5,2}"},
		{"numeric[]", nested(`[1.5,"2,5"]`), "{1.5,2.5}"},
	})
}

func TestSpellingsThatVersionsDisputeGoToTheServer(t *testing.T) {
	for _, oid := range []uint32{pgtype.Int4OID, pgtype.NumericOID, pgtype.Float8OID} {
		encode, err := New(&Type{OID: oid, Modifier: -1}, utc, "")
		must(t, err)
		for _, spelling := range []string{"0x1F", "-0o17", "0b101", "1_000"} {
			v := text(spelling)
			if form, outcome, err := encode(nil, &v); string(form) != spelling || outcome != ForServer || err != nil {
				t.Errorf("%s into type %d gives %q, %d, %v", spelling, oid, form, outcome, err)
			}
		}
	}
}

func TestTextAndBytes(t *testing.T) {
	s := newServer(t, "CREATE TYPE mood AS ENUM ('ok')")
	s.expect(t, utc, []example{
		{"text", str("a\x00b"), `!the value 'a\x00b' holds a NUL character`},
		{"text", str("a long text that ends in NUL\x00"), "!on_nul='strip'"},
		{"text", str("caf\xe9"), `!invalid UTF-8 at byte 4 of 'caf\xe9'`},
		{"text", raw("eight ch\xe9 and then some more"), "!Iconverter"},
		{"text", nested(`{"a": [1]}`), `{"a": [1]}`},
		{"text", number("1.50"), "1.50"},
		{"text", yes, "true"},
		{"text", timed(record.Timestamp, 1, record.Millis), "1970-01-01T00:00:00.001Z"},
		{"varchar(9)", text("twelve chars"), "!the 12-character value is too long for type character varying(9)"},
		{"varchar(9)", text(strings.Repeat("é", 500)), "!'" + strings.Repeat("é", shownLength) + "'...;"},
		{"varchar(2)", text("é€   "), "é€"},
		{"name", text(strings.Repeat("n", 64)), "!the 64-byte value is too long for type name"},
		{`"char"`, text("ab"), "!too long"},
		{"mood", str("ok"), "ok"},
		{"mood", str("odd"), refused},
		{"mood", str("o\x00k"), "!NUL"},
		{"inet", str("10.0.0.1"), "10.0.0.1"},
		{"int2vector", text("1 2"), "1 2"},
		{"xml", nested(`{"a":1}`), `{"a":1}`},
		{"uuid", str("nope"), "!invalid uuid format 'nope'"},
		{"uuid", raw("sixteen letters!"), "!invalid uuid format"},
		{"bytea", raw("\\x\x00\xff"), `\x5c7800ff`},
		{"bytea", str(`\x00ff`), `\x00ff`},
		{"bytea", whole(12), `\x3132`},
		{"bytea", text("\xff"), "!give the column a FORMAT"},
		{"bytea", nested("[1]"), "!an object or array goes into"},
		{"bytea FORMAT hex", text("0x00fF"), `\x00ff`},
		{"bytea FORMAT HEX", raw("abc"), `\x0abc`},
		{"bytea FORMAT hex", text("0g"), "!invalid hex format '0g'"},
		{"bytea FORMAT octal", text("141000377"), `\x6100ff`},
		{"bytea FORMAT octal", text("400"), "!invalid octal format"},
		{"bytea FORMAT octal", text("14"), "!three digits"},
		{"bytea FORMAT bitstream", text("1001100001"), `\x0261`},
		{"bytea FORMAT bitstream", text("12"), "!only 0 and 1"},
		{"bytea FORMAT base64", str("/2o="), `\xff6a`},
		{"bytea FORMAT base64", str("_2o"), `\xff6a`},
		{"bytea FORMAT base64", str("a*b"), "!invalid base64 format"},
	})
}

func TestJSON(t *testing.T) {
	deep := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	newServer(t).expect(t, utc, []example{
		{"jsonb", str("a"), `"a"`},
		{"jsonb", str(`{"a":1}`), `"{\"a\":1}"`},
		{"jsonb", text(`{"a":1}`), `{"a": 1}`},
		{"jsonb", raw(`[1]`), `[1]`},
		{"jsonb", whole(7), "7"},
		{"jsonb", yes, "true"},
		{"jsonb", scaled("\x07\xcf", 2), "19.99"},
		{"jsonb", double(math.NaN()), `"NaN"`},
		{"jsonb", timed(record.Date, 1, record.NoUnit), `"1970-01-02"`},
		{"jsonb", text("a"), "!invalid json format 'a'"},
		{"jsonb", text(""), "!invalid json format ''"},
		{"jsonb", text("1 2"), "!more follows"},
		{"jsonb", str("a\x00b"), "!on_nul='strip'"},
		{"jsonb", str("caf\xe9"), "!invalid UTF-8"},
		{"jsonb", nested(`{"a\u0000":1}`), "!on_nul='strip'"},
		{"jsonb", nested(`["\ud83d"]`), "!half of a surrogate pair"},
		{"jsonb", number("1e999999"), "!out of range for type jsonb"},
		{"jsonb", text(deep(record.MaxDepth)), deep(record.MaxDepth)},
		{"jsonb", text(deep(record.MaxDepth + 1)), "!nested more than 200 deep"},
		{"json", nested(`{"a" :"\u0000"}`), `{"a" :"\u0000"}`},
	})
}

func TestRulesThatAlter(t *testing.T) {
	s := newServer(t)
	strip, cut, null := utc, utc, utc
	strip.StripNUL, cut.CutLong, null.NullOnTypeError = true, true, true
	s.expect(t, strip, []example{
		{"text", str("a\x00b"), "~ab"},
		{"text", str("ab"), "ab"},
		{"varchar(2)", str("a\x00b\x00"), "~ab"},
		{"int", text("12\x00"), "~12"},
		{"inet", text("10.0.0.1\x00"), "~10.0.0.1"},
		{"jsonb", str("a\x00b"), `~"ab"`},
		{"jsonb", nested(`["a\u0000\u0000b","\\u0000"]`), `~["ab", "\\u0000"]`},
		{"text[]", nested(`["a\u0000b"]`), "~{ab}"},
		{"bytea", raw("\x00"), `\x00`},
		{"bytea", text("a\x00"), "!invalid bytea format"},
	})
	s.expect(t, cut, []example{
		{"varchar(2)", text("é€😀"), "~é€"},
		{"char(2)", whole(123), "~12"},
		{"varchar(2)", text("ab "), "ab"},
		{"varchar(2)[]", nested(`["abc"]`), "~{ab}"},
		{"name", text(strings.Repeat("é", 32)), "~" + strings.Repeat("é", 31)},
		{"numeric(2)", text("123"), "!out of range"},
	})
	s.expect(t, null, []example{
		{"int", text("A"), "~NULL"},
		{"int2", whole(1 << 15), "~NULL"},
		{"date", text("2024-02-30"), "~NULL"},
		{"int[]", nested(`[1,"A"]`), "~NULL"},
		{"int", text("1"), "1"},
		{"int", text("1\x00"), "!NUL"},
		{"varchar(1)", text("ab"), "!too long"},
		{"varchar(1)[]", text("{ab}"), "!too long"},
		{"text", text("\xe9"), "!invalid UTF-8"},
		{"jsonb", str("\x00"), "!NUL"},
	})
}

func TestAFormatThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	s := newServer(t)
	for column, want := range map[string]string{
		"int FORMAT hex":                        "type integer takes no FORMAT",
		"text[] FORMAT YYYY":                    "type text takes no FORMAT",
		"bytea FORMAT base32":                   "use hex, octal, bitstream or base64",
		"interval FORMAT HH24":                  "use epoch_s",
		"date FORMAT epoch_weeks":               "no pattern is known at 'epoch_weeks'",
		"date FORMAT YYYY-WW":                   "no pattern is known at 'WW'",
		"date FORMAT YYYY-MM-DDth":              "no pattern is known at 'th'",
		"date FORMAT MM-DD":                     "no year",
		"date FORMAT YYYY-DD":                   "no month",
		"date FORMAT YYYY-MM-DDD":               "DDD gives the month",
		`date FORMAT YYYY"x`:                    "not closed",
		"time FORMAT MI:SS":                     "no hour",
		"time FORMAT HH12:MI":                   "HH12 needs AM or PM",
		"time FORMAT HH24 TZM":                  "TZM needs TZH",
		"timestamp FORMAT yyyy-MM-dd HH:mm:ss":  "minutes are MI",
		"timestamp FORMAT YYYY-MM-DD HH24:SSSS": "SS repeats",
	} {
		sqlType, format, _ := strings.Cut(column, " FORMAT ")
		_, described := s.column(t, sqlType)
		if _, err := New(described, utc, format); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", column, err, want)
		}
	}
}
