package verify_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestBeforeAndAfterTheStart(t *testing.T) {
	t.Parallel()
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, ids(0, 3)...)
	r := rigOn(t, topic, "start_from => 'latest'")
	r.expect("unchecked() unchecked() not_loaded_yet(0-2)")
	r.load()
	r.expect("unchecked() unchecked() start(0-2)")
	r.load(ids(3, 6)...)
	r.topic.Send(0, ids(6, 8)...)
	r.expect("partial(3-5) partial(3-5) start(0-2) not_loaded_yet(6-7)")
}

func TestRetention(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 4)...)
	r.load(ids(4, 8)...)
	r.load(ids(8, 12)...)
	r.expire(4)
	r.Exec("DELETE FROM t WHERE id < 4")
	r.expect("ok(4-11) ok(4-11) retention(0-3)")
	r.expire(6)
	r.prune()
	r.damage([][2]string{
		{"SELECT", "partial(8-11) ok(6-11) retention(0-5) part_of_frame(6-7)"},
		{"DELETE FROM t WHERE id = 7", "partial(8-11) mismatch(6-11) retention(0-5) part_of_frame(6-7) missing(7)x1"},
	})
}

func TestDataLossThatWasSkipped(t *testing.T) {
	r := newRig(t, "on_data_loss => 'continue'")
	r.load(ids(0, 3)...)
	r.topic.Send(0, ids(3, 9)...)
	r.expire(6)
	r.expect("unchecked() unchecked() retention(0-2) lost(3-5) not_loaded_yet(6-8)")
	r.load()
	r.expect("ok(6-8) ok(6-8) retention(0-2) data_loss(3-5)")
}

func TestRecreatedTopic(t *testing.T) {
	r := newRig(t, "on_data_loss => 'continue'")
	r.load(ids(0, 3)...)
	r.topic = r.topic.Recreate()
	r.topic.Send(0, ids(100, 105)...)
	r.expect("unchecked() unchecked() recreated() not_loaded_yet(0-4)")
	r.load()
	r.expect("ok(0-4) unchecked() recreated() reloaded(0-2)x3")
	r.Exec("DELETE FROM t WHERE id < 100")
	r.expect("ok(0-4) ok(0-4) recreated()")

	_, err := r.topic.Admin.DeleteTopic(t.Context(), r.topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		reports, err := verify.Run(t.Context(), r.options(r.Conn))
		if err == nil && summary(reports[0]) != "unchecked() unchecked() no_topic()" {
			err = fmt.Errorf("got %s", summary(reports[0]))
		}
		return err
	})
}

// A new topic with the first of the same messages, and no id to tell it by, stands for an unclean election.
func TestTruncatedLog(t *testing.T) {
	r := newRig(t, "on_data_loss => 'continue'")
	r.load(ids(0, 3)...)
	r.load(ids(3, 6)...)
	r.topic = r.topic.Recreate()
	r.topic.Send(0, ids(0, 3)...)
	r.Exec("UPDATE stream_offsets SET topic_id = NULL; UPDATE stream_stints SET topic_id = NULL")
	r.expect("partial(0-2) partial(0-2) truncated(3-5)")
	r.load()
	r.load(ids(100, 104)...)
	r.expect("ok(0-6) partial(0-2) truncated(3-5) reloaded(3-5)x3")
}

func TestChangeEventsThatAreAppended(t *testing.T) {
	r := newRig(t, "parser_parameters => $$envelope='debezium'$$", "write_mode => 'append'")
	r.load(`{"op":"c","after":{"id":1}}`, `{"op":"u","before":{"id":1},"after":{"id":2}}`, `{"op":"d","before":{"id":2}}`, `{"op":"?"}`)
	r.Expect("SELECT rows_loaded, rows_rejected, rows_skipped FROM stream_offsets", "2|1|1")
	r.expect("ok(0-3) ok(0-3)")
}

func TestResets(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 3)...)
	r.topic.Send(0, ids(3, 9)...)
	r.Exec("UPDATE stream_offsets SET next_offset = 5") // which a trigger records as a reset
	r.expect("partial(0-2) partial(0-2) reset(3-4) not_loaded_yet(5-8)")
	r.load()
	r.expect("partial(0-2, 5-8) partial(0-2, 5-8) reset(3-4)")

	r.Exec("SELECT reset_offsets('m', 7)")
	r.load(ids(9, 11)...)
	r.expect("partial(0-2, 7-10) partial(0-2, 5-6) reset(3-4) part_of_frame(5-6) reloaded(7-8)x2")
	r.Exec("INSERT INTO t SELECT * FROM t WHERE id = 10")
	r.expect("partial(0-2, 7-10) mismatch(0-2, 5-6) reset(3-4) part_of_frame(5-6) doubled(10)x1 reloaded(7-8)x2")

	for _, restart := range []string{"SELECT reset_offsets('m')", "DELETE FROM stream_offsets"} {
		r.Exec("TRUNCATE t; " + restart)
		r.load()
		r.expect("ok(0-10) ok(0-10)")
	}
	r.prune()
	r.Exec("DELETE FROM t WHERE id = 1")
	r.expect("ok(0-10) mismatch(0-10) missing(1)x1")
}

