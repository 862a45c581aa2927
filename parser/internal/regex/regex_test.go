package regex_test

import (
	"slices"
	"testing"

	"github.com/vkconf/vkconf/parser/internal/formattest"
)

var logLines = formattest.Params{
	"pattern": `(?<Level>[A-Z]+)(?: \[(?<pid>\d+)\]| pid=(?<pid>\d+))?: (?<text>.*)$`, "logline_column": "line",
}

func TestGroupsFillColumns(t *testing.T) {
	b := formattest.Bind(t, "FREGEXPARSER", nil, logLines, formattest.Fields("level pid line other"))
	told := b.Unmatched()
	b.Expect(t, "\ufeffWARN [7]: low\r\n\nnonsense\n> INFO pid=8: \nINFO: up",
		"text:WARN text:7 text:WARN [7]: low -", `reject: "nonsense" does not match the pattern`,
		"text:INFO text:8 text:INFO pid=8:  -", "text:INFO null text:INFO: up -")
	if want := []string{"text text:low"}; !slices.Equal(*told, want) {
		t.Errorf("told of %q, want %q", *told, want)
	}
	formattest.Bind(t, "FREGEXPARSER", nil, logLines, formattest.Fields("__raw__")).
		Expect(t, `A: "`, `nested:{"line":"A: \"","Level":"A","pid":null,"text":"\""}`)
}

func FuzzRecords(f *testing.F) {
	f.Add([]byte("\ufeffWARN [7]: low\r\n\nINFO: up"))
	b := formattest.Bind(f, "FREGEXPARSER", nil, logLines, formattest.Fields("level pid __raw__"))
	f.Fuzz(func(t *testing.T, message []byte) { b.Decode(t, message) })
}
