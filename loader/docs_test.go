package loader_test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestThePagesCodeIsThatOfTheExamples(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(t, err)
		return string(text)
	}
	examples := read("example_test.go") + read("../scheduler/example_test.go")
	examples += strings.ReplaceAll(examples, "\n\t// ", "\n") // their output
	blocks := regexp.MustCompile("(?s)```(?:go|text)\n(.*?)```").FindAllStringSubmatch(read("../docs/go.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("docs/go.md shows no code")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("no example has this block of docs/go.md:\n%s", block[1])
		}
	}
}
