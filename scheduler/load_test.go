package scheduler_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestRowsRejectsOffsetsAndHistoryCommitTogether(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '24 hours'")
	topic := r.pipeline("t", 2)
	topic.Send(0, "1", "x", "", "2\n3")
	must(t, r.loadToEnd())

	r.awaitIDs("1 2 3")
	r.Expect("SELECT microbatch, kafka_offset, rejected_data FROM stream_rejects", "t|1|x")
	r.Expect("SELECT source_partition, next_offset, messages, bytes, rows_loaded, rows_rejected, rows_skipped FROM stream_offsets ORDER BY 1",
		"0|4|4|5|3|1|1", "1|0|0|0|0|0|0")
	r.Expect(`SELECT source_partition, min(start_offset), max(end_offset), sum(partition_messages), sum(rows_loaded), min(source_cluster)
		FROM stream_microbatch_history GROUP BY 1 ORDER BY 1`, "0|0|3|4|3|t", "1|0|-1|0|0|t")
	r.Expect("SELECT count(DISTINCT transaction_id) FROM stream_rejects WHERE transaction_id IN (SELECT transaction_id FROM stream_microbatch_history)", "1")
	r.Expect("SELECT partitions FROM stream_sources", "2")
	r.Expect("SELECT state, lag FROM stream_status", "stopped|NULL")

	sandboxtest.Await(t, func() error {
		copied, err := topic.Admin.FetchOffsets(t.Context(), topic.Name)
		if offset, _ := copied.Lookup(topic.Name, 0); err != nil || offset.At != 4 {
			_ = r.loadToEnd() // a new broker has no group coordinator yet, and each start copies the offsets again
			return fmt.Errorf("the group is at %d (%w)", offset.At, err)
		}
		return nil
	})
	topic.Send(0, "4")
	must(t, r.loadToEnd())
	r.awaitIDs("1 2 3 4")
}

func TestOnlyCommittedMessagesLoad(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	producer := sandboxtest.Client(t, kgo.TransactionalID(topic.Name))
	begin := func(value string) {
		must(t, producer.BeginTransaction())
		must(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Value: []byte(value)}).FirstErr())
	}
	for i, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		begin(fmt.Sprint(i + 1))
		must(t, producer.EndTransaction(t.Context(), outcome))
	}
	begin("4")
	r.launch(scheduler.Config{})
	r.awaitIDs("1 3")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	r.awaitIDs("1 3 4")
	r.Await("SELECT next_offset, lag FROM stream_lag", "8|0")
	r.Expect("SELECT message FROM stream_events WHERE log_level = 'ERROR'")
}

func TestIdleFramesShareOneHistoryRow(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "1")
	r.launch(scheduler.Config{})
	r.Await("SELECT start_offset, end_offset, end_reason, frame_end - frame_start > 2 * timeslice FROM stream_microbatch_history ORDER BY id",
		"0|0|END_OF_STREAM|f", "1|0|END_OF_STREAM|t")

	r.Exec("UPDATE stream_scheduler SET history_retention = '1 microsecond'; SELECT _prune()")
	r.Expect("SELECT start_offset FROM stream_microbatch_history", "1")
}

func TestMaxParallelismSpreadsThePartitions(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 4, "max_parallelism => 3", "batch_records => 40")
	for p := range 4 {
		topic.Send(int32(p), numbers(100*p, 100*p+100)...)
	}
	must(t, r.loadToEnd())
	r.Expect("SELECT count(*), count(DISTINCT id) FROM t", "400|400")
	r.Expect("SELECT count(DISTINCT microbatch_sub_id), max(last_batch_parallelism) FROM stream_microbatch_history WHERE partition_messages > 0", "3|3")
	r.Expect("SELECT max(count) FROM (SELECT count(*) FROM t GROUP BY xmin::text) AS batches", "40")
}

func TestManyMicrobatchesShareOneConnection(t *testing.T) {
	r := newRig(t)
	topic := sandboxtest.NewTopic(t, 1)
	topic.Send(0, "1")
	for i := range 12 {
		r.Exec(fmt.Sprintf("CREATE TABLE t%d (id int, connections bigint DEFAULT 0) INHERITS (t)", i))
		r.pipelineFrom(topic.Name, fmt.Sprint("t", i), "target_columns => 'id, connections AS (SELECT numbackends FROM pg_stat_database WHERE datname = current_database())'")
	}
	must(t, r.launch(scheduler.Config{Pool: r.pool(3), StopOnEOF: true}).wait())
	r.Expect("SELECT count(DISTINCT tableoid), count(*) FROM t", "12|12")
	r.Expect("SELECT connections <= 3 + 1 FROM t11", "t") // and the test's own
}

func TestIdleTimeout(t *testing.T) {
	r := newRig(t)
	r.pipeline("t", 1).Send(0, "1", "2")
	must(t, r.launch(scheduler.Config{IdleTimeout: time.Millisecond}).wait())
	r.Expect("SELECT count(*) FROM t", "2")

	r.Exec("DROP TABLE t")
	expectError(t, r.launch(scheduler.Config{IdleTimeout: time.Millisecond}).wait(), `"public.t" does not exist`)
}

func TestASlowStartIsNotIdleness(t *testing.T) {
	r := newRig(t)
	r.pipeline("t", 1).Send(0, "1")
	r.Exec(`CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(1); RETURN NEW; END';
		CREATE TRIGGER dawdle BEFORE UPDATE ON stream_microbatch_state FOR EACH ROW EXECUTE FUNCTION dawdle()`)
	must(t, r.launch(scheduler.Config{IdleTimeout: time.Millisecond}).wait())
	r.Expect("SELECT count(*) FROM t", "1")
}
