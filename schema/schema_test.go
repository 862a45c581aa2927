package schema_test

import (
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// configured returns a database with a scheduler, a table t and the pipeline p into it.
func configured(t *testing.T) *sandboxtest.Database {
	t.Helper()
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec("SELECT stream_config.create_pipeline('p', 'kafka:9092', 'orders', 't'); SET search_path = stream_config, public")
	return db
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func nothing(pgx.Tx) error { return nil }

func TestVerticasColumnsComeFirst(t *testing.T) {
	db := configured(t)
	for table, columns := range map[string]string{
		"stream_clusters":              "id cluster hosts.",
		"stream_sources":               "id source cluster partitions enabled",
		"stream_targets":               "id target_schema target_table.",
		"stream_load_specs":            "id load_spec filters parser parser_parameters load_method message_max_bytes uds_kv_parameters.",
		"stream_microbatches":          "id microbatch target load_spec target_columns rejection_schema rejection_table max_parallelism enabled consumer_group_id",
		"stream_microbatch_source_map": "microbatch source.",
		"stream_scheduler":             "version frame_duration resource_pool config_refresh new_source_policy pushback_policy pushback_max_count auto_sync consumer_group_id",
		"stream_scheduler_history":     "elected_leader_time host launcher scheduler_id version.",
		"stream_lock":                  "scheduler_id update_time process_info.",
		"stream_events":                "event_time log_level frame_start frame_end microbatch message exception error_code.",
		"stream_microbatch_history":    "source_name source_cluster source_partition start_offset end_offset end_reason end_reason_message partition_bytes partition_messages",
	} {
		got := db.Query("SELECT string_agg(attname, ' ' ORDER BY attnum) || '.' FROM pg_attribute WHERE attnum > 0 AND attrelid = '" + table + "'::regclass")
		if !strings.HasPrefix(got, columns) {
			t.Errorf("%s has %s\nwant %s", table, got, columns)
		}
	}
}

func TestEveryTableAndColumnHasAComment(t *testing.T) {
	configured(t).Expect(`
		SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
		WHERE relnamespace = 'stream_config'::regnamespace AND relkind IN ('r', 'v') AND attnum > 0
		  AND (col_description(c.oid, attnum) IS NULL OR obj_description(c.oid, 'pg_class') IS NULL)`)
}

func TestOtherVersionsAreRefused(t *testing.T) {
	db := configured(t)
	ctx := t.Context()
	db.Exec("CREATE OR REPLACE FUNCTION schema_version() RETURNS int LANGUAGE sql AS 'SELECT 999'")
	expectError(t, schema.Default.Transact(ctx, db.Conn, nothing), "version 999, newer than this vkconf")
	expectError(t, schema.Default.Upgrade(ctx, db.Conn), "newer than this vkconf")
	expectError(t, drop(t, schema.Default, db), "newer than this vkconf")
	if err := schema.Schema("other").Transact(ctx, db.Conn, nothing); !errors.Is(err, schema.ErrNotFound) {
		t.Errorf("a missing schema gave %v", err)
	}
}

func TestUpgradeKeepsWhatIsStored(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE SCHEMA stream_config; SET search_path = stream_config, pg_temp")
	first := schema.Default.ExtensionFiles()["vkconf--7.sql"]
	_, first, _ = strings.Cut(first, "\n")
	db.Exec(first)
	db.Exec("INSERT INTO stream_clusters (cluster, hosts) VALUES ('main', 'kafka')")

	expectError(t, schema.Default.Transact(t.Context(), db.Conn, nothing), "vkconf scheduler --upgrade")
	if err := errors.Join(schema.Default.Upgrade(t.Context(), db.Conn), schema.Default.Transact(t.Context(), db.Conn, nothing)); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT cluster, (SELECT count(*) FROM stream_status) FROM stream_clusters", "main|0")
}

func TestCreateIsAllOrNothing(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	const name = schema.Schema(`Ship "Sched'`)
	expectError(t, name.Create(t.Context(), db.Conn, func(pgx.Tx) error { return errors.New("no") }), "no")
	db.Expect("SELECT nspname FROM pg_namespace WHERE nspname LIKE 'Ship%'")

	var group sync.WaitGroup
	failures := make([]error, 3)
	for i := range failures {
		conn := db.Connect()
		group.Go(func() { failures[i] = name.Create(t.Context(), conn, nil) })
	}
	group.Wait()
	if got := strings.Count(errors.Join(failures...).Error(), "configuration already exists"); got != 2 {
		t.Errorf("three creations at once gave %v", failures)
	}
}

func TestUsersTablesAreNotDropped(t *testing.T) {
	db := configured(t)
	expectError(t, schema.Schema("public").Create(t.Context(), db.Conn, nil), "already holds tables, such as t")
	expectError(t, drop(t, "public", db), "no scheduler is configured")

	db.Exec("CREATE TABLE stream_config.precious ()")
	expectError(t, drop(t, schema.Default, db), "also holds precious")
	db.Exec("DROP TABLE precious")
	if err := drop(t, schema.Default, db); err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT to_regnamespace('stream_config'), to_regclass('t')", "NULL|t")
}
