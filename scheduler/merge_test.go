package scheduler_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var anHourAgo = time.Now().Add(-time.Hour).Truncate(time.Second)

func stamped(partition, millisecond int, value string) *kgo.Record {
	return &kgo.Record{Partition: int32(partition), Timestamp: anHourAgo.Add(time.Duration(millisecond) * time.Millisecond), Value: []byte(value)}
}

// update sets row n % 100 to n, at millisecond n.
func update(partition, n int) *kgo.Record {
	return stamped(partition, n, fmt.Sprintf("%d|%d", n%100, n))
}

// newKeyedRig has a table k (id, n) with a key.
func newKeyedRig(t *testing.T) *rig {
	r := newRig(t)
	r.Exec("CREATE TABLE k (id int PRIMARY KEY, n int)")
	return r
}

const (
	upsert = "write_mode => 'upsert'"
	// outcome is the rows of k, their least and greatest n, and the rejects.
	outcome = "SELECT count(*), min(n), max(n), (SELECT count(*) FROM stream_rejects) FROM k"
)

// sendUpdates deals out the updates up to 3,000, so that each row's go round the partitions.
func sendUpdates(topic *sandboxtest.Topic, partitions, from int) {
	var records []*kgo.Record
	for n := from; n < 3000; n++ {
		records = append(records, update(n%partitions, n))
	}
	topic.SendRecords(records...)
}

func grow(t *testing.T, topic *sandboxtest.Topic, partitions int, records ...*kgo.Record) {
	t.Helper()
	_, err := topic.Admin.UpdatePartitions(t.Context(), partitions, topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		return sandboxtest.Client(t, kgo.DefaultProduceTopic(topic.Name)).ProduceSync(t.Context(), records...).FirstErr()
	})
}

func TestUpdatesWithNoKeyLoadInTheOrderProduced(t *testing.T) {
	for mode, want := range map[string]string{"upsert": "100|2900|2999|0", "ignore": "100|0|99|0"} {
		t.Run(mode, func(t *testing.T) {
			r := newKeyedRig(t)
			sendUpdates(r.pipeline("k", 3, "write_mode => '"+mode+"'", "batch_records => 700"), 3, 0)
			must(t, r.loadToEnd())
			r.Expect(outcome, want)
		})
	}
}

func TestTopicsAreMergedAsTheyAppear(t *testing.T) {
	r := newKeyedRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '1 min'") // so that no refresh finds the new topic first
	prefix := sandboxtest.Name("shop")
	topics := []*sandboxtest.Topic{sandboxtest.NewNamedTopic(t, prefix+"_a", 1), sandboxtest.NewNamedTopic(t, prefix+"_b", 1)}
	var records [2][]*kgo.Record
	for n := range 3000 {
		records[n%3%2] = append(records[n%3%2], update(0, n))
	}
	topics[0].SendRecords(records[0]...)
	topics[1].SendRecords(records[1]...)
	r.pipelineFrom(prefix+"_.*", "k", upsert, "topic_pattern => true")
	r.launch(scheduler.Config{})
	r.Await(outcome, "100|2900|2999|0")

	sandboxtest.NewNamedTopic(t, prefix+"_c", 1).SendRecords(update(0, 3000))
	topics[0].SendRecords(update(0, 3100))
	r.Await("SELECT rows_loaded FROM stream_status", "3002")
	r.Expect(outcome, "100|2901|3100|0")
}

func TestANewPartitionHasTheLastChanges(t *testing.T) {
	r := newKeyedRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '1 min'")
	topic := r.pipeline("k", 1, upsert)
	sendUpdates(topic, 1, 0)
	var last []*kgo.Record
	for n := 3000; n < 3100; n++ {
		if last = append(last, update(1, n)); n >= 3090 {
			last[n-3000].Key, last[n-3000].Value = fmt.Append(nil, n%100), nil
		}
	}
	grow(t, topic, 2, last...)
	must(t, r.loadToEnd())
	r.Expect(outcome, "90|3000|3089|0")

	r.launch(scheduler.Config{})
	topic.SendRecords(update(0, 3100))
	r.Await(outcome, "90|3001|3100|0")
	grow(t, topic, 3, update(2, 3200))
	topic.SendRecords(update(0, 3300))
	r.Await("SELECT rows_loaded FROM stream_status", "3103")
	r.Expect(outcome, "90|3001|3300|0")
}

func TestABoundedRunWaitsForAnOpenTransactionInAnotherPartition(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.pipeline("k", 2, upsert)
	producer := sandboxtest.Client(t, kgo.TransactionalID(topic.Name), kgo.DefaultProduceTopic(topic.Name))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), update(1, 0)).FirstErr())
	topic.SendRecords(update(0, 100))
	instance := r.launch(scheduler.Config{StopOnEOF: true})
	r.awaitStatus("k", "running", "waits for partition "+topic.Name+"|1")
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	must(t, instance.wait())
	must(t, r.loadToEnd())
	r.Expect(outcome, "1|100|100|0")
	r.Expect("SELECT rows_loaded, last_error FROM stream_status", "2|NULL")
}

func TestAMergeStopsAtTheEndTimestamp(t *testing.T) {
	r := newKeyedRig(t)
	sendUpdates(r.pipeline("k", 3, upsert, "end_timestamp => '"+anHourAgo.Add(time.Second).Format(time.RFC3339)+"'"), 3, 0)
	must(t, r.loadToEnd())
	r.Expect(outcome, "100|900|999|0")
}

