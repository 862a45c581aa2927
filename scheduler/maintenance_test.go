package scheduler_test

import (
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestPruningGetsDoneUnderATimeout(t *testing.T) {
	r := newRig(t)
	r.Exec(`INSERT INTO stream_microbatch_history (source_name, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch,
			target_schema, target_table, batch_start, batch_end, frame_start, frame_end)
		SELECT 'old', 0, n, n, 'DEADLINE', 9, 'then', 'public', 't', at, at, at, at FROM generate_series(1, 3000) n, to_timestamp(n) at;
		CREATE FUNCTION time_out() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			IF (SELECT count(*) FROM gone) > 1000 THEN RAISE query_canceled; END IF; RETURN NULL; END$$;
		CREATE TRIGGER time_out AFTER DELETE ON stream_microbatch_history REFERENCING OLD TABLE AS gone EXECUTE FUNCTION time_out();
		INSERT INTO stream_deletions (microbatch, key, source_name, source_partition, source_offset, held) VALUES (9, '{}', 'old', 0, 0, false)`)
	r.launch(scheduler.Config{})
	r.Await("SELECT count(*), (SELECT count(*) FROM stream_deletions) FROM stream_microbatch_history", "0|0")
}
