package pipeline

import (
	"strings"
	"testing"
	"time"
)

func TestSchedule(t *testing.T) {
	for _, tt := range []struct{ name, cron, after, firings string }{
		{"UTC by default", "30 2 * * *", "2026-03-28T12:00:00+09:00", "03-29T02:30Z 03-30T02:30Z"},
		{"skipped in Paris", "CRON_TZ=Europe/Paris 30 2 * * *", "2026-03-28T12:00:00Z", "03-29T01:00Z 03-30T00:30Z"},
		{"skipped in New York", "CRON_TZ=America/New_York 30 2 * * *", "2026-03-07T12:00:00Z", "03-08T07:00Z 03-09T06:30Z"},
		{"repeated in Paris", "TZ=Europe/Paris 30 2 * * *", "2026-10-24T12:00:00Z", "10-25T00:30Z 10-26T01:30Z"},
		{"repeated in New York", "TZ=America/New_York 30 1 * * *", "2026-10-31T12:00:00Z", "11-01T05:30Z 11-02T06:30Z"},
		{"hourly through the repeat", "TZ=Europe/Paris 30 * * * *", "2026-10-25T00:00:00Z", "10-25T00:30Z 10-25T01:30Z 10-25T02:30Z"},
		{"a word", "@every 90m", "2026-01-01T00:00:00Z", "01-01T01:30Z 01-01T03:00Z"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			schedule, err := parseSchedule(tt.cron)
			at, timeErr := time.Parse(time.RFC3339, tt.after)
			if err != nil || timeErr != nil {
				t.Fatal(err, timeErr)
			}
			for want := range strings.FieldsSeq(tt.firings) {
				at = schedule.Next(at)
				if got := at.UTC().Format("01-02T15:04Z"); got != want {
					t.Errorf("fires at %s, want %s", got, want)
				}
			}
		})
	}
}

func TestBadSchedules(t *testing.T) {
	for cron, want := range map[string]string{
		"TZ=UTC":                "empty",
		"TZ=UTC TZ=UTC":         "a zone comes once",
		"CRON_TZ=Mars/Base * *": "unknown time zone",
		"0 0 30 2 *":            "never fires",
		"@every -1h":            "a second or more",
		"* * *":                 "fields",
	} {
		if _, err := parseSchedule(cron); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", cron, err, want)
		}
	}
}
