package loadspec

import (
	"fmt"
	"testing"
	"time"
)

func TestParseTimestamp(t *testing.T) {
	for text, want := range map[string]string{
		"2024-3-1":                    "2024-03-01T00:00:00Z false",
		" 2024-03-01 10:00 ":          "2024-03-01T10:00:00Z false",
		"2024-03-01 10:00 utc":        "2024-03-01T10:00:00Z true",
		"2024-03-01t10:00:01.5+02:00": "2024-03-01T08:00:01.5Z true",
		"2024-03-01 10:00:00 -0130":   "2024-03-01T11:30:00Z true",
	} {
		at, hasZone, err := ParseTimestamp(text)
		if got := fmt.Sprint(at.UTC().Format(time.RFC3339Nano), " ", hasZone); err != nil || got != want {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for _, text := range []string{"", "03/04/2024", "2024-02-30", "2024-03-01 10:00 CET"} {
		if at, _, err := ParseTimestamp(text); err == nil {
			t.Errorf("%q was read as %v", text, at)
		}
	}
}
