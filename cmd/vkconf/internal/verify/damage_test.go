package verify_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
)

// The messages are of every sort:
//
//	0-3    plain
//	4-9    three records; a reject; a record, and one that the server refuses; a tombstone; empty; no record
//	10-15  two aborted, a marker, two committed, a marker
func TestAppendsWithOffsets(t *testing.T) {
	r := newRig(t, withOffsets)
	r.load(ids(0, 4)...)
	r.topic.Send(0, `[{"id":41},{"id":42},{"id":43}]`, `{"id":"x"}`, `[{"id":61},{"id":6200000}]`)
	r.topic.SendRecords(&kgo.Record{Key: []byte("k")}, &kgo.Record{Value: []byte{}})
	r.topic.Send(0, "[]")
	r.transaction(kgo.TryAbort, ids(10, 12)...)
	r.transaction(kgo.TryCommit, ids(13, 15)...)
	r.load()
	r.damage("0",
		[2]string{"DELETE FROM t WHERE id IN (2, 42, 61); INSERT INTO t SELECT * FROM t WHERE id IN (1, 14)", "1 doubled(@1; @14) missing(@2; @4; @6)"},
		[2]string{"UPDATE t SET note = NULL WHERE id = 3; UPDATE t SET id = 7, note = '' WHERE id = 43", "1 changed(@3: note; @4: id, note)"},
	)
	r.leaves("INSERT INTO t VALUES (11, 'aborted', 0, 11), (0, '', 0, 16), (0, '', 7, 0)", "1 extra(@11; @16; |7 at 0)")
	r.Options.DeleteExtra = true
	r.repair("0")
	r.Exec("UPDATE stream_offsets SET messages = messages + 1")
	r.expect("1 messages(0-15)")
}

func TestAppendsWithNoOffsets(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (id int, note text, doc json, place point, price numeric, tags text[], ratio float8)")
	full := `{"id":1,"note":"","doc":{"a":1},"place":"(1,2)","price":1.50,"tags":["a",null],"ratio":0.1}`
	r.load(full, full, `{"id":2,"note":null}`)
	r.damage("0",
		[2]string{"DELETE FROM t WHERE ctid = (SELECT min(ctid) FROM t WHERE id = 1)", "1 missing(@1)"},
		[2]string{"INSERT INTO t SELECT * FROM t WHERE id = 2", "1 doubled(ctid=?)"},
	)
	before := r.rows()
	// Inserting the row that the messages give would leave it there twice.
	r.leaves("UPDATE t SET note = '' WHERE id = 2", "1 extra(ctid=?) missing(@2)")
	r.Options.DeleteExtra = true
	if r.repair("0"); r.rows() != before {
		t.Errorf("got %s", r.rows())
	}
}

func TestUpsertsOfValuesThatAreEqualButNotTheSame(t *testing.T) {
	r := newRig(t, `CREATE EXTENSION citext; CREATE TYPE pair AS (a int, b int);
		CREATE TABLE t (id int PRIMARY KEY, name citext, doc json, place point, price numeric, ratio float8, pair pair, twice int GENERATED ALWAYS AS (2 * id) STORED)`, upsert)
	r.put(1, `{"id":1,"name":"Bob","doc":{"a":1},"place":"(1,2)","price":1.50,"ratio":0.1,"pair":{"a":null,"b":null}}`)
	r.put(2, `{"id":2,"name":"old","price":2}`)
	r.put(3, `{"id":3}`)
	r.load()
	r.put(2, `{"id":2,"name":"new"}`)
	r.put(3, "")
	r.load()
	r.damage("0",
		[2]string{
			`UPDATE t SET name = 'BOB', doc = '{"a":  1}', place = '(1,2.0000001)', price = 1.5, ratio = 0.10000000000000002, pair = NULL WHERE id = 1`,
			"1 changed(id=1: name, doc, place, price, ratio, pair)",
		},
		[2]string{"UPDATE t SET name = 'old' WHERE id = 2; DELETE FROM t WHERE id = 1; INSERT INTO t (id) VALUES (3)", "1 changed(id=2: name) extra(id=3) missing(id=1)"},
	)
	r.leaves("INSERT INTO t (id) VALUES (4)", "1 extra(id=4)")
}

// The load goes on between the report and the repair, and between the report's snapshot and the repair's.
func TestRepairNeverStepsBack(t *testing.T) {
	r := newRig(t, keyed, upsert)
	for id, value := range ids(0, 4) {
		r.put(id, value)
	}
	r.put(3, "")
	r.load()
	r.Exec("UPDATE t SET note = 'wrong' WHERE id IN (0, 1); DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (3, 'back')")
	r.Options.Repair = func(*verify.Report) (bool, error) {
		r.put(1, `{"id":1,"note":"newer"}`)
		r.put(2, "")
		r.put(3, `{"id":3,"note":"again"}`)
		r.put(4, `{"id":4}`)
		r.load()
		r.Exec("DELETE FROM t WHERE id = 4") // it was not shown
		return true, nil
	}
	r.expect("1 missing(id=4)")
	r.Expect("TABLE t ORDER BY id", "0|n0", "1|newer", "3|again")
}

func TestDefaultsAndExpressionsThatVary(t *testing.T) {
	r := newRig(t, `CREATE SEQUENCE calls;
		CREATE TABLE t (n bigint GENERATED ALWAYS AS IDENTITY, at timestamptz NOT NULL DEFAULT now(), id serial, note text, seen boolean DEFAULT false, call bigint)`,
		"target_columns => $$id, note AS upper(note), call AS nextval('calls')$$")
	r.load(ids(1, 4)...)
	r.expect("3 varying_columns(n; at; call)")
	r.Expect("SELECT (SELECT last_value FROM calls), (SELECT last_value FROM t_n_seq)", "3|3")
	r.Options.IgnoreColumns = []string{"n", "t.at", "call"}
	r.damage("0 ignored_columns(n; at; call)", [2]string{"INSERT INTO t (id, note) VALUES (1, 'N1')", "1 doubled(ctid=?) ignored_columns(n; at; call)"})
	r.leaves("UPDATE t SET seen = true WHERE id = 2; DELETE FROM t WHERE id = 3", "1 default(@1: seen) missing(@2) ignored_columns(n; at; call)")
}

func TestRowsErasedOnPurpose(t *testing.T) {
	r := newRig(t, withOffsets)
	r.load(ids(0, 4)...)
	r.Exec("UPDATE t SET note = 'erased' WHERE id = 0; DELETE FROM t WHERE id IN (1, 2)")
	r.Options.IgnoreRows = "note = 'erased' OR t.id = 1"
	r.repair("0 ignored_rows() ignored_rows()")
	r.Expect("SELECT id, note FROM t ORDER BY id", "0|erased", "2|n2", "3|n3")
}