func TestALateMessageIsRejected(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.pipeline("k", 2, upsert)
	r.launch(scheduler.Config{})
	topic.SendRecords(update(0, 100))
	r.Await(outcome, "1|100|100|0")
	topic.SendRecords(update(1, 0), update(1, 1))
	r.Await(outcome, "2|1|100|1")
	r.Expect("SELECT error_code, rejected_reason LIKE '%--version-column%' FROM stream_rejects", "ambiguous_order|t")
}

func TestAKeyedPipelineGoesToOneInstance(t *testing.T) {
	r := newKeyedRig(t)
	r.Exec("UPDATE stream_scheduler SET scale_out = true")
	topic := r.pipeline("k", 3, upsert, "max_parallelism => 2")
	instances := []*launched{r.launch(scheduler.Config{}), r.launch(scheduler.Config{})}
	awaitShares(t, topic, 1, 2)
	r.Exec("UPDATE stream_microbatches SET max_parallelism = NULL")
	awaitShares(t, topic, 3)
	r.Expect("SELECT count(*) FROM stream_events WHERE log_level = 'ERROR'", "0")
	topic.SendRecords(update(2, 0))
	r.Await(outcome, "1|0|0|0")
	for _, instance := range instances {
		must(t, instance.stop())
	}

	sendUpdates(topic, 3, 1)
	for _, instance := range []*launched{r.launch(scheduler.Config{StopOnEOF: true}), r.launch(scheduler.Config{StopOnEOF: true})} {
		must(t, instance.wait())
	}
	r.Expect(outcome, "100|2900|2999|0")
}

// capture makes a topic of three partitions, and a pipeline of change events from it into k.
func (r *rig) capture(arguments string) *sandboxtest.Topic {
	r.t.Helper()
	topic := sandboxtest.NewTopic(r.t, 3)
	r.Exec(fmt.Sprintf("SELECT create_pipeline('k', '%s', '%s', 'k', 'KafkaJSONParser', 'envelope=''debezium''', %s)",
		strings.Join(sandboxtest.Brokers(r.t), ","), topic.Name, arguments))
	return topic
}

func insertEvent(partition, millisecond, id int) *kgo.Record {
	return stamped(partition, millisecond, fmt.Sprintf(`{"op": "c", "before": null, "after": {"id": %d}}`, id))
}

const (
	truncateEvent = `{"op": "t", "before": null, "after": null, "source": {}}`
	capturedIDs   = "SELECT string_agg(id::text, ' ' ORDER BY id) FROM k"
)

func TestATruncateIsAppliedInItsPlace(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.capture("batch_records => 2")
	// The transaction's markers are stamped after the truncate, and are no messages.
	producer := sandboxtest.Client(t, kgo.TransactionalID(topic.Name), kgo.DefaultProduceTopic(topic.Name))
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(t.Context(), insertEvent(0, 1, 1), insertEvent(2, 2, 2), insertEvent(1, 3, 3),
		stamped(1, 3, truncateEvent), insertEvent(1, 3, 4), insertEvent(0, 4, 5)).FirstErr())
	must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	r.launch(scheduler.Config{})
	r.Await(capturedIDs, "4 5")

	topic.SendRecords(insertEvent(2, 2, 6), insertEvent(2, 5, 7))
	r.Await(capturedIDs, "4 5 7")
	r.Expect("SELECT error_code, rejected_reason LIKE '%after a truncate%' FROM stream_rejects", "ambiguous_order|t")
}

func TestATruncateInDoubtHaltsUntilTheOffsetsAreMoved(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.capture("batch_records => 1")
	topic.SendRecords(insertEvent(0, 1, 1), insertEvent(2, 2, 2), stamped(1, 2, truncateEvent), insertEvent(0, 2, 3), insertEvent(2, 3, 4))
	for range 2 { // what the first run has committed must not hide the doubt
		expectError(t, r.loadToEnd(), fmt.Sprintf("%[1]s|0 from offset 1, %[1]s|2 from offset 0; to go on", topic.Name))
	}
	r.Expect("SELECT error_code FROM stream_status", "ambiguous_truncate")

	r.Exec("TRUNCATE k; SELECT reset_offsets('k', 1)")
	must(t, r.loadToEnd())
	r.Expect(capturedIDs, "3 4")
}

func TestALateTruncateHalts(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.capture("max_parallelism => 1")
	topic.SendRecords(insertEvent(0, 2, 1))
	must(t, r.loadToEnd())
	topic.SendRecords(stamped(1, 1, truncateEvent))
	expectError(t, r.loadToEnd(), topic.Name+"|0 from offset 0")
	r.Expect(capturedIDs, "1")
}

func TestATruncateNeedsOneWriter(t *testing.T) {
	r := newKeyedRig(t)
	topic := r.capture("max_parallelism => 3")
	topic.SendRecords(insertEvent(0, 1, 1), stamped(1, 2, truncateEvent), insertEvent(1, 3, 2))
	expectError(t, r.loadToEnd(), "--max-parallelism 1")
	r.Exec("UPDATE stream_microbatches SET max_parallelism = 1")
	must(t, r.loadToEnd())
	r.Expect(capturedIDs, "2")
}
