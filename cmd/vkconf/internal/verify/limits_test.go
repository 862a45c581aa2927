//go:build apache

package verify_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestBeforeAndAfterTheStart(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, ids(0, 3)...)
	r := rigOn(t, topic, withOffsets, "start_from => 'latest'")
	r.expect("3 not_loaded_yet(0-2)")
	r.load()
	r.load(ids(3, 6)...)
	r.topic.Send(0, ids(6, 8)...)
	r.expect("0 start(0-2) not_loaded_yet(6-7)")
	r.Options.DeleteExtra = true
	r.leaves("INSERT INTO t VALUES (1, 'backfill', 0, 1)", "3 start(0-2) not_loaded_yet(6-7) not_loaded(@1)")
}

func TestRetention(t *testing.T) {
	r := newRig(t, withOffsets)
	r.load(ids(0, 8)...)
	r.expire(4)
	r.Options.DeleteExtra = true
	r.damage("3 retention(0-3)", [2]string{"DELETE FROM t WHERE id = 7", "1 retention(0-3) missing(@7)"})
	r.Exec("ALTER TABLE t DROP kafka_offset")
	r.leaves("DELETE FROM t WHERE id = 7; INSERT INTO t SELECT * FROM t WHERE id = 5", "1 retention(0-3) messages_gone() messages_gone() missing(@7)")
}

func TestRetentionOfUpserts(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, note text, n int)", upsert)
	r.load(`{"id":1,"note":"gone","n":1}`, `{"id":2,"note":"gone","n":1}`, `{"id":2,"n":2}`, `{"id":3,"note":"here","n":1}`)
	r.expire(2)
	r.Options.DeleteExtra = true
	r.expect("3 retention(0-1) default(id=2: note) messages_gone()")
	r.Exec("UPDATE t SET n = 0 WHERE id > 1")
	r.repair("3 retention(0-1) default(id=2: note) messages_gone()")
	r.Expect("TABLE t ORDER BY id", "1|gone|1", "2|gone|2", "3|here|1")
	r.leaves("DELETE FROM t WHERE id = 2", "1 retention(0-1) messages_gone() missing(id=2)")
}

func TestDataLoss(t *testing.T) {
	r := newRig(t, withOffsets, "on_data_loss => 'continue'")
	r.load(ids(0, 3)...)
	r.topic.Send(0, ids(3, 9)...)
	r.expire(6)
	r.expect("3 retention(0-2) lost(3-5) not_loaded_yet(6-8)")
	r.load()
	r.expect("3 retention(0-2) data_loss(3-5)")
}

func TestRecreatedTopic(t *testing.T) {
	r := newRig(t, withOffsets, "on_data_loss => 'continue'")
	r.load(ids(0, 3)...)
	r.topic = r.topic.Recreate()
	r.topic.Send(0, ids(100, 105)...)
	r.expect("3 recreated() not_loaded_yet(0-4) messages_gone()")
	r.load()
	r.Options.DeleteExtra = true
	// The old row at that offset must not be taken for it.
	r.leaves("DELETE FROM t WHERE id = 101", "1 recreated() messages_gone() missing(@1)")
}

// A new topic with the first of the same messages, and no id to tell it by, stands for an unclean election.
func TestTruncatedLog(t *testing.T) {
	r := newRig(t, withOffsets, "on_data_loss => 'continue'")
	r.load(ids(0, 6)...)
	r.topic = r.topic.Recreate()
	r.topic.Send(0, ids(0, 3)...)
	r.Exec("UPDATE stream_offsets SET topic_id = NULL; UPDATE stream_stints SET topic_id = NULL")
	r.expect("3 recreated() messages_gone()")
	r.load()
	r.load(ids(100, 104)...)
	r.expect("3 recreated() messages_gone()")
}

func TestResets(t *testing.T) {
	r := newRig(t, withOffsets)
	r.load(ids(0, 3)...)
	r.topic.Send(0, ids(3, 9)...)
	r.Exec("UPDATE stream_offsets SET next_offset = 5")
	r.load()
	r.expect("3 reset(3-4)")
	r.Exec("SELECT reset_offsets('m', 7)")
	r.expect("3 reset(3-4) rewound(7-8) not_loaded_yet(7-8) reloaded(@7; @8)")
	r.load(ids(9, 11)...)
	r.damage("3 reset(3-4) reloaded(@7; @8)", [2]string{"INSERT INTO t SELECT * FROM t WHERE id = 10", "1 reset(3-4) doubled(@10) reloaded(@7; @8)"})

	for _, restart := range []string{"SELECT reset_offsets('m')", "DELETE FROM stream_offsets"} {
		r.Exec("TRUNCATE t; " + restart)
		r.load()
		r.expect("0")
	}
	r.prune()
	r.damage("0", [2]string{"DELETE FROM t WHERE id = 1", "1 missing(@1)"})
}

