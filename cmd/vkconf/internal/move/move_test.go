package move

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
	rejectstool "github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// TestMove shares a database, a scheduler and a new cluster among its cases, each of which has a schema of its own.
func TestMove(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	must(t, schema.Default.Create(t.Context(), db.Conn, nil))
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("new"))
	must(t, err)
	t.Cleanup(cluster.Close)
	db.Exec(fmt.Sprintf("ALTER DATABASE %s SET jit = off; INSERT INTO stream_config.stream_clusters (cluster, hosts) VALUES ('new', '%s')", db.Conn.Config().Database, cluster.ListenAddrs()[0]))
	pool, err := pgxpool.New(t.Context(), db.URL+"&default_query_exec_mode=exec&pool_max_conns=30")
	must(t, err)
	t.Cleanup(pool.Close)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() {
		stopped <- scheduler.Run(ctx, scheduler.Config{Pool: pool, Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))})
	}()
	t.Cleanup(func() {
		cancel()
		must(t, <-stopped)
	})
	for name, run := range map[string]func(*rig){
		"versions and rejects": keepsVersionsAndRejects,
		"held deletions":       keepsHeldDeletions,
		"ids and rebuild":      keepsIDsAndRebuilds,
		"topic in the key":     renamesTopicInKey,
		"offsets not compared": leavesOffsetsThatAreNotCompared,
		"no payload":           refusesRejectsWithNoPayload,
		"same offsets":         leavesSameOffsets,
		"tables":               refusesTables,
		"partitions":           refusesPartitions,
		"rewound":              refusesAfterRewind,
		"mirror":               movesMirror,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{Database: db.For(t), t: t, name: sandboxtest.Name("s"), pool: pool, client: sandboxtest.Client(t, kgo.SeedBrokers(cluster.ListenAddrs()...))}
			r.Exec(fmt.Sprintf("CREATE SCHEMA %s; SET search_path = %[1]s, stream_config", r.name))
			run(r)
			r.Exec("UPDATE stream_microbatches SET enabled = false WHERE starts_with(microbatch, current_schema)")
		})
	}
}

// rig has a microbatch with the name of its schema, from a topic of JSON into the table t there.
type rig struct {
	*sandboxtest.Database
	t    *testing.T
	name string
	pool *pgxpool.Pool
	// client is the new cluster's, where the topic is named copy.
	client *kgo.Client
	topic  *sandboxtest.Topic
	copy   string
}

// start has the old topic begin at an offset, so that its copy has lower ones.
func (r *rig) start(offset int64, prefix, tables, options string) {
	r.t.Helper()
	if r.topic == nil {
		r.topic = sandboxtest.NewTopic(r.t, 1)
	}
	if r.copy = prefix + r.topic.Name; offset > 0 {
		r.topic.Send(0, make([]string, offset)...)
		_, err := r.topic.Admin.DeleteRecords(r.t.Context(), kadm.Offsets{r.topic.Name: {0: {Topic: r.topic.Name, At: offset}}})
		must(r.t, err)
	}
	r.createCopy(r.copy, 1)
	if r.Exec(tables); options != "" {
		r.pipeline(r.name, r.topic.Name, "t", options)
	}
}

func (r *rig) createCopy(name string, partitions int32) {
	r.t.Helper()
	_, err := kadm.NewClient(r.client).CreateTopic(r.t.Context(), partitions, 1, nil, name)
	must(r.t, err)
}

func (r *rig) pipeline(name, topic, table, options string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT create_pipeline('%s', '%s', '%s', '%s', consumer_group_id => '', batch_duration => '0', options => $$%s$$)",
		name, strings.Join(sandboxtest.Brokers(r.t), ","), topic, table, options))
}

func (r *rig) alter(options string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT alter_pipeline('%s', $$%s$$)", r.name, options))
}

func (r *rig) own(table string) string {
	return fmt.Sprintf("%s WHERE microbatch = _microbatch_named('%s')", table, r.name)
}

