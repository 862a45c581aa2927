package scheduler_test

import (
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestAStandbyTakesOver(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	first := r.launch(scheduler.Config{InstanceName: "first", Version: "v1"})
	topic.Send(0, "1")
	r.awaitIDs("1")
	second := r.launch(scheduler.Config{InstanceName: "second", Version: "v2"})
	expectError(t, r.loadToEnd(), "another instance is loading")
	r.Expect("SELECT backend_xid, backend_xmin FROM pg_stat_activity WHERE pid IN (SELECT _lock_holders('leader')) AND state <> 'active'", "NULL|NULL")

	r.Exec("UPDATE stream_instances SET shutdown_requested = true WHERE launcher = 'first'")
	must(t, first.wait())
	topic.Send(0, "2")
	r.awaitIDs("1 2")
	r.Expect("SELECT scheduler_id, launcher, version FROM stream_scheduler_history ORDER BY 1", "0|first|v1", "1|second|v2")
	r.Expect("SELECT scheduler_id FROM stream_lock", "1")
	must(t, second.stop())
	r.Expect("SELECT count(*) FROM stream_instances", "0")
}

func TestAFrozenBatchIsEnded(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	r.launch(scheduler.Config{})
	r.awaitStatus("t", "running", "")
	frozen := r.Connect()
	_, err := frozen.Exec(t.Context(), `BEGIN; INSERT INTO t VALUES (1);
		SELECT stream_config._claim(1, ARRAY(SELECT version FROM stream_config.stream_offsets))`)
	must(t, err)

	topic.Send(0, "1")
	r.awaitIDs("1")
	if _, err := frozen.Exec(t.Context(), "COMMIT"); err == nil {
		t.Error("the frozen batch committed")
	}
	r.awaitIDs("1")
}

func TestStoppingFinishesTheBatchInHand(t *testing.T) {
	r := newRig(t)
	r.Exec(`CREATE FUNCTION gate() RETURNS bool LANGUAGE sql SET lock_timeout = 0 AS 'SELECT pg_advisory_xact_lock(1) IS NOT NULL';
		ALTER TABLE t ADD CHECK (gate()); SELECT pg_advisory_lock(1)`)
	r.pipeline("t", 1).Send(0, "1")
	instance := r.launch(scheduler.Config{})
	r.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'", "1")

	instance.cancel()
	r.Exec("SELECT pg_advisory_unlock(1)")
	must(t, instance.wait())
	r.Expect("SELECT id, next_offset FROM t, stream_offsets", "1|1")
}

func TestAnInstanceEndsWithItsSchema(t *testing.T) {
	r := newRig(t)
	r.pipeline("t", 1)
	instance := r.launch(scheduler.Config{})
	r.awaitStatus("t", "running", "")
	r.Exec("CREATE OR REPLACE FUNCTION stream_config.schema_version() RETURNS int LANGUAGE sql AS 'SELECT 999'")
	expectError(t, instance.wait(), "newer than this vkconf")
}
