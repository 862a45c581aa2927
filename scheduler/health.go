package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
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

// How long a passing fault may last under StopOnEOF.
const (
	retryPatience = 10 * time.Second
	waitPatience  = time.Minute
)

// health is what a runner has reported, so that it does not repeat itself.
type health struct {
	mu           sync.Mutex
	state        state
	nextRun      time.Time
	failures     int
	failingSince time.Time
	lastError    string
	noted        map[string]bool
}

// kafkaError is a failure on Kafka's side, which history tells from others.
type kafkaError struct{ error }

func (k kafkaError) Unwrap() error { return k.error }

// diagnose returns the state that a failure leaves a microbatch in, and history's word for it.
func diagnose(err error) (_ state, endReason string) {
	_, fromKafka := errors.AsType[kafkaError](err)
	switch {
	case fromKafka && fault.Of(err) == fault.Passing:
		return retrying, "NETWORK_ERROR"
	case fromKafka:
		return halted, "SOURCE_ISSUE"
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		return waiting, "UNKNOWN"
	case fault.Of(pg.Classify(err)) == fault.Passing:
		return retrying, "UNKNOWN"
	default:
		return halted, "UNKNOWN"
	}
}

// reportFailure returns how long to wait before trying again, and whether a
// run that must end had better give up.
func (r *runner) reportFailure(ctx context.Context, err error) (delay time.Duration, hopeless bool) {
	r.failure.Store(&err)
	h := &r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.failures++; h.failures == 1 {
		h.failingSince = time.Now()
	}

	current := r.roster.Load()
	newState, endReason := diagnose(err)
	delay = current.Pushback.delay(h.failures, min(time.Second, current.Frame))
	text, level, patience := storable(err.Error()), slog.LevelWarn, retryPatience
	switch {
	case newState == halted:
		level, patience = slog.LevelError, 0
	case newState == waiting:
		text, patience = "waiting for a lock that another session holds: "+text, waitPatience
	case h.failures == 1:
		delay /= 10 // most often a connection was closed, and a new one works
	}

	if text != h.lastError {
		r.event(ctx, level, string(newState), text)
	}
	h.state, h.lastError = newState, text
	r.chore(ctx, "report a failure", "UPDATE "+r.qualify("stream_microbatch_state")+`
		SET state = $2, end_reason = $3, last_error = $4, last_error_at = now(), consecutive_errors = $5, next_run_at = $6
		WHERE microbatch = $1`, r.id, newState, endReason, text, h.failures, time.Now().Add(delay))
	return delay, time.Since(h.failingSince) >= patience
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
	if h.failures > 0 {
		r.event(ctx, slog.LevelInfo, fmt.Sprintf("recovered at attempt %d", h.failures+1), "")
	}
	h.failures, h.lastError = 0, ""
	reported := r.chore(ctx, "report a state", "UPDATE "+r.qualify("stream_microbatch_state")+`
		SET state = $2, end_reason = DEFAULT, last_error = NULL, consecutive_errors = 0, next_run_at = $3
		WHERE microbatch = $1`, r.id, newState, pgtype.Timestamptz{Time: nextRun, Valid: !nextRun.IsZero()})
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
			r.qualify("stream_events")+" WHERE microbatch = $1 AND message = $2)", r.id, storable(message))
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

// storable makes text fit for a text column, whatever a message put into it.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\x00`), "?")
}

// pushback shapes the delay between retries.
type pushback struct {
	Policy   string
	MaxCount int
}

const longestDelay = 5 * time.Minute

func (p pushback) delay(failures int, unit time.Duration) time.Duration {
	steps := max(1, min(failures, p.MaxCount))
	switch p.Policy {
	case "FLAT":
		return unit
	case "EXPONENTIAL":
		return min(unit<<min(steps-1, 20), longestDelay)
	default:
		return min(unit*time.Duration(steps), longestDelay)
	}
}
