package column

import (
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func debezium(modes record.Debezium) record.Rules {
	rules := utc
	rules.Changes, rules.Debezium = true, modes
	rules.Debezium.Events = true
	return rules
}

func bitString(littleEndian string, length int32) record.Value {
	return record.Value{Kind: record.Bits, Bytes: []byte(littleEndian), Scale: length}
}

func TestBits(t *testing.T) {
	s := newServer(t)
	s.expect(t, utc, []example{
		{"varbit", bitString("10", 16), "0011000000110001"},
		{"varbit", bitString("10", 0), "0011000000110001"},
		{"varbit(20)", bitString("10", 20), "0011000000110001"},
		{"varbit(3)", bitString("\x05", 3), "101"},
		{"varbit", bitString("\x01", 12), "000000000001"},
		{"bit(12)", bitString("\x03\x0a", 12), "101000000011"},
		{"bit(12)", bitString("", 0), "000000000000"},
		{"bit(4)", bitString("\x1f", 0), refused},
		{"bit(1)", yes, "1"},
		{"bit(2)", str("10"), "10"},
		{"bigint", bitString("10", 16), "12337"},
		{"numeric", bitString("\xff\xff\xff\xff\xff\xff\xff\xff", 64), "18446744073709551615"},
		{"numeric", bitString(strings.Repeat("a", 1<<17), 0), "!more digits than"},
		{"text", bitString("\x05", 4), "0101"},
		{"bytea", bitString("10", 16), `\x3130`},
		{"interval FORMAT epoch_s", bitString("\x05", 4), "!invalid interval"},
	})
	s.expect(t, debezium(record.Debezium{Binary: record.BinaryHex}), []example{
		{"bit(12)", untyped(str("Awo=")), "101000000011"},
		{"bit(12)", untyped(str("*")), "!base64"},
	})
}

func TestObjectsIntoHstore(t *testing.T) {
	newServer(t, "CREATE SCHEMA x; CREATE EXTENSION hstore SCHEMA x").expect(t, utc, []example{
		{"x.hstore", nested(`{"a":"1","b":null,"c":2.50}`), `"a"=>"1", "b"=>NULL, "c"=>"2.50"`},
		{"x.hstore", str(`{"a":"b=>c"}`), `"a"=>"b=>c"`},
		{"x.hstore", text(` {"\\":"\"é\u00e9"}`), `"\\"=>"\"éé"`},
		{"x.hstore", nested(`{}`), ``},
		{"x.hstore", text(`{a=>b}`), `"{a"=>"b}"`},
		{"x.hstore", nested(`["a=>b"]`), "!not an array"},
		{"x.hstore", nested(`{"a":"\u0000"}`), "!NUL"},
		{"x.hstore[]", nested(`[{"a":"1"},"{\"b\":\"2\"}"]`), `{"\"a\"=>\"1\"","\"b\"=>\"2\""}`},
	})
}

func TestGeometricStructs(t *testing.T) {
	const line = `"wkb":"AQIAAAACAAAAAAAAAAAA8D8AAAAAAAAAQAAAAAAAAAhAAAAAAAAAEEA=","srid":null`
	const point = `"x":1.5,"y":2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA"`
	newServer(t).expect(t, utc, []example{
		{"point", nested(`{` + point + `,"srid":null}`), "(1.5,2)"},
		{"point", nested(`{` + point + `,"srid":4326}`), refused},
		{"circle", nested(`{"center":{` + point + `},"radius":3.0}`), "<(1.5,2),3>"},
		{"line", nested(`{"a":1.0,"b":-1.0,"c":0.5}`), "{1,-1,0.5}"},
		{"lseg", nested(`{` + line + `,"extensions":{"type":"lseg"}}`), "[(1,2),(3,4)]"},
		{"path", nested(`{` + line + `,"extensions":{"type":"path","closed":"false"}}`), "[(1,2),(3,4)]"},
		{"box", nested(`{` + line + `,"extensions":{"type":"box"}}`), refused},
		{"polygon", nested(`{` + line + `,"extensions":null}`), refused},
	})
}

// The servers of the quick tests lack these extensions, so this checks the text that they would get.
func TestStructsIntoExtensionTypes(t *testing.T) {
	for _, tt := range [][3]string{
		{"geometry(Point,4326)", `{"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA","srid":4326}`, "0101000020e6100000000000000000f83f0000000000000040"},
		{"gis.geography", `{"wkb":"\\x0101000020e6100000ab","srid":4326}`, "0101000020e6100000ab"},
		{"geometry", `{"wkb":"\\x0000000001ab","srid":1}`, "002000000100000001ab"},
		{"geometry", `{"type":"Point","coordinates":[1,2]}`, `{"type":"Point","coordinates":[1,2]}`},
		{"sparsevec(5)", `{"dimensions":5,"vector":[[1,1.5],[3,2.0]]}`, "{1:1.5,3:2.0}/5"},
		{"sparsevec", `{"dimensions":5,"vector":[{"key":1,"value":1.5}]}`, "{1:1.5}/5"},
		{"sparsevec", `{"dimensions":5,"vector":{"2":1}}`, "{2:1}/5"},
		{"sparsevec", `{"dimensions":5,"vector":[]}`, "{}/5"},
	} {
		encode, err := New(&Type{OID: 1 << 20, Modifier: -1, Name: tt[0]}, utc, "")
		must(t, err)
		if got, _, err := encode(nil, new(nested(tt[1]))); string(got) != tt[2] || err != nil {
			t.Errorf("%s into %s is %s, want %s: %v", tt[1], tt[0], got, tt[2], err)
		}
	}
}

func TestJavasDatesAndTimes(t *testing.T) {
	const noon = `"hour":12,"minute":0,"second":1,"nanos":500000000,"precision":6`
	const negative = `{"years":0,"months":0,"days":0,"hours":-1,"minutes":0,"seconds":0,"nanos":-500000000,"precision":6}`
	s := newServer(t)
	s.expect(t, utc, []example{
		{"timestamptz", str("-0043-03-15T00:00:00.000000Z"), "0044-03-15 00:00:00+00 BC"},
		{"timestamp", str("+12000-02-29T00:00:00"), "12000-02-29 00:00:00"},
		{"date", str("-0001-02-29"), "!invalid date"},
		{"date", str("0000-06-01"), "!invalid date"},
		{"date[]", nested(`["+5877611-06-21Z","-5877611-06-22"]`), "{infinity,-infinity}"},
		{"timestamp", str("-292275055-05-16T23:00:00Z"), "-infinity"},
		{"numeric[]", nested(`["POSITIVE_INFINITY","NEGATIVE_INFINITY","NAN"]`), "{Infinity,-Infinity,NaN}"},

		{"date", nested(`{"year":-43,"month":3,"day":15,"specialValue":null}`), "0044-03-15 BC"},
		{"date", nested(`{"year":null,"month":null,"day":null,"specialValue":"NEGATIVE_INFINITY"}`), "-infinity"},
		{"date", nested(`{"year":0,"month":0,"day":0,"specialValue":null}`), "!invalid date"},
		{"date", nested(`{"year":2024,"month":3,"day":15}`), "!an object or array"},
		{"date", nested(`{"year":2024,"specialValue":null}`), "!invalid date"},
		{"time", nested(`{` + noon + `}`), "12:00:01.5"},
		{"time", nested(`{"hour":12,"precision":6}`), "!invalid time"},
		{"timetz", nested(`{` + noon + `,"offsetSeconds":-34200}`), "12:00:01.5-09:30"},
		{"timestamptz[]", nested(`[{"year":2024,"month":1,"day":2,` + noon + `,"offsetSeconds":3600,"zoneId":"Europe/Paris"}]`), `{"2024-01-02 11:00:01.5+00"}`},
		{"interval", nested(`{"years":-1,"months":0,"days":2,"hours":3,"minutes":0,"seconds":0,"nanos":0,"precision":6}`), "-1 years +2 days 03:00:00"},
		{"interval", nested(negative), "-01:00:00.5"},
		{"time", nested(negative), "!out of range"},
	})
	s.expect(t, debezium(record.Debezium{}), []example{{"timestamptz", str("0000-06-01T00:00:00Z"), "0001-06-01 00:00:00+00 BC"}})
}

func TestTheConnectorsModesSettleValues(t *testing.T) {
	s := newServer(t)
	s.expect(t, debezium(record.Debezium{}), []example{
		{"bytea", str("00ff"), "!binary_handling_mode"},
		{"bytea[]", nested(`["00ff"]`), "!binary_handling_mode"},
		{"bytea[]", nested(`["\\x00ff"]`), `{"\\x00ff"}`},
		{"bytea FORMAT hex", str("00ff"), `\x00ff`},
		{"jsonb[]", untyped(nested(`["{\"a\":1}","\"s\""]`)), `{"{\"a\": 1}","\"s\""}`},
		{"jsonb", str(`{"a":1}`), `{"a": 1}`},
		{"jsonb", str(`[sic]`), `"[sic]"`},
		{"jsonb[]", nested(`["{}"]`), `{"\"{}\""}`},
		{"numeric[]", untyped(nested(`[{"scale":3,"value":"Vm0="}]`)), "{22.125}"},
		{"numeric(6,2)", untyped(str("B88=")), "!decimal_handling_mode"},
		{"timestamp", untyped(number("1")), "!time_precision_mode"},
		{"timestamp[] FORMAT epoch_us", untyped(nested("[9223372036854775807,-9223372036854775808]")), "{infinity,-infinity}"},
		{"date FORMAT epoch_days", untyped(number("-2147472691")), "-infinity"},
	})
	s.expect(t, debezium(record.Debezium{Decimals: record.DecimalsPrecise, Times: record.TimesAdaptive, Binary: record.BinaryHex}), []example{
		{"bytea", str("00ff"), `\x00ff`},
		{"bytea", untyped(str("AP8=")), "!does not fit binary_handling_mode='hex'"},
		{"numeric(6,2)", untyped(str("B88=")), "19.99"},
		{"numeric(6,2)", untyped(str(strings.Repeat("B88a", 1<<15))), "!more digits than"},
		{"money", untyped(str("hQ==")), "-$1.23"},
		{"numeric", untyped(str("B88=")), "!has no scale"},
		{"bigint", untyped(str("1234")), "!has no scale"},
		{"float8", untyped(number("5.684341886080802E-14")), "5.684341886080802e-14"},
		{"float4", untyped(number("1.5474251E26")), "1.5474251e+26"},
		{"float4", untyped(number("1.00000001")), "!would round"},
		{"float8", untyped(str("Infinity")), "Infinity"},
		{"date", untyped(number("19786")), "2024-03-04"},
		{"timestamp", untyped(number("1704164645678901")), "2024-01-02 03:04:05.678901"},
		{"timestamp(3)", untyped(number("1704164645678")), "2024-01-02 03:04:05.678"},
		{"timestamp", untyped(number("1704164645678")), "!milliseconds or microseconds"},
		{"timestamp(3)", untyped(number("1704164645678901")), "!milliseconds or microseconds"},
		{"time", untyped(number("3723456")), "!milliseconds or microseconds"},
		{"time(6)", untyped(number("3723456")), "00:00:03.723456"},
		{"interval", untyped(number("1500000")), "00:00:01.5"},
	})
	s.expect(t, debezium(record.Debezium{Times: record.TimesNanos, Binary: record.BinaryBytes}), []example{
		{"bytea", str("text"), `\x74657874`},
		{"bytea", untyped(str("AP8=")), `\x00ff`},
		{"time", untyped(number("1500000000")), "00:00:01.5"},
		{"interval", untyped(number("1500000")), "!interval_handling_mode"},
	})

	paris := debezium(record.Debezium{})
	paris.Zone, paris.ZoneGiven = in(t, "Europe/Paris").Zone, true
	s.expect(t, paris, []example{{"timestamp", untyped(str("2024-01-02T03:04:05Z")), "!time_precision_mode"}})
	s.expect(t, paris, []example{{"timestamp", timed(record.Timestamp, 0, record.Millis), "!time_precision_mode"}})
	paris.Debezium.Times = record.TimesConnect
	s.expect(t, paris, []example{{"timestamp", timed(record.Timestamp, 0, record.Millis), "1970-01-01 00:00:00"}})
	paris.Debezium.Times = record.TimesISO
	s.expect(t, paris, []example{{"timestamp", untyped(str("2024-01-02T03:04:05Z")), "2024-01-02 03:04:05"}})
}

func TestAChangeEventsValueIsNeverRounded(t *testing.T) {
	rules := debezium(record.Debezium{})
	rules.NullOnTypeError = true
	newServer(t).expect(t, rules, []example{
		{"numeric(6,2)", number("1.2345"), "!would round"},
		{"numeric(6,2)", number("1.2300"), "1.23"},
		{"numeric(6,2)[]", nested("[1.235]"), "!would round"},
		{"money", number("1.235"), "!would round"},
		{"real", number("0.123456789012"), "!would round"},
		{"real", double(float64(float32(0.1))), "0.1"},
		{"timestamp(3)", timed(record.LocalTimestamp, 1, record.Micros), "!would round"},
		{"date", timed(record.LocalTimestamp, 1, record.Millis), "!would round"},
		{"interval(0)", timed(record.Time, 1500, record.Millis), "!would round"},
		{"timestamp", timed(record.LocalTimestamp, 100, record.Nanos), "~1970-01-01 00:00:00"},
	})
}

func TestDebeziumsValuesNeedNoAllocation(t *testing.T) {
	s, rules := newServer(t), debezium(record.Debezium{Decimals: record.DecimalsPrecise, Times: record.TimesAdaptive, Binary: record.BinaryHex})
	for sqlType, v := range map[string]record.Value{
		"numeric(6,2)": str("B88="), "numeric": nested(`{"scale":3,"value":"Vm0="}`), "timestamp": number("1704164645678901"), "bytea": str("00ff"),
		"bit(12)": str("Awo="), "date": nested(`{"year":2024,"month":3,"day":15,"specialValue":null}`),
		"point": nested(`{"x":1.5,"y":2.0,"wkb":"AQEAAAAAAAAAAAD4PwAAAAAAAABA"}`),
	} {
		_, described := s.column(t, sqlType)
		encode, err := New(described, rules, "")
		must(t, err)
		buf, v := make([]byte, 0, 100), new(untyped(v))
		if n := testing.AllocsPerRun(10, func() { _, _, err = encode(buf, v) }); n > 0 || err != nil {
			t.Errorf("%s: %v allocations: %v", sqlType, n, err)
		}
	}
}
