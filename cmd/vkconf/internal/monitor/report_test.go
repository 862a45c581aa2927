package monitor_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/schema"
)

func (r *rig) status(asJSON bool) string {
	r.t.Helper()
	var out strings.Builder
	pool := r.pool(1)
	defer pool.Close()
	if err := (&monitor.Report{DB: pool, Schema: schema.Default, JSON: asJSON, Out: &out}).Print(r.t.Context()); !errors.As(err, new(*monitor.UnhealthyError)) {
		must(r.t, err)
	}
	return out.String()
}

func TestTheRateCountsOnlyItsWindow(t *testing.T) {
	r := newRig(t)
	r.Exec("UPDATE stream_scheduler SET frame_duration = '1 hour'")
	r.pipeline("m", "t", 1)
	r.Exec(`INSERT INTO stream_microbatch_history (source_name, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch,
			target_schema, target_table, batch_start, batch_end, frame_start, frame_end, rows_loaded)
		SELECT 'a', 0, 0, 0, 'DEADLINE', 1, 'an older name', 'public', 't', at, at, lower(frame), upper(frame), loaded
		FROM (VALUES (now(), 720000), (now() - interval '3 hours', 5000000)) AS batch (at, loaded), _frame_at(at) AS frame`)
	var got struct {
		Rate   float64 `json:"rows_per_second"`
		Window float64 `json:"rate_window_seconds"`
	}
	must(t, json.Unmarshal([]byte(r.status(true)), &got))
	if got.Window < 3600 || got.Window > 7200 || math.Abs(got.Rate-720000/got.Window) > 0.01 {
		t.Errorf("got %+v, want 720,000 rows over one or two frames", got)
	}
}

func TestControlCharactersStayOffTheTerminal(t *testing.T) {
	r := newRig(t)
	const target = "\"a\x1b]0;b\a\u009b\nc\"" // the error names it
	r.pipeline("m\x1b[2J\u009b1m", target, 1).Send(0, `{"id":1}`)
	r.failEveryRow(target)
	r.launch(false)
	r.Await("SELECT state, lag FROM stream_status", "retrying|1")
	table, lines := r.status(false), r.status(true)
	must(t, holds(table, `m\u001b[2J\u009b1m  retrying  failing    1`, `a\u001b]0;b\u0007\u009b c`))
	must(t, holds(lines, `"microbatch":"m\u001b[2J\u009b1m"`, `"lag":1,`, `"error_code":"transaction_conflict"`))
	expectNone(t, table+lines, "\x1b", "\a", "\u009b")
}

func TestWatchOutlastsAnOutage(t *testing.T) {
	r := newRig(t)
	proxy, through := r.Proxy()
	r.url = through
	var out transcript
	report := monitor.Report{DB: r.pool(1), Schema: schema.Default, Out: &out, Warn: func(message string) { _, _ = out.Write([]byte(message)) }}
	ctx, cancel := context.WithCancel(t.Context())
	outcome := make(chan error, 1)
	go func() { outcome <- report.Watch(ctx, 50*time.Millisecond) }()
	awaitText(t, out.String, "There is no microbatch")

	proxy.Redirect("")
	proxy.Cut()
	awaitText(t, out.String, "cannot read the status; trying again")
	r.pipeline("newcomer", "t", 1)
	proxy.Redirect(r.Conn.PgConn().Conn().RemoteAddr().String())
	expectNone(t, awaitText(t, out.String, "newcomer"), "\x1b")
	cancel()
	must(t, <-outcome)
}
