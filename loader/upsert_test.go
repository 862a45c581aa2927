package loader_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const fromJSON = "t | PARSER KafkaJSONParser()"

var upsertAndDelete = loadspec.Write{Mode: loadspec.Upsert, DeleteOnTombstone: new(true)}

// changes are messages among which "-K" is a tombstone for the key K.
func changes(values ...string) *partitionOf {
	input := messages(values...)
	for i, value := range values {
		if key, isTombstone := strings.CutPrefix(value, "-"); isTombstone {
			input.messages[i].Key, input.messages[i].Value = []byte(key), nil
		}
	}
	return input
}

func write(t *testing.T, db *sandboxtest.Database, statement string, how loadspec.Write, input *partitionOf, batchRecords int64) (total loader.Counts, err error) {
	t.Helper()
	stream, err := startWriting(t, db.Conn, statement, how, input, loader.Options{BatchDuration: longBatch})
	if err != nil {
		return total, err
	}
	results, err := writeBatches(t, db.Conn, stream, loader.Limits{Records: batchRecords})
	for i := 0; err == nil && i < len(results); i++ {
		total.Add(results[i].Counts)
	}
	return total, err
}

func event(op, before, after string) string {
	return fmt.Sprintf(`{"before":%s,"after":%s,"source":{},"op":%q}`, cmp.Or(before, "null"), cmp.Or(after, "null"), op)
}

