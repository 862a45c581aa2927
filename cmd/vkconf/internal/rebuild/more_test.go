//go:build apache

package rebuild_test

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// These cases run on kfake too, but would make the quick tests too slow.
func init() {
	maps.Copy(cases, map[string]func(*rig){
		"partitions":           keepsPartitions,
		"triggers":             asksAboutTriggers,
		"held deletions":       keepsHeldRows,
		"refused rows":         rejectsWhatConstraintsRefuse,
		"evolve":               evolves,
		"changes meanwhile":    followsChanges,
		"late write":           reportsALateWrite,
		"partitions on demand": createsPartitions,
		"dedupe":               dedupes,
		"late retries":         dedupesRetries,
		"published":            asksAboutAPublicationOfAllTables,
		"another log":          refusesAnotherLog,
		"transforms, mirrors":  refusesTransformsAndMirrors,
	})
}

func keepsPartitions(r *rig) {
	r.start(`
		CREATE TABLE kinds (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE all_kinds PARTITION OF kinds FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		INSERT INTO kinds VALUES (1), (2); CREATE TABLE audit (id int);
		CREATE TABLE t (id int, kind int DEFAULT 1 REFERENCES kinds, v text CHECK (v <> ''), PRIMARY KEY (id, kind)) PARTITION BY RANGE (id);
		CREATE TABLE low (v text DEFAULT 'low' CONSTRAINT t_v_check CHECK (v <> ''), kind int NOT NULL, id int NOT NULL) WITH (fillfactor = 60);
		CREATE INDEX own_name ON low (v); CREATE INDEX only_low ON low (kind); ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (MINVALUE) TO (10);
		CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20) PARTITION BY LIST (kind); CREATE TABLE high_rest PARTITION OF high DEFAULT;
		CREATE TABLE unused PARTITION OF t FOR VALUES FROM (90) TO (99);
		CREATE INDEX by_v ON t (v); COMMENT ON TABLE low IS 'low'; GRANT SELECT ON low TO PUBLIC; CREATE VIEW lows AS TABLE low;
		CREATE TABLE lines (id int, kind int, FOREIGN KEY (id, kind) REFERENCES t);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NULL; END';
		CREATE TRIGGER audited AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note(); ALTER TABLE high_rest DISABLE TRIGGER audited`)
	r.load(`{"id":1,"v":"a"}`, `{"id":11,"kind":2,"v":"b"}`)
	r.rebuild(rebuild.Options{NoSwap: true})
	r.Exec("CREATE TABLE later PARTITION OF t FOR VALUES FROM (20) TO (30); DROP INDEX only_low; ALTER TABLE t DETACH PARTITION unused; DROP TABLE unused")
	r.load(`{"id":21,"v":"c"}`)
	before := r.definitions()

	r.rebuild(rebuild.Options{})
	r.expectNote("Starting again", false)
	r.expectDefinitions(before)
	r.dropOld()
	r.Expect("SELECT tableoid::regclass, id FROM t ORDER BY id", "low|1", "high_rest|11", "later|21")
	r.Expect("SELECT id FROM audit ORDER BY id", "1", "21")
}

