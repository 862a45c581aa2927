package parser_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

func boundKey(t testing.TB, name string, params ps, names string) *formattest.Bound {
	t.Helper()
	p, err := parser.New(params.Call(name), registry.Open)
	if err != nil {
		t.Fatal(err)
	}
	fields := formattest.Fields(names)
	decoder, err := p.BindKey(fields)
	if err != nil {
		t.Fatal(err)
	}
	return &formattest.Bound{Decoder: decoder, Row: record.Row{Values: make([]record.Value, len(fields))}}
}

func TestKeys(t *testing.T) {
	const day = `{"type":"int32","name":"io.debezium.time.Date","field":"d"}`
	as := func(format string) ps { return ps{"key_format": format} }
	changes := ps{"envelope": "debezium"}
	for _, tt := range []struct {
		params            ps
		fields, key, want string
	}{
		{nil, "id", "7", "bytes:7"},
		{nil, "id", "", "bytes:"},
		{nil, "a b", `{"B":2,"a":"x","c":3}`, "string:x number:2"},
		{nil, "id", "\x00\x00\x00\x00\x09{\"id\":7}", "number:7"},
		{nil, "a b", "7", `reject: the single value "7", and 2 columns`},
		{nil, "id", `{"id":7`, "reject: key cannot be read: invalid JSON"},
		{nil, "id", `{"id":7}{"id":8}`, "reject: stray text"},
		{nil, "id", `{"schema":null,"payload":{"id":7}}`, "reject: envelope='connect'"},
		{nil, "__raw__", `{"id"`, `bytes:{"id"`},
		{as("text"), "id", `{"id":7}`, `bytes:{"id":7}`},
		{as("json"), "id", ` "a\n" `, "string:a\n"},
		{as("json"), "id", `null`, "null"},
		{as("json"), "id", `abc`, "reject: invalid JSON"},
		{as("json"), "id", ` `, "reject: invalid JSON"},
		{as("json"), "id", ``, "reject: it is empty"},
		{as("json"), "__raw__", `{"id":7}`, `nested:{"id":7}`},
		{as("json"), "__raw__", `[7]`, `nested:[7]`},
		{changes, "d", `{"schema":{"type":"struct","fields":[` + day + `]},"payload":{"d":1}}`, "date:1970-01-02"},
		{changes, "d", `{"schema":` + day + `,"payload":1}`, "date:1970-01-02"},
		{changes, "schema", `{"schema":"s"}`, "string:s"},
		{as("java_short"), "id", "\xff\xfe", "int:-2"},
		{as("java_int"), "id", "\x00\x00\x01\x00", "int:256"},
		{as("JAVA_LONG"), "id", "\x80\x00\x00\x00\x00\x00\x00\x00", "int:-9223372036854775808"},
		{as("java_float"), "id", "\x3d\xcc\xcc\xcd", "float32:0.1"},
		{as("java_double"), "id", "\xbf\xf8\x00\x00\x00\x00\x00\x00", "float64:-1.5"},
		{as("java_long"), "id", "12", "reject: has 2 bytes, and key_format='java_long' takes 8"},
	} {
		boundKey(t, "KafkaJSONParser", tt.params, tt.fields).Expect(t, tt.key, tt.want)
	}
	if got := boundKey(t, "DELIMITED", nil, "id").Decode(t, nil); len(got) != 1 || !strings.Contains(got[0].Shown, "it is null") {
		t.Errorf("a null key gave %+v", got)
	}
	boundKey(t, "DELIMITED", nil, "id").ExpectNoAllocation(t, []byte("7"), []byte(`{"id":7}`))
}

func TestAvroKeys(t *testing.T) {
	server := srfake.New()
	t.Cleanup(server.Close)
	server.SeedSchema("k", 1, 1, sr.Schema{Schema: `{"type":"record","name":"k","fields":[{"name":"id","type":"int"}]}`})
	server.SeedSchema("k", 2, 2, sr.Schema{Schema: `"string"`})
	server.SeedSchema("k", 3, 3, sr.Schema{Schema: `"bytes"`})
	const first, second, third = "\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x02", "\x00\x00\x00\x00\x03"

	b := boundKey(t, "KafkaAvroParser", ps{"schema_registry_url": server.URL() + "/subjects/k/versions/2"}, "id")
	b.Expect(t, first+"\x0e", "int:7")
	b.Expect(t, second+"\x02a", "string:a")
	b.Expect(t, second+"\x02ab", "reject: left over")
	b.Expect(t, "7", "bytes:7")
	b.Expect(t, third+"\x02a", "reject: give bytes_length")

	b = boundKey(t, "DELIMITED", ps{"key_format": "avro", "schema_registry_url": server.URL(), "bytes_length": "present"}, "__raw__")
	b.Expect(t, third+"\x02a", "bytes:a")
	b.Expect(t, first+"\x0e", `nested:{"id":7}`)
	b.Expect(t, "7", "reject: does not begin with a zero byte")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	if err := b.Begin(t.Context(), []byte(second+"\x02a")); fault.Of(err) != fault.Transient || b.Next(&b.Row) {
		t.Errorf("an outage gave %v, or a row", err)
	}
}

func FuzzKeys(f *testing.F) {
	f.Add([]byte(`{"schema":{"type":"struct","fields":[{"type":"bytes","field":"a"}]},"payload":{"a":"AA==","b":[1]}}`))
	f.Add([]byte(`"12"`))
	f.Fuzz(func(t *testing.T, key []byte) {
		for _, params := range []ps{{"envelope": "debezium"}, {"envelope": "connect", "key_format": "json"}, {"key_format": "java_float"}} {
			if got := boundKey(t, "KafkaJSONParser", params, "a").Decode(t, key); len(got) != 1 {
				t.Fatal(params, got)
			}
		}
	})
}
