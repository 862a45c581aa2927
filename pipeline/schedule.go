package pipeline

import (
	"errors"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the host may have no zone files

	"github.com/robfig/cron/v3"
)

// Schedule says when a cron fires.
type Schedule struct {
	cron cron.Schedule
	zone *time.Location
}

var cronParser = cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)

// parseSchedule reads five fields, six with seconds first, or a word such as
// @daily. The zone is UTC unless CRON_TZ=name comes first.
func parseSchedule(text string) (_ *Schedule, err error) {
	s := &Schedule{zone: time.UTC}
	fields := strings.Fields(text)
	if len(fields) > 0 {
		if key, name, _ := strings.Cut(fields[0], "="); key == "CRON_TZ" || key == "TZ" {
			if s.zone, err = time.LoadLocation(name); err != nil {
				return nil, err
			}
			fields = fields[1:]
		}
	}
	expression := strings.Join(fields, " ")
	if strings.Contains(expression, "=") {
		return nil, errors.New("a zone comes once, first, as in CRON_TZ=Europe/Paris 30 2 * * *")
	}
	if every, ok := strings.CutPrefix(expression, "@every "); ok {
		if d, err := time.ParseDuration(every); err == nil && d < time.Second {
			return nil, fmt.Errorf("@every needs a second or more, not %s", every)
		}
	}
	if s.cron, err = cronParser.Parse(expression); err != nil {
		return nil, err
	}
	if s.Next(time.Now()).IsZero() {
		return nil, errors.New("it never fires")
	}
	return s, nil
}

// Next returns the first firing after a time, or zero if there is none. A time
// of day fires once a day whatever the clocks do: if they skip it, when they
// jump. A cron for every hour follows the hours as they pass.
func (s *Schedule) Next(after time.Time) time.Time {
	const everyHour = 1<<24 - 1
	after = after.In(s.zone)
	if spec, ok := s.cron.(*cron.SpecSchedule); !ok || spec.Hour&everyHour == everyHour {
		return s.cron.Next(after)
	}
	for wall := s.cron.Next(onClock(after, time.UTC)); !wall.IsZero(); wall = s.cron.Next(wall) {
		if firing := s.firstInstantAt(wall); firing.After(after) {
			return firing
		}
	}
	return time.Time{}
}

// firstInstantAt returns when the zone's clocks first show wall, or jump past it.
func (s *Schedule) firstInstantAt(wall time.Time) time.Time {
	instant := onClock(wall, s.zone)
	began, ends := instant.ZoneBounds()
	switch shown := onClock(instant, time.UTC); {
	case shown.After(wall):
		return began
	case shown.Before(wall):
		return ends
	}
	_, earlierOffset := began.Add(-time.Second).Zone()
	if earlier := wall.Add(-time.Duration(earlierOffset) * time.Second); !began.IsZero() && earlier.Before(began) {
		return earlier.In(s.zone)
	}
	return instant
}

// onClock returns the time in zone that reads as t does.
func onClock(t time.Time, zone *time.Location) time.Time {
	return time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), 0, zone)
}
