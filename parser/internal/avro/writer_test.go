package avro_test

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/parser/internal/formattest"
	"github.com/vkconf/vkconf/parser/record"
)

// Each of these versions can read the other's data, wrongly.
var (
	firstLast = recordOf("r", "first", `"int"`, "last", `"int"`)
	lastFirst = recordOf("r", "last", `"int"`, "first", `"int"`)
)

const oneTwo = "\x02\x04"

func inHeader(id string) record.Metadata {
	const name = "__value_schema_id"
	return record.Metadata{Headers: record.Headers(long(int64(len(name))) + name + long(int64(len(id))) + id)}
}

// with gives the decoder's next messages that metadata.
func with(b *formattest.Bound, of record.Metadata) *formattest.Bound {
	b.Decoder.(record.MetadataReader).SetMetadata(of)
	return b
}

func guidPrefix(t *testing.T, server *srfake.Registry, version int) string {
	registered, _ := server.GetSchema("s", version)
	return "\x01" + unhex(t, strings.ReplaceAll(registered.GUID, "-", ""))
}

func TestSchemaIDInAHeaderOrAGUID(t *testing.T) {
	server := serve(t, firstLast, lastFirst)
	first, second := guidPrefix(t, server, 1), guidPrefix(t, server, 2)
	for _, url := range []string{server.URL(), server.URL() + "/subjects/s/versions/latest"} {
		b := bound(t, ps{"schema_registry_url": url}, "first last")
		for id, want := range map[string]string{first: "int:1 int:2", prefix(1): "int:1 int:2", second: "int:2 int:1", prefix(2): "int:2 int:1"} {
			with(b, record.Metadata{}).Expect(t, id+oneTwo, want)
			with(b, inHeader(id)).Expect(t, oneTwo, want)
			b.ExpectNoAllocation(t, []byte(oneTwo))
		}
		with(b, inHeader("7")).Expect(t, oneTwo, `reject: holds "7", which is not a schema id`)
		with(b, inHeader("\x01sixteen bytes...")).Expect(t, oneTwo, "reject: schema id 73697874-6565-6e20-6279-7465732e2e2e")
	}

	b := bound(t, ps{"schema_registry_url": server.URL()}, "first last")
	for _, stale := range []string{first, prefix(99)} {
		with(b, inHeader(stale)).Expect(t, prefix(2)+oneTwo, "int:2 int:1")
	}
	with(b, inHeader(first)).Expect(t, prefix(99)+oneTwo, "reject: does not fit")

	b = bound(t, ps{"schema_registry_url": server.URL() + "/subjects/s/versions/1"}, "first last")
	with(b, inHeader(first)).Expect(t, oneTwo, "int:1 int:2")
	with(b, inHeader(second)).Expect(t, oneTwo, "reject: not of the fixed subject and version")
	with(bound(t, nil, "first"), inHeader(first)).Expect(t, oneTwo, "reject: in a header: give schema_registry_url")

	b = bound(t, ps{"external_schema": firstLast}, "first last")
	with(b, inHeader(first)).Expect(t, oneTwo, "int:1 int:2")
	with(b, inHeader(second)).Expect(t, oneTwo, "reject: give schema_registry_url")
}

func TestLatestReadsEveryVersion(t *testing.T) {
	wide := recordOf("r", "a", `"int"`, "b", `"int"`, "c", `"int"`, "d", `"int"`, "e", `"int"`, "first", `"int"`, "last", `"int"`)
	server := serve(t, lastFirst, wide)
	var requests atomic.Int32
	server.Intercept(func(http.ResponseWriter, *http.Request) bool { requests.Add(1); return false })
	b := bound(t, ps{"schema_registry_url": server.URL() + "/subjects/s/versions/latest"}, "first last")
	b.Expect(t, prefix(1)+oneTwo, "int:2 int:1") // which would fit as a bare datum too

	before := requests.Load()
	for n := range 20 {
		b.Expect(t, prefix(50+n)+oneTwo, "int:1 int:2")
	}
	if n := requests.Load() - before; n > 0 {
		t.Errorf("bare data that begins with a zero made %d requests", n)
	}
	server.SeedSchema("s", 3, 3, sr.Schema{Schema: recordOf("r", "first", `"int"`)})
	b.Expect(t, prefix(3)+"\x02", "int:1 -")
	b.Expect(t, prefix(3)+oneTwo, "int:1 int:2") // which fits only as a bare datum
}