func TestWaysOfWriting(t *testing.T) {
	const plain = "CREATE TABLE t (id int PRIMARY KEY, s text)"
	const debezium = "t | PARSER KafkaJSONParser(envelope='debezium')"
	for _, c := range []struct {
		name, setup, copy string
		write             loadspec.Write
		messages          []string
		rows              string
		counts            string // loaded, rejected, skipped
	}{{
		name: "the last wins", setup: plain, write: loadspec.Write{Mode: loadspec.Upsert},
		messages: []string{`{"id":5,"s":"a"}`, `{"id":6,"s":"b"}`, `{"id":5,"s":"c"}`, "-6", `{"s":"no key"}`},
		rows:     "5|c", counts: "4 1 0",
	}, {
		name: "the first wins", setup: plain, write: loadspec.Write{Mode: loadspec.Ignore},
		messages: []string{`{"id":5,"s":"a"}`, `{"id":6,"s":"b"}`, `{"id":5,"s":"c"}`},
		rows:     "5|a 6|b", counts: "2 0 1",
	}, {
		name: "tombstones", setup: plain, write: upsertAndDelete,
		messages: []string{`{"id":1,"s":"a"}`, "-1", `{"id":1,"s":"b"}`, `{"id":2,"s":"c"}`, `-{"id":2}`, "-x", ""},
		rows:     "1|b", counts: "5 1 1",
	}, {
		name: "the message's key as the key", setup: "CREATE TABLE t (kafka_key text PRIMARY KEY, s text); INSERT INTO t VALUES ('a', 'x'), ('b', 'y')",
		write: upsertAndDelete, messages: []string{"-a", `{"s":"no key"}`}, rows: "b|y", counts: "1 1 0",
	}, {
		name: "a computed key", setup: "CREATE TABLE t (id text PRIMARY KEY, n int NOT NULL)",
		copy: "t (name FILLER text, id AS lower(name), m FILLER int, n AS 10 / coalesce(m, 0)) | PARSER KafkaJSONParser()", write: upsertAndDelete,
		messages: []string{`{"name":"A","m":1}`, `{"name":"a","m":2}`, `{"name":"B","m":1}`, `{"name":"a","m":0}`, "-b"},
		rows:     "a|5", counts: "4 1 0",
	}, {
		name: "another key, spelt two ways", setup: "CREATE TABLE t (n serial PRIMARY KEY, a numeric, b text, s text, UNIQUE (b, a))",
		write:    loadspec.Write{Mode: loadspec.Upsert, Key: []string{"A", "b"}},
		messages: []string{`{"a":1.0,"b":"x","s":"old"}`, `{"a":1.00,"b":"x","s":"new"}`, `{"a":2,"b":"x"}`},
		rows:     "1|1.0|x|new 2|2|x|NULL", counts: "3 0 0",
	}, {
		name: "a partial update needs no NOT NULL column, and a refused one changes nothing", write: loadspec.Write{Mode: loadspec.Upsert},
		setup:    "CREATE TABLE t (id int PRIMARY KEY, s text NOT NULL, n int DEFAULT 7 CHECK (n > 0))",
		messages: []string{`{"id":1,"s":"a"}`, `{"id":1,"n":2}`, `{"id":1,"s":"b","n":0}`, `{"id":2,"n":2}`, `{"id":3,"s":"c"}`},
		rows:     "1|a|2 3|c|7", counts: "3 2 0",
	}, {
		name: "versions", setup: "CREATE TABLE t (id int PRIMARY KEY, v int, s text)", write: loadspec.Write{Mode: loadspec.Upsert, Version: "v"},
		messages: []string{`{"id":1,"v":2,"s":"a"}`, `{"id":1,"v":1,"s":"older"}`, `{"id":2,"v":1}`, `{"id":2,"v":1,"s":"tie"}`, `{"id":1,"s":"none"}`},
		rows:     "1|2|a 2|1|tie", counts: "3 1 1",
	}, {
		name: "change events", setup: "CREATE TABLE t (id int PRIMARY KEY, s text NOT NULL CHECK (s <> 'bad'), doc text)", copy: debezium,
		messages: []string{
			event("r", "", `{"id":9,"s":"gone"}`), event("t", "", ""),
			event("c", "", `{"id":1,"s":"a","doc":"long"}`), event("u", `{"id":1}`, `{"id":1,"s":"b","doc":"__debezium_unavailable_value"}`),
			event("c", "", `{"id":2,"s":"c"}`), event("d", `{"id":2,"s":""}`, ""), `-{"id":2}`,
			event("c", "", `{"id":3,"s":"d"}`), event("u", `{"id":3}`, `{"id":4,"s":"moved"}`), event("u", `{"id":4}`, `{"id":5,"s":"bad"}`),
			event("u", `{"id":4}`, `{"id":"six"}`),
		},
		rows: "1|b|long 4|moved|NULL", counts: "9 2 0",
	}, {
		name: "updates whose old image lacks the key", setup: "CREATE TABLE t (id int PRIMARY KEY, s text CHECK (s <> 'bad'))", copy: debezium,
		messages: []string{
			event("u", `{"s":""}`, `{"id":1,"s":"bad"}`), event("u", `{"s":""}`, `{"id":2,"s":"a"}`),
			event("u", `{"s":""}`, `{"id":3,"s":"b"}`), event("u", `{"s":""}`, `{"id":4,"s":"bad"}`),
		},
		rows: "2|a 3|b", counts: "2 2 0",
	}, {
		name: "a change of key whose new row fails the condition", setup: plain, copy: debezium, write: loadspec.Write{Where: "s = 'a'"},
		messages: []string{
			event("c", "", `{"id":1,"s":"a"}`), event("c", "", `{"id":3,"s":"a"}`),
			event("u", `{"id":1}`, `{"id":2,"s":"b"}`), event("u", `{"id":3}`, `{"id":3,"s":"b"}`),
		},
		rows: "3|a", counts: "2 0 2",
	}, {
		name: "change events appended", setup: "CREATE TABLE t (id int)", copy: debezium, write: loadspec.Write{Mode: loadspec.Append},
		messages: []string{event("c", "", `{"id":1}`), event("u", `{"id":1}`, `{"id":2}`), event("d", `{"id":2}`, "")},
		rows:     "1 2", counts: "2 0 1",
	}, {
		name: "a condition", setup: "CREATE TABLE t (id int CHECK (id < 8), ratio int)", copy: "t (id, n FILLER int, ratio AS 10 / n) | ",
		write:    loadspec.Write{Where: "n <> 0 AND 1 / id >= 0 AND kafka_offset <> 5"},
		messages: []string{"1|5", "9|0", "8|1", "0|1", "4|", "5|1", "6|1"},
		rows:     "1|2 6|10", counts: "2 2 3",
	}, {
		name: "a condition spares deletions", setup: plain, messages: []string{`{"id":1,"s":"a"}`, `{"id":2,"s":"a"}`, `{"id":2,"s":"b"}`, "-1"},
		write: loadspec.Write{Mode: loadspec.Upsert, DeleteOnTombstone: new(true), Where: "s IS NOT DISTINCT FROM 'a'"},
		rows:  "2|a", counts: "3 0 1",
	}, {
		name: "a transform", copy: "t (id, n FILLER int) | ", messages: []string{"1|2", "2|3", "1|4", "3|1"},
		setup: `CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL, total int, last bigint); CREATE TABLE batch (id int, name text);
			INSERT INTO batch VALUES (1, 'one'), (2, 'two');
			CREATE PROCEDURE note() LANGUAGE plpgsql AS $$ BEGIN
				UPDATE t SET last = (SELECT max(kafka_offset) FROM batch WHERE id = t.id) WHERE id IN (SELECT id FROM batch); END $$`,
		write: loadspec.Write{Transform: `INSERT INTO t SELECT id, name, sum(n) FROM batch LEFT JOIN public.batch names USING (id) GROUP BY 1, 2
			ON CONFLICT (id) DO UPDATE SET total = t.total + excluded.total; CALL note() -- done`},
		rows: "1|one|6|2 2|two|3|1", counts: "3 1 0",
	}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t)
			for _, batchRecords := range []int64{0, 1, 2} {
				db.Exec("DROP SCHEMA public CASCADE; CREATE SCHEMA public; " + c.setup)
				n, err := write(t, db, cmp.Or(c.copy, fromJSON), c.write, changes(c.messages...), batchRecords)
				if err != nil {
					t.Fatal(err)
				}
				db.Expect("SELECT * FROM t ORDER BY 1", strings.Fields(c.rows)...)
				db.Expect("SELECT count(*) FROM rejects", fmt.Sprint(n.Rejected))
				if got := fmt.Sprint(n.Loaded, n.Rejected, n.Skipped); got != c.counts || n.Messages != int64(len(c.messages)) {
					t.Errorf("in batches of %d: counted %s of %d messages, want %s\n%s", batchRecords, got, n.Messages, c.counts,
						db.Query("SELECT kafka_offset, rejected_reason FROM rejects"))
				}
			}
		})
	}
}

