package scheduler_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// side is a subtest's share of a rig whose scheduler is running: a table and a microbatch of one name.
type side struct {
	*rig
	name string
}

func (r *rig) sides(cases map[string]func(side)) {
	for name, run := range cases {
		r.t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := side{&rig{r.For(t), t}, name}
			s.Exec("SET search_path = public, stream_config; CREATE TABLE " + name + " (id int, note text)")
			run(s)
		})
	}
}

func (s side) await(view, columns string, rows ...string) {
	s.t.Helper()
	order := ""
	if view == "stream_lag" {
		order = " ORDER BY source_partition"
	}
	s.Await(fmt.Sprintf("SELECT %s FROM %s WHERE microbatch = '%s'%s", columns, view, s.name, order), rows...)
}

// gate makes a table's inserts wait, as a slow trigger does, until the returned function is called.
func (s side) gate() (open func()) {
	s.Exec(fmt.Sprintf(`CREATE TABLE %[1]s_gate ();
		CREATE FUNCTION %[1]s_wait() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			WHILE NOT EXISTS (SELECT FROM %[1]s_gate) LOOP PERFORM pg_sleep(0.2); END LOOP; RETURN NULL; END$$;
		CREATE TRIGGER wait BEFORE INSERT ON %[1]s EXECUTE FUNCTION %[1]s_wait()`, s.name))
	return func() { s.Exec("INSERT INTO " + s.name + "_gate DEFAULT VALUES") }
}

const (
	onlyID    = "target_columns => 'id'"
	anHourOld = "lag_age BETWEEN '59 min' AND '70 min'"
)

