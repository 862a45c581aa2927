package scheduler_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestChangesNeedNoRestart(t *testing.T) {
	r := newRig(t)
	r.launch(scheduler.Config{})
	topic := r.pipeline("t", 1)
	topic.Send(0, "1")
	r.awaitIDs("1")

	r.Exec("ALTER TABLE t ALTER id TYPE real, ADD tag text")
	topic.Send(0, "1999|a")
	r.awaitIDs("1 1999")

	r.Exec(`UPDATE stream_load_specs SET parser = 'KafkaJSONParser'`)
	topic.Send(0, `{"id":3,"tag":"b"}`)
	r.Await("SELECT tag FROM t ORDER BY id", "NULL", "b", "a")
	r.Expect("SELECT count(*) FROM stream_rejects", "0")
	r.Expect("SELECT exception FROM stream_events WHERE log_level = 'ERROR'")
}

func TestPauseResetAndResume(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	r.launch(scheduler.Config{})
	topic.Send(0, "1", "2")
	r.awaitIDs("1 2")

	r.Exec("SELECT reset_offsets('t', 1)")
	r.awaitIDs("1 2 2")

	r.Exec("SELECT pause('t')")
	r.awaitStatus("t", "paused", "")
	topic.Send(0, "3")
	r.Exec("SELECT reset_offsets('t', -1), resume('t')")
	r.Await("SELECT next_offset FROM stream_lag", "3")
	topic.Send(0, "4")
	r.awaitIDs("1 2 2 4")
}

func TestANewPartitionIsReadFromItsBeginning(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1, "start_from => 'latest'")
	sendOld(topic, 0, "1")
	r.launch(scheduler.Config{})
	r.Await("SELECT next_offset FROM stream_lag", "1")

	_, err := topic.Admin.UpdatePartitions(t.Context(), 2, topic.Name)
	must(t, err)
	sandboxtest.Await(t, func() error {
		return sandboxtest.Client(t).ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name, Partition: 1, Value: []byte("2")}).FirstErr()
	})
	r.awaitIDs("2")
	r.Await("SELECT partitions FROM stream_sources", "2")
}

func TestWithoutAutoSyncThePartitionCountIsALimit(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET auto_sync = false")
	topic := r.pipeline("t", 2)
	topic.Send(0, "1")
	topic.Send(1, "2")
	must(t, r.loadToEnd())
	r.awaitIDs("1")
	r.Expect("SELECT count(*) FROM stream_events WHERE message LIKE 'only 1 of the 2 partitions%'", "1")
}

func TestAPatternFollowsTopicsAsTheyAppear(t *testing.T) {
	r := newRig(t)
	prefix := sandboxtest.Name("shop")
	r.pipelineFrom(prefix+"_(a|ab)", "t", "topic_pattern => true", "start_from => 'latest'")
	r.launch(scheduler.Config{})
	r.awaitStatus("t", "running", "")

	sandboxtest.NewNamedTopic(t, prefix+"_abc", 1).Send(0, "9")
	sandboxtest.NewNamedTopic(t, prefix+"_a", 1).Send(0, "1")
	sandboxtest.NewNamedTopic(t, prefix+"_ab", 2).Send(1, "2")
	r.awaitIDs("1 2")
	r.Expect("SELECT count(*) FROM stream_lag", "3")
}