func TestWaysOfWritingThatCannotWork(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, s text UNIQUE)")
	for want, how := range map[string]loadspec.Write{
		"has no primary key":                  {Mode: loadspec.Upsert},
		"no unique index on just (id)":        {Mode: loadspec.Upsert, Key: []string{"id"}},
		"need --write-mode upsert":            {Version: "id"},
		"needs --write-mode append":           {Mode: loadspec.Ignore, Transform: "SELECT"},
		`column "nope" does not exist`:        {Where: "nope"},
		"transaction commands is not impleme": {Transform: "INSERT INTO t SELECT id FROM batch; COMMIT"},
	} {
		_, err := write(t, db, fromJSON, how, messages(`{"id":1,"s":"a"}`), 0)
		expectError(t, err, want)
	}
	db.Expect("SELECT count(*) FROM t", "0")
}

func TestAKeyThatAnotherSessionInsertsIsUpdated(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, s text)")
	var batches [2]func() error
	for i, input := range []*partitionOf{messages(`{"id":1,"s":"a"}`, `{"id":2,"s":"a"}`), messages(`{"id":2,"s":"b"}`, `{"id":1,"s":"b"}`)} {
		conn := db.Connect()
		batches[i] = func() error {
			for {
				input.next = 0
				stream, err := startWriting(t, conn, fromJSON, loadspec.Write{Mode: loadspec.Upsert}, input, loader.Options{BatchDuration: longBatch})
				if err == nil {
					_, err = writeBatches(t, conn, stream, loader.Limits{})
					stream.Close()
				}
				if err == nil || fault.Of(pg.Classify(err)) != fault.Transient {
					return err
				}
			}
		}
	}
	// Each loader inserts its first key and then waits, so each meets the other's.
	db.Exec(`CREATE FUNCTION gate(id int, s text) RETURNS bool LANGUAGE sql
			AS $$ SELECT CASE WHEN (id = 1) = (s = 'b') THEN pg_advisory_xact_lock_shared(1) IS NOT NULL END $$;
		ALTER TABLE t ADD CHECK (gate(id, s)); SELECT pg_advisory_lock(1)`)
	mustCopy(t, db, fromJSON, messages())
	var group errgroup.Group
	group.Go(batches[0])
	group.Go(batches[1])
	db.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'", "2")
	db.Exec("SELECT pg_advisory_unlock(1)")
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT count(*), count(DISTINCT s), (SELECT count(*) FROM rejects) FROM t", "2|1|0")
}