func TestSingleObjectEncoding(t *testing.T) {
	const schema = `{"type":"record","name":"r","namespace":"a.b","doc":"x","fields":[{"name":"id","type":"int","default":1},
		{"name":"at","type":["null",{"type":"long","logicalType":"timestamp-millis"}]},
		{"name":"e","type":{"type":"enum","name":"E","namespace":"","symbols":["A","B"]}},
		{"name":"m","type":{"type":"map","values":{"type":"array","items":{"type":"fixed","name":"F","size":2}}}},{"name":"next","type":["null","r"]}]}`
	const datum = "\x0e\x00\x02\x00\x00"
	// The fingerprint is the one that fastavro gives.
	message, other := unhex(t, "c301 5c5fc818e86c3e6b")+datum, unhex(t, "c301 8f5c393f1ad57572")+datum
	server := serve(t, schema, firstLast)
	server.SeedSchema("orders-value", 1, 1, sr.Schema{Schema: schema})
	for _, params := range []ps{{"external_schema": schema}, {"schema_registry_url": server.URL() + "/subjects/s/versions/latest"}, {"schema_registry_url": server.URL()}} {
		b := with(bound(t, params, "id e"), record.Metadata{Topic: "orders"})
		b.Expect(t, message, "int:7 string:B")
		b.Expect(t, other, "reject: fingerprint")
		b.ExpectNoAllocation(t, []byte(message))
	}
	bound(t, nil, "id").Expect(t, message, "reject: single-object encoding: give external_schema")
}

func TestGlue(t *testing.T) {
	const firstID, secondID = "b7b4a7f0-9c96-4e4a-a687-fb5de9ef0c63", "00000000-0000-4000-8000-000000000002"
	glue := func(compression, id, data string) string {
		return unhex(t, "03"+compression+strings.ReplaceAll(id, "-", "")) + data
	}
	var packed bytes.Buffer
	w := zlib.NewWriter(&packed)
	if _, err := w.Write([]byte(oneTwo)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}

	b := bound(t, ps{"external_schema": firstLast}, "first last")
	b.Expect(t, glue("00", secondID, "\x02"), "reject: cut off") // which does not settle the id
	b.Expect(t, glue("00", firstID, oneTwo), "int:1 int:2")
	b.Expect(t, glue("05", firstID, packed.String()), "int:1 int:2")
	b.Expect(t, glue("05", firstID, oneTwo), "reject: behind AWS Glue's header cannot be unpacked")
	b.Expect(t, glue("00", secondID, oneTwo), "reject: AWS Glue's header names schema id "+secondID+", and earlier messages had schema id "+firstID)
	b.ExpectNoAllocation(t, []byte(glue("00", firstID, oneTwo)))

	replayed := record.Metadata{Replayed: true}
	with(bound(t, ps{"external_schema": firstLast}, "first"), replayed).Expect(t, glue("00", secondID, oneTwo), "reject: external_schema_id='"+secondID+"'")
	b = with(bound(t, ps{"external_schema": lastFirst, "external_schema_id": "7, " + secondID}, "first last"), replayed)
	b.Expect(t, glue("00", firstID, oneTwo), "reject: external_schema_id does not list it")
	b.Expect(t, glue("00", secondID, oneTwo), "int:2 int:1")
	b.Expect(t, prefix(7)+oneTwo, "int:2 int:1")

	bound(t, ps{"schema_registry_url": serve(t).URL()}, "first").Expect(t, glue("00", firstID, oneTwo), "reject: AWS Glue's header")
	bare := recordOf("r", "a", `"int"`, "b", `"int"`, "s", `"string"`)
	bound(t, ps{"external_schema": bare}, "a s").Expect(t, "\x03\x00\x28only looks like Glue", "int:-2 string:only looks like Glue")
}

