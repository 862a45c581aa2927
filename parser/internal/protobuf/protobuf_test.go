package protobuf_test

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/apipb"
	"google.golang.org/protobuf/types/known/sourcecontextpb"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/internal/protobuf"
	"github.com/vkconf/vkconf/parser/record"
)

type ps = formattest.Params

func bound(t testing.TB, params ps, names string) *formattest.Bound {
	return formattest.Bind(t, "KafkaProtobufParser", registry.Open, params, formattest.Fields(names))
}

// source returns a schema whose first type, M, has those members.
func source(members string) string {
	text := `syntax = "proto3";`
	for name := range strings.FieldsSeq("google/protobuf/timestamp google/protobuf/duration google/protobuf/wrappers google/protobuf/struct " +
		"google/type/date google/type/timeofday google/type/decimal google/type/money google/type/latlng google/type/interval " +
		"google/type/dayofweek google/type/datetime confluent/meta confluent/type/decimal") {
		text += `import "` + name + `.proto";`
	}
	return text + "message M { " + members + " }"
}

func firstType(t testing.TB, text string) protoreflect.MessageDescriptor {
	t.Helper()
	files, err := protobuf.CompileSource(&record.Schema{Text: text})
	if err != nil {
		t.Fatal(err)
	}
	return files[0].Messages().Get(0)
}

// encode has Google's library write a message, as another implementation.
func encode(t testing.TB, text, asJSON string) string {
	t.Helper()
	m := dynamicpb.NewMessage(firstType(t, text))
	if err := protojson.Unmarshal([]byte(asJSON), m); err != nil {
		t.Fatal(err)
	}
	return marshal(t, m)
}

