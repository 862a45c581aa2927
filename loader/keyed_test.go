package loader_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// numbered returns a message for each number from 1 to n, which takes the place of %[1]d.
func numbered(n int, format string) (values []string) {
	for i := 1; i <= n; i++ {
		values = append(values, fmt.Sprintf(format, i))
	}
	return values
}

func TestResultsDoNotDependOnBatches(t *testing.T) {
	const debezium, placeholder = "t | PARSER KafkaJSONParser(envelope='debezium')", `"__debezium_unavailable_value"`
	const documents = "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0), doc text)"
	const tree = "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t DEFERRABLE INITIALLY DEFERRED)"
	const ledger = `CREATE TABLE t (id int PRIMARY KEY, entry int, amount int);
		CREATE FUNCTION balanced() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF (SELECT sum(amount) FROM t WHERE entry = NEW.entry) <> 0 THEN RAISE 'unbalanced'; END IF; RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER balanced AFTER INSERT ON t DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION balanced()`
	const family, entry = `[{"id":%[1]d1,"parent":%[1]d0},{"id":%[1]d2,"parent":%[1]d0},{"id":%[1]d0}]`, `[{"id":%[1]d1,"entry":%[1]d,"amount":5},{"id":%[1]d2,"entry":%[1]d,"amount":-5}]`
	families := append(numbered(40, family), `{"id":7,"parent":8}`, fmt.Sprintf(family, 41))
	entries := append([]string{`[{"id":1,"entry":0,"amount":5},{"id":2,"entry":0,"amount":-4}]`}, numbered(40, entry)...)
	upsert, versioned := loadspec.Write{Mode: loadspec.Upsert}, loadspec.Write{Mode: loadspec.Upsert, Version: "v"}
	long := `"` + sandboxtest.Name("") + strings.Join(numbered(900, "%[1]x%[1]o%[1]d"), "") + `"`

	for _, c := range []struct {
		name, setup, copy, query string
		write                    loadspec.Write
		messages                 []string
		rows, counts, codes      string
	}{{
		name: "versions below the stored one", setup: "CREATE TABLE t (id int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 100)", write: versioned,
		messages: numbered(50, `{"id":1,"v":%d}`), rows: "1|100", counts: "0 0 50",
	}, {
		name: "a version that is empty text", setup: "CREATE TABLE t (id int PRIMARY KEY, v int)", copy: "t | ", write: versioned,
		messages: []string{"1|", "2|"}, counts: "0 2 0", codes: "missing_value",
	}, {
		name: "a version or a key that is computed as NULL", setup: "CREATE TABLE t (id int UNIQUE, v int)", write: loadspec.Write{Mode: loadspec.Upsert, Key: []string{"id"}, Version: "v"},
		copy:     "t (a FILLER int, b FILLER int, id AS a, v AS b) | PARSER KafkaJSONParser()",
		messages: []string{`{"a":1}`, `{"b":1}`, `{"a":2,"b":2}`}, rows: "2|2", counts: "1 2 0", codes: "missing_value",
	}, {
		name: "an update or a deletion that a trigger suppresses", write: upsertAndDelete,
		setup: `CREATE TABLE t (id int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'locked'), (2, 'locked'), (3, 'open');
			CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
			CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON t FOR EACH ROW WHEN (OLD.s = 'locked') EXECUTE FUNCTION keep()`,
		messages: []string{`{"id":1,"s":"new"}`, "-2", `{"id":3,"s":"new"}`}, rows: "1|locked 2|locked 3|new", counts: "1 0 2",
	}, {
		name: "children before their parent, appended", setup: tree, query: "SELECT count(*) FROM t",
		messages: families, rows: "123", counts: "123 1 0", codes: "foreign_key_violation",
	}, {
		name: "children before their parent, upserted", setup: tree, query: "SELECT count(*) FROM t", write: upsert,
		messages: families, rows: "123", counts: "123 1 0", codes: "foreign_key_violation",
	}, {
		name: "a deferred trigger, appended", setup: ledger, query: "SELECT count(*) FROM t",
		messages: entries, rows: "80", counts: "80 2 0", codes: "raised_exception",
	}, {
		name: "a deferred trigger, upserted", setup: ledger, query: "SELECT count(*) FROM t", write: upsert,
		messages: entries, rows: "80", counts: "80 2 0", codes: "raised_exception",
	}, {
		name: "several unique indexes", setup: "CREATE TABLE t (a int UNIQUE, b int UNIQUE, c text); CREATE UNIQUE INDEX ON t (lower(c))", copy: "t | ",
		messages: []string{"1|1|p", "1|2|q", "3|2|x", "4|4|X"}, rows: "1|1|p 3|2|x", counts: "2 2 0", codes: "unique_violation",
	}, {
		name: "a unique index beside an exclusion", setup: "CREATE TABLE t (a int UNIQUE, b int UNIQUE, c int, EXCLUDE (c WITH =))", copy: "t | ",
		messages: []string{"1|1|1", "1|2|2", "3|2|3", "4|4|3"}, rows: "1|1|1 3|2|3", counts: "2 2 0", codes: "unique_violation",
	}, {
		name: "a unique value that is freed too late", setup: "CREATE TABLE t (id int PRIMARY KEY, login text UNIQUE); INSERT INTO t VALUES (1, 'a'), (2, 'b')",
		write: upsertAndDelete, messages: []string{`{"id":3,"login":"a"}`, "-1", `{"id":2,"login":"a"}`, `{"id":4,"login":"b"}`},
		rows: "2|a 4|b", counts: "3 1 0", codes: "unique_violation",
	}, {
		name: "a key change with a placeholder", setup: documents, copy: debezium,
		messages: []string{
			event("c", "", `{"id":1,"n":1,"doc":"long"}`), event("u", `{"id":1}`, `{"id":2,"n":1,"doc":`+placeholder+`}`),
			event("c", "", `{"id":3,"n":1,"doc":"long"}`), event("d", `{"id":3}`, ""), event("c", "", `{"id":4,"n":1,"doc":`+placeholder+`}`),
		},
		rows: "1|1|long", counts: "3 2 0", codes: "unavailable_value",
	}, {
		name: "a placeholder after a rejected insert", setup: documents, copy: debezium,
		messages: []string{event("c", "", `{"id":1,"n":0,"doc":"long"}`), event("u", "", `{"id":1,"n":2,"doc":`+placeholder+`}`)},
		counts:   "0 2 0", codes: "check_violation unavailable_value",
	}, {
		name: "an expression over a field that is not sent", setup: "CREATE TABLE t (id int PRIMARY KEY, label text)",
		copy:     "t (id, doc FILLER text, label AS id || coalesce(doc, 'none')) | PARSER KafkaJSONParser(envelope='debezium')",
		messages: []string{event("c", "", `{"id":1,"doc":"a"}`), event("u", "", `{"id":1,"doc":`+placeholder+`}`), event("c", "", `{"id":2}`)},
		rows:     "1|1a 2|2none", counts: "3 0 0",
	}, {
		name: "an expression over an absent field", setup: "CREATE TABLE t (id int PRIMARY KEY, s text)", write: upsert,
		copy:     "t (id, raw FILLER text, s AS upper(raw)) | PARSER KafkaJSONParser()",
		messages: []string{`{"id":1,"raw":"a"}`, `{"id":1}`, `{"id":2,"raw":"b"}`, `{"id":2,"raw":null}`}, rows: "1|A 2|NULL", counts: "4 0 0",
	}, {
		name: "a value too long for an index, and overwritten", setup: "CREATE TABLE t (id int PRIMARY KEY, s text); CREATE INDEX ON t (s)", write: upsert,
		messages: []string{`{"id":1,"s":` + long + `}`, `{"id":1,"s":"a"}`}, rows: "1|a", counts: "1 1 0", codes: "too_large",
	}, {
		name: "a value that an index's expression refuses, and overwritten", setup: "CREATE TABLE t (id int PRIMARY KEY, s text); CREATE INDEX ON t ((s::int))", write: upsert,
		messages: []string{`{"id":1,"s":"x"}`, `{"id":1,"s":"2"}`}, rows: "1|2", counts: "1 1 0", codes: "invalid_value",
	}, {
		name: "a key with no partition, and deleted", write: upsertAndDelete,
		setup:    "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (5)",
		messages: []string{`{"id":7}`, "-7", `{"id":1}`}, rows: "1", counts: "2 1 0", codes: "no_partition",
	}, {
		name: "expressions whose text the database's settings would blur", write: upsert,
		setup:    `CREATE TABLE t (id int PRIMARY KEY, span tstzrange, f float8[]); SET timezone = 'Asia/Kolkata'; SET extra_float_digits = 0; SET datestyle = SQL, DMY`,
		copy:     "t (id, span AS tstzrange('2024-01-01Z', NULL), f AS ARRAY[0.1::float8 + 0.2::float8]) | PARSER KafkaJSONParser()",
		query:    "SELECT lower(span) = '2024-01-01Z', f[1] = 0.1::float8 + 0.2::float8 FROM t",
		messages: []string{`{"id":1}`}, rows: "t|t", counts: "1 0 0",
	}, {
		name: "an expression that is too long for a domain in an array", write: upsert,
		setup:    "CREATE DOMAIN code AS varchar(3); CREATE TABLE t (id int PRIMARY KEY, codes code[])",
		copy:     "t (id, s FILLER text, codes AS ARRAY[s]) | PARSER KafkaJSONParser()",
		messages: []string{`{"id":1,"s":"abcdef"}`, `{"id":2,"s":"abc"}`}, rows: "2|{abc}", counts: "1 1 0", codes: "value_too_long",
	}, {
		name: "a transform that names batch in a string", messages: []string{`{"id":1}`, `{"id":2}`}, rows: "1 2", counts: "2 0 0",
		setup: "CREATE TABLE t (id int); CREATE TABLE batch (id int); CREATE FUNCTION run(sql text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN EXECUTE sql; END $$",
		write: loadspec.Write{Transform: "SELECT run('INSERT INTO t SELECT id FROM batch')"},
	}, {
		name: "a transform that takes whole rows", setup: "CREATE TABLE t (id int)", messages: []string{`{"id":1}`, `{"id":2}`}, rows: "1 2", counts: "2 0 0",
		write: loadspec.Write{Transform: "INSERT INTO t SELECT (last).id FROM (SELECT (array_agg(b ORDER BY kafka_offset DESC))[1] AS last FROM batch b GROUP BY id) AS q"},
	}, {
		name: "a citext key outside the search path", write: upsert,
		setup:    "CREATE SCHEMA IF NOT EXISTS extensions; CREATE EXTENSION IF NOT EXISTS citext SCHEMA extensions; CREATE TABLE t (id extensions.citext PRIMARY KEY, n int)",
		messages: []string{`{"id":"Bob","n":1}`, `{"id":"bob","n":2}`}, rows: "Bob|2", counts: "2 0 0",
	}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t)
			for _, batchRecords := range []int64{0, 1 + int64(len(c.messages))/8} {
				db.Exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; " + c.setup)
				n, err := write(t, db, cmp.Or(c.copy, fromJSON), c.write, changes(c.messages...), batchRecords)
				if got := fmt.Sprint(n.Loaded, n.Rejected, n.Skipped); err != nil || got != c.counts {
					t.Fatalf("in batches of %d: counted %s, want %s; %v\n%s", batchRecords, got, c.counts, err, db.Query("SELECT kafka_offset, rejected_reason FROM rejects"))
				}
				db.Expect(cmp.Or(c.query, "SELECT * FROM t ORDER BY 1"), strings.Fields(c.rows)...)
				db.Expect("SELECT DISTINCT error_code FROM rejects ORDER BY 1", strings.Fields(c.codes)...)
			}
		})
	}
}

