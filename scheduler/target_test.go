package scheduler_test

import (
	"fmt"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestATargetDroppedInMidLoad(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "1", "2")
	must(t, r.loadToEnd())
	topic.Send(0, "3", "4", "5")
	link := r.catchBatch("_claim")
	r.Exec("CREATE TABLE saved AS TABLE t; DROP TABLE t")
	link.Release()
	r.awaitStatus("t", "halted", `relation "public.t" does not exist`)
	r.Expect("SELECT next_offset, (SELECT count(*) FROM saved) FROM stream_offsets", "2|2")

	r.Exec("CREATE TABLE t AS TABLE saved")
	r.awaitIDs("1 2 3 4 5")
	r.Await("SELECT state, rows_loaded, rows_rejected FROM stream_status", "running|5|0")
}

// Each change comes when the batch's rows may have been encoded for the old table.
func TestATargetAlteredInMidLoad(t *testing.T) {
	for change, want := range map[string]string{
		"ALTER TABLE t ALTER id TYPE real":                           "(1999)", // as wide as an int, so the server would not notice
		"ALTER TABLE t ALTER id TYPE text":                           "(1999)",
		"ALTER TABLE t ADD kafka_offset bigint":                      "(1999,0)",
		"ALTER TABLE t DROP id, ADD kafka_offset int, ADD id bigint": "(0,1999)",
		"ALTER TABLE t RENAME TO old; CREATE TABLE t (id real)":      "(1999)",
	} {
		t.Run(change, func(t *testing.T) {
			r := newRig(t)
			r.pipeline("t", 1).Send(0, "1999")
			link := r.catchBatch("_claim")
			r.Exec(change)
			link.Release()
			r.Await("SELECT rows_loaded, rows_rejected FROM stream_status", "1|0")
			r.Expect("SELECT t FROM t", want)
		})
	}
}

func TestAlteringTheTargetUnderLoadLosesNothing(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 2, "batch_records => 20", "max_parallelism => 2")
	r.launch(scheduler.Config{})
	for round, columnType := range []string{"real", "bigint", "numeric", "int"} {
		topic.Send(int32(round%2), numbers(200*round, 200*round+200)...)
		r.Await(fmt.Sprintf("SELECT count(*) > %d FROM t", 200*round), "t")
		r.Exec("ALTER TABLE t ALTER id TYPE " + columnType)
	}
	r.Await("SELECT state, rows_loaded, rows_rejected FROM stream_status", "running|800|0")
	r.Expect("SELECT count(*), count(DISTINCT id), min(id), max(id) FROM t", "800|800|0|799")
}
