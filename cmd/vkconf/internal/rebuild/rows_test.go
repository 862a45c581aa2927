package rebuild_test

import (
	"fmt"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func rebuildsUpserts(r *rig) {
	r.topic = sandboxtest.NewTopic(r.t, 2)
	r.start("CREATE TABLE t (id int PRIMARY KEY, v int, n smallint); CREATE INDEX ON t (n)",
		`write_mode => 'upsert', version_column => 'v', options => '{"history": true}'`)
	r.topic.Send(1, `{"id":9,"v":1,"note":"i"}`)
	r.load(`1 => {"id":1,"v":2,"note":"a"}`, `1 => {"id":1,"v":1,"note":"old"}`, `2 => {"id":2,"v":5}`, `2 =>`,
		`3 => {"id":3,"v":1,"n":70000,"note":"c"}`, `4 => {"id":4,"v":1,"n":"many"}`)
	r.Await("SELECT count(*) FROM t", "2")
	r.Exec("ALTER TABLE t ALTER n TYPE int, ADD note text; DELETE FROM " + r.own("stream_deletions"))
	r.load(`1 => {"id":1,"v":0}`) // by which the history table has the new column

	result := r.rebuild(rebuild.Options{})
	if got := fmt.Sprint(result.Loaded, result.Rejected, result.Skipped); got != "5 1 2" {
		r.t.Errorf("got the counts %s", got)
	}
	r.Expect("SELECT rows_loaded, rows_rejected, rows_skipped FROM stream_status WHERE microbatch = current_schema", "5|1|2")
	r.Expect("SELECT kafka_offset FROM "+r.rejects(), "5")
	r.load(`2 => {"id":2,"v":3}`)
	r.Expect("SELECT id, n, note FROM t ORDER BY id", "1|NULL|a", "3|70000|c", "9|NULL|i")
	r.Expect("SELECT id, n, note FROM t_history WHERE upper_inf(valid_at) ORDER BY id", "1|NULL|a", "3|70000|c", "9|NULL|i")
}

func keepsHeldRows(r *rig) {
	r.start("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE lines (id int REFERENCES t ON DELETE CASCADE)", "write_mode => 'upsert'")
	lines := sandboxtest.NewTopic(r.t, 1)
	lines.Send(0, `{"id":1}`)
	r.pipeline(r.name+"_lines", lines.Name, "lines", "enabled => false, after => ARRAY[current_schema::text]")
	r.load(`1 => {"id":1}`, `2 => {"id":2}`, `1 =>`)
	r.rebuild(rebuild.Options{})
	r.Expect("SELECT id FROM t ORDER BY id", "1", "2")
	r.Exec("SELECT resume(current_schema || '_lines')")
	r.Await("SELECT id FROM t", "2")
	r.Expect("SELECT rows_loaded FROM stream_status WHERE microbatch = current_schema || '_lines'", "1")
}

func rejectsWhatConstraintsRefuse(r *rig) {
	r.start("CREATE TABLE kinds (id int PRIMARY KEY); INSERT INTO kinds VALUES (1); CREATE TABLE t (id int UNIQUE, kind int REFERENCES kinds, v text)")
	r.load(`{"id":1,"v":"first"}`, `{"id":1,"v":"second"}`, `{"id":2,"kind":2}`, `{"id":3,"kind":1}`)
	r.Exec("DELETE FROM " + r.rejects())
	r.rebuild(rebuild.Options{})
	r.expectNote("Starting again, since t_id_key of table t refuses", true)
	r.expectNote("Starting again, since t_kind_fkey of table t refuses", true)
	r.Expect("SELECT id, v FROM t ORDER BY id", "1|first", "3|NULL")
	r.Expect("SELECT error_constraint FROM "+r.rejects()+" ORDER BY kafka_offset", "t_id_key", "t_kind_fkey")
}

func evolves(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1,"early":"a"}`)
	r.alter(`{"evolve": "add-columns"}`)
	r.rebuild(rebuild.Options{NoSwap: true})
	r.load(`{"id":2,"late":"b"}`)
	r.rebuild(rebuild.Options{})
	r.expectNote("Starting again", false)
	r.Expect("SELECT * FROM t ORDER BY id", "1|a|NULL", "2|NULL|b")
}

func waitsForReaders(r *rig) {
	r.start("CREATE TABLE t (id int, v text); CREATE VIEW v AS TABLE t")
	r.load(`{"id":1}`)
	prepared, old := r.For(r.t), r.For(r.t)
	prepared.Exec(fmt.Sprintf("PREPARE direct AS TABLE %s.t; PREPARE viewed AS TABLE %[1]s.v; EXECUTE direct; EXECUTE viewed", r.name))
	old.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1") // it has no lock on the table

	wait := r.begin(rebuild.Options{})
	r.awaitBlocker(old.Conn)
	r.load(`{"id":2}`)
	old.Expect("SELECT id FROM "+r.name+".t", "1")
	locker := r.For(r.t)
	locker.Exec("BEGIN; TABLE " + r.name + ".v") // it has no snapshot
	old.Exec("COMMIT")
	r.awaitBlocker(locker.Conn)
	r.load(`{"id":3}`)
	locker.Exec("COMMIT")
	must(r.t, wait())

	r.load(`{"id":4}`)
	for _, statement := range []string{"EXECUTE direct", "EXECUTE viewed"} {
		prepared.Expect(statement, "1|NULL", "2|NULL", "3|NULL", "4|NULL")
	}
}

func followsChanges(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1,"a":"x","b":"y"}`)
	r.rebuild(rebuild.Options{NoSwap: true})
	r.Exec("ALTER TABLE t ADD a text")
	r.rebuild(rebuild.Options{NoSwap: true})
	r.expectNote("Starting again, since table t has been altered", true)

	// These come once it has loaded, and waits to swap.
	reader := r.For(r.t)
	reader.Exec("BEGIN; TABLE " + r.name + ".t")
	wait := r.begin(rebuild.Options{})
	r.awaitBlocker(reader.Conn)
	r.alter(`{"target_columns": "id, b FILLER text, a AS b"}`)
	r.Await("SELECT count(*) FROM "+r.own("stream_rebuilds")+" AND state = 'catching up' AND started_at > (SELECT xact_start FROM pg_stat_activity WHERE pid = "+
		fmt.Sprint(reader.Conn.PgConn().PID())+")", "1")
	r.Exec("CREATE MATERIALIZED VIEW frozen AS TABLE t; CREATE VIEW late AS TABLE t; CREATE INDEX by_a ON t (a)")
	reader.Exec("COMMIT")
	expectError(r.t, wait(), "materialized view "+r.name+".frozen cannot be carried over")

	r.Exec("DROP MATERIALIZED VIEW frozen")
	r.rebuild(rebuild.Options{})
	r.Expect("SELECT *, (SELECT indrelid::regclass FROM pg_index WHERE indexrelid = 'by_a'::regclass) FROM late", "1|y|t")
}

