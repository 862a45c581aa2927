package scheduler_test

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestAWindowOfTime(t *testing.T) {
	r := newRig(t)
	first := time.Now().Add(-time.Hour).UTC().Truncate(time.Second)
	minute := func(n int) time.Time { return first.Add(time.Duration(n) * time.Minute) }
	r.Exec("SET timezone = 'Asia/Tokyo'")
	topic := r.pipeline("t", 1,
		minute(1).Format("start_from => '2006-01-02 15:04:05'"), minute(3).Format("end_timestamp => '2006-01-02 15:04:05Z'"))
	for n := range 5 {
		topic.SendRecords(&kgo.Record{Value: []byte(strconv.Itoa(n)), Timestamp: minute(n)})
	}
	r.launch(scheduler.Config{})
	r.awaitStatus("t", "finished", "")
	r.awaitIDs("1 2")

	r.Exec("UPDATE stream_microbatches SET end_timestamp = now() + '1 hour'")
	topic.Send(0, "5")
	r.awaitIDs("1 2 3 4 5")
}

func TestAStartInTheFutureIsWaitedFor(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1, "start_from => '2200-01-01'")
	must(t, r.loadToEnd())
	topic.Send(0, "1")
	r.launch(scheduler.Config{})
	r.Await("SELECT state, next_run_at::date, rows_loaded FROM stream_status", "scheduled|2200-01-01|0")
}

func TestTakingOverFromAnotherGroup(t *testing.T) {
	r := newRig(t)
	group := sandboxtest.Name("other")
	topic := r.pipeline("t", 2, "start_from => 'group:"+group+"'")
	topic.Send(0, "1", "2")
	topic.Send(1, "3", "4")
	var offsets kadm.Offsets
	offsets.AddOffset(topic.Name, 0, 1, -1)
	sandboxtest.Await(t, func() error { return topic.Admin.CommitAllOffsets(t.Context(), group, offsets) })

	expectError(t, r.loadToEnd(), "has no offset for "+topic.Name+"|1")
	r.Expect("SELECT count(*) FROM t", "0")
	r.Exec("SELECT reset_offsets('t', 0, 1)")
	must(t, r.loadToEnd())
	r.awaitIDs("2 3 4")

	theirs, err := topic.Admin.FetchOffsets(t.Context(), group)
	if offset, _ := theirs.Lookup(topic.Name, 0); err != nil || offset.At != 1 {
		t.Errorf("the other group is at %d (%v)", offset.At, err)
	}
}

func TestAResetBeforeTheFirstStartCoversEveryPartition(t *testing.T) {
	for offset, want := range map[string]string{"-1": "5 6", "1": "2 4 5 6"} {
		t.Run(offset, func(t *testing.T) {
			r := newRig(t)
			topic := r.pipeline("t", 2)
			sendOld(topic, 0, "1", "2")
			sendOld(topic, 1, "3", "4")
			r.Exec("SELECT reset_offsets('t', " + offset + ")")
			must(t, r.loadToEnd())
			topic.Send(0, "5")
			topic.Send(1, "6")
			must(t, r.loadToEnd())
			r.awaitIDs(want)
			r.Expect("SELECT topic_starts FROM stream_microbatch_state", "{}")
		})
	}
}

func TestACronRunsToTheEndAtItsTimes(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1, "cron => '0 0 29 2 *'")
	topic.Send(0, "1")
	r.launch(scheduler.Config{})
	r.Await("SELECT state, to_char(next_run_at, 'MM-DD HH24:MI'), rows_loaded FROM stream_status", "scheduled|02-29 00:00|0")

	r.Exec("UPDATE stream_microbatches SET cron = '* * * * * *'")
	r.awaitIDs("1")
	topic.Send(0, "2")
	r.awaitIDs("1 2")
	r.awaitStatus("t", "scheduled", "")
}

func TestLatestIsWhereTheTopicEndedAtSetUp(t *testing.T) {
	for name, setUp := range map[string]string{
		"start":             "UPDATE stream_microbatches SET start_from = 'latest'",
		"reset":             "SELECT reset_offsets('t', -1)",
		"auto.offset.reset": `UPDATE stream_load_specs SET uds_kv_parameters = '{"auto.offset.reset": "latest"}'`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			topic := r.pipeline("t", 2)
			sendOld(topic, 0, "0")
			r.Exec(setUp)
			standby := r.restored(r.dump())
			topic.Send(0, "1")
			topic.Send(1, "2")
			for _, server := range []*rig{r, standby} {
				must(t, server.launch(scheduler.Config{StopOnEOF: true, Connect: connectWithSettings}).wait())
				server.Expect("SELECT id FROM t ORDER BY id", "1", "2")
			}
		})
	}
}

func TestATimeBehindAnOpenTransaction(t *testing.T) {
	for arguments, want := range map[string]string{"end_timestamp => '%s'": "1 2 3", "start_from => '%s'": "4", "start_from => 'latest' /* %s */": "4"} {
		t.Run(arguments, func(t *testing.T) {
			r := newRig(t)
			topic := sandboxtest.NewTopic(t, 1)
			at := time.Now().Add(-time.Minute)
			before := func(value string) *kgo.Record {
				return &kgo.Record{Topic: topic.Name, Value: []byte(value), Timestamp: at.Add(-time.Minute)}
			}
			topic.SendRecords(before("1"))
			producer := sandboxtest.Client(t, kgo.TransactionalID(topic.Name), kgo.TransactionTimeout(10*time.Minute))
			must(t, producer.BeginTransaction())
			must(t, producer.ProduceSync(t.Context(), before("2")).FirstErr())
			topic.SendRecords(before("3"))
			r.pipelineFrom(topic.Name, "t", fmt.Sprintf(arguments, at.Format(time.RFC3339)))
			r.launch(scheduler.Config{})
			r.Await("SELECT count(*) FROM stream_offsets WHERE next_offset > 0", "1")

			topic.SendRecords(&kgo.Record{Value: []byte("4"), Timestamp: time.Now()})
			must(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
			r.awaitIDs(want)
		})
	}
}

func TestLatestHaltsWhereTimestampsCannotPlaceIt(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1, "start_from => 'latest'")
	topic.SendRecords(&kgo.Record{Value: []byte("1"), Timestamp: time.Now().Add(30 * time.Minute)})
	expectError(t, r.loadToEnd(), "timestamps do not show where it ended")
	r.Expect("SELECT * FROM t")
}