// records takes values, or "KEY => VALUE", where no value is a tombstone.
func records(messages []string) (all []*kgo.Record) {
	for _, message := range messages {
		record := &kgo.Record{Value: []byte(message)}
		if key, value, keyed := strings.Cut(message, " =>"); keyed {
			record = &kgo.Record{Key: []byte(key), Value: append([]byte(nil), value...)}
		}
		all = append(all, record)
	}
	return all
}

// loadOld sends messages to both clusters, and waits until the microbatch has read them from the old.
func (r *rig) loadOld(messages ...string) {
	r.t.Helper()
	sent := records(messages)
	r.topic.SendRecords(sent...)
	r.sendNew(sent)
	r.awaitOffset(sent[len(sent)-1].Offset + 1)
}

func (r *rig) loadNew(messages ...string) {
	r.t.Helper()
	r.awaitOffset(r.sendNew(records(messages)))
}

func (r *rig) sendNew(all []*kgo.Record) (end int64) {
	r.t.Helper()
	for _, record := range all {
		copied := &kgo.Record{Topic: r.copy, Partition: record.Partition, Key: record.Key, Value: record.Value, Timestamp: record.Timestamp}
		must(r.t, r.client.ProduceSync(r.t.Context(), copied).FirstErr())
		end = copied.Offset + 1
	}
	return end
}

func (r *rig) awaitOffset(next int64) {
	r.t.Helper()
	r.Await("SELECT next_offset FROM "+r.own("stream_offsets")+" AND source_partition = 0 AND reset_at IS NULL", fmt.Sprint(next))
}

func connect(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
	return source.Connect(source.Config{Brokers: brokers})
}

func (r *rig) try(o Options) error {
	if o.DB, o.Schema, o.To, o.Compare, o.Execute = r.pool, schema.Default, "new", 1000, true; o.Connect == nil {
		o.Connect = connect
	}
	o.Microbatches = append(o.Microbatches, r.name)
	_, err := Run(r.t.Context(), o)
	return err
}

func (r *rig) move(o Options) {
	r.t.Helper()
	must(r.t, r.try(o))
}

func (r *rig) refuses(o Options, reason string) {
	r.t.Helper()
	r.expectError(r.try(o), reason)
	r.Expect(fmt.Sprintf("SELECT c.cluster = 'new' FROM _sources_of(_microbatch_named('%s')) s JOIN stream_clusters c ON c.id = s.cluster", r.name), "f")
}

func (r *rig) expectError(err error, reason string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		r.t.Fatalf("got error %v, want one with %q", err, reason)
	}
}

// expectVerified checks that verify finds no mismatch and nothing to repair, and whether it could check all.
func (r *rig) expectVerified(inFull bool) {
	r.t.Helper()
	report, err := verify.Run(r.t.Context(), verify.Options{
		DB: r.pool, Schema: schema.Default, Microbatch: r.name, Connect: connect, Limit: 5, DeleteExtra: true,
		Repair: func(*verify.Report) (bool, error) { r.t.Error("verify would repair rows"); return false, nil },
	})
	must(r.t, err)
	if conclusion, verified := report.Conclusion(); report.Mismatched() || verified != inFull {
		r.t.Errorf("verify: %s", conclusion)
	}
}

func refusesRejectsWithNoPayload(r *rig) {
	r.start(100, "", "CREATE TABLE t (id int)", `{"reject_payload": "omit"}`)
	r.loadOld(`{"id":1}`, `{"id":"x"}`)
	r.refuses(Options{}, "1 rejects with no payload")
	r.Exec("DELETE FROM stream_rejects WHERE microbatch = current_schema")
	r.move(Options{})
}

func leavesOffsetsThatAreNotCompared(r *rig) {
	r.start(2, "", "CREATE TABLE t (id int, kafka_partition int, kafka_offset bigint)", "{}")
	r.loadOld(`{"id":1}`, `{"id":2}`, `{"id":3}`)
	r.move(Options{})
	r.expectVerified(false)
	r.loadNew(`{"id":4}`)
	r.Expect("SELECT id, kafka_offset FROM t ORDER BY 1", "1|2", "2|3", "3|4", "4|3")
	r.expectVerified(false)
}

