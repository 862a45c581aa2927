package loader_test

import (
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestAnUpsertClearsWhatAWholeMessageLeavesUnset(t *testing.T) {
	protobuf := func(fields string) string {
		return `KafkaProtobufParser(flatten_arrays=true, message_type='M', external_schema='syntax = "proto3"; import "google/protobuf/struct.proto";
			message M { int32 id = 1; ` + fields + ` } message P { optional int32 a = 1; optional int32 b = 2; }')`
	}
	avro := func(sqlType string) string {
		return `KafkaAvroParser(flatten_arrays=true, external_schema='{"type":"record","name":"m","fields":[{"name":"id","type":"int"},{"name":"p","type":` + sqlType + `}]}')`
	}
	const recordA, recordB = `{"type":"record","name":"a","fields":[{"name":"a","type":"int"}]}`, `{"type":"record","name":"b","fields":[{"name":"b","type":"int"}]}`
	const flat, nested = `a int DEFAULT 9, b int DEFAULT 9`, `"p.a" int DEFAULT 9, "p.b" int DEFAULT 9`
	const elements = `"p.1" int DEFAULT 9, "p.0" int DEFAULT 9`
	// The first message sets a to 1. The second leaves it out, and may set b to 2.
	for name, c := range map[string]struct {
		parser, columns, first, second string
		upserted, appended             string // the second's a and b
	}{
		"a oneof":           {protobuf("oneof pay { int32 a = 2; int32 b = 3; }"), flat, "\x08\x01\x10\x01", "\x08\x01\x18\x02", "NULL|2", "9|2"},
		"an optional field": {protobuf("optional int32 A = 2; int32 b = 3;"), flat, "\x08\x01\x10\x01", "\x08\x01", "NULL|0", "9|0"},
		"a message":         {protobuf("P p = 2;"), nested, "\x08\x01\x12\x02\x08\x01", "\x08\x01", "NULL|NULL", "9|9"},
		"a message's field": {protobuf("P p = 2;"), nested, "\x08\x01\x12\x02\x08\x01", "\x08\x01\x12\x02\x10\x02", "NULL|2", "9|2"},
		"a Protobuf map":    {protobuf("map<string, int32> p = 2;"), nested, "\x08\x01\x12\x05\x0a\x01a\x10\x01", "\x08\x01\x12\x05\x0a\x01b\x10\x02", "NULL|2", "9|2"},
		"a repeated field":  {protobuf("repeated int32 p = 2;"), elements, "\x08\x01\x12\x02\x02\x01", "\x08\x01", "NULL|NULL", "9|9"},
		"a Value": {protobuf("google.protobuf.Value p = 2;"), nested,
			"\x08\x01\x12\x0c\x2a\x0a\x0a\x08\x0a\x01a\x12\x03\x1a\x011", "\x08\x01\x12\x02\x20\x01", "NULL|NULL", "9|9"},

		"a union of records":    {avro("[" + recordA + "," + recordB + "]"), nested, "\x02\x00\x02", "\x02\x02\x04", "NULL|2", "9|2"},
		"a union with a scalar": {avro(`["null",` + recordA + `,"int"]`), `"p.a" int DEFAULT 9, p jsonb`, "\x02\x02\x02", "\x02\x04\x04", "NULL|2", "9|2"},
		"a null record":         {avro(`["null",` + recordA + "]"), nested, "\x02\x02\x02", "\x02\x00", "NULL|NULL", "NULL|NULL"},
		"a record that lacks b": {avro(`["null",` + recordA + "]"), nested, "\x02\x02\x02", "\x02\x02\x06", "3|9", "3|9"},
		"an Avro map":           {avro(`{"type":"map","values":"int"}`), nested, "\x02\x02\x02a\x02\x00", "\x02\x02\x02b\x04\x00", "NULL|2", "9|2"},
		"an Avro array":         {avro(`{"type":"array","items":"int"}`), elements, "\x02\x04\x04\x02\x00", "\x02\x02\x04\x00", "NULL|2", "9|2"},

		"JSON's null":           {"KafkaJSONParser()", nested, `{"id":1,"p":{"a":1}}`, `{"id":1,"p":null}`, "NULL|NULL", "NULL|NULL"},
		"JSON's partial update": {"KafkaJSONParser()", nested, `{"id":1,"p":{"a":1}}`, `{"id":1,"p":{"b":2}}`, "1|2", "9|2"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, "+c.columns+", own text DEFAULT 'default')")
			load := func(mode loadspec.Mode, values ...string) {
				t.Helper()
				if counts, err := write(t, db, "t | PARSER "+c.parser, loadspec.Write{Mode: mode}, messages(values...), 0); err != nil || counts.Loaded != int64(len(values)) {
					t.Fatalf("%+v, %v: %s", counts, err, db.Query("SELECT rejected_reason FROM rejects"))
				}
			}
			const query = "SELECT a, b, own FROM t AS renamed (id, a, b)"
			load(loadspec.Upsert, c.first)
			db.Expect("UPDATE t AS stored SET own = 'kept' RETURNING split_part(stored::text, ',', 2)", "1")
			load(loadspec.Upsert, c.second)
			db.Expect(query, c.upserted+"|kept")
			for _, mode := range []loadspec.Mode{loadspec.Append, loadspec.Ignore} {
				db.Exec("TRUNCATE t")
				load(mode, c.second)
				db.Expect(query, c.appended+"|default")
			}
		})
	}
}
