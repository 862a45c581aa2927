package scheduler_test

import (
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestALogThatEndsBeforeTheOffsetHaltsUnlessThatIsAllowed(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	topic.Send(0, "0", "1")
	must(t, r.loadToEnd())
	r.Exec("UPDATE stream_offsets SET next_offset = 5") // as if three more had been loaded, and then cut off

	r.launch(scheduler.Config{})
	r.awaitStatus("t", "halted", "offsets 2 to 4 are lost: the log was truncated")
	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	r.Await("SELECT count(*) FROM stream_events WHERE message LIKE '%2 to 4%going on at offset 2'", "1")
	topic.Send(0, "2", "3")
	r.awaitIDs("0 1 2 3")
}
