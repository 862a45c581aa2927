package verify_test

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// mixed loads three frames with every sort of message:
//
//	0-3    plain
//	4-9    three records; a reject; a record, and one that the server refuses; a tombstone; empty; no record
//	10-15  two aborted, a marker, two committed, a marker
func mixed(t *testing.T) *rig {
	r := newRig(t)
	r.load(ids(0, 4)...)
	r.topic.Send(0, `[{"id":41},{"id":42},{"id":43}]`, `{"id":"x"}`, `[{"id":61},{"id":6200000}]`)
	r.topic.SendRecords(&kgo.Record{Key: []byte("k")}, &kgo.Record{Value: []byte{}})
	r.load("[]")
	r.transaction(kgo.TryAbort, ids(10, 12)...)
	r.transaction(kgo.TryCommit, ids(13, 15)...)
	r.load()
	r.Expect("SELECT start_offset, end_offset FROM stream_microbatch_history WHERE stint IS NOT NULL ORDER BY id", "0|3", "4|9", "10|15")
	return r
}

// damage makes each change to a correct load, checks the report, and puts the tables back.
func (r *rig) damage(cases [][2]string) {
	r.t.Helper()
	tables := []string{"t", "stream_microbatch_history", "stream_offsets", "stream_stints", "stream_rejects"}
	for _, table := range tables {
		r.Exec("CREATE TEMP TABLE sound_" + table + " AS TABLE " + table)
	}
	for _, c := range cases {
		r.t.Log(c[0])
		r.Exec(c[0])
		r.expect(strings.Split(c[1], "\n")...)
		for _, table := range tables {
			r.Exec("TRUNCATE " + table + "; INSERT INTO " + table + " TABLE sound_" + table)
		}
	}
}

const (
	second = " WHERE start_offset = 4 AND stint IS NOT NULL"
	moveTo = "UPDATE stream_offsets SET version = gen_random_uuid(), next_offset = "
)

func TestDamagedRows(t *testing.T) {
	const all = "ok(0-15) mismatch(0-15) "
	mixed(t).damage([][2]string{
		{"SELECT", "ok(0-15) ok(0-15)"},
		{"DELETE FROM t WHERE id = 2", all + "missing(2)x1"},
		{"DELETE FROM t WHERE id = 42", all + "missing(4)x1"},
		{"DELETE FROM t WHERE id = 61", all + "missing(6)x1"},
		{"TRUNCATE t", all + "missing(0-4, 6, 13-14)x10"},
		{"INSERT INTO t SELECT * FROM t WHERE id IN (1, 14)", all + "doubled(1, 14)x2"},
		{"INSERT INTO t SELECT * FROM t WHERE id = 43", all + "doubled(4)x1"},
		{"UPDATE t SET kafka_offset = 1 WHERE id = 2", all + "doubled(1)x1 missing(2)x1"},
		{"INSERT INTO t VALUES (11, 0, 11)", all + "stray(11)x1"},
		{"INSERT INTO t VALUES (0, 0, 15)", all + "stray(15)x1"},
		{"INSERT INTO t VALUES (0, 0, 5), (0, 0, 7)", all + "doubled(5, 7)x2"},
		{"INSERT INTO t VALUES (0, 0, 16)", all + "ahead(16)x1"},
		{"DELETE FROM stream_rejects WHERE kafka_offset = 5", "ok(0-15) partial(0-3, 10-15) unaccounted(5)x1"},
		{"DELETE FROM stream_rejects; DELETE FROM t WHERE id = 41", all + "missing_among(4-6)x1"},
	})
}