func TestLagAndFreshness(t *testing.T) {
	r := newRig(t)
	r.launch(scheduler.Config{})
	r.sides(map[string]func(side){
		"slow_trigger": func(s side) {
			open := s.gate()
			topic := s.pipeline(s.name, 2, onlyID)
			topic.Send(0, "0")
			s.await("stream_status", "state, health, health_code, wait_event", "waiting|warning|server_wait|Timeout:PgSleep")
			sendOld(topic, 1, "0")
			topic.Send(1, numbers(2, 40_000)...)
			s.await("stream_status", "lag, "+anHourOld, "40000|t")
			s.await("stream_lag", "lag, "+anHourOld+", loaded_through < measured_at", "1|f|t", "39999|t|t")
			open()
			s.await("stream_status", "state, health, lag, lag_age, loaded_through = measured_at, rows_loaded", "running|ok|0|00:00:00|t|40000")
		},
		"backlog": func(s side) {
			topic := sandboxtest.NewTopic(s.t, 1)
			sendOld(topic, 0, times(1000, "1")...)
			// Each batch is too short to show a wait.
			s.Exec("ALTER TABLE backlog ADD CHECK (pg_sleep(0.3 * id) IS NOT NULL)")
			s.pipelineFrom(topic.Name, s.name, onlyID, "batch_records => 1")
			s.await("stream_status", "state, health, health_code, lag + rows_loaded, rows_loaded > 0, loaded_through = oldest_waiting_at, "+anHourOld,
				"running|warning|behind|1000|t|t|t")
			s.Exec("SELECT pause('backlog')")
		},
		"open_transaction": func(s side) {
			topic := s.pipeline(s.name, 1, onlyID)
			producer := sandboxtest.Client(s.t, kgo.TransactionalID(topic.Name), kgo.TransactionTimeout(5*time.Minute))
			must(s.t, producer.BeginTransaction())
			must(s.t, producer.ProduceSync(s.t.Context(), &kgo.Record{Topic: topic.Name, Value: []byte("0")}).FirstErr())
			topic.Send(0, numbers(0, 1000)...)
			s.await("stream_status", "health, health_code, lag, rows_loaded", "warning|open_transaction|1001|0")
			s.await("stream_lag", "log_end_offset, end_offset, open_transaction_since IS NOT NULL", "0|1001|t")
			must(s.t, producer.EndTransaction(s.t.Context(), kgo.TryAbort))
			s.await("stream_status", "health, lag, rows_loaded", "ok|0|1000")
		},
		"paused": func(s side) {
			topic := s.pipeline(s.name, 1, onlyID)
			topic.Send(0, "1")
			s.await("stream_status", "lag, rows_loaded", "0|1")
			s.Exec("SELECT pause('paused')")
			sendOld(topic, 0, "2", "3")
			// It knows better than the timestamps up to when all is loaded.
			s.await("stream_status", "state, health, lag, loaded_through > now() - '30 min'::interval, "+anHourOld, "paused|paused|2|t|t")
			s.Exec("SELECT reset_offsets('paused')")
			s.await("stream_status", "lag", "3")
		},
		"cron": func(s side) {
			topic := s.pipeline(s.name, 2, onlyID, "cron => '0 0 29 2 *'")
			sendOld(topic, 1, "1", "2")
			s.await("stream_status", "state, health, lag, "+anHourOld, "scheduled|ok|2|t")
			s.await("stream_lag", "next_offset, lag", "NULL|0", "NULL|2")
		},
		"bad_parser": func(s side) {
			s.pipeline(s.name, 1, "filters => 'FILTER Nonsense()'").Send(0, "1")
			s.await("stream_status", "state, health, lag", "halted|failing|1")
		},
		"ended": func(s side) {
			topic := sandboxtest.NewTopic(s.t, 1)
			sendOld(topic, 0, "1")
			topic.Send(0, "2", "3")
			s.pipelineFrom(topic.Name, s.name, onlyID, "end_timestamp => now() - '30 min'::interval")
			s.await("stream_status", "state, health, lag, rows_loaded", "finished|ok|0|1")
		},
		"recreated": func(s side) {
			topic := s.pipeline(s.name, 1, onlyID)
			topic.Send(0, "1", "2")
			s.Await("SELECT next_offset, end_offset FROM stream_measured_partitions WHERE source_name = '"+topic.Name+"'", "2|2")
			s.Exec("SELECT pause('recreated')")
			topic.Recreate().Send(0, "1", "2")
			s.Await("SELECT count(*) FROM stream_measured_microbatches WHERE error LIKE '%"+topic.Name+"%does not belong%'", "1")
			s.await("stream_status", "lag, lag_age, loaded_through IS NOT NULL", "NULL|NULL|t")
		},
		"dead_cluster": func(s side) {
			port, err := sandbox.FreePort(s.t.Context())
			must(s.t, err)
			s.Exec(fmt.Sprintf("SELECT create_pipeline('dead_cluster', '127.0.0.1:%d', 'a', 'dead_cluster', cron => '0 0 29 2 *')", port))
			s.await("stream_status", fmt.Sprintf("state, health, health_code, health_reason LIKE '%%:%d%%', lag", port), "scheduled|unknown|lag_unknown|t|NULL")
		},
		"mirror": func(s side) {
			prefix := sandboxtest.Name("shop")
			sendOld(sandboxtest.NewNamedTopic(s.t, prefix+".public.a", 1), 0, "{}")
			sandboxtest.NewNamedTopic(s.t, prefix+".public.b", 1).Send(0, "{}")
			s.Exec(fmt.Sprintf(`SELECT create_mirror('mirror', '%s', '%s', '{"enabled": false, "exclude_tables": "public.b"}')`, sandboxtest.Brokers(s.t)[0], prefix))
			s.await("stream_mirror_status", "state, lag", "paused|1")
			s.await("stream_status", "partitions, "+anHourOld, "1|t")
		},
		"export": func(s side) {
			topic := s.pipeline(s.name, 1, "enabled => false")
			s.Exec(fmt.Sprintf(`CREATE TABLE outbox (id serial PRIMARY KEY, topic text, value text); INSERT INTO outbox (topic, value) SELECT '%s', 'x' FROM generate_series(1, 3);
				INSERT INTO stream_exports (export, cluster, table_schema, table_name, enabled) SELECT 'out', cluster, 'public', 'outbox', false FROM stream_sources WHERE source = '%[1]s'`, topic.Name))
			s.Await("SELECT health, lag, lag_age > '0' FROM stream_export_status", "paused|3|t")
			s.Exec("UPDATE stream_exports SET enabled = true")
			s.Await("SELECT health, lag, lag_age FROM stream_export_status", "ok|0|00:00:00")
			s.Exec("DROP TABLE outbox")
			s.Await("SELECT health, health_code, lag FROM stream_export_status", "failing|missing_table|NULL")
		},
	})
}

