package rebuild_test

import (
	"fmt"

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

	// Records that are rejected or skipped again do not account for a key that comes back.
	r.dropOld()
	r.Exec("DELETE FROM t WHERE id = 9; DELETE FROM t_history WHERE id = 9")
	r.refuses(rebuild.Options{}, "give 1 keys that table", "give 1 keys that history table")
}

func waitsForReaders(r *rig) {
	r.start("CREATE TABLE t (id int, v text); CREATE VIEW v AS TABLE t")
	r.load(`{"id":1}`)
	prepared, old := r.For(r.t), r.For(r.t)
	prepared.Exec(fmt.Sprintf("PREPARE direct AS TABLE %s.t; PREPARE viewed AS TABLE %[1]s.v; EXECUTE direct; EXECUTE viewed", r.name))
	old.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1") // it has no lock on the table

	wait := r.begin()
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

func cancels(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1}`)
	reader := r.For(r.t)
	reader.Exec("BEGIN; TABLE " + r.name + ".t")
	wait := r.begin()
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
