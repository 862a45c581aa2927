package loadspec

import (
	"testing"
	"time"
)

func TestParseInterval(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"250 milliseconds":   250 * time.Millisecond,
		"'250 Milliseconds'": 250 * time.Millisecond,
		"1 min 30 s":         90 * time.Second,
		"1m30s":              90 * time.Second,
		"00:00:60":           time.Minute,
		"00:08:09.25":        489250 * time.Millisecond,
		"00:010":             10 * time.Minute,
		"100ms":              100 * time.Millisecond,
		" 7 days ":           168 * time.Hour,
		"1 day, 02:00:00":    26 * time.Hour,
		".1 s":               100 * time.Millisecond,
		"0":                  0,
	} {
		if got, err := ParseInterval(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "10", "-1 s", "1 month", "1,5 s", "1 s ago", "1:2:3:4", "1e3 s", "20000 weeks", "1 s 5"} {
		if got, err := ParseInterval(text); err == nil {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