func TestRewoundUpserts(t *testing.T) {
	r := newRig(t, keyed, upsert)
	r.load(`{"id":1,"note":"a"}`, `{"id":1,"note":"b"}`)
	r.leaves("SELECT reset_offsets('m', 1)", "3 rewound(1) not_loaded_yet(1) reloaded(id=1: note)")
	r.load()
	r.expect("0")
}

func TestRewoundIntoAUniqueKey(t *testing.T) {
	r := newRig(t, keyed)
	r.load(ids(0, 3)...)
	r.Exec("SELECT reset_offsets('m')")
	r.load()
	r.Expect("SELECT count(*) FROM stream_rejects", "3")
	r.damage("0", [2]string{"UPDATE t SET note = '' WHERE id = 1", "1 changed(id=1 @1: note)"})
}

func TestRejects(t *testing.T) {
	r := newRig(t, "CREATE TABLE parents AS SELECT 1 AS id; ALTER TABLE parents ADD UNIQUE (id); CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES parents (id), note text)",
		upsert, "rejection_table => 'bad'")
	r.load(`{"id":1,"parent":1,"note":"a"}`, `{"id":1,"parent":2,"note":"b"}`, `{"id":"x"}`, `{"id":2,"parent":1,"note":"a"}`, `{"id":3,"parent":1,"note":"a"}`)
	r.damage("0", [2]string{"UPDATE t SET note = 'b' WHERE id = 1", "1 changed(id=1: note)"})
	r.leaves("DELETE FROM bad WHERE kafka_offset = 2", "0") // the replay rejects it again
	r.leaves("DELETE FROM bad", "3 unaccounted(id=1: parent, note)")
	r.leaves("UPDATE t SET note = '' WHERE id > 1", "1 changed(id=1: parent, note; id=2: note; id=3: note)")
}

func TestReplayedRejectsAndChangedSpecs(t *testing.T) {
	r := newRig(t, withOffsets)
	r.load(`{"id":0}`, `{"id":1000000}`)
	r.load(ids(2, 4)...)
	r.Exec("ALTER TABLE t DROP CONSTRAINT small")
	r.expect("0")
	_, err := (&rejects.Rejects{DB: r.pool(""), Schema: schema.Default, Microbatch: "m"}).Replay(t.Context(), false)
	must(t, err)
	r.damage("0", [2]string{"DELETE FROM t WHERE id = 2", "1 missing(@2)"})

	r.Exec("UPDATE stream_microbatches SET where_clause = 'id % 2 = 0'")
	r.load(ids(4, 8)...)
	r.damage("3 other_spec(@3)", [2]string{"DELETE FROM t WHERE id = 6", "1 other_spec(@3) missing(@6)"})
}

func TestColumnsAddedLater(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY)", upsert)
	r.load(ids(0, 2)...)
	r.Exec("ALTER TABLE t ADD note text, ADD flag int DEFAULT 1")
	r.expect("1 changed(id=0: note; id=1: note)")
	r.Exec("ALTER TABLE t ALTER flag SET DEFAULT 2")
	r.repair("3 default(id=0: flag; id=1: flag)")
	r.Expect("TABLE t ORDER BY id", "0|n0|1", "1|n1|1")
}

func TestRestoredRowsTakeTheirDefaults(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, id serial, note text)", "parser => 'DELIMITED'", "target_columns => NULL")
	r.load("7|a", "8|b")
	r.Exec("DELETE FROM t WHERE id = 7")
	r.repair("3 varying_columns(n)")
	r.Expect("TABLE t ORDER BY id", "3|7|a", "2|8|b")
}

func TestVersions(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int PRIMARY KEY, v int)", upsert, "version_column => 'v'")
	r.put(1, `{"id":1,"v":5}`)
	r.put(1, `{"id":1,"v":4}`)
	r.put(2, `{"id":2,"v":5}`)
	r.put(2, "")
	r.put(2, `{"id":2,"v":4}`)
	r.load()
	r.damage("0", [2]string{"UPDATE t SET v = 4; INSERT INTO t VALUES (2, 4)", "1 changed(id=1: v) extra(id=2)"})
	r.leaves("UPDATE t SET v = 6", "3 newer(id=1: v)")
}

