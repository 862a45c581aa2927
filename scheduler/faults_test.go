package scheduler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestAFailingMicrobatchWaitsWhileOthersGoOn(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE u (id int)")
	r.pipeline("u", 1).Send(0, "7")
	topic := r.pipeline("t", 1)
	r.Exec("ALTER TABLE u RENAME TO elsewhere")
	topic.Send(0, "1")

	expectError(t, r.loadToEnd(), `microbatch u: table public.u: ERROR: relation "public.u" does not exist`)
	r.awaitIDs("1")

	r.launch(scheduler.Config{})
	r.Await("SELECT state, lag FROM stream_status WHERE microbatch = 'u'", "halted|1")
	r.Await("SELECT DISTINCT end_reason, consecutive_error_count > 1 FROM stream_microbatch_history WHERE microbatch = 'u'", "UNKNOWN|t")
	r.Exec("UPDATE stream_load_specs SET parser = 'KafkaJSONParsr' WHERE load_spec = 'u'")
	r.awaitStatus("u", "halted", "did you mean KafkaJSONParser?")
	topic.Send(0, "2")
	r.awaitIDs("1 2")

	r.Exec("UPDATE stream_load_specs SET parser = ''; ALTER TABLE elsewhere RENAME TO u")
	r.Await("SELECT state, last_error, rows_loaded, rows_rejected FROM stream_status WHERE microbatch = 'u'", "running|NULL|1|0")
}

func TestALockedTableShowsInTheStatus(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE u (id int)")
	locked, free := r.pipeline("u", 1), r.pipeline("t", 1)
	r.launch(scheduler.Config{Pool: r.pool(3)})
	r.awaitStatus("u", "running", "")

	holder := r.Connect()
	_, err := holder.Exec(t.Context(), "BEGIN; LOCK u")
	must(t, err)
	locked.Send(0, "7")
	r.awaitStatus("u", "waiting", "waiting for a lock that another session holds: table public.u")
	free.Send(0, "1")
	r.awaitIDs("1")

	must(t, holder.Close(t.Context()))
	r.Await("SELECT state, rows_loaded FROM stream_status WHERE microbatch = 'u'", "running|1")
	r.Expect("SELECT * FROM u", "7")
}

func TestAFloodHaltsUnlessItIsAllowed(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '1 hour'; ALTER TABLE t ALTER id TYPE uuid USING NULL")
	r.pipeline("t", 1, "batch_duration => '1 hour'").Send(0, numbers(0, 1000)...)
	expectError(t, r.loadToEnd(), "--on-reject-flood continue")
	r.Expect("SELECT next_offset, (SELECT count(*) FROM stream_rejects) FROM stream_lag", "0|0")

	r.Exec("UPDATE stream_microbatches SET on_reject_flood = 'continue'")
	must(t, r.loadToEnd())
	r.Expect("SELECT next_offset, (SELECT count(*) FROM stream_rejects) FROM stream_lag", "1000|1000")
}

func TestLostOffsetsHaltUnlessThatIsAllowed(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "0", "1")
	must(t, r.loadToEnd())
	topic.Send(0, numbers(2, 9)...)
	var below kadm.Offsets
	below.AddOffset(topic.Name, 0, 6, -1)
	_, err := topic.Admin.DeleteRecords(t.Context(), below)
	must(t, err)

	r.launch(scheduler.Config{})
	r.awaitStatus("t", "halted", "2 to 5")
	r.Await("SELECT end_reason FROM stream_microbatch_history ORDER BY id DESC LIMIT 1", "SOURCE_ISSUE")
	r.awaitIDs("0 1")

	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	r.awaitIDs("0 1 6 7 8")
	r.Expect("SELECT count(*) FROM stream_events WHERE message LIKE '%2 to 5%going on at offset 6'", "1")
}

func TestARecreatedTopicIsNoticed(t *testing.T) {
	for name, values := range map[string][]string{"fewer": {"5"}, "as many": {"5", "6"}, "more": {"5", "6", "7"}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			topic := r.pipeline("t", 1)
			topic.Send(0, "1", "2")
			must(t, r.loadToEnd())
			topic.Recreate().Send(0, values...)

			expectError(t, r.loadToEnd(), "recreated")
			r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
			must(t, r.loadToEnd())
			r.awaitIDs("1 2 " + strings.Join(values, " "))
		})
	}
}

func TestStopOnEOFGivesUpOnADeadCluster(t *testing.T) {
	r := newRig(t)
	r.pipeline("t", 1)
	port, err := sandbox.FreePort(t.Context())
	must(t, err)
	r.Exec(fmt.Sprintf("UPDATE stream_clusters SET hosts = '127.0.0.1:%d'", port))
	expectError(t, r.loadToEnd(), fmt.Sprint("127.0.0.1:", port))
	r.Expect("SELECT state, end_reason FROM stream_microbatch_state", "retrying|NETWORK_ERROR")
}

func TestCutConnectionsRejectNothing(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 2, "batch_records => 20", "max_parallelism => 2")
	r.launch(scheduler.Config{})
	for round := range 4 {
		topic.Send(int32(round%2), numbers(500*round, 500*round+500)...)
		r.Await(fmt.Sprintf("SELECT count(*) > %d FROM t", 500*round), "t")
		r.Exec("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'vkconf'")
	}
	r.Await("SELECT state, rows_loaded, rows_rejected FROM stream_status", "running|2000|0")
	r.Expect("SELECT count(*), count(DISTINCT id) FROM t", "2000|2000")
}

func TestASecondAppendUnderOtherHostsHalts(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "1")
	must(t, r.loadToEnd())
	alias := strings.Replace(sandboxtest.Brokers(t)[0], "127.0.0.1", "localhost", 1)
	r.Exec(fmt.Sprintf("SELECT create_pipeline('again', '%s', '%s', 't', 'DELIMITED')", alias, topic.Name))
	topic.Send(0, "2")
	expectError(t, r.loadToEnd(), "would be loaded twice")
	r.Expect("SELECT id FROM t ORDER BY id", "1", "2")
}

func TestEventsAreStoredInAnyEncoding(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	name := sandboxtest.Name("latin")
	db.Exec("CREATE DATABASE " + name + " ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
	db.URL = strings.Replace(db.URL, db.Query("SELECT current_database()"), name, 1) + "&client_encoding=UTF8"
	db.Conn = db.Connect()
	r := rigIn(t, db)
	topic := r.pipeline("t", 1)
	r.Exec("UPDATE stream_load_specs SET parser = 'KafkaJSONParser'")
	topic.Send(0, `{"id": 1, "neu€": 2}`)
	must(t, r.loadToEnd())
	r.Expect("SELECT message FROM stream_events WHERE log_level = 'WARN'", `no column of public.t takes the field "neu\u20ac"`)
}
