package schema_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// withPartitions gives microbatch p so many partitions that have caught up, and no history.
func withPartitions(t *testing.T, db *sandboxtest.Database, count int) []schema.Position {
	t.Helper()
	db.Exec(fmt.Sprintf(`TRUNCATE stream_offsets, stream_microbatch_history, stream_stints, stream_history_merge; UPDATE stream_microbatch_state SET state = 'running';
		INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset, log_end_offset) SELECT 1, 'orders', n, 0, 0 FROM generate_series(0, %d) n`, count-1))
	_, positions := snapshot(t, db)
	return positions
}

// inBatch claims the positions, calls meanwhile, and moves the last of them.
func inBatch(t *testing.T, conn *pgx.Conn, positions []schema.Position, meanwhile func()) error {
	return schema.Default.Transact(t.Context(), conn, func(tx pgx.Tx) error {
		var claimed []*schema.Position
		for _, p := range positions {
			claimed = append(claimed, &p)
		}
		if err := schema.Default.Claim(t.Context(), tx, 1, claimed); err != nil {
			return err
		}
		meanwhile()
		moved := claimed[len(claimed)-1]
		moved.Next++
		return schema.Default.Record(t.Context(), tx, 1, 0, 1, []schema.Move{{Position: moved, Messages: 1, Loaded: 1}})
	})
}

func TestABatchLocksFewOfItsPartitions(t *testing.T) {
	db := configured(t)
	conn, editor := db.Connect(), db.Connect()

	t.Run("WAL", func(t *testing.T) {
		withPartitions(t, db, 2000)
		batch := db.Cost(`SELECT _record_batch(1, 0, 1, jsonb_build_array(to_jsonb(o) || '{"next_offset": 1, "messages": 1}')) FROM stream_offsets o
			WHERE CASE WHEN source_partition = 1999 THEN _claim(1, ARRAY(SELECT version FROM stream_offsets)) AND _claim_moved(1, ARRAY[version]) END`)
		db.Expect("SELECT sum(messages) FROM stream_offsets", "1")
		// With checksums, each page that is read after a checkpoint may add a record.
		if quiet := db.Cost("SELECT _record_quiet_frame()"); batch.WALRecords > 300 || quiet.WALRecords > 700 {
			t.Errorf("on 2,000 partitions a batch wrote %d WAL records, and a quiet frame %d", batch.WALRecords, quiet.WALRecords)
		}
	})

	t.Run("quiet partitions take turns", func(t *testing.T) {
		withPartitions(t, db, 40)
		const recorded = "SELECT count(*), count(DISTINCT source_partition) FROM stream_microbatch_history"
		db.Exec("SELECT _record_quiet_frame()")
		db.Expect(recorded, "32|32")
		db.Exec("SELECT _record_quiet_frame()")
		db.Expect(recorded, "40|40")
	})

	t.Run("only one of two that overlap commits", func(t *testing.T) {
		positions := withPartitions(t, db, 3)
		var second error
		first := inBatch(t, conn, positions, func() { second = inBatch(t, editor, positions[1:], func() {}) })
		if !errors.Is(first, schema.ErrStale) || second != nil {
			t.Errorf("the batches gave %v and %v", first, second)
		}
		db.Expect("SELECT sum(messages) FROM stream_offsets", "1")
	})

	t.Run("a reset voids it", func(t *testing.T) {
		err := inBatch(t, conn, withPartitions(t, db, 3), func() { db.Exec("UPDATE stream_offsets SET next_offset = 7 WHERE source_partition = 2") })
		if !errors.Is(err, schema.ErrStale) {
			t.Errorf("the batch gave %v", err)
		}
	})

	waitingEdit := func(t *testing.T, sql string) (batch error) {
		edited := make(chan error, 1)
		batch = inBatch(t, conn, withPartitions(t, db, 3), func() {
			go func() {
				_, err := editor.Exec(t.Context(), "SET search_path = stream_config; "+sql)
				edited <- err
			}()
			db.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'", "1")
		})
		if err := <-edited; err != nil {
			t.Errorf("%s: %v", sql, err)
		}
		return batch
	}
	t.Run("an edit waits for it", func(t *testing.T) {
		if err := waitingEdit(t, "SELECT reset_offsets('p', 7)"); err != nil {
			t.Errorf("the batch gave %v", err)
		}
	})
	t.Run("an edit in another order is no deadlock", func(t *testing.T) {
		err := waitingEdit(t, "DELETE FROM stream_offsets WHERE source_partition = 2; DELETE FROM stream_offsets")
		if !errors.Is(err, schema.ErrStale) {
			t.Errorf("the batch gave %v", err)
		}
	})
	t.Run("rewinding any partition of a mirror waits for it", func(t *testing.T) {
		db.Exec("UPDATE stream_microbatches SET topic_prefix = 'shop'")
		if err := waitingEdit(t, "UPDATE stream_offsets SET next_offset = -2 WHERE source_partition = 1"); err != nil {
			t.Errorf("the batch gave %v", err)
		}
	})
}

