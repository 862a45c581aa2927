package schema_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestAlterPipeline(t *testing.T) {
	db := configured(t)
	db.Exec(`SELECT create_pipeline('q', 'kafka:9092', 'orders', 't', batch_records => 5, options => '{"where_clause": "id > 1", "after": ["P"]}')`)
	db.Exec(`SELECT alter_pipeline('Q', '{"batch_records": null, "batch_duration": "2 s", "enabled": false, "parser_parameters": "a=''b''"}')`)
	db.Expect(`SELECT m.microbatch, where_clause, batch_records, batch_duration, enabled, parser_parameters, after
		FROM stream_microbatches m JOIN stream_load_specs l ON l.id = m.load_spec LEFT JOIN stream_microbatch_order o ON o.microbatch = m.id ORDER BY 1`,
		"p|NULL|0|00:00:00.1|t|NULL|NULL", "q|id > 1|0|00:00:02|f|a='b'|1")
	db.Exec(`SELECT alter_pipeline('q', '{"after": null}'); UPDATE stream_microbatches SET load_spec = 1`)
	db.Expect("TABLE stream_microbatch_order")

	for arguments, want := range map[string]string{
		`'q', '{"batch_record": 1}'`:     `no option "batch_record"; the options are: after, batch_duration`,
		`'q', '{"sql_authors": {}}'`:     `no option "sql_authors"`,
		`'q', '[]'`:                      "must be a JSON object",
		`'q', NULL`:                      "must be a JSON object",
		`'q', '{"after": "p"}'`:          "must be an array",
		`'q', '{"write_mode": "merge"}'`: "write_mode_check",
		`'q', '{"where_clause": null}'`:  "would be loaded twice",
		`'q', '{"parser": "x"}'`:         "shares its load spec with microbatch p",
		`'r', '{}'`:                      "no microbatch named r",
	} {
		_, err := db.Conn.Exec(t.Context(), "SELECT alter_pipeline("+arguments+")")
		expectError(t, err, want)
	}
}

func TestCreatePipelineRefusesAnUnloggedTarget(t *testing.T) {
	db := configured(t)
	db.Exec("CREATE UNLOGGED TABLE public.u (id int)")
	_, err := db.Conn.Exec(t.Context(), "SELECT create_pipeline('q', 'kafka:9092', 'orders', 'u')")
	expectError(t, err, "table public.u is UNLOGGED")
	db.Exec(`SELECT create_pipeline('q', 'kafka:9092', 'orders', 'u', options => '{"on_data_loss": "continue"}')`)
}

func TestANewColumnRestatesNoFunction(t *testing.T) {
	db := configured(t)
	db.Exec("CREATE TEMP TABLE before AS SELECT * FROM _spec_hashes(1)")
	db.Exec(`ALTER TABLE stream_load_specs ADD strict boolean NOT NULL DEFAULT false;
		ALTER TABLE stream_microbatches ADD route text, ADD linger interval DEFAULT '1 s';
		SELECT _declare_option('stream_load_specs', 'strict', 'parsing');
		SELECT _declare_option('stream_microbatches', 'route', 'writing');
		SELECT _declare_option('stream_microbatches', 'linger', NULL);
		SET intervalstyle = iso_8601`)
	for _, step := range []struct{ options, unchanged, inUse string }{
		{`{}`, "t|t", ""},
		{`{"linger": "2 s"}`, "t|t", "linger"},
		{`{"strict": true, "linger": null}`, "f|t", "strict"},
		{`{"strict": false, "route": "a"}`, "t|f", "route"},
	} {
		db.Exec("SELECT alter_pipeline('p', '" + step.options + "')")
		db.Expect("SELECT a.parsing = b.parsing, a.writing = b.writing FROM _spec_hashes(1) a, before b", step.unchanged)
		if m, _ := snapshot(t, db); strings.Join(m.NewerOptions, ",") != step.inUse {
			t.Errorf("after %s, the options in use are %v", step.options, m.NewerOptions)
		}
	}
	if m, _ := snapshot(t, db); m.Columns["route"] != "a" || m.Columns["strict"] != "false" {
		t.Errorf("the snapshot has the columns %v", m.Columns)
	}
}

func TestEveryNewColumnIsDeclared(t *testing.T) {
	// A column listed here lacks its call of _declare_option.
	configured(t).Expect(`
		SELECT attname FROM pg_attribute JOIN (VALUES ('stream_microbatches'::regclass, 27), ('stream_load_specs', 8)) AS at13 (attrelid, width) USING (attrelid)
		WHERE attnum > width AND NOT attisdropped AND NOT _declared_options() ? attname`)
}

func TestAnUpgradeKeepsTheGrantsAndUsersOfCreatePipeline(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int); CREATE SCHEMA stream_config; SET search_path = stream_config, pg_temp")
	_, released, _ := strings.Cut(schema.Default.ExtensionFiles()["vkconf--7.sql"], "\n")
	db.Exec(released)
	role := sandboxtest.Name("caller")
	db.Exec(`CREATE ROLE "` + role + `"; REVOKE EXECUTE ON FUNCTION create_pipeline FROM PUBLIC; GRANT EXECUTE ON FUNCTION create_pipeline TO "` + role + `";
		CREATE FUNCTION public.mine(topic text) RETURNS bigint RETURN create_pipeline(topic, 'kafka', topic, 'public.t')`)
	if err := schema.Default.Upgrade(t.Context(), db.Conn); err != nil {
		t.Fatal(err)
	}
	db.Expect(`SELECT has_function_privilege('public', f, 'EXECUTE'), has_function_privilege('`+role+`', f, 'EXECUTE')
		FROM unnest('{create_pipeline,alter_pipeline}'::regproc[]) AS f`, "f|t", "f|t")
	db.Expect("SELECT public.mine('a'), create_pipeline('b', 'kafka', 'b', 'public.t', 'DELIMITED')", "1|2")
}

func TestAnAdditiveMigrationStopsNoProgram(t *testing.T) {
	db := configured(t)
	ctx := t.Context()
	db.Exec(schema.LaterMigrations("-- Additive: a column.", "-- Additive: another."))
	db.Expect("SELECT schema_version() - oldest_program() >= 2", "t")
	if err := errors.Join(schema.Default.Transact(ctx, db.Conn, nothing), schema.Default.Upgrade(ctx, db.Conn)); err != nil {
		t.Error(err)
	}
	expectError(t, drop(t, schema.Default, db), "newer than this vkconf")

	db.Exec(schema.LaterMigrations("-- A change.", "-- Additive: a column."))
	expectError(t, schema.Default.Transact(ctx, db.Conn, nothing), "newer than this vkconf")
}
