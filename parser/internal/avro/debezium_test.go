package avro_test

import (
	"fmt"
	"slices"
	"testing"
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
	} {
		bound(t, changesOf(changeSchema("p", tt[0])), "p").Expect(t, change("c", "", tt[1]), tt[2])
	}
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
