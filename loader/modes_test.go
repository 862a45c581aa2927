package loader_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestEveryWriteMode runs on plain PostgreSQL what extensions_test.go runs on other servers.
func TestEveryWriteMode(t *testing.T) {
	t.Parallel()
	newModel(t, sandboxtest.NewDatabase(t), modelServer{}).checkModes(t)
}

func (m *model) checkModes(t *testing.T) {
	t.Run("write modes", m.checkWriteModes)
	t.Run("held deletions", m.checkHeldDeletions)
	t.Run("replay", m.checkReplay)
	t.Run("many rows fail a foreign key", m.checkManyRefused)
}

// newOrders makes a table t of the server's kind, which holds the ids 1 to 3.
func (m *model) newOrders(t *testing.T) *sandboxtest.Database {
	t.Helper()
	db, drop := m.db.NewSchema(t)
	t.Cleanup(drop)
	db.Exec(`CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
		CREATE TABLE t (id int PRIMARY KEY, s text NOT NULL CHECK (s <> 'bad'), ref int DEFAULT 1, kafka_offset bigint);
		INSERT INTO t SELECT generate_series(1, 3), 'old', 1, -1; CREATE TABLE child (id int); CREATE TABLE follower (id int)`)
	db.Exec(strings.ReplaceAll(m.convert, "{quarter}", "1000"))
	db.Exec("ALTER TABLE t ADD FOREIGN KEY (ref) REFERENCES parent")
	db.Exec(m.finish)
	return db
}

const selectOrders = "SELECT id, s, ref FROM t ORDER BY id"

func expectCounts(t *testing.T, n loader.Counts, err error, want string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(n.Loaded, n.Rejected, n.Skipped); got != want {
		t.Errorf("loaded, rejected and skipped %s, want %s", got, want)
	}
}

func (m *model) checkWriteModes(t *testing.T) {
	mixed := []string{`{"id":1,"s":"a"}`, `{"id":4,"s":"b"}`, `{"id":5,"s":"bad"}`, `{"id":4,"ref":null}`, "-2", `{"id":4000,"s":"c"}`}
	for _, c := range []struct {
		name, copy   string
		write        loadspec.Write
		messages     []string
		rows, counts string
	}{{
		name: "append", messages: mixed, rows: "1|old|1 2|old|1 3|old|1 4|b|1 4000|c|1", counts: "2 3 1",
	}, {
		name: "upsert", write: upsertAndDelete, messages: mixed, rows: "1|a|1 3|old|1 4|b|NULL 4000|c|1", counts: "5 1 0",
	}, {
		name: "ignore", write: loadspec.Write{Mode: loadspec.Ignore}, messages: mixed, rows: "1|old|1 2|old|1 3|old|1 4|b|1 4000|c|1", counts: "2 1 3",
	}, {
		name: "append with a condition", write: loadspec.Write{Where: "s > 'b'"}, messages: mixed, rows: "1|old|1 2|old|1 3|old|1 4000|c|1", counts: "1 1 4",
	}, {
		name: "upsert with a condition", write: loadspec.Write{Mode: loadspec.Upsert, Where: "s <> 'b'"}, messages: mixed,
		rows: "1|a|1 3|old|1 4000|c|1", counts: "3 1 2",
	}, {
		name: "transform", messages: mixed, rows: "1|olda|1 2|old|1 3|old|1 4|b|1 4000|c|1", counts: "4 1 1",
		write: loadspec.Write{Transform: "INSERT INTO t (id, s) SELECT id, s FROM batch WHERE s IS NOT NULL ON CONFLICT (id) DO UPDATE SET s = t.s || excluded.s"},
	}, {
		name: "change capture", copy: "t | PARSER KafkaJSONParser(envelope='debezium')", rows: "1|old|NULL 4|c|1 4000|moved|1", counts: "6 1 0",
		messages: []string{
			event("u", "", `{"id":1,"s":`+modelPlaceholder+`,"ref":null}`), event("d", `{"id":2}`, ""), `-{"id":2}`,
			event("u", `{"id":3}`, `{"id":4000,"s":"moved"}`), event("c", "", `{"id":4,"s":"b"}`), event("u", `{"id":4}`, `{"id":4,"s":"c"}`),
			event("u", `{"id":4}`, `{"id":5,"s":"bad"}`),
		},
	}, {
		name: "truncate", copy: "t | PARSER KafkaJSONParser(envelope='debezium')", rows: "2|b|1", counts: "3 0 0",
		messages: []string{event("c", "", `{"id":4,"s":"a"}`), event("t", "", ""), event("c", "", `{"id":2,"s":"b"}`)},
	}} {
		for _, batchRecords := range []int64{0, 1} {
			t.Run(fmt.Sprint(c.name, " in batches of ", batchRecords), func(t *testing.T) {
				db := m.newOrders(t)
				load := m.newLoad(t, db, cmp.Or(c.copy, fromJSON), c.write, true)
				load.batchRecords = batchRecords
				n, err := load.run(changes(c.messages...))
				expectCounts(t, n, err, c.counts)
				db.Expect(selectOrders, strings.Fields(c.rows)...)
			})
		}
	}
}