func TestMeasuringIsCheap(t *testing.T) {
	r := newRig(t)
	topics := strings.Fields("a b c d e")
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(4, topics...))
	must(t, err)
	t.Cleanup(cluster.Close)
	producer := sandboxtest.Client(t, kgo.SeedBrokers(cluster.ListenAddrs()...))
	for _, topic := range topics {
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte("1")}).FirstErr())
		r.Exec(fmt.Sprintf("SELECT create_pipeline('%[1]s', '%s', '%[1]s', 't', enabled => false)", topic, cluster.ListenAddrs()[0]))
	}
	producer.Close()
	r.Exec(`CREATE TABLE rounds (); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO public.rounds DEFAULT VALUES; RETURN NULL; END';
		CREATE TRIGGER note AFTER UPDATE ON stream_measurements FOR EACH ROW EXECUTE FUNCTION note()`)
	instance := r.launch(scheduler.Config{})
	r.Await("SELECT count(timestamp_offset), count(*) FROM stream_measured_partitions", "5|20")

	const versions = "SELECT string_agg(xmin::text, ' ') FROM (SELECT xmin FROM stream_measured_partitions UNION ALL SELECT xmin FROM stream_measured_microbatches) AS rows"
	before := r.Query(versions)
	r.Exec("DELETE FROM rounds")
	var requests atomic.Int64
	cluster.Control(func(kmsg.Request) (kmsg.Response, error, bool) {
		requests.Add(1)
		return nil, nil, false
	})
	r.Await("SELECT count(*) >= 2 FROM rounds", "t")
	r.Expect(versions, before)
	r.Expect("SELECT sum(lag) FROM stream_status", "5")
	must(t, instance.stop())
	r.Expect(fmt.Sprintf("SELECT %d <= 4 * (count(*) + 1) FROM rounds", requests.Load()), "t")
	r.Await("SELECT DISTINCT lag, lag_age FROM stream_lag", "NULL|NULL")
}

func TestACommitThatWaitsForAStandbyShows(t *testing.T) {
	t.Parallel()
	// The standby is missing from the start, but only the scheduler's sessions ask for it.
	server, err := sandbox.StartPostgres(t.Context(), "fsync=off", "synchronous_standby_names=gone", "synchronous_commit=local")
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	r := rigIn(t, sandboxtest.NewNamedDatabase(t, server, "shop"))
	topic := r.pipeline("t", 1)
	must(t, r.loadToEnd())
	r.Exec(fmt.Sprintf(`CREATE TABLE outbox (id serial PRIMARY KEY, topic text, value text); INSERT INTO outbox (topic, value) VALUES ('%s', '0');
		INSERT INTO stream_exports (export, cluster, table_schema, table_name) SELECT 'out', id, 'public', 'outbox' FROM stream_clusters;
		ALTER DATABASE shop SET synchronous_commit = on`, sandboxtest.NewTopic(t, 1).Name))
	topic.Send(0, "0")
	r.launch(scheduler.Config{})

	const columns, waiting = "state, health, error_code, wait_event, lag", "waiting|failing|waiting_for_standby|IPC:SyncRep|"
	r.Await("SELECT "+columns+" FROM stream_status", waiting+"1")
	topic.Send(0, numbers(1, 100)...)
	r.Await("SELECT "+columns+" FROM stream_status", waiting+"100")
	r.Await("SELECT "+columns+" FROM stream_export_status", waiting+"1")

	r.Exec("ALTER DATABASE shop RESET synchronous_commit")
	r.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'vkconf'")
	r.Await("SELECT health, rows_loaded, (SELECT count(*) FROM outbox) FROM stream_status", "ok|100|0")
}
