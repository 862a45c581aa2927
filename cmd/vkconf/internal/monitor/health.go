package monitor

import (
	"fmt"
	"slices"
	"strings"
)

// health is the verdict of the status views.
type health string

const (
	failing health = "failing"
	warning health = "warning"
	unknown health = "unknown"
	paused  health = "paused"
	healthy health = "ok"
)

// healths has the worst first.
var healths = []health{failing, warning, unknown, paused, healthy}

// rank puts a health that only a newer version knows before all others.
func (h health) rank() int { return slices.Index(healths, h) }

// summary is several microbatches and exports taken together.
type summary struct {
	// Health is the worst, but paused only if all are. It is ok if there are none.
	Health health
	Counts map[health]int

	// The figures are those of the microbatches. Each covers those for which it is known, and is nil if there are none.
	Rate       float64
	Lag        *int64
	LagSeconds *float64
	// LagIsPartial is true if the lag of some microbatch is unknown.
	LagIsPartial bool
}

func summarizeAll(microbatches []microbatch, exports []export) summary {
	s := summary{Health: healthy, Counts: map[health]int{}}
	for _, m := range microbatches {
		s.Counts[m.Health]++
		s.Rate += m.Rate
		s.Lag, s.LagIsPartial = sumKnown(s.Lag, m.Lag), s.LagIsPartial || m.Lag == nil
		if m.LagSeconds != nil && (s.LagSeconds == nil || *m.LagSeconds > *s.LagSeconds) {
			s.LagSeconds = m.LagSeconds
		}
	}
	for _, e := range exports {
		s.Counts[e.Health]++
	}
	for h := range s.Counts {
		if h.rank() < s.Health.rank() && (h != paused || len(s.Counts) == 1) {
			s.Health = h
		}
	}
	return s
}

func sumKnown(a, b *int64) *int64 {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return new(*a + *b)
}

// UnhealthyError is the result of a status that was printed, and is not good.
type UnhealthyError struct {
	// Unsure is true if nothing is known to be wrong, but something could not be measured.
	Unsure bool
	text   string
}

func (e *UnhealthyError) Error() string { return e.text }

// verdict returns nil or an [UnhealthyError]. Only a strict one counts warnings.
func (s *status) verdict(strict bool) error {
	names := map[health][]string{}
	for _, m := range s.Microbatches {
		names[m.Health] = append(names[m.Health], m.Name)
	}
	for _, e := range s.Exports {
		names[e.Health] = append(names[e.Health], "export "+e.Name)
	}
	switch {
	case len(names[failing]) > 0 && !s.HasLeader:
		return &UnhealthyError{text: "no scheduler is running"}
	case len(names[failing]) > 0:
		return &UnhealthyError{text: "failing: " + firstFew(names[failing])}
	case len(names[warning]) > 0 && strict:
		return &UnhealthyError{text: "with a warning: " + firstFew(names[warning])}
	case len(names[unknown]) > 0:
		return &UnhealthyError{Unsure: true, text: "the lag is unknown: " + firstFew(names[unknown])}
	}
	return nil
}

func firstFew(names []string) string {
	const most = 5
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