func TestIgnoreKeepsEarlierRows(t *testing.T) {
	r := newRig(t, keyed+"; INSERT INTO t VALUES (1, 'mine')", "write_mode => 'ignore'")
	r.load(ids(0, 3)...)
	r.leaves("SELECT", "3 kept(id=1: note)")
}

func TestChangeEvents(t *testing.T) {
	r := newRig(t, keyed, "parser_parameters => $$envelope='debezium'$$")
	r.load(`{"op":"c","after":{"id":9,"note":"a"}}`, `{"op":"t"}`, `{"op":"c","after":{"id":1,"note":"long"}}`, `{"op":"c","after":{"id":2,"note":"b"}}`,
		`{"op":"u","after":{"id":1,"note":"__debezium_unavailable_value"}}`, `{"op":"u","before":{"id":2},"after":{"id":3,"note":"b"}}`, `{"op":"?"}`)
	r.damage("0", [2]string{"UPDATE t SET note = NULL WHERE id = 1; UPDATE t SET id = 2 WHERE id = 3", "1 changed(id=1: note) extra(id=2) missing(id=3)"})
}

func TestHeldDeletions(t *testing.T) {
	r := newRig(t, keyed+"; CREATE TABLE u (id int)", upsert)
	later := sandboxtest.NewTopic(t, 1)
	later.Send(0, `{"id":1}`)
	r.Exec(fmt.Sprintf("SELECT create_pipeline('later', '%s', '%s', 'u', after => '{m}'); SELECT pause('later')", strings.Join(sandboxtest.Brokers(t), ","), later.Name))
	r.put(1, `{"id":1}`)
	r.put(1, "")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = r.launch(ctx, false) })
	r.Await("SELECT id, held FROM t, LATERAL (SELECT held FROM stream_deletions) AS deletion", "1|t")
	r.leaves("SELECT", "0")
}

func TestDedupeAndExplode(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int, sku text)", "parser_parameters => $$explode='items'$$", `options => '{"dedupe_by": "id"}'`)
	first := `{"id":1,"items":[{"sku":"a"},{"sku":"b"}]}`
	r.load(first, `{"id":2,"items":[{"sku":"a"}]}`)
	r.load(first)
	r.damage("0", [2]string{"DELETE FROM t WHERE sku = 'b'", "1 missing(@0)"})
	r.Expect("SELECT count(*) FROM stream_dedupe_ids", "3")
	r.Exec("SELECT forget_ids('m')")
	r.load(first)
	r.leaves("SELECT", "3 dedupe(ctid=?; ctid=?)")
}

// A column that is not compared must stay with its own element.
func TestRowsOfOneMessage(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (sku text, qty int, note text, kafka_element int, kafka_partition int, kafka_offset bigint)", "parser_parameters => $$explode='items'$$")
	r.load(`{"items":[{"sku":"a","qty":1},{"sku":"b","qty":2}]}`)
	r.Exec("UPDATE t SET note = 'by hand' WHERE sku = 'b'")
	r.Options.IgnoreColumns = []string{"note"}
	const change = "DELETE FROM t WHERE sku = 'a'; UPDATE t SET qty = 9"
	r.damage("0 ignored_columns(note)", [2]string{change, "1 changed(@0: qty) missing(@0) ignored_columns(note)"})
	r.leaves("ALTER TABLE t DROP kafka_element; "+change, "1 extra(@0) missing(@0; @0) ignored_columns(note)")
}

func TestPartitionedTarget(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int, at timestamptz) PARTITION BY RANGE (at)", `options => '{"create_partitions": "day"}'`)
	daysAgo := func(days int) string {
		return fmt.Sprintf(`{"id":%d,"at":%q}`, days, time.Now().AddDate(0, 0, -days).Format(time.RFC3339))
	}
	r.load(daysAgo(0), daysAgo(2), daysAgo(30))
	// Each is the first row of its partition, so their ctids are equal.
	r.damage("0", [2]string{"DELETE FROM t WHERE id = 0; INSERT INTO t SELECT * FROM t WHERE id = 2", "1 doubled(ctid=?) missing(@0)"})
	r.leaves(`DELETE FROM t WHERE id = 30; SELECT alter_pipeline('m', '{"partition_retention": "10 days"}')`, "0 partition_retention()")
	r.Exec(`SELECT alter_pipeline('m', '{"partition_retention": "12 hours"}')`)
	r.damage("0 partition_retention()", [2]string{"DELETE FROM t WHERE id = 0", "1 missing(@0) partition_retention()"})
}

