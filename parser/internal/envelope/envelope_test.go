package envelope

import "testing"

func TestEveryEnvelopeIsComplete(t *testing.T) {
	for _, e := range All {
		if e.Name == "" || e.Title == "" {
			t.Errorf("%q lacks a name or a title", e.Name)
		}
		if !e.Wrapper && (e.matches == nil || len(e.signs) == 0 || len(e.ownKeys) == 0 || e.HasEvents() == e.Translates()) {
			t.Fatalf("%s lacks matches, signs or ownKeys, or one of steps and translate", e.Name)
		}
		for p := Whole + 1; int(p) < len(e.rowKeys); p++ {
			if got, role := e.PartOf([]byte(e.KeyOf(p))); got != p || role != Row {
				t.Errorf("%s: rowKeys has %q as part %d, and partOf as %d", e.Name, e.KeyOf(p), p, got)
			}
		}
	}
}
