package avro_test

import (
	"encoding/binary"
	"fmt"
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/vkconf/vkconf/internal/fault"
)

// serve starts a registry in which the schemas are the versions of subject s,
// each with its version as its id.
func serve(t testing.TB, schemas ...string) *srfake.Registry {
	server := srfake.New()
	t.Cleanup(server.Close)
	for i, schema := range schemas {
		server.SeedSchema("s", i+1, i+1, sr.Schema{Schema: schema})
	}
	return server
}

func prefix(id int) string { return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(id))) }

func TestEachMessageIsReadByItsOwnVersion(t *testing.T) {
	var versions []string
	var messages [][]byte
	for n := range 20 {
		// The same names throughout, which a cache shared among versions would mix up.
		padding := fmt.Sprintf(`{"type":"fixed","name":"pad","size":%d}`, n)
		versions = append(versions, recordOf("r", "a", padding, "b", `"pad"`, "id", `"int"`))
		messages = append(messages, []byte(prefix(n+1)+string(make([]byte, 2*n))+long(int64(n))))
	}
	b := bound(t, ps{"schema_registry_url": serve(t, versions...).URL()}, "id")
	for n := range 2 * len(messages) {
		b.Expect(t, string(messages[n%20]), fmt.Sprint("int:", n%20))
	}
	b.ExpectNoAllocation(t, messages...)
}

func TestReferences(t *testing.T) {
	server := serve(t)
	on := func(subjects ...string) (references []sr.SchemaReference) {
		for _, subject := range subjects {
			references = append(references, sr.SchemaReference{Name: "x." + subject, Subject: subject, Version: 1})
		}
		return references
	}
	server.SeedSchema("unit", 1, 1, sr.Schema{Schema: `{"type":"enum","name":"x.unit","symbols":["EUR"]}`})
	server.SeedSchema("money", 1, 2, sr.Schema{Schema: recordOf("x.money", "n", `"int"`, "unit", `"unit"`), References: on("unit")})
	server.SeedSchema("order", 1, 3, sr.Schema{Schema: recordOf("o", "price", `"x.money"`, "u", `"x.unit"`), References: on("money", "unit")})
	bound(t, ps{"schema_registry_url": server.URL()}, "price u").
		Expect(t, prefix(3)+"\x0a\x00\x00", `nested:{"n":5,"unit":"EUR"} string:EUR`)
}

func TestWhoseFault(t *testing.T) {
	server := serve(t, recordOf("r", "id", `"int"`), `{"type":"record"}`)
	server.SeedSchema("j", 1, 3, sr.Schema{Schema: "{}", Type: sr.TypeJSON})
	b := bound(t, ps{"schema_registry_url": server.URL()}, "id")

	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	if err := b.Begin(t.Context(), []byte(prefix(1)+"\x02")); fault.Of(err) != fault.Transient || b.Next(&b.Row) {
		t.Errorf("an outage gave %v, or a row", err)
	}
	server.ClearInterceptors()
	b.Expect(t, prefix(1)+"\x02", "int:1")
	b.Expect(t, prefix(1), "reject: cut off")
	b.Expect(t, prefix(2)+"\x02", "reject: schema id 2 is not a usable Avro schema")
	b.Expect(t, prefix(3)+"{}", "reject: use PARSER KafkaJSONParser")
	b.Expect(t, prefix(9)+"\x02", "reject: does not have schema id 9")
	b.Expect(t, "\x00\x00", "reject: does not begin with a zero byte and a schema id")
	b.Expect(t, `{"id":1}`, "reject: looks like JSON")

	for _, version := range []string{"2", "7"} {
		b = bound(t, ps{"schema_registry_url": server.URL() + "/subjects/s/versions/" + version}, "id")
		if err := b.Begin(t.Context(), []byte("\x02")); err == nil || fault.Of(err) != fault.Config {
			t.Errorf("fixed version %s gave %v, want a fault of the set-up", version, err)
		}
	}
}

func TestFixedSchema(t *testing.T) {
	schema := recordOf("r", "id", `"int"`)
	server := serve(t, schema, recordOf("r", "other", `"int"`))
	b := bound(t, ps{"schema_registry_url": server.URL(), "schema_registry_subject": "s", "schema_registry_version": "1"}, "id")
	b.Expect(t, "\x02", "int:1")
	b.Expect(t, prefix(1)+"\x04", "int:2")
	b.Expect(t, prefix(2)+"\x04", "reject: seems to begin with schema id 2")

	bound(t, ps{"external_schema": schema}, "id").Expect(t, prefix(1)+"\x04", "reject: in place of external_schema")
	bound(t, nil, "id").Expect(t, prefix(1)+"\x04", "reject: give schema_registry_url")
	bound(t, nil, "id").Expect(t, "\x04", "reject: a bare datum needs external_schema")
}
