//go:build apache

// Package envelopes loads what real producers send in envelopes other than Debezium's own, and compares each value with its source.
package envelopes

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

func TestTargetEqualsSource(t *testing.T) {
	program := filepath.Join(t.TempDir(), "vkconf")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/vkconf").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Run("Maxwell", func(t *testing.T) { testMaxwell(t, program) })
	t.Run("MongoDB", func(t *testing.T) { testMongoDB(t, program) })
	t.Run("CloudEvents", func(t *testing.T) { testCloudEvents(t, program) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitText waits for a message that has some text, as long as its producer has not failed.
func awaitText(t *testing.T, topic *sandboxtest.Topic, text string, failure func() error) {
	t.Helper()
	has := func(r *kgo.Record) bool { return bytes.Contains(r.Value, []byte(text)) }
	for deadline := time.Now().Add(3 * time.Minute); !slices.ContainsFunc(topic.Records(), has); time.Sleep(200 * time.Millisecond) {
		must(t, failure())
		if time.Now().After(deadline) {
			t.Fatalf("no message of %s has %q", topic.Name, text)
		}
	}
}

// target is a database whose table named source has the rows that the others must end with.
type target struct {
	*sandboxtest.Database
	t       *testing.T
	program string
}

func newTarget(t *testing.T, program, columns, rowsAsJSON string) target {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE source ("+columns+")")
	tag, err := db.Conn.Exec(t.Context(), "INSERT INTO source SELECT * FROM json_populate_recordset(NULL::source, $1)", rowsAsJSON)
	if must(t, err); tag.RowsAffected() < 2 {
		t.Fatalf("the source has only %s", rowsAsJSON)
	}
	return target{db, t, program}
}

// expectCopy has ingest load a topic into a table like the source, or into one that it makes, and compares the two.
func (db target) expectCopy(topic *sandboxtest.Topic, create bool, flags ...string) {
	db.t.Helper()
	table := sandboxtest.Name("copy")
	if create {
		db.Exec("CREATE TABLE " + table + " (LIKE source INCLUDING INDEXES)")
	}
	command := exec.CommandContext(db.t.Context(), db.program, append([]string{"ingest", "--stop-on-eof", "--config-schema", table + "_config",
		"--brokers", strings.Join(sandboxtest.Brokers(db.t), ","), "--topic", topic.Name, "--table", table}, flags...)...)
	command.Env = append(os.Environ(), "DATABASE_URL="+db.URL)
	output, err := command.CombinedOutput()
	if err != nil {
		db.t.Fatalf("%v\n%s", err, output)
	}
	// Each value is read as the source's type, which ingest may not have known.
	stored := fmt.Sprintf("SELECT to_jsonb(jsonb_populate_record(NULL::source, to_jsonb(t))) FROM %s t", table)
	const wanted = "SELECT to_jsonb(s) FROM source s"
	differences := db.Query(fmt.Sprintf("SELECT 'stored', * FROM (%[1]s EXCEPT ALL %[2]s) a UNION ALL SELECT 'wanted', * FROM (%[2]s EXCEPT ALL %[1]s) b", stored, wanted))
	if rejects := db.Query("SELECT rejected_reason FROM " + table + "_config.stream_rejects"); differences != "" || rejects != "" {
		db.t.Errorf("%s\n%s\n%s", output, differences, rejects)
	}
}