func TestReplayedRejects(t *testing.T) {
	r := newRig(t, "message_max_bytes => 30", "rejection_table => 'bad'")
	r.load(`{"id":0}`, `{"id":1000000}`, `{"id":"x"}`)
	r.load(`{"id":3}`, `[{"id":41},{"id":42},{"id":"long and bad"}]`)
	r.expect("ok(0-4) ok(0-4)")
	fix := func(sql string) {
		r.Exec(sql)
		_, err := (&rejects.Rejects{DB: r.pool(""), Schema: schema.Default, Microbatch: "m"}).Replay(t.Context(), false)
		must(t, err)
	}
	fix("ALTER TABLE t DROP CONSTRAINT small")
	r.expect("ok(0-4) ok(0-4)")
	fix("UPDATE stream_load_specs SET message_max_bytes = 100")
	r.load(ids(5, 7)...)
	r.expect("ok(0-6) partial(0-2, 5-6) other_spec(3-4)")
	r.Exec("DELETE FROM t WHERE id = 1000000; DROP TABLE bad")
	r.expect("ok(0-6) partial(5-6) unaccounted(1-2)x2 other_spec(3-4)")
}

func TestChangedTarget(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 3)...)
	r.Exec("CREATE TABLE u (id int); UPDATE stream_targets SET target_table = 'u'")
	r.topic.Send(0, ids(3, 5)...)
	must(t, r.launch(t.Context(), true))
	r.Expect("SELECT target_table, rows_loaded FROM stream_microbatch_history WHERE rows_loaded > 0 ORDER BY id", "t|3", "u|2")
	r.expect("ok(0-4) unchecked() rows_untraceable()")

	r.Exec("ALTER TABLE u ADD kafka_partition int, ADD kafka_offset bigint")
	r.topic.Send(0, ids(5, 7)...)
	must(t, r.launch(t.Context(), true))
	r.expect("ok(0-6) partial(5-6) other_target(0-2) no_position(3-4)")
}

func TestRowsThatCannotBeTraced(t *testing.T) {
	for name, change := range map[string]string{
		"upsert":     "ALTER TABLE t ADD PRIMARY KEY (id); UPDATE stream_microbatches SET write_mode = 'upsert'",
		"transform":  "UPDATE stream_microbatches SET transform = 'INSERT INTO t (id) SELECT max(id) FROM batch'",
		"not listed": "UPDATE stream_microbatches SET target_columns = 'id'",
		"computed":   "UPDATE stream_microbatches SET target_columns = 'id, kafka_partition, kafka_offset AS id + 7'",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Exec(change)
			r.load(append(ids(0, 3), ids(0, 1)...)...)
			r.expect("ok(0-3) unchecked() rows_untraceable()")
		})
	}
}

func TestTriggerThatKeepsRowsOut(t *testing.T) {
	r := newRig(t)
	r.Exec(`CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN CASE WHEN NEW.id <> 4 THEN NEW END; END';
		CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION veto()`)
	r.load(ids(0, 3)...)
	r.load(ids(3, 6)...)
	r.expect("ok(0-5) partial(0-2) trigger(4)x1")
}

func TestRoleThatMayOnlyRead(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 3)...)
	role := sandboxtest.Name("auditor")
	r.Exec(fmt.Sprintf("CREATE ROLE %s; GRANT USAGE ON SCHEMA stream_config TO %[1]s; GRANT SELECT ON ALL TABLES IN SCHEMA stream_config TO %[1]s", role))
	auditor := r.options(r.pool("&role=" + role))
	r.expectOf(auditor, "ok(0-2) unchecked() rows_untraceable()")
	r.Exec("GRANT SELECT ON t TO " + role)
	r.expectOf(auditor, "ok(0-2) ok(0-2)")
	r.Exec("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON t USING (id > 0)")
	r.expectOf(auditor, "ok(0-2) unchecked() rows_untraceable()")
}

func TestSeveralOrigins(t *testing.T) {
	r := newRig(t)
	other := sandboxtest.NewTopic(t, 1)
	r.pipeline("other", other.Name)
	other.Send(0, ids(0, 5)...)
	r.load(ids(0, 3)...)
	r.expect("ok(0-2) unchecked() rows_untraceable()")

	r.Exec("TRUNCATE t; ALTER TABLE t ADD kafka_topic text; SELECT reset_offsets('m'), reset_offsets('other')")
	r.load()
	r.Exec("DELETE FROM t WHERE id = 1 AND kafka_topic = '" + other.Name + "'")
	r.expect("ok(0-2) ok(0-2)")

	r.pipeline("twin", r.topic.Name, "where_clause => 'true'")
	r.load()
	r.expect("ok(0-2) unchecked() rows_untraceable()")
}

