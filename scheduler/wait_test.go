package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// runPipeline calls it on a connection of its own, and returns a function that waits for the outcome.
func (r *rig) runPipeline(arguments string) (outcome func() error) {
	conn, done := r.Connect(), make(chan error, 1)
	go func() {
		_, err := conn.Exec(r.t.Context(), "CALL stream_config.run_pipeline("+arguments+")")
		done <- err
	}()
	return func() error { return <-done }
}

func (r *rig) expectWaitToFail(arguments, sqlState, want string) {
	r.t.Helper()
	err := r.runPipeline(arguments)()
	if expectError(r.t, err, want); pg.Code(err) != sqlState {
		r.t.Errorf("%v: want SQLSTATE %s", err, sqlState)
	}
}

func (r *rig) awaitCaller(microbatch string) {
	r.t.Helper()
	r.Await("SELECT count(*) FROM stream_microbatches WHERE id IN (SELECT _awaited_microbatches()) AND microbatch = '"+microbatch+"'", "1")
}

func TestRunPipeline(t *testing.T) {
	shared := newRig(t)
	shared.Exec("UPDATE stream_scheduler SET frame_duration = '10 s'")
	shared.launch(scheduler.Config{})
	shared.Await("SELECT _has_leader()", "t")
	// Each case has a table and a pipeline of its own name.
	run := func(name string, test func(*rig, *sandboxtest.Topic), arguments ...string) {
		shared.Exec("CREATE TABLE " + name + " (id int)")
		topic := shared.pipeline(name, 2, arguments...)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &rig{shared.For(t), t}
			r.Exec("SET search_path = public, stream_config")
			test(r, topic)
		})
	}
	const yearly = "cron => '0 0 29 2 *'"

	run("reader", func(r *rig, topic *sandboxtest.Topic) {
		role := sandboxtest.Name("reader")
		r.Exec(fmt.Sprintf("CREATE ROLE %[1]s; SELECT add_reader('%[1]s'); GRANT SELECT ON reader TO %[1]s; SET ROLE %[1]s", role))
		r.Exec("BEGIN READ ONLY")
		for round := range 2 {
			topic.Send(0, numbers(0, 2000)...)
			topic.Send(1, "1", "not a number")
			r.Exec("CALL run_pipeline('READER')")
			r.Expect("SELECT count(*) FROM reader", fmt.Sprint(2001*(round+1)))
		}
		r.Expect("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()", "0")
	}, "batch_records => 500")

	run("nightly", func(r *rig, topic *sandboxtest.Topic) {
		r.awaitStatus("nightly", "scheduled", "")
		next := r.Query("SELECT next_run_at FROM stream_status WHERE microbatch = 'nightly'")
		for round := range int32(2) {
			topic.Send(round, "1", "2")
			must(r.t, r.runPipeline("'nightly'")())
			r.Expect("SELECT count(*) FROM nightly", fmt.Sprint(2*(round+1)))
			r.Await("SELECT state, next_run_at FROM stream_status WHERE microbatch = 'nightly'", "scheduled|"+next)
		}
	}, yearly)

	shared.Exec("CREATE TABLE parent (id int PRIMARY KEY)")
	parent := shared.pipeline("parent", 1, yearly, "write_mode => 'upsert'")
	run("child", func(r *rig, topic *sandboxtest.Topic) {
		r.Exec("ALTER TABLE child ADD FOREIGN KEY (id) REFERENCES parent ON DELETE CASCADE")
		r.Exec("INSERT INTO stream_microbatch_order VALUES (_microbatch_named('child'), _microbatch_named('parent'))")
		parent.Send(0, "1", "2")
		topic.Send(0, "1")
		must(r.t, r.runPipeline("'child'")())
		r.Expect("TABLE child", "1")

		r.Exec("SELECT pause('child')")
		topic.Send(0, "2")
		parent.SendRecords(&kgo.Record{Key: []byte("2")})
		outcome := r.runPipeline("'parent'")
		r.Await("SELECT count(deletions_held_since) FROM stream_status WHERE microbatch = 'parent'", "1")
		r.expectWaitToFail("'parent', '100 ms', kafka_partition => 0, kafka_offset => 2", "57014", "it holds deletions")
		r.Exec("SELECT resume('child')")
		must(r.t, outcome())
		r.Expect("TABLE parent", "1")
	}, yearly)

	run("by_offset", func(r *rig, topic *sandboxtest.Topic) {
		outcome := r.runPipeline("'by_offset', kafka_partition => 1, kafka_offset => 1")
		r.awaitCaller("by_offset")
		topic.Send(1, "1")
		r.Await("SELECT count(*) FROM by_offset", "1")
		r.awaitCaller("by_offset")
		topic.Send(1, "2")
		must(r.t, outcome())
		r.Expect("SELECT count(*) FROM by_offset", "2")
		r.expectWaitToFail("'by_offset', '100 ms', kafka_partition => 1, kafka_offset => 2", "57014", "has not got there within")
		r.expectWaitToFail("'by_offset', kafka_partition => 2, kafka_offset => 0", "22023", "does not read partition 2")
		r.expectWaitToFail("'by_offset', kafka_offset => 0", "22023", "give its kafka_partition")
	}, yearly)

	run("by_time", func(r *rig, topic *sandboxtest.Topic) {
		topic.Send(0, "1")
		until := r.Query("SELECT clock_timestamp() + '1 s'")
		must(r.t, r.runPipeline("'by_time', until => '"+until+"'")())
		r.Expect("SELECT count(*), clock_timestamp() > '"+until+"' FROM by_time", "1|t")
		r.Exec("SELECT pause('by_time')")
		must(r.t, r.runPipeline("'by_time', until => '"+until+"'")())
		topic.Send(0, "2") // with nothing to load, the wait could end well
		r.expectWaitToFail("'by_time'", "55000", "it is paused")
		r.expectWaitToFail("'by_time', '1 s', now() + '1 hour'", "22023", "give a longer timeout")
	}, yearly)

	run("clock_ahead", func(r *rig, topic *sandboxtest.Topic) {
		topic.SendRecords(&kgo.Record{Value: []byte("1"), Timestamp: time.Now().Add(10 * time.Minute)})
		must(r.t, r.runPipeline("'clock_ahead'")())
		r.Expect("TABLE clock_ahead", "1")
	}, yearly)

	run("open_transaction", func(r *rig, topic *sandboxtest.Topic) {
		producer := sandboxtest.Client(r.t, kgo.TransactionalID(topic.Name), kgo.DefaultProduceTopic(topic.Name))
		must(r.t, producer.BeginTransaction())
		must(r.t, producer.ProduceSync(r.t.Context(), kgo.StringRecord("1")).FirstErr())
		topic.Send(0, "2")
		outcome := r.runPipeline("'open_transaction'")
		r.Await("SELECT count(open_transaction_since) FROM stream_lag WHERE microbatch = 'open_transaction'", "1")
		r.awaitCaller("open_transaction")
		must(r.t, producer.EndTransaction(r.t.Context(), kgo.TryAbort))
		must(r.t, outcome())
		r.Expect("TABLE open_transaction", "2")
	})

	run("halts", func(r *rig, topic *sandboxtest.Topic) {
		r.Exec("ALTER TABLE halts RENAME TO elsewhere")
		topic.Send(0, "1")
		r.expectWaitToFail("'halts'", "55000", "it has halted")
	})

	run("halted_before", func(r *rig, topic *sandboxtest.Topic) {
		r.awaitStatus("halted_before", "scheduled", "")
		r.Exec(`UPDATE stream_microbatch_state SET (state, last_error, last_error_at) = ('halted', 'since repaired', now())
			WHERE microbatch = _microbatch_named('halted_before')`)
		topic.Send(0, "1")
		must(r.t, r.runPipeline("'halted_before'")())
		r.Expect("TABLE halted_before", "1")
	}, yearly)

	run("old_snapshot", func(r *rig, _ *sandboxtest.Topic) {
		r.expectWaitToFail("'none'", "42704", "there is no pipeline none")
		r.Exec("BEGIN ISOLATION LEVEL REPEATABLE READ")
		_, err := r.Conn.Exec(r.t.Context(), "CALL run_pipeline('old_snapshot')")
		expectError(r.t, err, "sees no new rows")
	}, yearly)
}

func TestRunPipelineWithARecreatedTopic(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1, "cron => '0 0 29 2 *'")
	topic.Send(0, "1", "2", "3")
	first := r.launch(scheduler.Config{})
	r.Await("SELECT _has_leader()", "t")
	must(t, r.runPipeline("'t'")())
	must(t, first.stop()) // or a run that is still ending could see the new topic, and halt before the call
	topic.Recreate().Send(0, "4")
	r.launch(scheduler.Config{})
	r.Await("SELECT state, health, health_reason LIKE '%does not belong to the log%' FROM stream_status", "scheduled|unknown|t")
	r.expectWaitToFail("'t', kafka_partition => 0, kafka_offset => 0", "55000", "it has halted")
	r.expectWaitToFail("'t'", "55000", "it has halted")
}