func asksAboutTriggers(r *rig) {
	r.start(`
		CREATE TABLE t (id int, email text, shout text); CREATE TABLE audit (id int);
		CREATE FUNCTION mask() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.email = left(NEW.email, 1); RETURN NEW; END';
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS 'BEGIN INSERT INTO audit VALUES (NEW.id); RETURN NEW; END';
		CREATE FUNCTION shout() RETURNS trigger LANGUAGE plpgsql IMMUTABLE AS 'BEGIN NEW.shout = upper(NEW.email); RETURN NEW; END';
		CREATE TRIGGER mask BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION mask();
		CREATE TRIGGER note BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
		CREATE TRIGGER shout BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION shout()`)
	r.load(`{"id":1,"email":"a@example.com"}`)
	r.refuses(rebuild.Options{FireTriggers: []string{"masks"}}, "trigger mask may change", "trigger note may change", "did you mean mask?")
	r.rebuild(rebuild.Options{FireTriggers: []string{"mask"}, SkipTriggers: []string{"note"}})
	r.load(`{"id":2,"email":"b@example.com"}`)
	r.Expect("SELECT *, (SELECT count(*) FROM audit WHERE id = t.id) FROM t ORDER BY id", "1|a|A|1", "2|b|B|1")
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
	wait := r.begin()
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

// A lock makes the comparison as slow as a large table's.
func reportsALateWrite(r *rig) {
	r.start("CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE lines (id int REFERENCES t)")
	r.load(`{"id":1}`)
	locker := r.For(r.t)
	var err error
	// A rebuild that has had to try again compares anew, and so finds the row in time.
	for err == nil || fault.CodeOf(err) == fault.RebuildRefused {
		r.Exec("DELETE FROM lines; DELETE FROM t WHERE id = 7")
		locker.Exec("BEGIN; LOCK TABLE " + r.name + ".lines")
		wait := r.begin()
		r.Await("SELECT count(*) FROM pg_locks WHERE relation = 'lines'::regclass AND waitstart < clock_timestamp() - interval '1.1 s'", "1")
		r.Exec("INSERT INTO t VALUES (7)")
		locker.Exec("INSERT INTO " + r.name + ".lines VALUES (7); COMMIT")
		err = wait()
		expectError(r.t, err, "would have 1 rows, and has 2")
	}
	expectError(r.t, err, "keep the old one", "VALIDATE CONSTRAINT lines_id_fkey")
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

	r.dropOld()
	r.Exec("DELETE FROM t WHERE id = 1")
	r.refuses(rebuild.Options{}, "would have 4 rows, and has 3, as if")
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

func dedupesRetries(r *rig) {
	r.topic = sandboxtest.NewTopic(r.t, 2)
	r.start("CREATE TABLE t (id int, try int)", `options => '{"dedupe_by": "id"}'`)
	began, sent := time.Now().Add(-time.Hour), 0
	send := func(partition int32, id, try int) {
		sent++
		r.topic.SendRecords(&kgo.Record{Partition: partition, Timestamp: began.Add(time.Duration(sent) * time.Second), Value: fmt.Appendf(nil, `{"id":%d,"try":%d}`, id, try)})
		r.Await("SELECT sum(messages) FROM "+r.own("stream_offsets"), fmt.Sprint(sent))
	}
	send(0, 1, 1)
	send(1, 1, 2)
	send(1, 2, 1)
	send(0, 2, 2)
	r.rebuild(rebuild.Options{NoSwap: true})
	send(0, 1, 3)

	// The rebuild is left stopped for much longer than the window.
	r.Exec(fmt.Sprintf(`
		UPDATE stream_rebuilds SET started_at = started_at - interval '30 days' %[1]s;
		UPDATE stream_dedupe_ids SET loaded_at = loaded_at - interval '30 days' WHERE id IN (SELECT unnest(ids) FROM stream_dedupe_batches %[1]s);
		UPDATE stream_dedupe_batches SET loaded_at = loaded_at - interval '30 days' %[1]s;
		SELECT _prune_ids()`, r.own("")))
	r.Exec("UPDATE stream_dedupe_ids SET loaded_at = now() WHERE id IN (SELECT unnest(ids) FROM " + r.own("stream_dedupe_batches") + ")") // the retry's timestamp is of today
	r.rebuild(rebuild.Options{})
	r.Expect("SELECT * FROM t ORDER BY id", "1|1", "2|1")
}

func asksAboutAPublicationOfAllTables(r *rig) {
	r.start("CREATE TABLE t (id int NOT NULL UNIQUE, v text); ALTER TABLE t REPLICA IDENTITY USING INDEX t_id_key; CREATE PUBLICATION everything FOR ALL TABLES",
		"write_mode => 'upsert', key_columns => 'id', batch_records => 1")
	defer r.Exec("DROP PUBLICATION everything")
	r.load(`1 => {"id":1}`, `2 => {"id":2}`, `1 => {"id":1,"v":"a"}`, `2 =>`)
	r.refuses(rebuild.Options{}, "publication everything is for all tables")
	r.rebuild(allowing(rebuild.PublishedShadow))
	r.Expect("TABLE t", "1|a")
}

func refusesAnotherLog(r *rig) {
	r.topic = sandboxtest.NewTopic(r.t, 1, "cleanup.policy=compact")
	r.start("CREATE TABLE t (id int)")
	r.load(`1 => {"id":1}`, `2 => {"id":2}`)
	r.refuses(rebuild.Options{}, "is compacted")

	r.Exec("SELECT pause(current_schema)")
	r.topic = r.topic.Recreate()
	r.refuses(allowing(rebuild.Risks...), "deleted and recreated")
	r.Exec("UPDATE stream_offsets SET cluster_id = 'elsewhere'" + r.own(""))
	r.refuses(allowing(rebuild.Risks...), "another Kafka cluster")
	r.alter(`{"on_data_loss": "continue", "enabled": true}`)
	r.load(`{"id":3}`)
	r.refuses(rebuild.Options{}, "an earlier topic named")
	r.expectNothingBegun()
}

func refusesTransformsAndMirrors(r *rig) {
	r.start("CREATE TABLE t (id int)", "enabled => false, transform => 'INSERT INTO ' || current_schema || '.t SELECT id FROM batch'")
	r.refuses(rebuild.Options{}, "its transform names the tables")
	r.name += "_mirror"
	r.Exec(fmt.Sprintf(`SELECT create_mirror('%s', '%s', '%[1]s', '{"enabled": false}')`, r.name, strings.Join(sandboxtest.Brokers(r.t), ",")))
	r.refuses(rebuild.Options{}, "--on-new-snapshot replace")
}
