package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/schema"
)

// state is a runner's state. The package comment explains them.
type state string

const (
	starting  state = "starting"
	running   state = "running"
	scheduled state = "scheduled"
	finished  state = "finished"
	waiting   state = "waiting"
	retrying  state = "retrying"
	halted    state = "halted"
)

// condition is a state, with the latest failure unless the job has since recovered.
type condition struct {
	state   state
	failure error
}

// status holds a job's state, and reports it to the log and the config schema without repeating itself.
type status struct {
	db      *database
	job     atomic.Pointer[schema.Job]
	current atomic.Pointer[condition]

	mu       sync.Mutex
	stored   schema.Report
	failures failures
	// note is shown in place of an error while the job runs.
	note     string
	noteCode fault.Code
	warned   map[string]bool
}

func newStatus(db *database, job schema.Job) *status {
	s := &status{db: db, warned: map[string]bool{}}
	s.job.Store(&job)
	s.current.Store(&condition{state: starting})
	return s
}

// begin stores nothing, so a failure stays on show until the job has recovered.
func (s *status) begin() {
	s.current.Store(&condition{starting, s.current.Load().failure})
}

func (s *status) isFailing() bool {
	return s.current.Load().failure != nil
}

// set says that all is well.
func (s *status) set(ctx context.Context, next state, nextRun time.Time) {
	s.current.Store(&condition{state: next})
	s.mu.Lock()
	defer s.mu.Unlock()
	if count := s.failures.count; count > 0 {
		s.event(ctx, schema.Event{Level: slog.LevelInfo, Message: fmt.Sprintf("recovered at attempt %d", count+1), Code: fault.Recovered})
		s.failures = failures{}
	}
	report := schema.Report{State: string(next), EndReason: "END_OF_STREAM"}
	if next == scheduled {
		report.NextRun = nextRun
	} else if next == running && s.note != "" {
		report.Error, report.Code, report.EndReason = s.note, s.noteCode, "DEADLINE"
	}
	s.store(ctx, report)
}

func (s *status) setNote(ctx context.Context, code fault.Code, note string) {
	s.mu.Lock()
	s.noteCode, s.note = code, note
	s.mu.Unlock()
	if s.current.Load().state == running {
		s.set(ctx, running, time.Time{})
	}
}

// fail returns the delay before the next attempt, and whether a run that must end had better give up.
func (s *status) fail(ctx context.Context, err error) (delay time.Duration, lasting bool) {
	f := classify(err)
	s.current.Store(&condition{f.state, err})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures.add(f, s.job.Load().Revision) {
		s.event(ctx, schema.Event{Level: f.level, Message: string(f.state), Exception: f.text, Code: f.code})
	}
	snapshot := s.db.snapshot.Load()
	if delay = backoff(snapshot.Backoff, s.failures.count, min(time.Second, snapshot.Frame)); f.state == retrying && s.failures.count == 1 {
		delay /= 10 // most often a connection was closed, and a new one works
	}
	s.store(ctx, schema.Report{
		State: string(f.state), EndReason: f.endReason, Error: f.text, Code: f.code, Failures: s.failures.count, NextRun: time.Now().Add(delay),
	})
	return delay, time.Since(s.failures.since) >= f.timeout
}

// waitFor says that the microbatch waits for another, which calls for no retry.
func (s *status) waitFor(ctx context.Context, other string) {
	err := errors.New("waiting for microbatch " + other)
	s.current.Store(&condition{waiting, err})
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(ctx, schema.Report{State: string(waiting), EndReason: "UNKNOWN", Error: err.Error(), Code: fault.WaitingForMicrobatch})
}

func (s *status) store(ctx context.Context, report schema.Report) {
	if report == s.stored {
		return
	}
	s.stored = schema.Report{}
	if s.db.try(ctx, "report a state", func(ctx context.Context, tx pgx.Tx) error {
		return s.db.schema.StoreReport(ctx, tx, *s.job.Load(), report)
	}) {
		s.stored = report
	}
}

// forgetStored has the next state stored even if it is the same, since another instance may have stored another.
func (s *status) forgetStored() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored = schema.Report{}
}

// warnOnce warns once in the log, and once in stream_events however often the scheduler is launched.
func (s *status) warnOnce(ctx context.Context, code fault.Code, message string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.warned[message] {
		s.warned[message] = true
		s.event(ctx, schema.Event{Level: slog.LevelWarn, Message: message, Code: code, Once: true})
	}
}

// event writes to the log and to stream_events.
func (s *status) event(ctx context.Context, e schema.Event) {
	s.log(ctx, e)
	s.db.try(ctx, "record an event", func(ctx context.Context, tx pgx.Tx) error { return s.db.schema.LogEvent(ctx, tx, *s.job.Load(), e) })
}

// commitWithEvent commits a change and its event in one transaction.
func (s *status) commitWithEvent(ctx, stop context.Context, e schema.Event, change txFunc) error {
	err := s.db.inSlot(ctx, stop, func(ctx context.Context, tx pgx.Tx) error {
		if err := change(ctx, tx); err != nil {
			return err
		}
		return s.db.schema.LogEvent(ctx, tx, *s.job.Load(), e)
	})
	if err == nil {
		s.log(ctx, e)
	}
	return err
}

func (s *status) log(ctx context.Context, e schema.Event) {
	job := s.job.Load()
	attributes := []slog.Attr{slog.String(string(job.Kind), job.Name)}
	if e.Exception != "" {
		attributes = append(attributes, slog.String("error", e.Exception))
	}
	if e.Code != "" {
		attributes = append(attributes, slog.String("code", string(e.Code)))
	}
	s.db.logger.LogAttrs(ctx, e.Level, e.Message, attributes...)
}