func cancels(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1}`)
	reader := r.For(r.t)
	reader.Exec("BEGIN; TABLE " + r.name + ".t")
	wait := r.begin(rebuild.Options{})
	r.awaitBlocker(reader.Conn)
	_, err := r.Conn.Exec(r.t.Context(), "SELECT drop_pipeline(current_schema)")
	expectError(r.t, err, "is being rebuilt")
	shadow := r.Query("SELECT (SELECT oid FROM pg_namespace WHERE nspname = shadow_schema) FROM " + r.own("stream_rebuilds"))

	_, err = rebuild.Cancel(r.t.Context(), r.options(rebuild.Options{}))
	must(r.t, err)
	expectError(r.t, wait(), "has been cancelled")
	reader.Exec("COMMIT")
	r.Expect("SELECT count(*) FROM pg_namespace WHERE oid = "+shadow, "0")
	r.load(`{"id":2}`)

	// A row of config must not be enough to have a schema dropped.
	r.Exec("INSERT INTO stream_rebuilds (microbatch, shadow_schema, runner, settings_hash) VALUES (_microbatch_named(current_schema), current_schema, gen_random_uuid(), '')")
	_, err = rebuild.Cancel(r.t.Context(), r.options(rebuild.Options{}))
	expectError(r.t, err, "lacks the comment")
	r.Expect("SELECT count(*) FROM t", "2")
}

// A lock makes the comparison as slow as a large table's.
func reportsALateWrite(r *rig) {
	r.start("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE lines (id int REFERENCES t)")
	r.load(`{"id":1}`)
	locker := r.For(r.t)
	locker.Exec("BEGIN; LOCK TABLE " + r.name + ".lines")
	wait := r.begin(rebuild.Options{})
	r.Await("SELECT count(*) FROM pg_locks WHERE relation = 'lines'::regclass AND waitstart < clock_timestamp() - interval '1.1 s'", "1")
	r.Exec("INSERT INTO t VALUES (7)")
	locker.Exec("INSERT INTO " + r.name + ".lines VALUES (7); COMMIT")
	expectError(r.t, wait(), "keep the old one", "would have 1 rows, and has 2", "VALIDATE CONSTRAINT lines_id_fkey")
	r.Expect("SELECT id FROM "+r.Query("SELECT old_schema FROM "+r.own("stream_rebuilds"))+".t ORDER BY id", "1", "7")
}

func createsPartitions(r *rig) {
	r.start(`CREATE TABLE t (id int, day date) PARTITION BY RANGE (day); CREATE INDEX ON t (id); GRANT SELECT ON t TO PUBLIC;
		CREATE TABLE old PARTITION OF t FOR VALUES FROM ('2020-01-01') TO ('2020-02-01')`)
	on := func(id, daysAgo int) string {
		return fmt.Sprintf(`{"id":%d,"day":"%s"}`, id, time.Now().AddDate(0, 0, -daysAgo).Format(time.DateOnly))
	}
	shared := on(2, 5)
	r.load(`{"id":0,"day":"2020-01-01"}`, on(1, 9), shared)
	r.Exec("DROP TABLE old")
	r.alter(`{"create_partitions": "day", "partition_retention": "30 days", "partition_max_past": "100 years"}`)
	r.rebuild(rebuild.Options{NoSwap: true})
	r.load(shared, on(3, 0))
	r.rebuild(rebuild.Options{})
	r.expectNote("Starting again", false)
	r.Expect(`SELECT id, relnamespace::regnamespace::text = current_schema, has_table_privilege('public', c.oid, 'SELECT')
		FROM t JOIN pg_class c ON c.oid = t.tableoid ORDER BY id`, "1|t|t", "2|t|t", "2|t|t", "3|t|t")
	r.Expect("SELECT count(*) FROM "+r.rejects(), "0")
}

func dedupes(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1}`, `{"id":1}`, `{"id":2}`)
	r.alter(`{"dedupe_by": "id"}`)
	r.refuses(rebuild.Options{}, "would have 2 rows, and has 3")
	r.load(`{"id":1}`, `{"id":3}`)
	r.rebuild(allowing(rebuild.LostRows))
	r.load(`{"id":2}`, `{"id":4}`)
	r.Expect("SELECT id FROM t ORDER BY id", "1", "2", "3", "4")
}