func marshal(t testing.TB, m proto.Message) string {
	t.Helper()
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(m)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestTypesAsGooglesLibraryWritesThem(t *testing.T) {
	const known = "google.protobuf."
	for _, tt := range [][4]string{
		// The type, a value, that value as it is read, and what is read when it is not set.
		{"int32", "-1", "int:-1", "int:0"},
		{"sint32", "-2147483648", "int:-2147483648", "int:0"},
		{"sfixed32", "-2", "int:-2", "int:0"},
		{"uint32", "4294967295", "int:4294967295", "int:0"},
		{"fixed32", "4294967295", "int:4294967295", "int:0"},
		{"int64", `"-9007199254740993"`, "int:-9007199254740993", "int:0"},
		{"sint64", `"-9223372036854775808"`, "int:-9223372036854775808", "int:0"},
		{"sfixed64", `"-3"`, "int:-3", "int:0"},
		{"uint64", `"18446744073709551615"`, "number:18446744073709551615", "int:0"},
		{"fixed64", `"9223372036854775808"`, "number:9223372036854775808", "int:0"},
		{"float", "0.1", "float32:0.1", "float32:0"},
		{"double", `"-Infinity"`, "float64:-Infinity", "float64:0"},
		{"bool", "true", "bool:true", "bool:false"},
		{"string", `"é"`, "string:é", "string:"},
		{"bytes", `"AP8="`, "bytes:\x00\xff", "bytes:"},
		{"google.type.DayOfWeek", `"MONDAY"`, "string:MONDAY", "string:DAY_OF_WEEK_UNSPECIFIED"},
		{"google.type.DayOfWeek", "-9", "int:-9", "string:DAY_OF_WEEK_UNSPECIFIED"},
		{"optional int32", "0", "int:0", "-"},
		{"repeated sint32", "[-1,2]", "nested:[-1,2]", "nested:[]"},
		{"repeated string", `["","a"]`, `nested:["","a"]`, "nested:[]"},
		{"map<int64, bytes>", `{"0":"","7":"AQ=="}`, `nested:{"0":"\\x","7":"\\x01"}`, "nested:{}"},
		{"M", `{"v":{"n":1}}`, `nested:{"v":{"n":1},"n":0}`, "-"},
		{known + "Timestamp", `"1969-12-31T23:59:59.000000001Z"`, "timestamp:1969-12-31T23:59:59.000000001Z", "-"},
		{known + "Timestamp", `"0001-01-01T00:00:00Z"`, "timestamp:0001-01-01T00:00:00Z", "-"},
		{known + "Timestamp", `"9999-12-31T23:59:59.999999999Z"`, "string:9999-12-31T23:59:59.999999999Z", "-"},
		{known + "Duration", `"-0.5s"`, "string:-0:00:00.5", "-"},
		{known + "Duration", `"90061s"`, "string:25:01:01", "-"},
		{known + "Int64Value", "0", "int:0", "-"},
		{known + "Struct", `{"a":[1.5,null,{"b":true}],"c":{}}`, `nested:{"a":[1.5,null,{"b":true}],"c":{}}`, "-"},
		{known + "Value", "null", "null", "-"},
		{known + "Value", `"s"`, "string:s", "-"},
		{"repeated " + known + "Timestamp", `["1970-01-01T00:00:00Z"]`, `nested:["1970-01-01T00:00:00Z"]`, "nested:[]"},
		{"google.type.Date", `{"year":2024,"month":2,"day":29}`, "date:2024-02-29", "-"},
		{"google.type.Date", `{"year":2023,"month":2,"day":29}`, "reject: google.type.Date that is out of range", "-"},
		{"google.type.TimeOfDay", `{"hours":1,"nanos":5000}`, "time:01:00:00.000005", "-"},
		{"confluent.type.Decimal", `{"value":"/2o=","scale":2}`, "decimal:-1.50", "-"},
	} {
		text := source(tt[0] + ` v = 1 [(confluent.field_meta) = {doc: "d"}]; int32 n = 900;`)
		b := bound(t, ps{"external_schema": text}, "v")
		b.Expect(t, encode(t, text, `{"n":1,"v":`+tt[1]+`}`), tt[2])
		b.Expect(t, encode(t, text, `{"n":1}`), tt[3])
	}
}

var rich = source(`int64 id = 1; M next = 2; repeated int32 list = 3; map<string, M> by = 4; google.protobuf.Struct doc = 5;
	oneof o { string a = 6; google.protobuf.Duration b = 7; }`)

func TestFlattening(t *testing.T) {
	message := encode(t, rich, `{"next":{"id":2},"list":[7,8],"by":{"k":{"id":3}},"doc":{"x":{"y":"z"},"n":null},"a":"s"}`)
	b := bound(t, ps{"external_schema": rich, "flatten_arrays": "true"}, "ID next.id next.next.id list.1 by.k.id doc.x.y doc.n.m")
	told := b.Unmatched()
	b.Expect(t, message, "int:0 int:2 - int:8 int:3 string:z null")
	if want := []string{"a string:s"}; !slices.Equal(*told, want) {
		t.Errorf("told of %q, want %q", *told, want)
	}
	bound(t, ps{"external_schema": rich}, "other").Expect(t, message, `reject: its keys are "id", "next"`)
	bound(t, ps{"external_schema": rich}, "id by.k.id __raw__").ExpectNoAllocation(t, []byte(message))
}

func TestFieldsThatAreSentAgain(t *testing.T) {
	first, second := encode(t, rich, `{"id":1,"next":{"id":5},"list":[1],"a":"s"}`), encode(t, rich, `{"id":2,"next":{"a":"t"},"b":"1s"}`)
	const unpacked, unknown = "\x18\x02", "\xf8\x01\x01"
	bound(t, ps{"external_schema": rich}, "id next.id next.a list a b").
		Expect(t, first+unknown+second+unpacked, "int:2 int:5 string:t nested:[1,2] - string:0:00:01")
}

func TestProto2(t *testing.T) {
	const text = `syntax = "proto2"; message M { required int32 id = 1; optional int32 n = 2 [default = 5];
		repeated group G = 3 { optional string s = 4; } }`
	bound(t, ps{"external_schema": text}, "id n g").Expect(t, encode(t, text, `{"id":0,"g":[{"s":"a"},{}]}`), `int:0 int:5 nested:[{"s":"a"},{}]`)
}

func TestBadMessages(t *testing.T) {
	b := bound(t, ps{"external_schema": rich}, "__raw__")
	b.Expect(t, "\x12\x05\x08", "reject: does not fit the type M: the data is cut off")
	b.Expect(t, "\x0a\x00", "reject: field id (1) is not written as its type, int64")
	b.Expect(t, "\xf8\x01\x01", "reject: none of its fields")
	b.Expect(t, `{"id":1}`, "reject: KafkaJSONParser")
	b.Expect(t, "\x00\x00\x00\x00\x01\x00\x08\x01", "reject: give schema_registry_url")
	var nested []byte
	for range record.MaxDepth - 2 {
		nested = protowire.AppendBytes([]byte{0x12}, nested)
	}
	b.Load(t, nested)
	b.Expect(t, string(protowire.AppendBytes([]byte{0x12}, protowire.AppendBytes([]byte{0x12}, nested))), "reject: deeper than the limit")
}

func TestRegistry(t *testing.T) {
	server := srfake.New()
	t.Cleanup(server.Close)
	seed := func(subject string, id int, text string, references ...sr.SchemaReference) {
		server.SeedSchema(subject, 1, id, sr.Schema{Schema: `syntax = "proto3";` + text, Type: sr.TypeProtobuf, References: references})
	}
	seed("price", 1, "package shop; message Price { int32 cents = 1; }")
	seed("s", 2, `import "price.proto"; message A { shop.Price v = 1; }
		message B { map<string, int32> v = 1; message C { bool v = 1; } message D { sint32 v = 1; } }`,
		sr.SchemaReference{Name: "price.proto", Subject: "price", Version: 1})
	seed("old", 3, "message A { repeated VEntry v = 1; message VEntry { option map_entry = true; string key = 1; int32 value = 2; } }")
	seed("broken", 4, `import "lost.proto"; message A {}`)
	server.SeedSchema("avro", 1, 5, sr.Schema{Schema: `"int"`})
	const id, entry = "\x00\x00\x00\x00", "\x0a\x05\x0a\x01k\x10\x01"

	b := bound(t, ps{"schema_registry_url": server.URL()}, "v")
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	if err := b.Begin(t.Context(), []byte(id+"\x02\x00")); fault.Of(err) != fault.Transient || b.Next(&b.Row) {
		t.Errorf("an outage gave %v, or a row", err)
	}
	server.ClearInterceptors()
	for message, want := range map[string]string{
		id + "\x02\x00\x0a\x02\x08\x07": `nested:{"cents":7}`,
		id + "\x02\x00":                 "-",
		id + "\x02\x02\x02" + entry:     `nested:{"k":1}`,
		id + "\x02\x04\x02\x00\x08\x01": "bool:true",
		id + "\x02\x04\x02\x04\x08\x01": "int:-1",
		id + "\x02\x04\x02\x02\x08\x01": "reject: B.D to Java's serializer and B.C to others",
		id + "\x02\x02\x08":             "reject: name no type",
		id + "\x02\x04\x02":             "reject: indexes after its schema id are cut off",
		id + "\x03\x00" + entry:         `nested:{"k":1}`,
		id + "\x04\x00":                 "reject: lost.proto",
		id + "\x05\x00":                 "reject: KafkaAvroParser",
		id + "\x09\x00":                 "reject: does not have schema id 9",
		"\x08\x01":                      "reject: a bare message needs",
	} {
		b.Expect(t, message, want)
	}
	b.ExpectNoAllocation(t, []byte(id+"\x02\x02\x02"+entry))

	b = bound(t, ps{"schema_registry_url": server.URL() + "/subjects/s/versions/1", "message_type": "B.D"}, "v")
	b.Expect(t, "\x08\x01", "int:-1")
	b.Expect(t, id+"\x02\x04\x02\x02\x08\x01", "int:-1")
	b.Expect(t, id+"\x02\x00", "reject: type is A, and message_type is B.D")
}

func descriptorSet(t *testing.T, files ...protoreflect.FileDescriptor) string {
	var set descriptorpb.FileDescriptorSet
	for _, file := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	return base64.StdEncoding.EncodeToString([]byte(marshal(t, &set)))
}

func TestDescriptorSet(t *testing.T) {
	set := descriptorSet(t, sourcecontextpb.File_google_protobuf_source_context_proto)
	bound(t, ps{"descriptor_set": set[:8] + "\n" + set[8:]}, "file_name").
		Expect(t, marshal(t, &sourcecontextpb.SourceContext{FileName: "a"}), "string:a")
}

func TestRefusedSchemasShowNoFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "private.proto")
	if err := os.WriteFile(path, []byte("hunter2"), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, call := range map[string]ps{
		"only one of them":        {},
		"not a file's name":       {"descriptor_set": path},
		"--include_imports":       {"descriptor_set": descriptorSet(t, apipb.File_google_protobuf_api_proto)},
		"is not built in":         {"external_schema": `import "` + path + `"; message A {}`},
		"not the text of":         {"external_schema": path},
		"messages have: p.A, p.B": {"external_schema": "package p; message A {} message B {}"},
		"did you mean p.Order?":   {"external_schema": "package p; message Order {}", "message_type": "Order"},
	} {
		_, err := parser.New(call.Call("KafkaProtobufParser"), nil)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v: got %v, want %q", call, err, want)
		}
	}
}

