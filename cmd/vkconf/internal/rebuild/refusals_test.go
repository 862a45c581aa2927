package rebuild_test

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
)

func (r *rig) expectNothingBegun() {
	r.t.Helper()
	r.Expect("SELECT count(*) FROM "+r.own("stream_rebuilds"), "0")
}

func refusesObstacles(r *rig) {
	r.start(`
		CREATE TABLE t (id int PRIMARY KEY); CREATE MATERIALIZED VIEW frozen AS TABLE t; CREATE TABLE child () INHERITS (t);
		CREATE TABLE holder (whole t[], place regclass DEFAULT 't'::regclass); CREATE FUNCTION every() RETURNS SETOF t LANGUAGE sql AS 'TABLE t';
		CREATE DOMAIN one AS t; CREATE CAST (t AS text) WITH INOUT; CREATE RULE diverts AS ON INSERT TO t WHERE id < 0 DO INSTEAD NOTHING;
		CREATE TABLE lines (id int REFERENCES t) PARTITION BY LIST (id)`, "enabled => false")
	r.refuses(rebuild.Options{}, "materialized view", ".child cannot", "column whole of", "default value for column place", ".every() cannot",
		".one cannot", "cast from", "DO INSTEAD", "constraint lines_id_fkey")

	r.Exec(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%[1]s' IN ROLE pg_read_all_data", r.name))
	r.pool = newPool(r.t, r.URL, r.name, rebuild.Connections)
	r.refuses(rebuild.Options{}, "whose rights this role lacks", "GRANT CREATE ON DATABASE")
	r.expectNothingBegun()
}

func refusesOtherWriters(r *rig) {
	r.start("CREATE TABLE t (id int); CREATE TABLE other (id int)")
	r.load(`{"id":1}`, `{"id":2}`)
	r.pipeline(r.name+"_b", r.name+"_b", "t", "enabled => false")
	r.pipeline(r.name+"_c", r.name+"_c", "other", fmt.Sprintf(`enabled => false, transform => 'insert into %s."t" table batch'`, r.name))
	r.Exec("CREATE TABLE vkconf_copy_offsets AS SELECT 't'::regclass AS target; INSERT INTO t VALUES (7)")
	r.refuses(rebuild.Options{}, "_b writes table", "_c writes table", "a COPY from Kafka", "has 3 rows, and the microbatch has loaded at most 2")

	r.Exec("SELECT drop_pipeline(current_schema || '_b'), drop_pipeline(current_schema || '_c'); TRUNCATE vkconf_copy_offsets; DELETE FROM t WHERE id > 1")
	editor := r.For(r.t)
	editor.Exec("UPDATE " + r.name + ".t SET id = id")
	must(r.t, editor.Conn.Close(r.t.Context())) // which sends its statistics
	r.Await("SELECT pg_stat_get_tuples_updated('t'::regclass)", "1")
	r.refuses(rebuild.Options{}, "counts 1 updates", "the deleted ones would come back; to accept that, add --allow restored-rows")
	r.expectNothingBegun()

	// In a keyed table only the keys tell.
	r.Exec("ALTER TABLE t ADD PRIMARY KEY (id); INSERT INTO t VALUES (7)")
	r.alter(`{"write_mode": "upsert"}`)
	r.refuses(rebuild.Options{}, "has 1 keys that the messages do not give", "the messages give 1 keys")
	r.Expect("SELECT id FROM t ORDER BY id", "1", "7")
	r.rebuild(allowing(rebuild.LostRows, rebuild.RestoredRows))
	r.Expect("SELECT id FROM t ORDER BY id", "1", "2")
}

func refusesToEmptyColumns(r *rig) {
	r.start("CREATE TABLE t (id int PRIMARY KEY, v text, note text, score numeric(4,2) DEFAULT 0, made timestamptz DEFAULT now(), sent timestamptz DEFAULT now(), idle int)",
		"write_mode => 'upsert'")
	r.load(`{"id":1,"v":"a","sent":"2024-01-01T00:00:00Z"}`, `{"id":2,"v":"b","sent":"2024-01-01T00:00:00Z"}`)
	r.Exec("UPDATE t SET note = 'by hand', score = 1 WHERE id = 1; CREATE TABLE lines AS SELECT 2 AS id; ALTER TABLE lines ADD FOREIGN KEY (id) REFERENCES t")
	reasons := []string{"column note of table", "column score of table", "column made of table"}
	r.alter(`{"target_columns": "id, v, sent"}`)
	r.refuses(rebuild.Options{}, reasons...)
	r.expectNothingBegun()
	r.alter(`{"target_columns": null}`)
	r.refuses(rebuild.Options{}, reasons...)

	discarding := rebuild.Options{DiscardColumns: []string{"note", "score", "made"}, Allow: []rebuild.Risk{rebuild.LostRows}}
	r.alter(`{"where_clause": "id = 1"}`)
	r.refuses(discarding, "foreign key lines_id_fkey of table "+r.name+".lines refers to 1 rows")
	r.Exec("TRUNCATE lines")
	r.rebuild(discarding)
	r.Expect("SELECT id, v, note, score FROM t", "1|a|NULL|0.00")
}

func refusesWithoutMessages(r *rig) {
	r.start("CREATE TABLE t (id int)")
	r.load(`{"id":1}`, `{"id":2}`)
	// These are the counts after a compaction that the topic's config no longer shows.
	r.Exec("UPDATE stream_offsets SET messages = messages + 1" + r.own(""))
	r.refuses(rebuild.Options{}, "has only 2 of the 3 messages")
	_, err := rebuild.Cancel(r.t.Context(), r.options(rebuild.Options{}))
	must(r.t, err)

	r.Exec("SELECT pause(current_schema), reset_offsets(current_schema, 3)")
	r.topic.Send(0, `{"id":3}`)
	r.refuses(rebuild.Options{}, "set by hand")
	r.Exec("SELECT resume(current_schema)")
	r.load(`{"id":4}`)

	var offsets kadm.Offsets
	offsets.AddOffset(r.topic.Name, 0, 1, -1)
	deleted, err := r.topic.Admin.DeleteRecords(r.t.Context(), offsets)
	must(r.t, err)
	must(r.t, deleted.Error())
	r.refuses(rebuild.Options{}, "retention has removed all before 1", "offsets 2 to 2 of partition")
	r.expectNothingBegun()
	r.alter(`{"where_clause": "id <> 3"}`)
	r.refuses(allowing(rebuild.MissingMessages, rebuild.RestoredRows), "would have 2 rows, and has 3")
	r.rebuild(allowing(rebuild.MissingMessages, rebuild.RestoredRows, rebuild.LostRows))
	r.Expect("SELECT id FROM t ORDER BY id", "2", "4")
}
