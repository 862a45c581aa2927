package scheduler_test

import (
	"os"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

// fillDiskOf gives each write to an empty table a real ENOSPC, until it is truncated.
func (r *rig) fillDiskOf(table string) {
	r.t.Helper()
	file := r.Query("SELECT current_setting('data_directory') || '/' || pg_relation_filepath('" + table + "')")
	must(r.t, os.Remove(file))
	must(r.t, os.Symlink("/dev/full", file))
}

func TestAFullDiskPasses(t *testing.T) {
	for _, table := range []string{"t", "stream_rejects"} {
		t.Run(table, func(t *testing.T) {
			r := newRig(t)
			r.pipeline("t", 1).Send(0, "1", "two", "3")
			r.fillDiskOf(table)
			r.launch(scheduler.Config{})
			r.awaitStatus("t", "retrying", "No space left on device")
			r.Expect("SELECT next_offset, (SELECT count(*) FROM t), (SELECT count(*) FROM stream_rejects) FROM stream_offsets", "0|0|0")

			r.Exec("TRUNCATE " + table)
			r.Await("SELECT state, rows_loaded, rows_rejected FROM stream_status", "running|2|1")
			r.awaitIDs("1 3")
			r.Expect("SELECT rejected_data FROM stream_rejects", "two")
		})
	}
}
