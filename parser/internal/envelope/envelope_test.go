package envelope

import "testing"

func TestEveryEnvelopeIsComplete(t *testing.T) {
	for _, e := range All {
		if e.Name == "" || e.Title == "" || len(e.hintKeys) == 0 {
			t.Errorf("%q lacks a name, a title or its hint keys", e.Name)
		}
		if !e.Wrapper && (e.Matches == nil || e.steps == nil || len(e.keys) == 0) {
			t.Errorf("%s lacks Matches, steps or keys", e.Name)
		}
		if len(e.keys) > int(other) {
			t.Errorf("%s reads more keys than an outline has room for", e.Name)
		}
	}
}
