package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestRejectsKeepAMessagesLargePartsOnce(t *testing.T) {
	t.Parallel()
	db, topic := sandboxtest.NewDatabase(t, `CREATE TABLE t (n int CONSTRAINT few CHECK (n > 400), kafka_key text, kafka_headers jsonb)`), sandboxtest.NewTopic(t, 1)
	vkconf := func(want string, args ...string) {
		t.Helper()
		command := exec.CommandContext(t.Context(), "vkconf", args...)
		command.Env = append(os.Environ(), "DATABASE_URL="+db.URL, "GORACE=atexit_sleep_ms=0")
		if output, err := command.CombinedOutput(); !strings.Contains(string(output), want) || err != nil && want == "" {
			t.Fatalf("vkconf %v: %v; want %q in:\n%s", args, err, want, output)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	incompressible := func() []byte {
		text := make([]byte, 5000)
		for i := range text {
			text[i] = 'a' + byte(random.IntN(26))
		}
		return text
	}
	key, header, lines := incompressible(), incompressible(), fmt.Appendf(nil, "%s,n\n", incompressible())
	for n := range 400 {
		lines = fmt.Appendf(lines, "x,%d\n", n+1)
	}
	topic.SendRecords(&kgo.Record{Key: key, Headers: []kgo.RecordHeader{{Key: "h", Value: header}}, Value: lines},
		&kgo.Record{Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("small")}}, Value: []byte("other,n\nx,-1\nx,-2\n")})
	vkconf("", "scheduler", "--create")
	db.Exec(fmt.Sprintf("SET search_path = public, stream_config; SELECT create_pipeline('t', '%s', '%s', 't', 'FCSVPARSER', 'header=true')", sandboxtest.Brokers(t)[0], topic.Name))
	vkconf("", "launch", "--stop-on-eof")
	const sizes = `SELECT count(*), count(*) FILTER (WHERE length(kafka_headers::text) > 100), count(kafka_key), count(*) FILTER (WHERE length(rejected_bytes) > 100)
		FROM stream_rejects WHERE kafka_offset = 0`
	db.Expect(sizes, "400|1|1|1")
	db.Expect("SELECT kafka_key, kafka_headers ->> 'h' FROM stream_rejects WHERE kafka_offset = 1", `\x6b|small`, `\x6b|small`)
	db.Expect(fmt.Sprintf("SELECT count(*) FROM (%s) AS documented WHERE kafka_headers ->> 'h' = '%s'", sqlBlock(t, "../../docs/writing.md", "same_as_row_number"), header), "400")

	// The one that has them loads. A trigger refuses large pages as a timeout would, so that they end inside the message.
	db.Exec(`ALTER TABLE t DROP CONSTRAINT few, ADD CONSTRAINT few CHECK (n > 390);
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
			IF (SELECT count(*) FROM stream_config.stream_rejects) < 100 THEN RAISE query_canceled; END IF; RETURN NULL; END$$;
		CREATE TRIGGER slow AFTER DELETE ON stream_rejects EXECUTE FUNCTION slow()`)
	vkconf("10 loaded, 0 skipped, 392 still rejected", "rejects", "--replay", "--microbatch", "t")
	db.Expect(sizes, "390|2|2|2")

	db.Exec(`DROP TRIGGER slow ON stream_rejects; ALTER TABLE t DROP CONSTRAINT few;
		CREATE TABLE saved AS SELECT * FROM stream_rejects WHERE length(kafka_key) > 100; DELETE FROM stream_rejects WHERE length(kafka_key) > 100`)
	vkconf("offset 0, cannot be replayed, since the one with the message's headers", "rejects", "--replay", "--microbatch", "t")
	db.Exec("INSERT INTO stream_rejects TABLE saved")

	// Each is found by the parts that it shares. Deleting the one that has them hands them on.
	for _, criterion := range []string{"key => '" + string(key) + "'", "contains => '" + string(header[:20]) + "'", "contains => '" + string(lines[:20]) + "'"} {
		db.Expect("SELECT count(*) FROM find_rejects("+criterion+")", "390")
	}
	db.Expect("SELECT count(*) FROM find_rejects(contains => 'row_number')", "0")
	vkconf("1 deleted", "rejects", "--delete", "--contains", "x,390")
	vkconf("391 loaded, 0 skipped, 0 still rejected", "rejects", "--replay", "--microbatch", "t")
	db.Expect(fmt.Sprintf("SELECT count(*), sum(n) FROM t WHERE kafka_key = '%s' AND kafka_headers = jsonb_build_object('h', '%s')", key, header), "399|79810")
}

// sqlBlock returns the statement on a page that has some text.
func sqlBlock(t *testing.T, path, text string) string {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, rest := range strings.Split(string(page), "```sql\n")[1:] {
		if block, _, _ := strings.Cut(rest, "\n```"); strings.Contains(block, text) {
			return strings.TrimSuffix(block, ";")
		}
	}
	t.Fatalf("%s has no SQL with %s", path, text)
	return ""
}
