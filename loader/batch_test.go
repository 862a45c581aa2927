package loader_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func numbers(n int) []string {
	values := make([]string, n)
	for i := range values {
		values[i] = strconv.Itoa(i)
	}
	return values
}

func loadInBatches(t *testing.T, db *sandboxtest.Database, input *partitionOf, limits loader.Limits) ([]*loader.Result, error) {
	t.Helper()
	stream, err := start(t, db.Conn, "t | ", input, loader.Options{BatchDuration: longBatch, MessageMaxBytes: 2 << 20})
	if err != nil {
		t.Fatal(err)
	}
	return writeBatches(t, db.Conn, stream, limits)
}

func TestABatchEndsWithAWholeMessage(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	const manyChunks = 200_000
	input := messages("1", "2", "3\n4", "5", strings.Join(numbers(manyChunks), "\n"), "6")
	results, err := loadInBatches(t, db, input, loader.Limits{Records: 3})
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, r := range results {
		got = append(got, fmt.Sprint(r.Loaded, " to ", r.Partitions[0].Next))
	}
	if want := []string{"4 to 3", fmt.Sprint(manyChunks+1, " to 5"), "1 to 6"}; !slices.Equal(got, want) {
		t.Errorf("got batches %q, want %q", got, want)
	}
	db.Expect("SELECT count(*) FROM t", strconv.Itoa(manyChunks+6))
}

func TestASearchCommitsBeforeItsSavepointsOverflow(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)"+trigger("before", "ASSERT NEW.id % 2 = 0; RETURN NEW"))
	results, err := loadInBatches(t, db, messages(numbers(600)...), loader.Limits{})
	if err != nil {
		t.Fatal(err)
	}
	var next int64
	for _, r := range results {
		if next += r.Messages; r.Loaded > 64 || r.Partitions[0].Next != next {
			t.Errorf("a batch kept %d savepoints and ended at %d, want %d", r.Loaded, r.Partitions[0].Next, next)
		}
	}
	db.Expect("SELECT count(*), count(DISTINCT id), (SELECT count(DISTINCT kafka_offset) FROM rejects) FROM t", "300|300|300")
}

func TestScreeningLeavesFewDeadRows(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int CHECK (id % 100 <> 7)); CREATE TABLE clean (id int)")
	results, err := loadInBatches(t, db, messages(numbers(200_000)...), loader.Limits{})
	if err != nil || len(results) != 1 {
		t.Fatalf("got %d batches and %v", len(results), err)
	}
	db.Exec("INSERT INTO clean SELECT * FROM t")
	db.Expect("SELECT count(*), pg_relation_size('t') < 1.1 * pg_relation_size('clean') FROM t", "198000|t")
}

func TestAFloodOfRejectsIsTheSetUpsFault(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id uuid)")
	_, err := loadInBatches(t, db, messages(numbers(1000)...), loader.Limits{})
	expectError(t, err, "1000 records in a row were rejected")
	db.Expect("SELECT count(*) FROM rejects", "0")

	_, fewer := loadInBatches(t, db, messages(numbers(999)...), loader.Limits{})
	_, allowed := loadInBatches(t, db, messages(numbers(1000)...), loader.Limits{AllowFlood: true})
	if err := errors.Join(fewer, allowed); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT count(*) FROM rejects", "1999")
}

func TestAMessagePastTheLimitIsKeptWhole(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (s text)")
	if _, err := loadInBatches(t, db, messages(strings.Repeat("x", 2<<20+1), "next"), loader.Limits{}); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT s, length(rejected_bytes), length(rejected_data) <= 65000, rejected_reason LIKE '%limit of 2097152%' FROM t, rejects", "next|2097153|t|t")
}

func TestAStalePlanWritesNothing(t *testing.T) {
	for _, alteration := range []string{
		"ALTER TABLE t ALTER id TYPE real",
		"ALTER TABLE t ALTER id SET DEFAULT 2",
		"ALTER TABLE t ADD tag text",
		"ALTER TABLE t RENAME id TO other",
		"ALTER TYPE pair ADD ATTRIBUTE b int",
		"DROP TABLE t; CREATE TABLE t (id int DEFAULT 1, p pair)",
	} {
		db := sandboxtest.NewDatabase(t, "CREATE TYPE pair AS (a int); CREATE TABLE t (id int DEFAULT 1, p pair)")
		stream, err := start(t, db.Conn, "t | ", messages("1999|"), loader.Options{})
		if err != nil {
			t.Fatal(err)
		}
		db.Exec(alteration)
		if _, err := writeBatches(t, db.Conn, stream, loader.Limits{}); !errors.Is(err, sink.ErrShapeChanged) {
			t.Errorf("after %s: got %v", alteration, err)
		}
	}
}

func TestSmallBatchesNeedNoTemporaryTable(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (a inet)")
	input := messages("::1", "::2", "::3")
	if results, err := loadInBatches(t, db, input, loader.Limits{Records: 1}); err != nil || len(results) != 3 {
		t.Fatalf("got %d batches and %v", len(results), err)
	}
	db.Expect("SELECT count(*), (SELECT count(*) FROM t) FROM pg_class WHERE relpersistence = 't' AND relkind = 'r'", "0|3")
}