func keepsVersionsAndRejects(r *rig) {
	r.start(100, "old.", "CREATE TABLE t (id int PRIMARY KEY, n int CONSTRAINT small CHECK (n < 50), kafka_topic text, kafka_partition int, kafka_offset bigint)",
		`{"write_mode": "upsert", "version_column": "kafka_offset"}`)
	// The rejects: of 1, older than its row; of 2, older than a row to come; of 3, older than a deletion; of 4, newer than its row.
	r.loadOld(`1 => {"id":1,"n":91}`, `1 => {"id":1,"n":1}`, `2 => {"id":2,"n":2}`, `2 => {"id":2,"n":92}`, `3 => {"id":3,"n":93}`, `3 =>`,
		`5 => {"id":5,"n":5}`, `4 => {"id":4,"n":4}`, `4 => {"id":4,"n":94}`)
	r.refuses(Options{TopicPrefix: "old."}, "--update-tables changes them")
	r.move(Options{TopicPrefix: "old.", UpdateTables: true})
	r.Expect("SELECT id, kafka_offset, starts_with(kafka_topic, 'old.') FROM t ORDER BY 1", "1|-8|t", "2|-7|t", "4|-2|t", "5|-3|t")

	r.loadNew(`2 => {"id":2,"n":22}`, `5 => {"id":5,"n":95}`)
	r.Exec("ALTER TABLE t DROP CONSTRAINT small")
	tool := rejectstool.Rejects{DB: r.pool, Schema: schema.Default, Microbatch: r.name}
	_, err := tool.Replay(r.t.Context(), false)
	must(r.t, err)
	r.Expect("SELECT id, n FROM t ORDER BY 1", "1|1", "2|22", "4|94", "5|95")
	r.Expect("SELECT messages FROM "+r.own("stream_offsets"), "11")
	r.expectVerified(false)
}

func keepsHeldDeletions(r *rig) {
	r.start(100, "old.", "CREATE TABLE t (id int PRIMARY KEY, n int); CREATE TABLE child (id int)", `{"write_mode": "upsert"}`)
	r.pipeline(r.name+"_child", sandboxtest.NewTopic(r.t, 1).Name, "child", `{"enabled": false}`)
	r.Exec(fmt.Sprintf("INSERT INTO stream_microbatch_order VALUES (_microbatch_named('%s_child'), _microbatch_named('%[1]s'))", r.name))
	r.Exec("CREATE TABLE anchor (id int REFERENCES t)")
	r.loadOld(`1 => {"id":1,"n":1}`, `2 => {"id":2,"n":2}`)
	r.Exec("INSERT INTO anchor VALUES (1), (2)")
	r.loadOld(`1 =>`, `2 =>`)
	r.move(Options{TopicPrefix: "old."})
	r.Expect("SELECT key ->> 'id', source_offset, starts_with(source_name, 'old.') FROM "+r.own("stream_deletions")+" AND held ORDER BY 1", "1|-2|t", "2|-1|t")
	r.loadNew(`2 => {"id":2,"n":22}`)
	r.Exec(fmt.Sprintf("DROP TABLE anchor; SELECT resume('%s_child')", r.name))
	r.Exec("UPDATE stream_deletions SET last_error = NULL WHERE microbatch = _microbatch_named(current_schema)")
	r.Await("TABLE t", "2|22")
}

func renamesTopicInKey(r *rig) {
	r.start(100, "old.", "CREATE TABLE t (id int, n int, kafka_topic text, kafka_offset bigint, PRIMARY KEY (kafka_topic, id))", `{"write_mode": "upsert", "history": true}`)
	r.loadOld(`{"id":1,"n":1}`, `{"id":2,"n":2}`)
	r.move(Options{TopicPrefix: "old.", UpdateTables: true})
	r.loadNew(`{"id":1,"n":11}`)
	r.Expect("SELECT id, n FROM t ORDER BY 1", "1|11", "2|2")
	r.Expect("SELECT id, n, kafka_offset FROM t_history WHERE upper_inf(valid_at) ORDER BY 1", "1|11|2", "2|2|-1")
}

