package output

import (
	"strings"
	"testing"
)

func TestEscapingDoesNotDependOnWhereWritesAreCut(t *testing.T) {
	const text, want = "é日\x1b[2J\u009b😀\xff\t😀\r\n", `é日\u001b[2J\u009b😀\xff` + "\t😀" + `\u000d` + "\n"
	for cut := range len(text) {
		var got strings.Builder
		out := Escaping(&got)
		_, _ = out.Write([]byte(text[:cut]))
		_, _ = out.Write([]byte(text[cut:]))
		if got.String() != want {
			t.Errorf("cut at %d: got %q, want %q", cut, got.String(), want)
		}
	}
}

func TestTableAlignsWideAndEscapedCells(t *testing.T) {
	var got strings.Builder
	err := Table(&got, [][]string{{"NAME", "LAG"}, {"日本語", ""}, {"a\tb\n", "7"}})
	if want := "NAME    LAG\n日本語  -\n" + `a\tb\n  7` + "\n"; err != nil || got.String() != want {
		t.Errorf("got %q, %v; want %q", got.String(), err, want)
	}
}
