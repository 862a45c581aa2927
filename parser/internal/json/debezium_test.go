package json_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

var changes = ps{"envelope": "debezium"}

func change(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{"table":"t"},"op":%q,"ts_ms":1}`, before, after, op)
}

// typedChange returns an update whose one field, p, has that type and those values.
func typedChange(declared, before, after string) string {
	image := `"type":"struct","fields":[{"field":"p",` + declared + `}]`
	return `{"schema":{"type":"struct","fields":[{"field":"before",` + image + `},{"field":"after",` + image + `}]},` +
		`"payload":` + change("u", `{"p":`+before+`}`, `{"p":`+after+`}`) + `}`
}

func TestChangeEvents(t *testing.T) {
	one, two := `{"id":1}`, `{"id":2}`
	b := bound(t, changes, "id")
	for message, want := range map[string][]string{
		change("r", "null", one) + change("c", "null", two):     {"number:1", "number:2"},
		change("u", "null", two):                                {"number:2"},
		"[" + change("u", one, two) + "]":                       {"supersede number:1", "number:2"},
		change("d", one, "null"):                                {"delete number:1"},
		change("d", "null", "null"):                             {"delete -"},
		`{"source":{},"op":"t"}`:                                {"truncate -"},
		`{"schema":null,"payload":null}`:                        {"delete -"},
		`{"payload":{"op":"c","after":{"id":1}},"schema":null}`: {"number:1"},

		`{"op":"m","source":{},"message":{}}`:                               nil,
		`{"ts_ms":1}{"id":1,"ts_ms":1}`:                                     {"number:1"},
		`{"status":"END","id":"5:7","event_count":1,"data_collections":[]}`: nil,
		`{"source":{},"ddl":"DROP TABLE t"}`:                                nil,

		`{"id":1,"__deleted":"true"}{"id":1,"__deleted":true}`:  {"delete number:1", "delete number:1"},
		`{"id":1,"__deleted":"false"}{"id":1,"__deleted":null}`: {"number:1", "number:1"},
		`{"id":1,"op":"d","source":"web"}`:                      {"number:1"},
		`{"id":1,"__deleted":"maybe"}`:                          {"reject: not true or false"},

		change("x", one, two):       {`reject: has op "x"`},
		change("c", "null", "null"): {`reject: no row under "after"`},
		change("u", `{"x":1}`, two): {"reject: matches no column"},
		change("u", one, `{"x":1}`): {"supersede number:1", "reject: matches no column"},
		change("c", "null", `"{}"`): {"reject: not a JSON object"},
		change("u", one, two) + "}": {"reject: invalid JSON"},
		change("u", one, two)[:40]:  {"reject: cut off"},
	} {
		b.Expect(t, message, want...)
	}
	bound(t, nil, "id").Expect(t, change("c", "null", one), "reject: envelope='debezium'")
	b.ExpectNoAllocation(t, []byte(change("u", one, two)), []byte(`{"id":["a string as long as a placeholder"],"__deleted":"true"}`))
}

func TestUnavailableValuesAreAbsent(t *testing.T) {
	const text, coded = `"__debezium_unavailable_value"`, `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
	b := bound(t, changes, "p")
	for _, value := range []string{
		text, coded, "[ " + text + " ]", "[" + coded + "]", "{" + text + ": " + text + "}",
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		"[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
	} {
		b.Expect(t, change("u", "null", `{"p":`+value+`}`), "-")
		bound(t, nil, "p").Expect(t, `{"p":`+value+`}`, "-")
		bound(t, nil, "op after.p").Expect(t, change("u", "null", `{"p":`+value+`}`), "string:u -")
	}
	b.Expect(t, typedChange(`"type":"bytes"`, "null", coded), "supersede null", "-")
	b.Expect(t, typedChange(`"type":"array","items":{"type":"bytes"}`, "null", "["+coded+"]"), "supersede null", "-")
	b.Expect(t, change("u", "null", `{"p":[`+text+`,"b"]}`), `nested:[`+text+`,"b"]`)
}

func TestDebeziumsTypes(t *testing.T) {
	named := func(base, name string) string { return fmt.Sprintf(`"type":%q,"name":"io.debezium.%s"`, base, name) }
	b := bound(t, changes, "p")
	for _, tt := range [][3]string{
		{cents, `"1234"`, "decimal:-26588.24"},
		{named("int32", "time.Date"), "19786", "date:2024-03-04"},
		{named("int64", "time.MicroTime"), "3600000001", "time:01:00:00.000001"},
		{named("int64", "time.Timestamp"), "-1", "local:1969-12-31T23:59:59.999"},
		{named("int64", "time.NanoTimestamp"), "1", "local:1970-01-01T00:00:00.000000001"},
		{named("int64", "time.MicroTimestamp"), "9223372036825200000", "string:infinity"},
		{named("int64", "time.MicroTimestamp"), "-9223372036854775808", "string:-infinity"},
		{`"type":"array","items":{` + named("int32", "time.Date") + `}`, "[2146033979,-2147472691]", `nested:["infinity","-infinity"]`},
		{named("string", "time.IsoDate"), `"2024-03-04Z"`, "string:2024-03-04"},
		{named("bytes", "data.Bits") + `,"parameters":{"length":"16"}`, `"MTA="`, "bits:0011000000110001"},
		{named("bytes", "data.Bits") + `,"parameters":{"length":"2147483647"}`, `"BQ=="`, "bits:00000101"},
		{`"type":"int64","parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}`, "-1", "number:18446744073709551615"},
		{`"type":"string","name":"io.confluent.connect.jdbc.data.Json"`, `"{}"`, "text:{}"},
		{named("string", "time.ZonedTimestamp"), `"2024-03-04T10:00:00Z"`, "string:2024-03-04T10:00:00Z"},
		{named("string", "data.Json"), `"{\"a\":1}"`, `text:{"a":1}`},
		{`"type":"array","items":{` + named("string", "data.Json") + `}`, `["{}","{"]`, `nested:[{},"{"]`},
	} {
		b.Expect(t, typedChange(tt[0], tt[1], tt[1]), "supersede "+tt[2], tt[2])
	}
	for message, untyped := range map[string]bool{
		typedChange(`"type":"string"`, "1", "1"): false, change("c", "null", `{"p":1}`): true, `{"schema":null,"payload":{"p":1}}`: true,
	} {
		if b.Load(t, []byte(message)); b.Row.Values[0].Untyped != untyped {
			t.Errorf("%s: Untyped is not %v", message, untyped)
		}
	}
}

