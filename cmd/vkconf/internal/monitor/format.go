package monitor

import (
	"fmt"
	"math"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var english = message.NewPrinter(language.English)

func count(n int64) string { return english.Sprint(n) }

// rate does not round a trickle down to nothing.
func rate(perSecond float64) string {
	if perSecond > 0 && perSecond < 10 {
		return fmt.Sprintf("%.1f", max(perSecond, 0.1))
	}
	return count(int64(math.Round(perSecond)))
}

func lag(offsets *int64) string {
	if offsets == nil {
		return "?"
	}
	return count(*offsets)
}

func age(seconds *float64) string {
	if seconds == nil {
		return "?"
	}
	return span(time.Duration(*seconds * float64(time.Second)))
}

// span gives a length of time in one unit.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		return fmt.Sprintf("%.0f h", d.Hours())
	}
	return fmt.Sprintf("%.0f days", d.Hours()/24)
}

// Ago says how long before the status something happened.
func (s *status) Ago(t *time.Time) string {
	if t == nil {
		return "never"
	}
	return span(s.At.Sub(*t)) + " ago"
}

// Remark is a line on a microbatch that is not simply running: what is wrong, and when it runs next.
func (s *status) Remark(m microbatch) string {
	remark := m.Remark()
	switch {
	case m.NextRun == nil || m.NextRun.Sub(s.At) < time.Second:
		return remark
	case remark == "":
		return "next run in " + span(m.NextRun.Sub(s.At))
	case m.State == "scheduled":
		return remark + " (next run in " + span(m.NextRun.Sub(s.At)) + ")"
	}
	return remark + " (next try in " + span(m.NextRun.Sub(s.At)) + ")"
}

// Remark is the reason for its health, or the failure that it had when it stopped.
func (c condition) Remark() string {
	idle := c.State == "stopped" || c.State == "paused"
	switch {
	case c.LastError != nil && (idle || c.State == "starting"):
		return "when it last ran: " + *c.LastError
	case c.HealthReason == nil || idle:
		return ""
	}
	return *c.HealthReason
}
