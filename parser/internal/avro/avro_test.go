package avro_test

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	hamba "github.com/hamba/avro/v2"

	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser/internal/formattest"
)

type (
	ps     = formattest.Params
	object = map[string]any
)

func bound(t testing.TB, params ps, names string) *formattest.Bound {
	return formattest.Bind(t, "KafkaAvroParser", registry.Open, params, formattest.Fields(names))
}

// recordOf returns a schema from the names and types of its fields, in turn.
func recordOf(name string, fields ...string) string {
	var declared []string
	for i := 0; i < len(fields); i += 2 {
		declared = append(declared, fmt.Sprintf(`{"name":%q,"type":%s}`, fields[i], fields[i+1]))
	}
	return fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, name, strings.Join(declared, ","))
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

// encode has the library write a datum, as another implementation.
func encode(t testing.TB, schema string, value any) string {
	t.Helper()
	parsed, err := hamba.ParseWithCache(schema, "", &hamba.SchemaCache{})
	if err != nil {
		t.Fatal(err)
	}
	data, err := hamba.Config{BlockLength: 2}.Freeze().Marshal(parsed, value)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func unhex(t testing.TB, digits string) string {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(digits, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

var instant = time.Date(2024, 3, 4, 10, 11, 12, 123456000, time.UTC)

func TestTypesAsTheLibraryWritesThem(t *testing.T) {
	tests := []struct {
		declared    string
		value       any
		shown, json string
	}{
		{`"null"`, nil, "null", "null"},
		{`"boolean"`, true, "bool:true", "true"},
		{`"int"`, math.MinInt32, "int:-2147483648", "-2147483648"},
		{`"long"`, int64(math.MinInt64), "int:-9223372036854775808", "-9223372036854775808"},
		{`"float"`, float32(1.1), "float32:1.1", "1.1"},
		{`"double"`, math.Inf(1), "float64:Infinity", `"Infinity"`},
		{`"string"`, "é\"", "string:é\"", `"é\""`},
		{`"bytes"`, []byte{0, 255}, "bytes:\x00\xff", `"\\x00ff"`},
		{`{"type":"fixed","name":"f","size":2}`, [2]byte{'a', 'b'}, "bytes:ab", `"\\x6162"`},
		{`{"type":"enum","name":"e","symbols":["A","B"]}`, "B", "string:B", `"B"`},
		{`["null","string","int"]`, nil, "null", "null"},
		{`["null","string","int"]`, object{"int": 7}, "int:7", "7"},
		{`{"type":"array","items":"int"}`, []int{1, 2, 3}, "nested:[1,2,3]", "[1,2,3]"},
		{`{"type":"array","items":"null"}`, []any{}, "nested:[]", "[]"},
		{`{"type":"map","values":["null","long"]}`, object{"k,": int64(1)}, `nested:{"k,":1}`, `{"k,":1}`},
		{recordOf("empty"), object{}, "nested:{}", "{}"},
		{`{"type":"bytes","logicalType":"decimal","precision":22,"scale":3}`, big.NewRat(-15, 100), "decimal:-0.150", "-0.150"},
		{`{"type":"fixed","name":"d","size":12,"logicalType":"decimal","precision":22,"scale":2}`, big.NewRat(-1999, 100), "decimal:-19.99", "-19.99"},
		{logical("string", "uuid"), "6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b", "string:6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b", ""},
		{`{"type":"fixed","name":"u","size":16,"logicalType":"uuid"}`, [16]byte{0: 0xab, 15: 1}, "string:ab000000-0000-0000-0000-000000000001", ""},
		{logical("int", "date"), instant, "date:2024-03-04", ""},
		{logical("int", "time-millis"), time.Hour + time.Millisecond, "time:01:00:00.001", ""},
		{logical("long", "time-micros"), time.Hour + time.Microsecond, "time:01:00:00.000001", ""},
		{logical("long", "timestamp-millis"), instant, "timestamp:2024-03-04T10:11:12.123Z", ""},
		{logical("long", "timestamp-micros"), instant, "timestamp:2024-03-04T10:11:12.123456Z", ""},
		{logical("long", "timestamp-nanos"), int64(1), "timestamp:1970-01-01T00:00:00.000000001Z", ""},
		{logical("long", "local-timestamp-millis"), int64(1), "local:1970-01-01T00:00:00.001", ""},
		{logical("long", "local-timestamp-micros"), time.Date(2024, 3, 4, 0, 0, 0, 1000, time.Local), "local:2024-03-04T00:00:00.000001", ""},
		{logical("long", "local-timestamp-nanos"), int64(1), "local:1970-01-01T00:00:00.000000001", ""},
		{`{"type":"fixed","name":"d","size":12,"logicalType":"duration"}`,
			hamba.LogicalDuration{Months: 14, Days: 2, Milliseconds: 3050}, "string:P14M2DT3.050S", ""},
		{logical("int", "timestamp-millis"), 5, "int:5", "5"},
		{logical("string", "unheard-of"), "x", "string:x", ""},
	}
	for _, tt := range tests {
		t.Run(tt.shown, func(t *testing.T) {
			schema := recordOf("r", "v", tt.declared, "last", `"int"`)
			message := encode(t, schema, object{"v": tt.value, "last": 9})
			if _, text, _ := strings.Cut(tt.shown, ":"); tt.json == "" {
				tt.json = `"` + text + `"`
			}
			b := bound(t, ps{"external_schema": schema}, "v __raw__")
			b.Expect(t, message, tt.shown+` nested:{"v":`+tt.json+`,"last":9}`)
			b.ExpectNoAllocation(t, []byte(message))

			skipping := bound(t, ps{"external_schema": schema}, "last")
			skipping.Expect(t, message, "int:9")
			for _, b := range []*formattest.Bound{b, skipping} {
				for size := 1; size < len(message); size++ {
					b.Expect(t, message[:size], "reject: cut off")
				}
				b.Expect(t, message+"\x00", "reject: bytes are left over")
			}
		})
	}
}

func TestDataByHand(t *testing.T) {
	nulls := `{"type":"array","items":"null"}`
	for _, tt := range [][3]string{
		{logical("bytes", "big-decimal"), "08 04 07 cf 04", "decimal:19.99"},
		{logical("bytes", "big-decimal"), "06 04 07 cf", "reject: big-decimal"},
		{`{"type":"bytes","logicalType":"decimal","precision":1,"scale":2}`, "02 31", "decimal:0.49"},
		{`{"type":"bytes","logicalType":"decimal","precision":9}`, "02 31", "decimal:49"},
		{`{"type":"bytes","logicalType":"decimal","precision":9}`, "82 80 08" + strings.Repeat("01", 65537), "reject: limit of 65536 bytes"},
		{`{"type":"array","items":"int"}`, "02 02 03 04 04 06 00", "nested:[1,2,3]"},
		{`"boolean"`, "02", `reject: in field "v": a boolean is neither`},
		{`"int"`, "80 80 80 80 10", "reject: too large"},
		{`"long"`, "ff ff ff ff ff ff ff ff ff 02", "reject: too large"},
		{`"string"`, "01", "reject: negative"},
		{`"string"`, "fe ff ff ff ff ff ff ff ff 01", "reject: cut off"},
		{`["null","int"]`, "04", "reject: union branch 2, and the schema has 2"},
		{`{"type":"enum","name":"e","symbols":["A"]}`, "01", "reject: enum symbol -1"},
		{nulls, "06 00", "nested:[null,null,null]"},
		{nulls, "fe ff ff ff ff ff ff ff 7f 00", "reject: more values than the limit"},
		{nulls, "ff ff ff ff ff ff ff ff ff 01 00 00", "reject: more values than the limit"},
		{`"r"`, "00", "reject: limit of 200"},
	} {
		bound(t, ps{"external_schema": recordOf("r", "v", tt[0])}, "v").Expect(t, unhex(t, tt[1]), tt[2])
	}
}

func TestEmptyRecordsCannotAskForEndlessWork(t *testing.T) {
	schema := recordOf("r0")
	for i := 1; i < 60; i++ {
		schema = recordOf(fmt.Sprint("r", i), "a", schema, "b", fmt.Sprintf(`"r%d"`, i-1))
	}
	for _, names := range []string{"a", "c"} {
		bound(t, ps{"external_schema": schema}, names).Expect(t, "x", "reject: more values than the limit")
	}
}

func TestRecursion(t *testing.T) {
	list := ps{"external_schema": recordOf("n", "v", `"int"`, "next", `["null","n"]`)}
	chain := func(length int) string { return strings.Repeat("\x02\x02", length-1) + "\x04\x00" }
	b := bound(t, list, "next next.v next.next.v")
	b.Expect(t, chain(3), `nested:{"v":1,"next":{"v":2,"next":null}} int:1 int:2`)
	b.Expect(t, chain(2), `nested:{"v":2,"next":null} int:2 null`)
	b.Expect(t, chain(201), "reject: limit of 200")
	bound(t, list, "v").Expect(t, chain(200), "int:1")
	bound(t, list, "v").Expect(t, chain(100_000), "reject: limit of 200")
}

var nestedSchema = recordOf("r",
	"Home", recordOf("place", "city", `"string"`), "work", `"place"`,
	"tags", `{"type":"map","values":"place"}`, "l", `{"type":"array","items":"int"}`)

func nestedDatum(t testing.TB) string {
	in := func(city string) object { return object{"city": city} }
	return encode(t, nestedSchema, object{"Home": in("a"), "work": in("b"), "tags": object{"k": in("c")}, "l": []int{1, 2, 3}})
}

func TestFlattening(t *testing.T) {
	for want, params := range map[string]ps{
		"string:a string:b string:c - nested:[1,2,3]":     {},
		"string:a string:b string:c int:3 nested:[1,2,3]": {"flatten_arrays": "true"},
		"string:a string:b - - nested:[1,2,3]":            {"flatten_maps": "false"},
		"- - - - nested:[1,2,3]":                          {"flatten_records": "false"},
	} {
		params["external_schema"], params["key_separator"] = nestedSchema, "_"
		b := bound(t, params, "home_city work_city tags_k_city l_2 l")
		b.Expect(t, nestedDatum(t), want)
		b.ExpectNoAllocation(t, []byte(nestedDatum(t)))
	}
}

func TestWhatADatumMayBe(t *testing.T) {
	events := "[" + recordOf("a", "id", `"int"`) + "," + recordOf("b", "n", `"int"`, "ID", `"string"`) + "," + recordOf("c", "x", `"int"`) + "]"
	b := bound(t, ps{"external_schema": events}, "id")
	b.Expect(t, "\x00\x02", "int:1")
	b.Expect(t, "\x02\x02\x02x", "string:x")
	b.Expect(t, "\x04\x02", `reject: its keys are "x"`)
	b.Expect(t, "")

	b = bound(t, ps{"external_schema": `{"type":"map","values":"int"}`}, "a")
	b.Expect(t, "\x02\x02a\x02\x00", "int:1")
	b.Expect(t, "\x04\x02b\x02\x02c\x02\x00", `reject: its keys are "b", "c"`)

	bound(t, ps{"external_schema": `"string"`}, "a").Expect(t, "\x02x", "reject: __raw__")
	bound(t, ps{"external_schema": `"string"`}, "__raw__").Expect(t, "\x02x", "string:x")
}

func TestSchemasThatRegistriesHold(t *testing.T) {
	const schema = `{"type":"record","name":"my-row","namespace":"db-1.public","aliases":["a-b"],"fields":[
		{"name":"first-name","type":"string","default":null,"order":"ASC"},
		{"name":"hex__61","type":{"type":"enum","name":"e","symbols":["in progress"],"default":"none"}},
		{"name":"a.b","type":["db-1.public.my-row","null"],"default":null}]}`
	bound(t, ps{"external_schema": schema}, "first-name __raw__").
		Expect(t, "\x02x\x00\x02", `string:x nested:{"first-name":"x","hex__61":"in progress","a.b":null}`)
}

var orderSchema = recordOf("order",
	"id", `"long"`, "ts", logical("long", "timestamp-micros"), "customer_id", `"int"`, "sku", `"string"`, "qty", `"int"`,
	"price", `{"type":"bytes","logicalType":"decimal","precision":12,"scale":2}`, "country", `"string"`, "paid", `"boolean"`,
	"session", logical("string", "uuid"), "note", `["null","string"]`)

func orderDatum(t testing.TB) string {
	return encode(t, orderSchema, object{
		"id": int64(1234567), "ts": instant, "customer_id": 48213, "sku": "SKU-004821", "qty": 3, "price": big.NewRat(123456, 100),
		"country": "DE", "paid": true, "session": "6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b", "note": "leave at the door",
	})
}

func BenchmarkOrders(b *testing.B) {
	decoder := bound(b, ps{"schema_registry_url": serve(b, orderSchema).URL()}, formattest.OrderFields)
	message := []byte(prefix(1) + orderDatum(b))
	decoder.Load(b, message)
	for b.Loop() {
		decoder.Load(b, message)
	}
}
