package scheduler

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// How long a transient fault may last under StopOnEOF.
const (
	retryPatience = 10 * time.Second
	waitPatience  = time.Minute
)

// streak is the failures on end of a microbatch or an export.
type streak struct {
	failures  int
	since     time.Time
	lastError string
	// told holds the streak's latest few kinds of failure.
	told []string
}

const kindsRemembered = 8

// figures differ between two tries that fail alike: a port, a process id, a count.
var figures = regexp.MustCompile(`\b\d{4,}\b`)

// verdict is what to say and do about a failure.
type verdict struct {
	state     state
	endReason string
	text      string
	level     slog.Level
	// isNews is false of a failure that the streak has had before.
	isNews bool
	delay  time.Duration
	// hopeless is true if a run that must end had better give up.
	hopeless bool
}

func (s *streak) add(err error, current *roster) verdict {
	if s.failures++; s.failures == 1 {
		s.since = time.Now()
	}
	v := verdict{text: storable(err.Error()), level: slog.LevelWarn, delay: current.Pushback.delay(s.failures, min(time.Second, current.Frame))}
	v.state, v.endReason = diagnose(err)
	patience := retryPatience
	switch {
	case v.state == halted:
		v.level, patience = slog.LevelError, 0
	case v.state == waiting:
		v.text, patience = "waiting for a lock that another session holds: "+v.text, waitPatience
	case s.failures == 1:
		v.delay /= 10 // most often a connection was closed, and a new one works
	}
	kind := figures.ReplaceAllString(v.text, "")
	v.isNews, v.hopeless = !slices.Contains(s.told, kind), time.Since(s.since) >= patience
	if v.isNews {
		s.told = append(s.told[max(0, len(s.told)+1-kindsRemembered):], kind)
	}
	s.lastError = v.text
	return v
}

// end returns the event that tells of the recovery, or "" if nothing was failing.
func (s *streak) end() (recovery string) {
	if s.failures > 0 {
		recovery = fmt.Sprintf("recovered at attempt %d", s.failures+1)
	}
	*s = streak{}
	return recovery
}

// kafkaError is a failure on Kafka's side, which history tells from others.
type kafkaError struct{ error }

func (k kafkaError) Unwrap() error { return k.error }

// diagnose returns the state that a failure leaves a microbatch in, and history's word for it.
func diagnose(err error) (_ state, endReason string) {
	_, fromKafka := errors.AsType[kafkaError](err)
	switch {
	case fromKafka && fault.Of(err) == fault.Transient:
		return retrying, "NETWORK_ERROR"
	case fromKafka:
		return halted, "SOURCE_ISSUE"
	case pg.Code(err) == pgerrcode.LockNotAvailable:
		return waiting, "UNKNOWN"
	case fault.Of(pg.Classify(err)) == fault.Transient:
		return retrying, "UNKNOWN"
	default:
		return halted, "UNKNOWN"
	}
}

// storable makes text fit for a text column, whatever a message put into it.
func storable(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\x00`), "?")
}

// storableIn also spells out what a database's encoding might lack, as \uXXXX.
func storableIn(tx pgx.Tx, text string) string {
	if tx.Conn().PgConn().ParameterStatus("server_encoding") == "UTF8" {
		return storable(text)
	}
	return nonASCII.ReplaceAllStringFunc(storable(text), func(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) })
}

var nonASCII = regexp.MustCompile(`[^[:ascii:]]`)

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