func TestTriggers(t *testing.T) {
	r := newRig(t, withOffsets+`; CREATE SEQUENCE calls;
		CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM nextval(''calls''); RETURN CASE WHEN NEW.id <> 4 THEN NEW END; END';
		CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION veto()`)
	r.load(ids(0, 3)...)
	r.expect("0")
	r.load(ids(3, 6)...)
	r.leaves("SELECT", "3 trigger(@4)")
	r.Expect("SELECT last_value FROM calls", "6")
}

func TestSQLThatIsNotRunAgain(t *testing.T) {
	r := newRig(t, withOffsets, "where_clause => 'id IN (SELECT 1)'")
	r.load(ids(0, 3)...)
	r.leaves("SELECT", "3 where()")
	r.leaves("UPDATE stream_microbatches SET where_clause = NULL, transform = 'INSERT INTO t (id) SELECT id FROM batch'", "3 rows_untraceable()")
}

func TestRoleThatMayOnlyRead(t *testing.T) {
	r := newRig(t, keyed, upsert)
	r.load(append(ids(0, 3), "bad")...)
	role := sandboxtest.Name("auditor")
	r.Exec(fmt.Sprintf("CREATE ROLE %s; GRANT USAGE ON SCHEMA stream_config TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA stream_config TO %[1]s", role))
	r.Options.DB = r.pool("&role=" + role)
	r.expect("3 rows_untraceable()")
	r.Exec("GRANT SELECT ON t TO " + role + "; REVOKE SELECT ON stream_rejects FROM " + role)
	r.expect("0")
	r.Exec("DELETE FROM t WHERE id = 0")
	r.expect("1 missing(id=0)")
	r.Exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id > 0)")
	r.expect("3 rows_untraceable()")
	r.Options.DB = r.pool("&default_transaction_read_only=on")
	r.expect("3 rows_untraceable()")
}

func TestThroughATransactionPooler(t *testing.T) {
	r := newRig(t, keyed, upsert)
	r.load(ids(0, 3)...)
	pooler, err := servers.StartPgBouncer(t.Context(), r.URL)
	must(t, err)
	t.Cleanup(func() { must(t, pooler.Stop()) })
	pooled := &rig{Database: &sandboxtest.Database{URL: pooler.URL}, t: t}
	r.Options.DB = pooled.pool("")
	r.expect("0")
	r.Exec("DELETE FROM t WHERE id = 1")
	r.expect("1 missing(id=1)")
	r.Expect("SELECT count(*) FROM pg_class WHERE relname LIKE 'vkconf_scratch%'", "0")
}

func TestAlteredDuringTheCheck(t *testing.T) {
	r, cluster := ownBroker(t, "delete", "CREATE TABLE t (id int PRIMARY KEY)", upsert)
	other := r.Connect()
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		if _, err := other.Exec(t.Context(), "SET lock_timeout = '10s'; ALTER TABLE t ADD note text"); err != nil {
			t.Errorf("the replay holds a lock on the table: %v", err)
		}
		return nil, nil, false
	})
	r.expect("1 changed(id=0: note; id=1: note; id=2: note; id=3: note)")
}

func TestDeletionsThatWouldCascade(t *testing.T) {
	r := newRig(t, keyed+"; CREATE TABLE children (id int REFERENCES t ON DELETE CASCADE)", upsert)
	r.put(1, `{"id":1}`)
	r.put(1, "")
	r.load()
	r.leaves("INSERT INTO t VALUES (1); INSERT INTO children VALUES (1)", "1 extra(id=1)")
}

func TestKeyWhoseLastMessageIsGoneFromAnotherPartition(t *testing.T) {
	t.Parallel()
	r := rigOn(t, sandboxtest.NewTopic(t, 2), keyed, upsert)
	began := time.Now().Add(-time.Minute)
	for i, value := range []string{`{"id":1,"note":"old"}`, `{"id":1,"note":"new"}`, `{"id":2,"note":""}`, `{"id":3,"note":""}`} {
		r.topic.SendRecords(&kgo.Record{Partition: []int32{1, 0, 0, 1}[i], Value: []byte(value), Timestamp: began.Add(time.Duration(i) * time.Second)})
	}
	r.load()
	r.expect("0")
	r.expire(1)
	r.damage("3 retention(0) other_partition(id=1: note)",
		[2]string{"UPDATE t SET note = 'x' WHERE id = 3", "1 retention(0) changed(id=3: note) other_partition(id=1: note)"})
}