func TestLoneBytesBehindAnID(t *testing.T) {
	server := serve(t, `{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, `"bytes"`, `"string"`)
	b := bound(t, ps{"schema_registry_url": server.URL()}, "__raw__")
	b.Expect(t, prefix(1)+"\x04\xd2", "decimal:12.34")
	b.Expect(t, prefix(2)+"\x04a", "bytes:\x04a")
	b.Expect(t, prefix(2)+"\x02a", "reject: give bytes_length")
	for length, want := range map[string]string{"absent": "bytes:\x02a", "present": "bytes:a"} {
		bound(t, ps{"schema_registry_url": server.URL(), "bytes_length": length}, "__raw__").Expect(t, prefix(2)+"\x02a", want)
	}
	b.Expect(t, prefix(2), "bytes:")
	b.Expect(t, prefix(3)+"\x02a", "string:a")
	bound(t, ps{"external_schema": `"bytes"`}, "__raw__").Expect(t, "\x02a", "bytes:a")
}

func TestNamespaces(t *testing.T) {
	const none, own = `{"type":"enum","name":"E","namespace":"","symbols":["NONE"]}`, `{"type":"enum","name":"E","symbols":["OWN"]}`
	for schema, want := range map[string]string{
		recordOf("r", "a", none, "b", `"E"`, "c", `"E"`):                      "string:NONE",
		recordOf("x.r", "a", none, "b", `"E"`, "c", `{"type":"E"}`):           "string:NONE",
		recordOf("x.r", "a", none, "b", own, "c", `"E"`):                      "string:OWN",
		recordOf("x.r", "a", none, "b", own, "c", `".E"`):                     "string:NONE",
		recordOf("r", "a", own, "b", `"E"`, "c", recordOf("x.y", "e", `"E"`)): `nested:{"e":"OWN"}`,
	} {
		bound(t, ps{"external_schema": schema}, "c").Expect(t, "\x00\x00\x00", want)
	}
}

func TestAliases(t *testing.T) {
	version := func(fields ...string) string {
		for i, f := range fields {
			name, alias, _ := strings.Cut(f, "<")
			fields[i] = fmt.Sprintf(`{"name":%q,"type":"int","aliases":[%q]}`, name, alias)
			fields[i] = strings.Replace(fields[i], `[""]`, "[]", 1)
		}
		return `{"type":"record","name":"r","fields":[` + strings.Join(fields, ",") + "]}"
	}
	server := serve(t)
	for i, schema := range []string{version("id", "mail"), version("id", "e-mail<mail"), version("id", "email<e-mail")} {
		server.SeedSchema("t-value", i+1, i+1, sr.Schema{Schema: schema})
	}
	for _, column := range []string{"mail", "e-mail", "EMAIL"} {
		b := with(bound(t, ps{"schema_registry_url": server.URL()}, "id "+column), record.Metadata{Topic: "t"})
		told := b.Unmatched()
		for id := 1; id <= 3; id++ {
			b.Expect(t, prefix(id)+oneTwo, "int:1 int:2")
			for declared := range b.Decoder.(record.Declarer).Declared() {
				if _, unmatched := b.Decoder.(record.Noticer).Match(declared.Name); unmatched != "" {
					*told = append(*told, unmatched)
				}
			}
		}
		if len(*told) > 0 {
			t.Errorf("beside %s, %q would get columns", column, *told)
		}
	}
	// A field's own name wins, in the table and in the schema.
	bound(t, ps{"external_schema": version("id", "new<old")}, "old new").Expect(t, oneTwo, "- int:2")
	bound(t, ps{"external_schema": version("new<old", "old")}, "old").Expect(t, oneTwo, "int:2")
	bound(t, ps{"external_schema": recordOf("o", "in", version("id", "new<old"))}, "in.old").Expect(t, oneTwo, "int:2")
}

func TestRecordNames(t *testing.T) {
	union := `["null",` + recordOf("a.In", "n", `"int"`) + "," + recordOf("Out", "n", `"int"`) + "]"
	b := bound(t, ps{"external_schema": union}, "n")
	var names []string
	for _, message := range []string{"\x02\x02", "\x04\x02"} {
		b.Load(t, []byte(message))
		names = append(names, string(b.Row.Schema))
	}
	if want := []string{"a.In", "Out"}; !slices.Equal(names, want) {
		t.Errorf("got %q, want %q", names, want)
	}

	schema := recordOf("r", "event", union, "only", `["null","Out"]`)
	bound(t, ps{"external_schema": schema}, "event").Expect(t, "\x04\x02\x00", `nested:{"n":1}`)
	b = bound(t, ps{"external_schema": schema, "union_type_key": "type"}, "event.type event.n __raw__")
	b.Expect(t, "\x02\x02\x00", `string:a.In int:1 nested:{"event":{"type":"a.In","n":1},"only":null}`)
	b.Expect(t, "\x04\x02\x02\x04", `string:Out int:1 nested:{"event":{"type":"Out","n":1},"only":{"n":2}}`)
	bound(t, ps{"schema_registry_url": serve(t, schema).URL(), "union_type_key": "n"}, "event").Expect(t, prefix(1)+"\x00\x00", "reject: give union_type_key another name")
}

func TestEachTopicHasItsContext(t *testing.T) {
	server := serve(t)
	uses := []sr.SchemaReference{{Name: "r", Subject: "shared", Version: 1}}
	for context, schema := range map[string]string{"": firstLast, ":.eu:": lastFirst} {
		server.SeedSchema(context+"shared", 1, 1, sr.Schema{Schema: schema})
		server.SeedSchema(context+"in"+strings.Trim(context, ":")+"-value", 1, 2, sr.Schema{Schema: `["null","r"]`, References: uses})
	}
	b := bound(t, ps{"schema_registry_url": server.URL()}, "first last")
	for range 2 {
		with(b, record.Metadata{Topic: "in"}).Expect(t, prefix(2)+"\x02"+oneTwo, "int:1 int:2")
		with(b, record.Metadata{Topic: "in.eu"}).Expect(t, prefix(2)+"\x02"+oneTwo, "int:2 int:1")
		with(b, record.Metadata{Topic: "other"}).Expect(t, prefix(1)+oneTwo, "int:1 int:2")
	}
	with(bound(t, ps{"schema_registry_url": server.URL() + "/contexts/.eu"}, "first last"), record.Metadata{Topic: "other"}).
		Expect(t, prefix(2)+"\x02"+oneTwo, "int:2 int:1")
}

func TestDefaultsAreDeclared(t *testing.T) {
	for _, tt := range [][4]string{
		// The type, its default, a datum, and the default as text.
		{`"long"`, "9007199254740993", "\x00", "9007199254740993"},
		{`"boolean"`, "true", "\x00", "true"},
		{`"float"`, "0.1", "\x00\x00\x00\x00", "0.1"},
		{`["string","null"]`, `"é"`, "\x02", "é"},
		{`["null","string"]`, "null", "\x00", "absent"},
		{`["null",{"type":"int","connect.default":7}]`, "null", "\x00", "7"},
		{`"int"`, `"wrong"`, "\x00", "absent"},
		{logical("int", "date"), "19783", "\x00", "2024-03-01"},
		{`{"type":"enum","name":"e","symbols":["A","B"]}`, `"B"`, "\x00", "B"},
		{`{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}`, `"\u0004\u00d2"`, "\x02\x00", "12.34"},
		{`{"type":"array","items":"int"}`, "[]", "\x00", "absent"},
	} {
		b := bound(t, ps{"external_schema": recordOf("r", "v", tt[0]+`,"default":`+tt[1])}, "v")
		b.Load(t, []byte(tt[2]))
		v := slices.Collect(b.Decoder.(record.Declarer).Declared())[0].Default
		got := "absent"
		if v.Kind != record.Absent {
			got = string(v.AppendText(nil))
		}
		if got != tt[3] {
			t.Errorf("%s with the default %s: got %s, want %s", tt[0], tt[1], got, tt[3])
		}
	}
}
