package schema_test

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestBadEditsAreRefused(t *testing.T) {
	db := configured(t)
	db.Exec("SELECT create_pipeline('q', 'elsewhere:9092', 'refunds', 't', where_clause => 'id > 0')")
	for sql, want := range map[string]string{
		"DELETE FROM stream_clusters WHERE cluster = 'p'":                                                          "cluster p is in use by source orders",
		"DELETE FROM stream_sources WHERE source = 'orders'":                                                       "source orders is in use by microbatch p",
		"DELETE FROM stream_targets":                                                                               "target t is in use by microbatch p, microbatch q",
		"DELETE FROM stream_load_specs WHERE load_spec = 'q'":                                                      "load spec q is in use by microbatch q",
		"DELETE FROM stream_scheduler":                                                                             "keeps its one row",
		"INSERT INTO stream_microbatch_source_map VALUES (1, 2)":                                                   "microbatch p must all be in one cluster",
		"INSERT INTO stream_clusters (cluster, hosts) VALUES ('P', 'h')":                                           "duplicate key",
		"UPDATE stream_microbatches SET start_from = 'yesterday'":                                                  "start_from must be earliest",
		"UPDATE stream_microbatches SET start_from = '2024-02-30'":                                                 "out of range",
		"SELECT create_pipeline('P', 'kafka:9092', 'orders', 't')":                                                 "already a microbatch named P",
		"SELECT create_pipeline('r', 'kafka:9092', 'orders', 'nowhere')":                                           `"nowhere" does not exist`,
		"SELECT reset_offsets('p', NULL)":                                                                          "next_offset must be an offset",
		"SELECT reset_offsets('p'); UPDATE stream_offsets SET log_end_offset = 0; SELECT reset_offsets('p', 5, 3)": "no partition 3",
		"SELECT pause('nobody')":                                                                                   "no microbatch named nobody",
		"SELECT reset_offsets('p', 5, topic => 'refunds')":                                                         "reads no topic refunds",
		"SELECT create_pipeline('r', 'k', 'o', 't', on_data_loss => 'shrug')":                                      "on_data_loss",
	} {
		_, err := db.Conn.Exec(t.Context(), sql)
		expectError(t, err, want)
	}
}

func TestDropPipelineLeavesWhatOthersUse(t *testing.T) {
	db := configured(t)
	db.Exec("SELECT create_pipeline('q', 'kafka:9092', 'refunds', 't', rejection_table => 'Bad rows')")
	const counts = `SELECT (SELECT count(*) FROM stream_clusters), (SELECT count(*) FROM stream_sources),
		(SELECT count(*) FROM stream_targets), (SELECT count(*) FROM stream_load_specs), (SELECT count(*) FROM public."Bad rows")`
	db.Expect(counts, "1|2|1|2|0")
	db.Exec("SELECT reset_offsets('p'), drop_pipeline('P')")
	db.Expect(counts, "1|1|1|1|0")
	db.Exec("SELECT drop_pipeline('q')")
	db.Expect(counts, "0|0|0|0|0")
}

func TestResetOffsets(t *testing.T) {
	db := configured(t)
	db.Exec("UPDATE stream_sources SET partitions = 2")
	db.Expect("SELECT reset_offsets('p'), reset_offsets('p', 4200, partition => 1)", "2|1")
	db.Expect("SELECT source_partition, next_offset FROM stream_lag ORDER BY 1", "0|-2", "1|4200")
	db.Expect("SELECT end_reason, start_offset, end_offset FROM stream_microbatch_history ORDER BY id DESC LIMIT 1", "RESET_OFFSET|4200|4199")
}

func snapshot(t *testing.T, db *sandboxtest.Database) (*schema.Microbatch, []schema.Position) {
	t.Helper()
	m, positions, err := schema.Default.Snapshot(t.Context(), db.Conn, 1)
	if err != nil {
		t.Fatal(err)
	}
	return m, positions
}

func TestEveryEditVoidsWhatWasRead(t *testing.T) {
	db := configured(t)
	db.Exec("SELECT reset_offsets('p', 7)")
	for _, tt := range []struct {
		sql   string
		stale bool
	}{
		{"UPDATE stream_sources SET partitions = 3", false},
		{"UPDATE stream_clusters SET hosts = hosts", false},
		{"SELECT create_pipeline('q', 'kafka:9092', 'refunds', 't', where_clause => 'id > 0'), pause('q')", false},
		{"UPDATE stream_clusters SET hosts = 'other'", true},
		{"UPDATE stream_sources SET enabled = false", true},
		{"UPDATE stream_targets SET target_table = 'u'", true},
		{"UPDATE stream_load_specs SET parser = 'DELIMITED'", true},
		{"UPDATE stream_scheduler SET auto_sync = false", true},
		{"UPDATE stream_sources SET partitions = 4", true},
		{"SELECT pause('p')", true},
		{"INSERT INTO stream_microbatch_source_map VALUES (1, 2)", true},
		{"DELETE FROM stream_microbatch_source_map WHERE source = 2", true},
		{"UPDATE stream_offsets SET next_offset = 7", true},
		{"SELECT reset_offsets('p', 7, 0)", true},
		{"DELETE FROM stream_offsets", true},
	} {
		m, positions := snapshot(t, db)
		db.Exec(tt.sql)
		for name, use := range map[string]func(pgx.Tx) error{
			"Claim": func(tx pgx.Tx) error {
				return schema.Default.Claim(t.Context(), tx, m.ID, []*schema.Position{&positions[0]})
			},
			"Place": func(tx pgx.Tx) error { return schema.Default.Place(t.Context(), tx, m, nil) },
		} {
			err := schema.Default.Transact(t.Context(), db.Conn, use)
			if errors.Is(err, schema.ErrStale) != tt.stale || !tt.stale && err != nil {
				t.Errorf("after %s, %s gave %v", tt.sql, name, err)
			}
		}
	}
}

func TestOnlyOneOfTwoBatchesCommits(t *testing.T) {
	db := configured(t)
	db.Exec("SELECT reset_offsets('p', 7)")
	batch := func(position schema.Position) error {
		return schema.Default.Transact(t.Context(), db.Conn, func(tx pgx.Tx) error {
			if err := schema.Default.Claim(t.Context(), tx, 1, []*schema.Position{&position}); err != nil {
				return err
			}
			position.Next, position.End = 10, 10
			return schema.Default.Record(t.Context(), tx, 1, 0, 1, []schema.Move{{Position: &position, Messages: 3, Loaded: 2, Rejected: 1}})
		})
	}
	_, positions := snapshot(t, db)
	if first, second := batch(positions[0]), batch(positions[0]); first != nil || !errors.Is(second, schema.ErrStale) {
		t.Fatalf("the batches gave %v and %v", first, second)
	}
	db.Expect("SELECT state, lag, rows_loaded, rows_rejected FROM stream_status", "stopped|NULL|2|1")
	db.Expect("SELECT start_offset, end_offset, end_reason, partition_messages FROM stream_microbatch_history ORDER BY id",
		"7|6|RESET_OFFSET|0", "7|9|END_OF_STREAM|3")
}
