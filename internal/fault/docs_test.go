package fault

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/errors.md")

const generatedMark = "<!-- The rest is generated from internal/fault/codes.go by: go test ./internal/fault -run TestCodeReference -update -->\n"

func TestCodeReference(t *testing.T) {
	const path = "../../docs/errors.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), generatedMark)
	var want strings.Builder
	want.WriteString(introduction + generatedMark)
	headings := map[Class]string{Record: "Errors in a record", Transient: "Transient errors", Config: "Configuration errors", Notice: "Other events"}
	seen := map[Code]bool{}
	for i, e := range table {
		if i == 0 || e.class != table[i-1].class {
			fmt.Fprintf(&want, "\n## %s\n\n| Code | Meaning | What to do |\n|---|---|---|\n", headings[e.class])
		}
		if seen[e.code] {
			t.Errorf("%s is in the table twice", e.code)
		}
		seen[e.code] = true
		fmt.Fprintf(&want, "| `%s` | %s%s. | %s |\n", e.code, strings.ToUpper(e.summary[:1]), e.summary[1:], e.fix)
	}
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want.String() {
		t.Error("docs/errors.md is stale; run: go test ./internal/fault -run TestCodeReference -update")
	}
}
