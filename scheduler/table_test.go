package scheduler_test

import (
	"slices"
	"testing"

	"github.com/vkconf/vkconf/scheduler"
)

func TestOneTransformsSettingsDoNotReachAnother(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE SCHEMA eu; CREATE TABLE eu.orders (id int); CREATE TABLE orders (id int, tenant text); CREATE TABLE u (id int)")
	first := r.pipeline("t", 1, "transform => $$SET search_path = eu; SELECT set_config('app.tenant', 'eu', false); INSERT INTO orders SELECT id FROM batch$$")
	second := r.pipeline("u", 1, "transform => $$INSERT INTO orders SELECT id, nullif(current_setting('app.tenant', true), '') FROM batch$$")
	r.launch(scheduler.Config{Pool: r.pool(3)})
	for _, id := range numbers(1, 4) {
		first.Send(0, id)
		r.Await("SELECT count(*) FROM eu.orders", id)
		second.Send(0, "-"+id)
		r.Await("SELECT sum(rows_loaded) FROM stream_status WHERE microbatch = 'u'", id)
	}
	r.Expect("TABLE public.orders", "-1|NULL", "-2|NULL", "-3|NULL")
}

func TestAnUnloggedTargetHaltsUnlessLossIsAllowed(t *testing.T) {
	r := newRig(t)
	topic := r.pipeline("t", 1)
	r.launch(scheduler.Config{})
	topic.Send(0, "1")
	r.awaitIDs("1")
	r.Exec("ALTER TABLE t SET UNLOGGED")
	topic.Send(0, "2")
	r.awaitStatus("t", "halted", "table t is UNLOGGED")
	r.awaitIDs("1")
	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	r.awaitIDs("1 2")
}

func TestAFloodsEventHoldsNoValue(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '1 hour'")
	r.pipeline("t", 1, "batch_duration => '1 hour'").Send(0, slices.Repeat([]string{"hunter2"}, 1000)...)
	expectError(t, r.loadToEnd(), "offset 0: column 1 (id)")
	r.Expect("SELECT bool_or(e::text LIKE '%column 1 (id)%'), bool_or(e::text LIKE '%hunter2%') FROM stream_events e", "t|f")
}
