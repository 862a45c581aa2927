package scheduler

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgtype"
)

// state is a microbatch's state in stream_status.
type state string

const (
	running   state = "running"
	waiting   state = "waiting"
	retrying  state = "retrying"
	halted    state = "halted"
	scheduled state = "scheduled"
	finished  state = "finished"
)

// health is what a runner has reported, so that it does not repeat itself.
type health struct {
	mu      sync.Mutex
	state   state
	nextRun time.Time
	// note is shown in place of an error while it runs.
	note string
	streak
	noted map[string]bool
}

func (r *runner) reportFailure(ctx context.Context, err error) verdict {
	r.failure.Store(&err)
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	v := h.add(err, r.roster.Load())
	if h.state = v.state; v.isNews {
		r.event(ctx, v.level, string(v.state), v.text)
	}
	r.chore(ctx, "report a failure", "UPDATE "+r.qualify("stream_microbatch_state")+`
		SET state = $2, end_reason = $3, last_error = $4, last_error_at = now(), consecutive_errors = $5, next_run_at = $6
		WHERE microbatch = $1`, r.id, v.state, v.endReason, v.text, h.failures, time.Now().Add(v.delay))
	return v
}

// reportState says that all is well.
func (r *runner) reportState(ctx context.Context, newState state, nextRun time.Time) {
	r.failure.Store(nil)
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.state == newState && h.nextRun.Equal(nextRun) {
		return
	}
	if recovery := h.end(); recovery != "" {
		r.event(ctx, slog.LevelInfo, recovery, "")
	}
	if newState != running {
		h.note = ""
	}
	reported := r.chore(ctx, "report a state", "UPDATE "+r.qualify("stream_microbatch_state")+`
		SET state = $2, end_reason = CASE WHEN $4 = '' THEN 'END_OF_STREAM' ELSE 'DEADLINE' END,
		    last_error = nullif($4, ''), consecutive_errors = 0, next_run_at = $3
		WHERE microbatch = $1`, r.id, newState, pgtype.Timestamptz{Time: nextRun, Valid: !nextRun.IsZero()}, h.note)
	if reported {
		h.state, h.nextRun = newState, nextRun
	}
}

// reportWait says that the microbatch waits for another, which calls for no retry.
func (r *runner) reportWait(ctx context.Context, other string) {
	text := "waiting for microbatch " + other
	r.failure.Store(new(errors.New(text)))
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.state != waiting || h.lastError != text {
		h.state, h.lastError = waiting, text
		r.chore(ctx, "report a wait", "UPDATE "+r.qualify("stream_microbatch_state")+`
			SET state = $2, end_reason = 'UNKNOWN', last_error = $3, next_run_at = NULL WHERE microbatch = $1`, r.id, waiting, text)
	}
}

// setNote reports whether the note has changed, and the state must be reported again.
func (r *runner) setNote(note string) bool {
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.note == note {
		return false
	}
	h.note, h.state = note, ""
	return true
}

// forgetReport has the next state reported even if it is the same, since
// another instance may have reported otherwise and gone.
func (r *runner) forgetReport() {
	r.health.mu.Lock()
	defer r.health.mu.Unlock()
	r.health.state = ""
}

// warnOnce reports a lasting oddity once in the log, and once in stream_events however often it is launched.
func (r *runner) warnOnce(ctx context.Context, message string) {
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.noted == nil {
		h.noted = map[string]bool{}
	}
	if !h.noted[message] {
		h.noted[message] = true
		r.Logger.Warn(message, "microbatch", r.name())
		r.chore(ctx, "record an event", "SELECT "+r.qualify("_log_event")+"('WARN', $1, $2, NULL) WHERE NOT EXISTS (SELECT FROM "+
			r.qualify("stream_events")+" WHERE microbatch = $1 AND message = $2)", r.id, message)
	}
}

// event writes to the log and to stream_events.
func (r *runner) event(ctx context.Context, level slog.Level, message, exception string) {
	attributes := []slog.Attr{slog.String("microbatch", r.name())}
	if exception != "" {
		attributes = append(attributes, slog.String("error", exception))
	}
	r.Logger.LogAttrs(ctx, level, message, attributes...)
	r.chore(ctx, "record an event", "SELECT "+r.qualify("_log_event")+"($1, $2, $3, nullif($4, ''))", level.String(), r.id, message, exception)
}