func keepsIDsAndRebuilds(r *rig) {
	r.start(100, "", "CREATE TABLE t (id int)", `{"dedupe_by": "id"}`)
	r.loadOld(`{"id":1}`, `{"id":"x"}`, `{"id":2}`)
	r.move(Options{})
	r.loadNew(`{"id":2}`, `{"id":3}`)
	r.Expect("SELECT id FROM t ORDER BY 1", "1", "2", "3")
	r.expectVerified(false)
	r.expectError(r.try(Options{}), "reads cluster new already")

	o := rebuild.Options{DB: r.pool, Schema: schema.Default, Microbatch: r.name, Connect: connect, Note: func(string) {}}
	_, err := rebuild.Run(r.t.Context(), o)
	r.expectError(err, "some rows came from another cluster")
	o.Allow = []rebuild.Risk{rebuild.MissingMessages}
	_, err = rebuild.Run(r.t.Context(), o)
	must(r.t, err)
	r.Expect("SELECT id FROM t ORDER BY 1", "1", "2", "3")
	r.Expect("SELECT kafka_offset FROM stream_rejects WHERE microbatch = current_schema", "1")
}

const keyedByOffset = "CREATE TABLE t (id int, kafka_partition int, kafka_offset bigint, PRIMARY KEY (kafka_partition, kafka_offset))"

func leavesSameOffsets(r *rig) {
	r.start(0, "", keyedByOffset, `{"write_mode": "ignore"}`)
	r.loadOld(`{"id":1}`, `{"id":2}`)
	r.move(Options{})
	r.loadNew(`{"id":3}`)
	r.Expect("SELECT id, kafka_offset FROM t ORDER BY 1", "1|0", "2|1", "3|2")
	r.Expect("SELECT count(*) FROM "+r.own("stream_stints"), "1")
	r.expectVerified(true)
}

func refusesTables(r *rig) {
	r.start(100, "", keyedByOffset, `{"write_mode": "ignore"}`)
	r.loadOld(`{"id":1}`, `{"id":2}`)
	update := Options{UpdateTables: true}
	r.refuses(Options{}, "--update-tables changes them")
	for options, reason := range map[string]string{
		`{"target_columns": "id, kafka_partition, kafka_offset AS kafka_offset + 1"}`: "is computed from kafka_offset",
		`{"where_clause": "kafka_offset > 50"}`:                                       "--allow unchecked-sql",
		`{"dedupe_by": "kafka_offset"}`:                                               "another --dedupe-by",
		`{"write_mode": "append", "transform": "SELECT count(*) FROM batch"}`:         "--allow unchecked-sql",
	} {
		r.alter(options)
		r.refuses(update, reason)
		r.alter(`{"write_mode": "ignore", "target_columns": null, "where_clause": null, "dedupe_by": null, "transform": null}`)
	}

	r.Exec("CREATE TRIGGER audit BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()")
	r.refuses(update, "would run trigger audit")
	r.Exec("DROP TRIGGER audit ON t; ALTER TABLE t ADD CONSTRAINT positive CHECK (kafka_offset >= 0)")
	r.refuses(update, "nothing was moved")
	r.Exec("ALTER TABLE t DROP CONSTRAINT positive")
	r.pipeline(r.name+"_other", r.topic.Name, "t", `{"write_mode": "ignore"}`)
	r.Await("SELECT next_offset FROM stream_offsets WHERE microbatch = _microbatch_named(current_schema || '_other')", "102")
	r.refuses(update, "move them together")

	update.Microbatches = []string{r.name + "_other"}
	r.move(update)
	r.loadNew(`{"id":3}`)
	r.Expect("SELECT id, kafka_offset FROM t ORDER BY 1", "1|-2", "2|-1", "3|2")
}

