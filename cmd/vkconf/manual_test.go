package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestTutorial(t *testing.T) {
	t.Parallel()
	follow(t, "../../docs/tutorial.md", sandboxtest.NewDatabase(t))
}

func TestREADME(t *testing.T) {
	t.Parallel()
	db, topic := sandboxtest.NewDatabase(t), sandboxtest.NewTopic(t, 1)
	topic.Send(0, `{"id": 1}`, `{"id": 2}`)
	follow(t, "../../README.md", db, "postgres://me@localhost/shop", "$DATABASE_URL", "localhost:9092", "$BROKERS", "--topic orders", "--table orders --topic "+topic.Name,
		"--topic-prefix shop", "--topic-prefix readme --stop-on-eof")
	db.Expect("SELECT id FROM orders ORDER BY id", "1", "2")
}

var (
	// step is a block of commands, and the block of their output if one follows.
	step = regexp.MustCompile("(?s)```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?")
	// building is what .ci/run does itself.
	building = regexp.MustCompile(`(?m)^(make|go install) .*$`)
)

// follow runs a page's commands in one shell, and looks for what it says they print. There, ... stands for any text.
func follow(t *testing.T, path string, db *sandboxtest.Database, replacements ...string) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	const separator = "=== next step"
	steps := step.FindAllStringSubmatch(string(page), -1)
	var script strings.Builder
	for _, s := range steps {
		script.WriteString(building.ReplaceAllString(s[1], "") + "echo " + separator + "\n")
	}
	// Idleness stands in for the reader's Ctrl-C.
	ours := strings.NewReplacer(append(replacements, "--http 8080", "--http 127.0.0.1:0 --idle-timeout 2s")...)
	shell := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", ours.Replace(script.String()))
	shell.Dir = t.TempDir()
	shell.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "BROKERS="+sandboxtest.Brokers(t)[0], "GORACE=atexit_sleep_ms=0")
	output, err := shell.CombinedOutput()
	if err != nil || len(steps) == 0 {
		t.Fatalf("%d steps: %v\n%s", len(steps), err, output)
	}
	squeezed := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	for i, printed := range strings.Split(string(output), separator)[:len(steps)] {
		promised := strings.ReplaceAll(regexp.QuoteMeta(squeezed(steps[i][2])), `\.\.\.`, ".*")
		if !regexp.MustCompile(strings.NewReplacer(" .* ", ".*", ".* ", ".*").Replace(promised)).MatchString(squeezed(printed)) {
			t.Errorf("%s\nprints\n%s\nand not\n%s", steps[i][1], printed, steps[i][2])
		}
	}
}