func TestSeveralWriters(t *testing.T) {
	r := newRig(t, withOffsets)
	other := sandboxtest.NewTopic(t, 1)
	r.pipeline("other", other.Name)
	other.Send(0, ids(10, 15)...)
	r.load(ids(0, 3)...)
	r.Options.DeleteExtra = true
	r.leaves("SELECT", "3 other_writer()")
	r.leaves("DELETE FROM t WHERE id = 1", "1 other_writer() missing(@1)")

	r.Exec("TRUNCATE t; ALTER TABLE t ADD kafka_topic text; SELECT reset_offsets('m'), reset_offsets('other')")
	r.load()
	r.Exec("DELETE FROM t WHERE id = 11")
	r.damage("0", [2]string{"DELETE FROM t WHERE id = 1", "1 missing(@1)"})
}

// ownBroker is for what the shared one cannot be made to do. Each message is a batch of its own.
func ownBroker(t *testing.T, policy, table string, arguments ...string) (*rig, *kfake.Cluster) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	client := sandboxtest.Client(t, kgo.SeedBrokers(cluster.ListenAddrs()...))
	r := emptyRig(t, table)
	r.topic = &sandboxtest.Topic{Name: "own", Admin: kadm.NewClient(client)}
	_, err = r.topic.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": &policy}, "own")
	must(t, err)
	for i, id := range []int{0, 1, 1, 2, 1, 3} {
		value := fmt.Appendf(nil, `{"id":%d,"note":"n%d"}`, id, i)
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "own", Key: fmt.Append(nil, id), Value: value}).FirstErr())
	}
	r.pipeline("m", "own", arguments...)
	r.Exec("UPDATE stream_clusters SET hosts = '" + cluster.ListenAddrs()[0] + "'")
	r.load()
	r.Options.DeleteExtra = true
	return r, cluster
}

func TestCompactionOfAppends(t *testing.T) {
	r, cluster := ownBroker(t, "compact", withOffsets)
	r.expect("0")
	cluster.Compact()
	r.damage("3 compaction(0-5) messages_gone()", [2]string{"DELETE FROM t WHERE id = 2", "1 compaction(0-5) messages_gone() missing(@3)"})
}

func TestCompactionOfUpserts(t *testing.T) {
	r, cluster := ownBroker(t, "compact", keyed, upsert)
	cluster.Compact()
	r.damage("0 compaction(0-5)", [2]string{"UPDATE t SET note = 'n1' WHERE id = 1", "1 compaction(0-5) changed(id=1: note)"})
	r.leaves("INSERT INTO t VALUES (9, '')", "3 compaction(0-5) messages_gone()")
}

func TestRetentionDuringTheCheck(t *testing.T) {
	r, cluster := ownBroker(t, "delete", withOffsets)
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		cluster.SleepControl(func() { r.expire(2) })
		return nil, nil, false
	})
	r.expect("3 retention(0-1)")
}

func TestBesideARunningScheduler(t *testing.T) {
	for name, c := range map[string][2]string{"append": {withOffsets, "write_mode => 'append'"}, "upsert": {keyed, upsert}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigOn(t, sandboxtest.NewTopic(t, 2), c[0], c[1], "batch_duration => '0'")
			r.Exec("UPDATE stream_scheduler SET frame_duration = '100 ms', history_retention = '200 ms'")
			ctx, stop := context.WithCancel(t.Context())
			var running sync.WaitGroup
			defer running.Wait()
			defer stop()
			running.Go(func() { _ = r.launch(ctx, false) })
			producer, pruner := sandboxtest.Client(t), r.Connect()
			running.Go(func() {
				for n := 0; ctx.Err() == nil; n++ {
					value := fmt.Sprintf(`[{"id":%d,"note":"%d"},{"id":"x"},{"id":%d,"note":""}]`, n%10, n, 10+n)
					producer.ProduceSync(ctx, &kgo.Record{Topic: r.topic.Name, Partition: int32(n % 2), Value: []byte(value)})
					_, _ = pruner.Exec(ctx, "SELECT stream_config._prune()") // it fails only at the end
				}
			})
			r.Await("SELECT count(*) > 20 FROM t", "t")

			var repaired int64
			r.Options.Repair = func(*verify.Report) (bool, error) { return true, nil }
			for round := range 4 {
				r.Exec(fmt.Sprintf("UPDATE t SET note = 'wrong' WHERE id = %d; UPDATE t SET note = 'wrong' WHERE id = (SELECT min(id) FROM t WHERE id >= 10)", round))
				report := r.run(r.Options)
				if _, verified := report.Conclusion(); !verified {
					t.Fatal(r.summary(report))
				}
				repaired += report.Tables[0].Repaired.Updated
			}
			if r.Expect("SELECT count(*) FROM t WHERE note = 'wrong'", "0"); repaired < 4 {
				t.Errorf("only %d rows were repaired", repaired)
			}
		})
	}
}