func refusesPartitions(r *rig) {
	r.topic = sandboxtest.NewTopic(r.t, 2)
	r.start(100, "", "CREATE TABLE t (id int)", "{}")
	r.loadOld(`{"id":1}`)
	r.refuses(Options{TopicPrefix: "none."}, "give --topic-prefix or --rename")
	r.refuses(Options{}, "has fewer partitions (1)")

	r.copy = "more." + r.topic.Name
	r.createCopy(r.copy, 3)
	more := Options{Rename: map[string]string{r.topic.Name: r.copy}}
	r.refuses(more, "lacks the last loaded message")
	r.sendNew([]*kgo.Record{{Value: []byte(`{"id":2}`)}, {Partition: 2, Value: []byte(`{"id":3}`)}})
	r.refuses(more, "the old cluster has no such partition")
	more.Offsets = map[source.Partition]int64{{Topic: r.copy, Number: 2}: 7}
	r.refuses(more, "it must be from 0 to 1")
	more.Offsets, more.NoCopy = nil, true
	r.move(more)
	r.Await("SELECT id FROM t ORDER BY 1", "1", "2", "3")
}

func refusesAfterRewind(r *rig) {
	r.start(100, "", keyedByOffset, `{"write_mode": "ignore"}`)
	r.loadOld(`{"id":1}`, `{"id":"x"}`, `{"id":3}`)
	r.Exec("SELECT pause(current_schema); SELECT reset_offsets(current_schema, 101, 0)")
	r.refuses(Options{UpdateTables: true}, "let it catch up first")
	r.Exec("SELECT resume(current_schema)")
	r.awaitOffset(103)
	r.refuses(Options{UpdateTables: true}, "1 rejects from before a rewind")
	r.Exec(`DELETE FROM stream_rejects WHERE microbatch = current_schema AND rejected_at < (SELECT max(rejected_at) FROM stream_rejects WHERE microbatch = current_schema)`)

	withoutOld := Options{UpdateTables: true, Connect: func(cluster string, brokers []string, conf map[string]string) (*source.Cluster, error) {
		if cluster != "new" {
			return nil, errors.New("it is gone")
		}
		return connect(cluster, brokers, conf)
	}}
	r.refuses(withoutOld, "give every partition's place with --offset")
	withoutOld.Offsets = map[source.Partition]int64{{Topic: r.copy}: 3}
	r.move(withoutOld)
	r.loadNew(`{"id":4}`)
	r.Expect("SELECT id FROM t ORDER BY kafka_offset", "1", "3", "4")
}

func movesMirror(r *rig) {
	insert := func(id int) string {
		return fmt.Sprintf(`{"id":%d} => {"op":"c","before":null,"after":{"id":%[1]d},"source":{"connector":"postgresql","name":"%s","schema":"%[2]s","table":"t","txId":%[1]d,"lsn":%[1]d00,"ts_ms":%[3]d}}`,
			id, r.name, time.Now().UnixMilli())
	}
	r.topic = sandboxtest.NewNamedTopic(r.t, r.name+"."+r.name+".t", 1)
	r.start(0, "", "CREATE TABLE t (id int PRIMARY KEY)", "")
	r.sendNew(records([]string{"not from the connector"}))
	r.Exec(fmt.Sprintf("SELECT create_mirror(current_schema, '%s', current_schema)", strings.Join(sandboxtest.Brokers(r.t), ",")))
	r.loadOld(insert(1), insert(2))
	r.refuses(Options{TopicPrefix: "old."}, "under the same names")
	r.move(Options{})
	r.Expect("SELECT lsn FROM "+r.own("stream_mirror_tables"), "200")
	r.loadNew(insert(3))
	r.expectVerified(false)
	r.Expect("SELECT id FROM t ORDER BY 1", "1", "2", "3")
}