func TestAQuietFrameIsLinearInTheMicrobatches(t *testing.T) {
	db := configured(t)
	var costs []sandboxtest.Cost
	for _, count := range []int{30, 300} {
		db.Exec(fmt.Sprintf(`BEGIN; SET LOCAL session_replication_role = replica;
			INSERT INTO stream_microbatches (id, microbatch, target, load_spec) SELECT n, 'm' || n, 1, 1 FROM generate_series(2, %d) n ON CONFLICT DO NOTHING;
			INSERT INTO stream_microbatch_state (microbatch, state) SELECT id, 'running' FROM stream_microbatches ON CONFLICT DO NOTHING;
			INSERT INTO stream_microbatch_source_map SELECT id, 1 FROM stream_microbatches ON CONFLICT DO NOTHING;
			INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset, log_end_offset)
			SELECT id, 'orders', 0, 0, 0 FROM stream_microbatches ON CONFLICT DO NOTHING; COMMIT;
			SELECT _record_quiet_frame(); UPDATE stream_microbatch_history SET frame_end = '2000-01-01'`, count))
		costs = append(costs, db.Cost("SELECT _record_quiet_frame()"))
		db.Expect("SELECT count(*) FROM stream_microbatch_history WHERE frame_end > '2001-01-01'", fmt.Sprint(count-1))
	}
	if costs[1].Buffers() > 25*costs[0].Buffers() {
		t.Errorf("ten times the microbatches took %d buffers, after %d", costs[1].Buffers(), costs[0].Buffers())
	}
}

// Each of two partitions has a row for every ten minutes of three hours. Every third row is a quiet one.
const oldHistory = `
INSERT INTO stream_stints (id, microbatch, source_name, source_partition, parsing, writing, start_offset, history_offset)
SELECT 10 + p, 1, 'orders', p, 0, 0, 0, 0 FROM generate_series(0, 1) p;
INSERT INTO stream_microbatch_history (source_name, source_partition, start_offset, end_offset, end_reason, microbatch_id, microbatch, target_schema, target_table,
    batch_start, batch_end, frame_start, frame_end, stint, partition_messages, partition_bytes, rows_loaded, rows_rejected, rows_skipped, values_altered)
SELECT 'orders', p, first, first + size - 1, 'END_OF_STREAM', 1, 'p', 'public', 't', at, at + '1 s', at, at + '10 s', CASE size WHEN 1 THEN 10 + p END,
       size, 2 * size, 3 * size, 4 * size, 5 * size, 6 * size
FROM generate_series(0, 17) n, generate_series(0, 1) p,
     LATERAL (SELECT date_bin('1 day', now(), 'epoch') - interval '48 hours' + n * interval '10 minutes', n - n / 3, (n % 3 < 2)::int) AS frame (at, first, size)
ORDER BY n, p;
UPDATE stream_offsets o SET newest_history = (SELECT max(id) FROM stream_microbatch_history h WHERE h.source_partition = o.source_partition);
-- An error, a gap in the offsets and another stint.
UPDATE stream_microbatch_history SET end_reason = 'UNKNOWN', end_reason_message = 'no' WHERE (source_partition, start_offset, partition_messages) = (1, 2, 0);
DELETE FROM stream_microbatch_history WHERE (source_partition, start_offset, partition_messages) = (1, 5, 1);
UPDATE stream_microbatch_history SET stint = 12 WHERE (source_partition, start_offset, partition_messages) = (1, 11, 1)`

func TestOldHistoryIsMergedAndPrunedInSlices(t *testing.T) {
	db := configured(t)
	const sums = `SELECT sum(partition_messages), sum(partition_bytes), sum(rows_loaded), sum(rows_rejected), sum(rows_skipped), sum(values_altered),
		min(batch_start), min(frame_start), max(batch_end), max(frame_end), max(end_offset)
		FROM stream_microbatch_history GROUP BY source_partition, date_bin('1 hour', frame_start, 'epoch') ORDER BY source_partition, min(frame_start)`
	const ranges = `SELECT string_agg(CASE WHEN end_reason = 'UNKNOWN' THEN 'error' WHEN stint IS NULL THEN 'quiet' ELSE start_offset || '-' || end_offset END, ' ' ORDER BY id)
		FROM stream_microbatch_history GROUP BY source_partition ORDER BY source_partition`
	prune := func(rows int) (slices int) {
		for db.Query(fmt.Sprintf("SELECT _prune(%d)", rows)) == "t" {
			slices++
		}
		return slices
	}
	for _, rows := range []int{1, 2, 5, 1000} {
		withPartitions(t, db, 2)
		db.Exec(oldHistory)
		before := db.Query(sums)
		db.Exec("UPDATE stream_scheduler SET history_merge_after = '4 days'; SELECT _prune()")
		db.Expect("SELECT count(*) FROM stream_microbatch_history", "35")
		db.Exec("UPDATE stream_scheduler SET history_merge_after = DEFAULT")
		prune(rows)
		db.Expect(ranges, "0-3 quiet 4-7 quiet 8-11 quiet", "0-1 error 2-3 quiet 4-4 quiet 6-7 quiet 8-10 11-11 quiet")
		db.Expect(sums, before)
	}

	db.Exec(`UPDATE stream_scheduler SET history_retention = '1 day';
		INSERT INTO stream_events (event_time, log_level, message) SELECT now() - interval '2 days', 'INFO', 'old' FROM generate_series(1, 9)`)
	if slices := prune(4); slices < 15/4+9/4 {
		t.Errorf("15 rows of history and 9 events went in %d slices of 4", slices)
	}
	db.Expect(ranges, "quiet", "quiet")
	db.Expect("SELECT history_offset, messages, values_altered, (SELECT count(*) FROM stream_events) FROM stream_stints ORDER BY id", "12|12|72|0", "11|10|60|0")
}
