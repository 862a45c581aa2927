package scheduler

import (
	"errors"
	"log/slog"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// How long a transient error, or a wait for a lock, may last under StopOnEOF.
const (
	retryTimeout = 10 * time.Second
	waitTimeout  = time.Minute
)

// kafkaError is a failure on Kafka's side, which history tells from others.
type kafkaError struct{ error }

func (k kafkaError) Unwrap() error { return k.error }

// failure is what to say and do about an error.
type failure struct {
	state     state
	code      fault.Code
	text      string
	level     slog.Level
	endReason string
	// timeout is how long it may last under StopOnEOF.
	timeout time.Duration
}

func classify(err error) failure {
	_, fromKafka := errors.AsType[kafkaError](err)
	if !fromKafka {
		err = pg.Classify(err)
	}
	f := failure{state: retrying, code: fault.CodeOf(err), text: err.Error(), level: slog.LevelWarn, endReason: "UNKNOWN", timeout: retryTimeout}
	switch {
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		f.state, f.timeout, f.text = waiting, waitTimeout, "waiting for a lock that another session holds: "+f.text
	case fault.Of(err) != fault.Transient:
		f.state, f.timeout, f.level = halted, 0, slog.LevelError
	}
	if fromKafka && f.state == halted {
		f.endReason = "SOURCE_ISSUE"
	} else if fromKafka {
		f.endReason = "NETWORK_ERROR"
	}
	return f
}

// failures are a job's failures in a row.
type failures struct {
	count int
	since time.Time
	seen  map[failureKind]bool
}

// failureKind is what two failures share if only the first is worth an event.
type failureKind struct {
	code     fault.Code
	revision string
	// text tells apart the errors that halt under the general code.
	text string
}

// add reports whether a failure is the first of its kind.
func (fs *failures) add(f failure, revision string) (isNew bool) {
	if fs.count++; fs.count == 1 {
		fs.since, fs.seen = time.Now(), map[failureKind]bool{}
	}
	kind := failureKind{code: f.code, revision: revision}
	if f.code == fault.ConfigError {
		kind.text = f.text
	}
	isNew, fs.seen[kind] = !fs.seen[kind], true
	return isNew
}

const maxBackoff = 5 * time.Minute

func backoff(b schema.Backoff, failures int, unit time.Duration) time.Duration {
	steps := max(1, min(failures, b.MaxCount))
	switch b.Policy {
	case "FLAT":
		return unit
	case "EXPONENTIAL":
		return min(unit<<min(steps-1, 20), maxBackoff)
	default:
		return min(unit*time.Duration(steps), maxBackoff)
	}
}