func TestDebeziumsTypesAreDeclared(t *testing.T) {
	from := func(base, name string, length, scale int) string {
		const key = "__debezium.source.column."
		return fmt.Sprintf(`"type":%q,"parameters":{"%stype":%q,"%[2]slength":"%[4]d","%[2]sscale":"%[5]d"}`, base, key, name, length, scale)
	}
	const microTime, point = `"type":"int64","name":"io.debezium.time.MicroTime"`, `"type":"struct","name":"io.debezium.data.geometry.Point"`
	b := bound(t, changes, "p")
	for _, tt := range [][3]string{
		{"postgresql", microTime, "time"},
		{"mysql", microTime, "interval"},
		{"postgresql", point, "point"},
		{"mariadb", point, "geometry"},
		{"postgresql", `"type":"array","items":{` + day + `}`, "date[]"},
		{"postgresql", `"type":"array","items":{` + composite + `}`, "jsonb"},
		{"postgresql", from("string", "NUMERIC", 131089, 0), "numeric"},
		{"postgresql", from("array", "_NUMERIC", 6, 2), "numeric(6,2)[]"},
		{"postgresql", from("string", "TIMESTAMPTZ", 32, 3), "timestamptz(3)"},
		{"postgresql", from("string", "RATING; DROP TABLE t", 9, 0), "text"},
		{"mysql", from("string", "VARBINARY", 9, 0), "bytea"},
		{"mysql", from("string", "CHAR", 4, 0), "varchar(4)"},
		{"mysql", from("int64", "BIGINT UNSIGNED", 20, 0), "numeric(20,0)"},
		{"postgresql", day + `,"optional":false,"default":1`, "date required 1970-01-02"},
		{"postgresql", day + `,"default":"soon"`, "date"},
	} {
		b.Expect(t, `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"p",`+tt[1]+`}]},`+
			`{"field":"source","type":"struct","name":"io.debezium.connector.`+tt[0]+`.Source"}]},"payload":`+change("c", "null", `{"p":null}`)+`}`, "null")
		field := slices.Collect(b.Decoder.(record.Declarer).Declared())[0]
		got := field.Type.String()
		if field.Required {
			got += " required "
		}
		if got += string(field.Default.AppendText(nil)); got != tt[2] {
			t.Errorf("%s from %s is declared as %s, want %s", tt[1], tt[0], got, tt[2])
		}
	}
}

func TestUnmatchedKeysAreToldOfOnce(t *testing.T) {
	b := bound(t, changes, "id a.b")
	told := b.Unmatched()
	b.Expect(t, `{"ID":1,"a":{"b":2,"c":3},"n":null,"s":"x","s":"y","bad":"\ud800","__deleted":false}{"broken":1,`,
		"number:1 number:2", "reject: cut off")
	b.Expect(t, change("c", "null", `{"s":"z","n":[1]}`), "reject: matches no column")
	if want := []string{"s string:x", "n nested:[1]"}; !slices.Equal(*told, want) {
		t.Errorf("told of %q, want %q", *told, want)
	}
	b.ExpectNoAllocation(t, []byte(`{"id":1,"s":"x","never":null}`))
	for n := range 2000 {
		b.Load(t, fmt.Appendf(nil, `{"id":1,"key%d":1}`, n))
	}
	if len(*told) != 1000 {
		t.Errorf("told of %d keys", len(*told))
	}
}

func FuzzChangeEvents(f *testing.F) {
	f.Add([]byte(typedChange(composite, `{"d":1}`, `{"l":["B88="],"v":{"scale":0,"value":"AQ=="}}`)))
	f.Add([]byte(`[{"p":"__debezium_unavailable_value","__deleted":"true"},` + change("d", `{"p":1,"q":{}}`, "null") + "]"))
	f.Fuzz(func(t *testing.T, message []byte) {
		b := bound(t, changes, "p p.d")
		b.Unmatched()
		if got := b.Decode(t, message); len(got) > 0 && strings.HasPrefix(got[len(got)-1].Shown, "supersede") {
			t.Fatal("an update ends with the row that it supersedes")
		}
	})
}