func TestTopicPattern(t *testing.T) {
	t.Parallel()
	r, prefix := emptyRig(t), sandboxtest.Name("pattern")
	r.Exec("ALTER TABLE t ADD kafka_topic text")
	r.pipeline("m", prefix+".*", "topic_pattern => true")
	for i, suffix := range []string{"a", "b"} {
		sandboxtest.NewNamedTopic(t, prefix+suffix, 1).Send(0, ids(0, 2+i)...)
	}
	r.load()
	sandboxtest.NewNamedTopic(t, prefix+"c", 1).Send(0, ids(0, 1)...)
	r.Exec("DELETE FROM t WHERE id = 1 AND kafka_topic LIKE '%b'")
	r.expect("ok(0-1) ok(0-1)", "ok(0-2) mismatch(0-2) missing(1)x1", "unchecked() unchecked() not_loaded_yet(0)")
}

// ownBroker is for what the shared one cannot be made to do. Each message is a batch of its own.
func ownBroker(t *testing.T, policy string, keys ...string) (*rig, *kfake.Cluster) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	client := sandboxtest.Client(t, kgo.SeedBrokers(cluster.ListenAddrs()...))
	r := emptyRig(t)
	r.topic = &sandboxtest.Topic{Name: "own", Admin: kadm.NewClient(client)}
	_, err = r.topic.Admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": &policy}, "own")
	must(t, err)
	for i, key := range keys {
		must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "own", Key: []byte(key), Value: []byte(ids(i, i+1)[0])}).FirstErr())
	}
	r.pipeline("m", "own")
	r.Exec("UPDATE stream_clusters SET hosts = '" + cluster.ListenAddrs()[0] + "'")
	r.load()
	return r, cluster
}

func TestCompaction(t *testing.T) {
	r, cluster := ownBroker(t, "compact", "a", "b", "b", "c", "b", "d")
	r.expect("ok(0-5) ok(0-5)")
	cluster.Compact()
	const compactedAway = "compaction(0-5)x2"
	r.damage([][2]string{
		{"SELECT", "unchecked() ok(0-5) " + compactedAway},
		{"DELETE FROM t WHERE id = 3", "unchecked() mismatch(0-5) " + compactedAway + " missing(3)x1"},
		{"DELETE FROM t WHERE id = 1", "unchecked() mismatch(0-5) " + compactedAway + " missing_among(0-5)x1"},
		{"INSERT INTO t SELECT * FROM t WHERE id = 1", "unchecked() mismatch(0-5) " + compactedAway + " surplus_among(0-5)x1"},
	})

	cluster.ControlKey(kmsg.DescribeConfigs.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		refusal := request.ResponseKind().(*kmsg.DescribeConfigsResponse)
		refusal.Resources = []kmsg.DescribeConfigsResponseResource{{ErrorCode: kerr.TopicAuthorizationFailed.Code}}
		return refusal, nil, true
	})
	r.expect("unchecked() ok(0-5) compaction_unknown(0-5)x2")
}

func TestRetentionDuringTheCheck(t *testing.T) {
	r, cluster := ownBroker(t, "delete", "a", "b", "c", "d", "e")
	cluster.ControlKey(kmsg.Fetch.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.DropControl()
		cluster.SleepControl(func() { r.expire(2) })
		return nil, nil, false
	})
	r.expect("unchecked() partial(2-4) retention(0-1) part_of_frame(2-4)")
}

func TestBesideARunningScheduler(t *testing.T) {
	t.Parallel()
	r := rigOn(t, sandboxtest.NewTopic(t, 2), "batch_duration => '0'")
	r.Exec("UPDATE stream_scheduler SET frame_duration = '100 ms', history_retention = '200 ms'")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { _ = r.launch(ctx, false) })
	producer, pruner := sandboxtest.Client(t), r.Connect()
	running.Go(func() {
		for id := 0; ctx.Err() == nil; id++ {
			value := fmt.Sprintf(`[{"id":%d},{"id":"x"},{"id":%[1]d}]`, id)
			producer.ProduceSync(ctx, &kgo.Record{Topic: r.topic.Name, Partition: int32(id % 2), Value: []byte(value)})
			_, _ = pruner.Exec(ctx, "SELECT stream_config._prune()") // it fails only at the end
		}
	})

	seen := map[int64]bool{}
	sandboxtest.Await(t, func() error {
		reports, err := verify.Run(t.Context(), r.options(r.Conn))
		must(t, err)
		for _, report := range reports {
			if report.Counts.Size > 0 && (report.Counts.Status != verify.OK || report.Rows.Status != verify.OK) || report.Mismatched() {
				t.Fatal(summary(report))
			}
		}
		if seen[reports[0].Counts.Size] = true; len(seen) < 15 || r.Query("SELECT sum(messages) > 0 FROM stream_stints") != "t" {
			return fmt.Errorf("only %d states were seen, or none after pruning", len(seen))
		}
		return nil
	})
}
