package envelope

import "testing"

func TestEveryEnvelopeIsComplete(t *testing.T) {
	for _, e := range All {
		if e.Name == "" || e.Title == "" || len(e.hintKeys) == 0 {
			t.Errorf("%q lacks a name, a title or its hint keys", e.Name)
		}
		if !e.Wrapper && (e.Matches == nil || e.steps == nil || e.partOf == nil || len(e.rowKeys) == 0) {
			t.Fatalf("%s lacks Matches, steps, partOf or rowKeys", e.Name)
		}
		for p := Whole + 1; int(p) < len(e.rowKeys); p++ {
			if got, role := e.PartOf([]byte(e.KeyOf(p))); got != p || role != Row {
				t.Errorf("%s: rowKeys has %q as part %d, and partOf as %d", e.Name, e.KeyOf(p), p, got)
			}
		}
	}
}
