package json_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

const firstID = "\x00\x00\x00\x00\x01"

// withSchema returns a decoder whose registry has that JSON Schema as its first.
func withSchema(t *testing.T, schema string, params ps, names string) (*formattest.Bound, *srfake.Registry) {
	server := srfake.New()
	t.Cleanup(server.Close)
	server.SeedSchema("money", 1, 2, sr.Schema{Type: sr.TypeJSON, Schema: `{"$id":"https://example.com/money.json","$ref":"#/$defs/n","$defs":{"n":{"type":"number"}}}`})
	server.SeedSchema("s", 1, 1, sr.Schema{Type: sr.TypeJSON, Schema: schema, References: []sr.SchemaReference{{Name: "m", Subject: "money", Version: 1}}})
	params["schema_registry_url"] = server.URL()
	return formattest.Bind(t, "KafkaJSONParser", registry.Open, params, formattest.Fields(names)), server
}

func declaredBy(b *formattest.Bound) string {
	var fields []string
	for declared := range b.Decoder.(record.Declarer).Declared() {
		fields = append(fields, strings.TrimSpace(fmt.Sprint(declared.Name, " ", declared.Type)))
	}
	return strings.Join(fields, ", ")
}

func TestTypesOfARegisteredSchema(t *testing.T) {
	property := func(schema string) string {
		return `{"definitions":{"a/b":[{"type":"boolean"}],"loop":{"anyOf":[{"$ref":"#/definitions/loop"},{"$ref":"#/definitions/loop"}]}},"properties":{"v":` + schema + "}}"
	}
	for schema, want := range map[string]string{
		property(`{"type":["string","null"],"format":"date-time"}`):                   "v timestamptz",
		property(`{"oneOf":[{"type":"null"},{"type":"integer"},{"type":"string"}]}`):  "v bigint, v text",
		property(`{"anyOf":[{"type":"integer"},true]}`):                               "v",
		property(`{"allOf":[{"description":"d"},{"type":"string"}],"format":"uuid"}`): "v uuid",
		property(`{"enum":[1,null]}`):                                                 "v numeric",
		property(`{"type":"number","format":"double"}`):                               "v double precision",
		property(`{"type":"string","format":"time"}`):                                 "v",
		property(`{"$ref":"#/definitions/a~1b/0"}`):                                   "v boolean",
		property(`{"$ref":"m"}`):                                                      "v numeric",
		property(`{"$ref":"money.json#/$defs/n"}`):                                    "v numeric",
		property(`{"$ref":"https://example.com/unregistered.json"}`):                  "v",
		property(`{"$ref":"#/definitions/loop"}`):                                     "",

		`{"allOf":[{"properties":{"z":{"type":"object"}}}],"properties":{"v":{"type":"array"},"a":{}}}`:      "z jsonb, v jsonb, a",
		`{"type":"array","items":{"$ref":"#/$defs/r"},"$defs":{"r":{"properties":{"v":{"type":"number"}}}}}`: "v numeric",
	} {
		b, _ := withSchema(t, schema, ps{}, "v")
		b.Expect(t, firstID+`[{"v":1}]`, "number:1")
		if got := declaredBy(b); got != want {
			t.Errorf("%s: got %q, want %q", schema, got, want)
		}
	}
}

func TestARecordKeepsItsSchemaForAReplay(t *testing.T) {
	b, server := withSchema(t, `{"title":"Sale"}`, ps{}, "v")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	if err := b.Begin(t.Context(), []byte(firstID+`[{"v":1}]`)); fault.Of(err) != fault.Transient || b.Next(&b.Row) {
		t.Errorf("an outage gave %v, or a row", err)
	}
	server.ClearInterceptors()
	for message, want := range map[string]string{firstID + `{"v":1}`: "Sale", firstID + `[{"v":1}]`: "Sale", `{"v":1}`: "", "\x00\x00\x00\x00\x09" + `{"v":1}`: ""} {
		if b.Load(t, b.Expect(t, message, "number:1")[0].Alone); string(b.Row.Schema) != want {
			t.Errorf("%q is replayed as %q", message, b.Row.Schema)
		}
	}
	b.ExpectNoAllocation(t, []byte(firstID+`{"v":1}`))
}

func TestConnectsJSONSchemaConverter(t *testing.T) {
	const row = `{"type":"object","title":"s.Value","properties":{
		"price":{"connect.index":2,"oneOf":[{"type":"null"},{"type":"string","title":"org.apache.kafka.connect.data.Decimal","connect.type":"bytes","connect.parameters":{"scale":"2"}}]},
		"day":{"connect.index":1,"type":"integer","title":"io.debezium.time.Date","connect.type":"int32"},
		"blobs":{"connect.index":3,"type":"object","connect.type":"map","additionalProperties":{"type":"string","connect.type":"bytes"}},
		"id":{"connect.index":0,"type":"integer","connect.type":"int16"}}}`
	const value, want = `{"id":1,"day":19783,"price":"BNI=","blobs":{"a":"AQ=="}}`, `number:1 date:2024-03-01 decimal:12.34 nested:{"a":"\\x01"}`
	plain, _ := withSchema(t, row, ps{}, "id day price blobs")
	plain.Expect(t, firstID+value, want)
	events, _ := withSchema(t, `{"type":"object","properties":{"op":{"type":"string","connect.index":1},"after":{"connect.index":0,"oneOf":[{"type":"null"},`+row+"]}}}",
		ps{"envelope": "debezium"}, "id day price blobs")
	events.Expect(t, firstID+`{"op":"c","before":null,"after":`+value+"}", want)
	for _, b := range []*formattest.Bound{plain, events} {
		if got := declaredBy(b); got != "id smallint, day date, price numeric, blobs jsonb" {
			t.Errorf("got %s", got)
		}
	}
}

func TestPrefixesThatNeedNoRegistry(t *testing.T) {
	const id, text = "sixteen bytes...", `{"v":1} {"v":2}`
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	if _, err := w.Write([]byte(text)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	b := bound(t, nil, "v")
	for _, message := range []string{"\x01" + id + text, "\x03\x00" + id + text, "\x03\x05" + id + packed.String()} {
		b.Expect(t, message, "number:1", "number:2")
	}
	b.Expect(t, "\x03\x00"+id+"\x02\x04", "reject: AWS Glue's header")
	b.Expect(t, "\x03\x05"+id+packed.String()[:9], "reject: JSON")
}