func TestChangesThatRowLevelSecurityIgnoresAreRejected(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE TABLE t (id int PRIMARY KEY, s text); INSERT INTO t VALUES (1, 'old'), (2, 'old'), (3, 'old');
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY r ON t FOR SELECT USING (true); CREATE POLICY w ON t USING (id > 2)`+
		asRole("GRANT ALL ON t TO @"))
	if _, err := write(t, db, fromJSON, upsertAndDelete, changes(`{"id":1,"s":"new"}`, "-2", `{"id":3,"s":"new"}`, "-9"), 0); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT * FROM t ORDER BY 1", "1|old", "2|old", "3|new")
	db.Expect("SELECT kafka_offset, sqlstate FROM rejects ORDER BY 1", "0|42501", "1|42501")
}

func TestAnUpsertLetsItsEnumBeReplaced(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (id int PRIMARY KEY, m mood)")
	_, before := write(t, db, fromJSON, upsertAndDelete, messages(`{"id":1,"m":"ok"}`), 0)
	db.Exec("ALTER TYPE mood RENAME TO old; CREATE TYPE mood AS ENUM ('ok', 'new'); ALTER TABLE t ALTER m TYPE mood USING m::text::mood; DROP TYPE old")
	if _, after := write(t, db, fromJSON, upsertAndDelete, messages(`{"id":1,"m":"new"}`), 0); before != nil || after != nil {
		t.Fatal(before, after)
	}
	db.Expect("TABLE t", "1|new")
}

func TestAHotKeyThatCannotBeFoldedTakesShortBatches(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, n int)"+trigger("after", "RETURN NULL"))
	var values []string
	for i := range 3000 {
		values = append(values, fmt.Sprint("1|", i))
	}
	stream, err := startWriting(t, db.Conn, "t | ", upsertAndDelete, messages(values...), loader.Options{BatchDuration: longBatch})
	if err != nil {
		t.Fatal(err)
	}
	if results, err := writeBatches(t, db.Conn, stream, loader.Limits{}); err != nil || len(results) != 2 {
		t.Fatalf("got %d batches and %v", len(results), err)
	}
	db.Expect("TABLE t", "1|2999")
}

func TestRowsThatTheConditionSkipsAreNoFlood(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	n, err := write(t, db, "t | ", loadspec.Write{Where: "id > 1"}, messages(strings.Repeat("x\n", 1000)+"1"), 0)
	if err != nil || n.Rejected != 1000 || n.Skipped != 1 {
		t.Errorf("got %+v and %v", n, err)
	}
}

func TestAHotKeyIsFolded(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, a int NOT NULL, b int)")
	values := []string{`{"id":1,"a":0}`}
	for i := range 20_000 {
		values = append(values, fmt.Sprintf(`{"id":1,"%c":%d}`, "ab"[i%2], i))
	}
	if _, err := write(t, db, fromJSON, loadspec.Write{Mode: loadspec.Upsert}, messages(values...), 0); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT *, pg_relation_size('t') FROM t", "1|19998|19999|8192")
}

func TestWholeRowsAreUpsertedLikeAnyOthers(t *testing.T) {
	for name, c := range map[string]struct{ setup, query, want string }{
		"an update takes no number from a sequence": {
			"CREATE TABLE t (id int UNIQUE, s text, n serial); INSERT INTO t (id, s) VALUES (1, 'old')",
			"SELECT string_agg(concat(id, s, n), ' ' ORDER BY id) FROM t", "1a1 2b2",
		},
		"a row in an heir is updated there": {
			"CREATE TABLE t (id int UNIQUE, s text); CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (1, 'old')",
			"SELECT string_agg(concat(tableoid::regclass, id, s), ' ' ORDER BY id) FROM t", "heir1a t2b",
		},
		"a required column that no message has is kept": {
			"CREATE TABLE t (id int UNIQUE, s text, n int NOT NULL); INSERT INTO t VALUES (1, 'old', 8), (2, 'old', 9)",
			"SELECT string_agg(concat(id, s, n), ' ' ORDER BY id) FROM t", "1a8 2b9",
		},
		"a deferrable index is checked row by row": {
			"CREATE TABLE t (id int UNIQUE, s text UNIQUE DEFERRABLE); INSERT INTO t VALUES (1, 'x'), (2, 'a')",
			"SELECT string_agg(concat(id, s), ' ' ORDER BY id) FROM t", "1x 2b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t, c.setup)
			how := loadspec.Write{Mode: loadspec.Upsert, Key: []string{"id"}}
			if _, err := write(t, db, fromJSON, how, changes(`{"id":1,"s":"a"}`, `{"id":2,"s":"b"}`), 0); err != nil {
				t.Fatal(err)
			}
			db.Expect(c.query, c.want)
		})
	}
}