func BenchmarkOrders(b *testing.B) {
	text := source(`int64 id = 1; google.protobuf.Timestamp ts = 2; int32 customer_id = 3; string sku = 4; int32 qty = 5;
		string price = 6; string country = 7; bool paid = 8; string session = 9; string note = 10;`)
	message := []byte(encode(b, text, `{"id":1234567,"ts":"2024-03-04T10:11:12.123456Z","customer_id":48213,"sku":"SKU-004821","qty":3,
		"price":"1234.56","country":"DE","paid":true,"session":"6f1d2c3a-4b5e-4f60-8a7b-9c0d1e2f3a4b","note":"leave at the door"}`))
	decoder := bound(b, ps{"external_schema": text}, formattest.OrderFields)
	for b.Loop() {
		decoder.Load(b, message)
	}
}

// FuzzMessages checks that what loads is well-formed JSON, and the same as
// loads once Google's library has read the message and written it again.
func FuzzMessages(f *testing.F) {
	f.Add([]byte(encode(f, rich, `{"id":1,"next":{"b":"-1.5s"},"list":[7,8],"by":{"k":{"a":"s"}},"doc":{"x":[1,null]}}`)))
	b, of := bound(f, ps{"external_schema": rich, "flatten_arrays": "true"}, "__raw__ next.id list.0 by.k.a"), firstType(f, rich)
	read := func(t *testing.T, message []byte) (canonical string, loads bool) {
		if got := b.Decode(t, message); len(got) == 0 || got[0].Rejected {
			return "", false
		}
		b.Load(t, message)
		var tree map[string]any
		if err := json.Unmarshal(b.Row.Values[0].Bytes, &tree); err != nil {
			t.Fatalf("%v: %s", err, b.Row.Values[0].Bytes)
		}
		text, _ := json.Marshal(tree)
		return string(text), true
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		got, loads := read(t, message)
		if m := dynamicpb.NewMessage(of); loads && proto.Unmarshal(message, m) == nil {
			if want, loads := read(t, []byte(marshal(t, m))); loads && got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		}
	})
}
