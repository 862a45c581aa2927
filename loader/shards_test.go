package loader_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const (
	shardField   = "__dbz__physicalTableIdentifier"
	shardedTable = "CREATE TABLE t (id int, s text, " + shardField + " text, PRIMARY KEY (id, " + shardField + "))"
)

// keysAndValues are messages, of which one with the value "" is a tombstone, and one with the key "" has none.
func keysAndValues(pairs ...string) *partitionOf {
	input := messages(make([]string, len(pairs)/2)...)
	for i := range input.messages {
		m := &input.messages[i]
		if m.Value = nil; pairs[2*i+1] != "" {
			m.Value = []byte(pairs[2*i+1])
		}
		if pairs[2*i] != "" {
			m.Key = []byte(pairs[2*i])
		}
	}
	return input
}

func shardKey(id int, shard string) string {
	return fmt.Sprintf(`{"id":%d,%q:%q}`, id, shardField, shard)
}

func TestOneShardNeverChangesAnothersRow(t *testing.T) {
	registry, _ := avroRegistry(t)
	registry.SeedSchema("key", 1, 1, sr.Schema{Schema: `{"type":"record","name":"Key","fields":[{"name":"id","type":"int"},{"name":"` + shardField + `","type":"string"}]}`})
	for name, c := range map[string]struct {
		key           func(id int, shard string) string
		field, params string
	}{
		"JSON": {key: shardKey, field: shardField},
		"JSON with a schema": {field: shardField, key: func(id int, shard string) string {
			return `{"schema":{"type":"struct","fields":[{"field":"id","type":"int32"},{"field":"` + shardField + `","type":"string"}]},"payload":` + shardKey(id, shard) + "}"
		}},
		"the newer router": {field: "__dbz__sourceIdentifier", key: func(id int, shard string) string {
			return fmt.Sprintf(`{"id":%d,"__dbz__sourceIdentifier":%q}`, id, shard)
		}},
		"Avro": {field: shardField, params: ", key_format='avro', schema_registry_url='" + registry.URL() + "'", key: func(id int, shard string) string {
			return fmt.Sprintf("%s%c\x02%s", firstSchema, 2*id, shard)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, s text)")
			var pairs []string
			for id := 1; id <= 4; id++ {
				row := event("c", "", fmt.Sprintf(`{"id":%d,"s":"old"}`, id))
				pairs = append(pairs, c.key(id, "a"), row, c.key(id, "b"), row)
			}
			pairs = append(pairs, c.key(1, "a"), event("u", "", `{"id":1,"s":"new"}`), c.key(2, "a"), event("d", `{"id":2}`, ""),
				c.key(3, "a"), "", c.key(5, "a"), event("u", `{"id":4}`, `{"id":5,"s":"moved"}`), "", event("t", "", ""))
			load := func() error {
				_, err := write(t, db, "t | PARSER KafkaJSONParser(envelope='debezium'"+c.params+")", loadspec.Write{}, keysAndValues(pairs...), 0)
				return err
			}
			for _, change := range []string{"ADD " + c.field + " text", "DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, " + c.field + ")"} {
				if err := load(); fault.CodeOf(err) != fault.ConfigError || !strings.Contains(fault.Redacted(err), c.field) {
					t.Fatalf("before %s: got %v", change, err)
				}
				db.Expect("SELECT (SELECT count(*) FROM t), count(*) FROM rejects", "0|0")
				db.Exec("ALTER TABLE t " + change)
			}
			if err := load(); err != nil {
				t.Fatal(err)
			}
			db.Expect("SELECT * FROM t ORDER BY 3, 1", "1|new|a", "5|moved|a", "1|old|b", "2|old|b", "3|old|b", "4|old|b")
			db.Expect("SELECT kafka_offset, rejected_reason LIKE 'a truncate does not say which shard%' FROM rejects", "12|t")
		})
	}
}

func TestTheShardInOtherLoads(t *testing.T) {
	const row, plain = `{"id":1,"s":"x"}`, "CREATE TABLE t (id int PRIMARY KEY, s text)"
	upsert, both := loadspec.Write{Mode: loadspec.Upsert}, []string{shardKey(1, "a"), row, shardKey(1, "b"), row}
	for name, c := range map[string]struct {
		setup, columns string
		how            loadspec.Write
		messages       []string
		want           string // the rows, then the rejects' codes
	}{
		"unwrapped events":    {shardedTable, "", upsert, both, "(1,x,a) (1,x,b)|NULL"},
		"an append":           {shardedTable, "", loadspec.Write{}, both, "(1,x,a) (1,x,b)|NULL"},
		"an append, without":  {"CREATE TABLE t (id int)", "", loadspec.Write{}, both, "(1) (1)|NULL"},
		"a computed key":      {"CREATE TABLE t (k text PRIMARY KEY)", "(id FILLER int, " + shardField + " FILLER text, k AS " + shardField + " || id)", upsert, both, "(a1) (b1)|NULL"},
		"the whole key":       {"CREATE TABLE t (kafka_key jsonb PRIMARY KEY, id int)", "", upsert, both, ""},
		"a key with no shard": {shardedTable, "", upsert, []string{`{"id":1}`, row}, "NULL|missing_value"},
		"the name as a value": {plain, "", upsert, []string{`{"id":"` + shardField + `"}`, row}, "(1,x)|NULL"},
		"a key as a string":   {plain, "", upsert, []string{"Struct{id=1," + shardField + "=a}", row}, "NULL|invalid_key"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, c.setup)
			if _, err := write(t, db, "t "+c.columns+" | PARSER KafkaJSONParser()", c.how, keysAndValues(c.messages...), 0); err != nil {
				t.Fatal(err)
			}
			if c.want == "" {
				db.Expect("SELECT kafka_key ->> '"+shardField+"' FROM t ORDER BY 1", "a", "b")
				return
			}
			db.Expect("SELECT string_agg(t::text, ' ' ORDER BY t::text), (SELECT string_agg(error_code, ' ') FROM rejects) FROM t", c.want)
		})
	}
}

func TestLookingForAShardInBinaryKeys(t *testing.T) {
	registry, statement := avroRegistry(t, "", "")
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY)")
	upsert := loadspec.Write{Mode: loadspec.Upsert}
	const javaLong = "\x00\x00\x00\x00\x00\x00\x00\x07"
	if _, err := write(t, db, statement, upsert, keysAndValues(javaLong, firstSchema+"\x0e", secondSchema+"\x02", firstSchema+"\x02"), 0); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT id FROM t ORDER BY id", "1", "7")

	registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		down := strings.HasSuffix(r.URL.Path, "/ids/2")
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	if _, err := write(t, db, statement, upsert, keysAndValues(secondSchema+"\x04", firstSchema+"\x04"), 0); fault.Of(err) != fault.Transient {
		t.Errorf("with the key's schema unavailable: got %v, want a transient error", err)
	}
}
