package monitor_test

import (
	"errors"
	"io"
	"slices"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/schema"
)

func TestTroubleShowsInTheMetricsAndTheVerdict(t *testing.T) {
	r := newRig(t)
	verdict := func(only string, strict bool) (unhealthy *monitor.UnhealthyError) {
		report := monitor.Report{DB: r.pool(1), Schema: schema.Default, Microbatch: only, Strict: strict, Out: io.Discard}
		if err := report.Print(t.Context()); !errors.As(err, &unhealthy) {
			must(t, err)
		}
		return unhealthy
	}
	topic := r.pipeline("renamed", "t", 1)
	topic.Send(0, slices.Concat(slices.Repeat([]string{`{"id":1,"note":"a"}`}, 20), slices.Repeat([]string{`{"id":1}`}, 20))...)
	r.pipeline("refused", "u", 1).Send(0, slices.Repeat([]string{`{"id":0}`}, 12)...)
	r.Exec("SELECT create_pipeline('nightly', hosts, 'no-such-topic', 't', cron => '0 0 29 2 *') FROM stream_clusters")

	metrics := r.launch(false).await("metrics",
		`vkconf_field_vanished{field="note",microbatch="renamed"} 1`, `vkconf_vanished_fields{microbatch="renamed"} 1`,
		`vkconf_microbatch_problem{code="field_vanished",health="warning",microbatch="renamed"} 1`,
		`vkconf_lag_seconds{microbatch="renamed"} 0`, `vkconf_loaded_through_timestamp_seconds{microbatch="renamed"}`,
		`vkconf_partition_lag_seconds{microbatch="renamed",partition="0",topic="`+topic.Name+`"} 0`,
		`vkconf_microbatch_health{health="failing",microbatch="refused"} 1`, `vkconf_microbatch_health{health="ok",microbatch="refused"} 0`,
		`vkconf_rejects_open{microbatch="refused"} 12`, `vkconf_rejects_in_a_row{microbatch="refused"} 12`, `vkconf_rejects_rising{microbatch="refused"} 1`,
		`vkconf_microbatch_problem{code="lag_unknown",health="unknown",microbatch="nightly"} 1`)
	expectNone(t, metrics, `lag_offsets{microbatch="nightly"}`, `lag_seconds{microbatch="nightly"}`)

	if got := verdict("", false); got == nil || got.Unsure || got.Error() != "failing: refused" {
		t.Errorf("all together gave %v", got)
	}
	if got := verdict("nightly", false); got == nil || !got.Unsure {
		t.Errorf("an unknown lag gave %v", got)
	}
	if lenient, strict := verdict("renamed", false), verdict("renamed", true); lenient != nil || strict == nil || strict.Unsure {
		t.Errorf("a warning gave %v, and %v when strict", lenient, strict)
	}
}