func TestDamagedBookkeeping(t *testing.T) {
	mixed(t).damage([][2]string{
		{"DELETE FROM stream_microbatch_history" + second, "mismatch(0-3, 10-15) partial(0-3, 10-15) totals() hole(4-9)"},
		{"DELETE FROM stream_microbatch_history WHERE start_offset = 0", "mismatch(4-15) partial(4-15) totals() hole(0-3)"},
		{"DELETE FROM stream_microbatch_history WHERE start_offset = 10", "mismatch(0-9) mismatch(0-9) totals() moved(10-15) ahead(13-14)x2"},
		{"UPDATE stream_microbatch_history SET start_offset = 2" + second, "mismatch(0-3, 10-15) ok(0-15) overlap(2-3) part_of_frame(4-9)"},
		{"UPDATE stream_microbatch_history SET partition_messages = 5" + second, "mismatch(0-15) ok(0-15) totals() messages(4-9)x1"},
		{"UPDATE stream_microbatch_history SET partition_bytes = 5" + second, "mismatch(0-15) ok(0-15) totals() messages(4-9)"},
		{"UPDATE stream_microbatch_history SET values_altered = 1" + second, "mismatch(0-15) ok(0-15) totals()"},
		{"UPDATE stream_offsets SET rows_loaded = 11", "mismatch(0-15) ok(0-15) totals()"},
		// These two are forged to add up.
		{
			"UPDATE stream_offsets SET messages = messages + 1; UPDATE stream_microbatch_history SET partition_messages = 7" + second,
			"mismatch(0-15) ok(0-15) messages(4-9)x1",
		},
		{
			"DELETE FROM t WHERE id = 2; UPDATE stream_offsets SET rows_loaded = 9; UPDATE stream_microbatch_history SET rows_loaded = 3 WHERE end_offset = 3 AND stint > 0",
			"mismatch(0-15) mismatch(0-15) records(0-3)x1 missing(2)x1",
		},
		{moveTo + "13", "mismatch(0-15) partial(0-15) moved(13-15)"},
		{moveTo + "-2", "mismatch(0-15) partial(0-15) moved(0-15)"},
		{"TRUNCATE stream_stints", "mismatch() unchecked() totals() start(0-15)"},
	})
}

func TestDamageAfterPruning(t *testing.T) {
	r := mixed(t)
	r.prune()
	r.damage([][2]string{
		{"SELECT", "ok(0-15) ok(0-15)"},
		{"DELETE FROM t WHERE id = 42", "ok(0-15) mismatch(0-15) missing(4)x1"},
		{"UPDATE stream_offsets SET messages = 11", "mismatch(0-15) ok(0-15) totals()"},
		{"UPDATE stream_offsets SET messages = messages - 1; UPDATE stream_stints SET messages = messages - 1", "mismatch(0-15) ok(0-15) messages(0-9)x1"},
	})
}

func TestOffsetMovedByPlainSQL(t *testing.T) {
	r := newRig(t)
	r.load(ids(0, 3)...)
	r.topic.Send(0, ids(3, 12)...)
	// With its version, the move passes the trigger by, and nothing records it.
	r.Exec(moveTo + "5")
	r.expect("mismatch(0-2) partial(0-2) not_loaded_yet(5-11) moved(3-4)")
	r.load()
	r.expect("mismatch(0-2, 5-11) partial(0-2, 5-11) hole(3-4)")
}

func TestWhere(t *testing.T) {
	r := newRig(t, "where_clause => 'id % 2 = 0'")
	r.load(append(ids(0, 4), `[{"id":41},{"id":42}]`)...)
	r.damage([][2]string{
		{"SELECT", "ok(0-4) ok(0-4) where(1, 3-4)x3"},
		{"DELETE FROM t WHERE id = 2", "ok(0-4) mismatch(0-4) missing_among(1-4)x1"},
		{"INSERT INTO t SELECT * FROM t WHERE id = 2", "ok(0-4) mismatch(0-4) doubled(2)x1 where(1, 3-4)x3"},
		{"INSERT INTO t SELECT * FROM t WHERE id = 42", "ok(0-4) mismatch(0-4) surplus_among(0-4)x1"},
	})
}

// Its rows fill several pages of the cursor.
func TestManyPartitionsAndLongLists(t *testing.T) {
	t.Parallel()
	r := rigOn(t, sandboxtest.NewTopic(t, 3))
	r.topic.Send(2, ids(0, 25_000)...)
	r.load(ids(0, 20_000)...)
	r.damage([][2]string{
		{"SELECT", "ok(0-19999) ok(0-19999)\nunchecked() unchecked()\nok(0-24999) ok(0-24999)"},
		{
			"DELETE FROM t WHERE kafka_partition = 2 AND id % 1000 < 2",
			"ok(0-19999) ok(0-19999)\nunchecked() unchecked()\nok(0-24999) mismatch(0-24999) missing(0-1, 1000-1001, 2000-2001, 3000-3001, 4000-4001, " +
				"5000-5001, 6000-6001, 7000-7001, 8000-8001, 9000-9001, 10000-10001, 11000-11001, 12000-12001, 13000-13001, 14000-14001, " +
				"15000-15001, 16000-16001, 17000-17001, 18000-18001, 19000-19001 and 10 more)x50",
		},
	})
}
