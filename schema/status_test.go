package schema_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

// lead has the test's session hold the leader's lock.
const lead = "SELECT pg_advisory_lock(class, object) FROM _lock_key('leader')"

// addMeasured adds microbatches of three partitions that are 2 behind. It passes over the rules' triggers, which would take long.
func addMeasured(db *sandboxtest.Database, from, to int) {
	db.Exec(fmt.Sprintf(`SET session_replication_role = replica;
		CREATE TEMP VIEW ids AS SELECT n FROM generate_series(%d, %d) AS n;
		INSERT INTO stream_measurements VALUES ('cluster 1', now()) ON CONFLICT (subject) DO UPDATE SET measured_at = now();
		INSERT INTO stream_sources (id, source, cluster) SELECT n, n, 1 FROM ids;
		INSERT INTO stream_microbatches (id, microbatch, target, load_spec) SELECT n, n, 1, 1 FROM ids;
		INSERT INTO stream_microbatch_source_map SELECT n, n FROM ids;
		INSERT INTO stream_microbatch_state (microbatch, state) SELECT n, 'running' FROM ids;
		INSERT INTO stream_offsets (microbatch, source_name, source_partition, next_offset) SELECT n, n, generate_series(0, 2), 5 FROM ids;
		INSERT INTO stream_measured_microbatches SELECT n, 'cluster 1' FROM ids;
		INSERT INTO stream_measured_partitions SELECT n, n, generate_series(0, 2), 5, true, 7, 7, NULL, now(), 5, now() FROM ids;
		DROP VIEW ids; RESET session_replication_role`, from, to))
}

func TestTheStatusViews(t *testing.T) {
	db := configured(t)
	addMeasured(db, 2, 2)

	t.Run("an old measurement is unknown", func(*testing.T) {
		const figures = "SELECT health, lag, lag_age IS NULL, loaded_through IS NULL FROM stream_status ORDER BY microbatch_id"
		db.Expect(figures, "failing|NULL|t|t", "failing|NULL|t|f")
		db.Exec(lead + "; UPDATE stream_measurements SET measured_at = now() + '1 hour'; UPDATE stream_measured_partitions SET loaded_through = now() + '1 hour'")
		db.Expect(figures, "unknown|NULL|t|t", "ok|6|f|f")
		db.Exec("UPDATE stream_measurements SET measured_at = now() - '31 s'::interval")
		db.Expect(figures, "unknown|NULL|t|t", "unknown|NULL|t|f")
		db.Exec("UPDATE stream_measurements SET measured_at = now() + '1 hour'; SELECT reset_offsets('2', 1, 0)")
		db.Expect(figures, "unknown|NULL|t|t", "ok|10|t|t")
	})

	t.Run("a reader needs no other right", func(t *testing.T) {
		role := sandboxtest.Name("reader")
		db.Exec(fmt.Sprintf("CREATE ROLE %s; GRANT USAGE ON SCHEMA stream_config TO %[1]s; GRANT SELECT ON stream_lag TO %[1]s; SET ROLE %[1]s", role))
		db.Expect("SELECT sum(lag) FROM stream_lag", "10")
		db.Exec(fmt.Sprintf("RESET ROLE; SELECT add_reader('%s'); SET ROLE %[1]s", role))
		db.Exec("TABLE stream_status; TABLE stream_mirror_status; TABLE stream_export_status; TABLE stream_events")
		for _, statement := range []string{"TABLE stream_load_specs", "TABLE stream_rejects", "TABLE stream_deletions", "SELECT pause('p')", "DELETE FROM stream_events"} {
			_, err := db.Conn.Exec(t.Context(), statement)
			expectError(t, err, "permission denied")
		}
		db.Exec(fmt.Sprintf("RESET ROLE; SELECT remove_reader('%s')", role))
		db.Expect(fmt.Sprintf("SELECT count(*) FROM pg_shdepend WHERE refobjid = '%s'::regrole", role), "0")
		_, err := db.Conn.Exec(t.Context(), fmt.Sprintf("SELECT add_operator('%s'), remove_reader('%[1]s')", role))
		expectError(t, err, "use remove_operator")
	})

	t.Run("they read rows in proportion to the pipelines", func(t *testing.T) {
		rowsRead := func() int {
			const counted = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_xact_user_tables"
			db.Exec("BEGIN; SET LOCAL jit = off")
			defer db.Exec("COMMIT")
			before := db.Query(counted)
			db.Exec("TABLE stream_status; TABLE stream_lag; TABLE stream_mirror_status")
			n, err := strconv.Atoi(db.Query(fmt.Sprintf("SELECT (%s) - %s", counted, before)))
			if err != nil {
				t.Fatal(err)
			}
			return n
		}
		addMeasured(db, 3, 1000)
		withoutStatistics := rowsRead()
		db.Exec("ANALYZE stream_microbatches, stream_microbatch_state, stream_offsets, stream_measured_microbatches, stream_measured_partitions")
		if withStatistics := rowsRead(); withStatistics < 3000 || max(withStatistics, withoutStatistics) > 100*1000 {
			t.Errorf("for 1,000 pipelines they read %d rows, and %d with statistics", withoutStatistics, withStatistics)
		}
	})
}