func (m *model) checkHeldDeletions(t *testing.T) {
	db := m.newOrders(t)
	db.Exec("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES t")
	db.Exec("INSERT INTO child VALUES (3)")
	load := m.newLoad(t, db, fromJSON, upsertAndDelete, true)
	deletions := load.options.Deletions
	deletions.Hold = true
	n, err := load.run(changes(`{"id":1,"ref":null}`, "-1", "-2", "-3", "-9", `{"id":1,"s":"back"}`))
	expectCounts(t, n, err, "6 0 0")
	db.Expect(selectOrders, "1|back|1", "2|old|1", "3|old|1")

	held := fmt.Sprintf(" FROM %s WHERE held AND microbatch = %d", deletions.Table, deletions.Microbatch)
	var refused int
	err = load.transact(load.options, func(tx pgx.Tx, plan *loader.Plan) (err error) {
		var ids []int64
		if err = tx.QueryRow(t.Context(), "SELECT array_agg(id ORDER BY id)"+held).Scan(&ids); err == nil {
			refused, err = plan.ReleaseHeld(t.Context(), tx, ids)
		}
		return err
	})
	if err != nil || refused != 1 {
		t.Fatalf("the server refused %d deletions, want 1; error %v", refused, err)
	}
	db.Expect(selectOrders, "1|back|1", "3|old|1")
	db.Expect("SELECT key->'id', last_error IS NOT NULL"+held, "3|t")
}

func (m *model) checkReplay(t *testing.T) {
	db := m.newOrders(t)
	load := m.newLoad(t, db, fromJSON, upsertAndDelete, true)
	n, err := load.run(changes(`{"id":1,"ref":2}`, `{"id":2,"ref":2}`, `{"id":3,"ref":2}`, `{"id":4,"s":"a","ref":2}`, `{"id":4,"s":"b","ref":2}`,
		`{"id":5,"s":"bad"}`, `{"id":2,"s":"newer"}`, "-3"))
	expectCounts(t, n, err, "2 6 0")
	db.Exec("INSERT INTO parent VALUES (2)")
	n, err = load.replay(func(modelPosition) bool { return true })
	expectCounts(t, n, err, "3 3 0")
	db.Expect(selectOrders, "1|old|2", "2|newer|1", "4|b|2")
	db.Expect("SELECT kafka_offset, error_code FROM rejects ORDER BY 1", "1|superseded", "2|superseded", "5|check_violation")
}

func (m *model) checkManyRefused(t *testing.T) {
	var values []string
	for n := 1; n <= 5000; n++ {
		ref := 1
		if n%7 == 0 {
			ref = 9
		}
		values = append(values, fmt.Sprintf(`{"id":%d,"s":"new","ref":%d}`, n+3, ref))
	}
	for _, mode := range []loadspec.Mode{loadspec.Append, loadspec.Upsert} {
		t.Run(string(mode), func(t *testing.T) {
			db := m.newOrders(t)
			n, err := m.newLoad(t, db, fromJSON, loadspec.Write{Mode: mode}, false).run(messages(values...))
			expectCounts(t, n, err, "4286 714 0")
			db.Expect("SELECT count(*), count(*) FILTER (WHERE kafka_offset % 7 <> 6 AND id = kafka_offset + 4) FROM t WHERE s = 'new'", "4286|4286")
			db.Expect("SELECT count(DISTINCT kafka_offset), bool_and(kafka_offset % 7 = 6 AND sqlstate = '23503') FROM rejects", "714|t")
		})
	}
}
