package loadspec

import (
	"strings"
	"testing"
)

func TestParseTable(t *testing.T) {
	for text, want := range map[string]Table{
		"Orders":                {"", "orders"},
		`shipSched . "A.b"""`:   {"shipsched", `A.b"`},
		"ÉCOLE$1":               {"", "École$1"},
		strings.Repeat("é", 40): {"", strings.Repeat("é", 31)},
	} {
		got, err := ParseTable(text)
		equal(t, err, nil)
		equal(t, got, want)
	}
	for _, text := range []string{"", `""`, "a.", "a.b.c", "my-table", "a--b", "a b", "1a", `"a`, "'a'", "caf\xe9", "\"a\x00\""} {
		if got, err := ParseTable(text); err == nil {
			t.Errorf("%q was read as %+v", text, got)
		}
	}
}

func TestParseName(t *testing.T) {
	for text, want := range map[string]string{"shipSched": "shipsched", `"ship-Sched"`: "ship-Sched"} {
		got, err := ParseName(text)
		equal(t, err, nil)
		equal(t, got, want)
	}
	if _, err := ParseName("a.b"); err == nil || !strings.Contains(err.Error(), "double quotes") {
		t.Errorf("got %v", err)
	}
}