func TestAnUpsertFillsTheWidestTable(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, "+strings.Join(numbered(1599, "c%d smallint"), ", ")+", CHECK (c1 > 0))")
	values := numbered(100, `{"id":%d,`+strings.Join(numbered(1599, `"c%d":1`), ",")+"}")
	n, err := write(t, db, fromJSON, upsertAndDelete, changes(append(values, `{"id":1,"c1599":2}`, `{"id":2,"c1":0}`, "-3")...), 0)
	if err != nil || n.Rejected != 1 {
		t.Fatalf("got %+v and %v", n, err)
	}
	db.Expect("SELECT count(*), sum(c1), sum(c1599) FROM t", "99|99|100")
}

func TestASessionKeepsFewTemporaryTables(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	large := `{"id":1,"s":"` + strings.Repeat("x", 600<<10) + `"}`
	for width := range 20 {
		db.Exec(fmt.Sprintf("CREATE TABLE t%d (id int PRIMARY KEY, s varchar(%d))", width, 1<<20+width))
		if _, err := write(t, db, fmt.Sprintf("t%d | PARSER KafkaJSONParser()", width), upsertAndDelete, messages(large), 0); err != nil {
			t.Fatal(err)
		}
	}
	db.Expect("SELECT count(*) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r'", "12")
}

func TestATrickleWritesNothingToTheCatalog(t *testing.T) {
	for name, how := range map[string]loadspec.Write{
		"upserts":     upsertAndDelete,
		"a transform": {Transform: "WITH fresh AS (SELECT id, m FROM batch) INSERT INTO t TABLE fresh ON CONFLICT DO NOTHING; UPDATE t SET m = batch.m FROM batch WHERE batch.id = t.id"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t, "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
			stream, err := startWriting(t, db.Conn, fromJSON, how, messages(`{"id":1,"m":"ok"}`, `{"id":1,"m":"?"}`, `{"id":1,"m":"sad"}`), loader.Options{BatchDuration: longBatch})
			if err != nil {
				t.Fatal(err)
			}
			if _, err := writeBatches(t, db.Conn, stream, loader.Limits{Records: 1}); err != nil {
				t.Fatal(err)
			}
			db.Expect("TABLE t", "1|sad")
			db.Expect("SELECT pg_my_temp_schema()", "0") // the first temporary object would have made it
		})
	}
}
