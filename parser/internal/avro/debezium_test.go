package avro_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/parser/record"
)

func changeSchema(fields ...string) string {
	return recordOf("Envelope", "before", `["null",`+recordOf("Value", fields...)+`]`, "after", `["null","Value"]`,
		"source", recordOf("Source", "table", `"string"`), "op", `"string"`)
}

// change returns an event of changeSchema, from each image's data or "" for null.
func change(op, before, after string) (datum string) {
	for _, image := range []string{before, after} {
		datum += long(int64(min(1, len(image)))) + image
	}
	return datum + sized("t") + sized(op)
}

func sized(text string) string { return long(int64(len(text))) + text }

func changesOf(schema string) ps { return ps{"envelope": "debezium", "external_schema": schema} }

func TestChangeEvents(t *testing.T) {
	schema := changeSchema("id", `"int"`, "doc", `"bytes"`)
	b := bound(t, changesOf(schema), "id doc")
	one, two := long(1)+sized("a"), long(2)+sized("__debezium_unavailable_value")
	b.Expect(t, change("c", "", one), "int:1 bytes:a")
	b.Expect(t, change("u", one, two), "supersede int:1 bytes:a", "int:2 -")
	b.Expect(t, change("d", one, ""), "delete int:1 bytes:a")
	b.Expect(t, change("t", "", ""), "truncate - -")
	b.Expect(t, change("m", "", ""))
	b.Expect(t, change("u", one, two)+"\x00", "reject: left over")
	b.Expect(t, change("u", long(1<<40)+sized(""), two), `reject: in field "id"`)
	b.ExpectNoAllocation(t, []byte(change("u", one, two)))

	bound(t, ps{"external_schema": schema}, "id").Expect(t, change("c", "", one), "reject: envelope='debezium'")
	bound(t, changesOf(recordOf("Heartbeat", "ts_ms", `"long"`)), "id").Expect(t, long(1))
	unwrapped := bound(t, changesOf(recordOf("Value", "id", `"int"`, "__deleted", `["null","string"]`)), "id")
	unwrapped.Expect(t, long(1)+long(1)+sized("true"), "delete int:1")
	unwrapped.Expect(t, long(1)+long(0), "int:1")
}

func TestConnectsTypes(t *testing.T) {
	named := func(base, name string) string { return fmt.Sprintf(`{"type":%q,"connect.name":%q}`, base, name) }
	for _, tt := range [][3]string{
		{named("int", "io.debezium.time.Date"), long(19786), "date:2024-03-04"},
		{named("long", "io.debezium.time.MicroTimestamp"), long(1), "local:1970-01-01T00:00:00.000001"},
		{named("long", "org.apache.kafka.connect.data.Timestamp"), long(1), "timestamp:1970-01-01T00:00:00.001Z"},
		{named("string", "io.debezium.data.Json"), sized("{}"), "text:{}"},
		{`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`, sized("12"), "decimal:125.94"},
		{recordOf("io.debezium.data.VariableScaleDecimal", "scale", `"int"`, "value", `"bytes"`), long(4) + sized("\x7a\xb7"), "decimal:3.1415"},
		{named("string", "io.confluent.connect.jdbc.data.Json"), sized("{}"), "text:{}"},
		{named("long", "io.debezium.time.MicroTimestamp"), long(math.MaxInt64), "string:infinity"},
		{`{"type":"int","logicalType":"date","connect.name":"org.apache.kafka.connect.data.Date"}`, long(-2147472691), "string:-infinity"},
		{`{"type":"array","items":["null",` + named("int", "io.debezium.time.Date") + `]}`, long(1) + long(1) + long(2146033979) + long(0), `nested:["infinity"]`},
		{logical("long", "timestamp-nanos"), long(math.MaxInt64), "timestamp:2262-04-11T23:47:16.854775807Z"},
		{named("string", "io.debezium.time.IsoTimestamp"), sized("2024-01-02T03:04:05Z"), "string:2024-01-02T03:04:05"},
		{`{"type":"bytes","connect.name":"io.debezium.data.Bits","connect.parameters":{"length":"12"}}`, sized("\x03\x0a"), "bits:101000000011"},
		{`{"type":"long","connect.parameters":{"__debezium.source.column.type":"BIGINT UNSIGNED"}}`, long(-1), "number:18446744073709551615"},
		{recordOf("io.debezium.data.geometry.Geometry", "wkb", `"bytes"`, "srid", `"int"`), sized("\x01") + long(4326), `nested:{"wkb":"\\x01","srid":4326}`},
	} {
		bound(t, changesOf(changeSchema("p", tt[0])), "p").Expect(t, change("c", "", tt[1]), tt[2])
	}
}

func TestConnectsTypesAreDeclared(t *testing.T) {
	const source = `"connect.parameters":{"__debezium.source.column.type":%q,"__debezium.source.column.length":"6","__debezium.source.column.scale":"2"}`
	for declared, want := range map[string]string{
		`{"type":"long","connect.name":"io.debezium.time.MicroDuration"}`:        "interval",
		`{"type":"string","connect.name":"io.debezium.time.ZonedTimestamp"}`:     "timestamptz",
		`{"type":"int","logicalType":"date","connect.name":"shop.Day"}`:          "date",
		`{"type":"enum","name":"E","symbols":["A"],"connect.name":"E"}`:          "text",
		`{"type":"string",` + fmt.Sprintf(source, "NUMERIC") + `}`:               "numeric(6,2)",
		`{"type":"map","values":"string",` + fmt.Sprintf(source, "HSTORE") + `}`: "hstore",
		`{"type":"array","items":["null","int"]}`:                                "integer[]",
		recordOf("io.debezium.data.geometry.Point", "x", `"double"`):             "point",
	} {
		schema := recordOf("Envelope", "after", recordOf("Value", "p", `["null",`+declared+`]`),
			"source", recordOf("io.debezium.connector.postgresql.Source", "table", `"string"`), "op", `"string"`)
		b := bound(t, changesOf(schema), "p")
		b.Expect(t, long(0)+sized("t")+sized("c"), "null")
		if got := slices.Collect(b.Decoder.(record.Declarer).Declared())[1].Type; got.String() != want {
			t.Errorf("%s is declared as %s, want %s", declared, got, want)
		}
	}
}

func TestAFlattenedRowsPlaceholderIsAbsent(t *testing.T) {
	bound(t, ps{"external_schema": recordOf("Value", "id", `"int"`, "doc", `"string"`)}, "id doc").
		Expect(t, long(1)+sized("__debezium_unavailable_value"), "int:1 -")
}

func TestUnmatchedFieldsAreToldOfOnce(t *testing.T) {
	b := bound(t, ps{"external_schema": recordOf("r", "day", `["null",`+logical("int", "date")+`]`, "id", `"int"`)}, "id")
	told := b.Unmatched()
	b.Expect(t, long(0)+long(1), "int:1")
	b.Expect(t, long(1)+long(1)+long(2), "int:2")
	if want := []string{"day date:1970-01-02"}; !slices.Equal(*told, want) {
		t.Errorf("told of %q, want %q", *told, want)
	}
}

func FuzzChangeEvents(f *testing.F) {
	f.Add([]byte(change("u", long(1)+long(0)+"\x01", long(2)+long(1)+sized("a")+long(0)+"\x00")))
	b := bound(f, changesOf(changeSchema("id", `"int"`, "tags", `{"type":"array","items":"string"}`, "ok", `"boolean"`)), "id ok __raw__")
	b.Unmatched()
	f.Fuzz(func(t *testing.T, datum []byte) { b.Decode(t, datum) })
}
