package doctor

import (
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const noConfig = "skip config"

func (r *rig) database() string { return r.Conn.Config().Database }

func TestUnreachableDatabase(t *testing.T) {
	r := newRig(t)
	r.Exec("REVOKE CONNECT ON DATABASE " + r.database() + " FROM PUBLIC")
	r.expectFixable("fail database: ...permission denied", noConfig)

	r.login.User = url.UserPassword(r.role, password+"!")
	r.examine("fail database: ...password authentication failed", noConfig)

	r.reachAt(r.URL)
	r.login.Path += "_not"
	r.fix(r.examine("fail database: ...does not exist", noConfig))
	r.examine("fail schema stream_config: no scheduler")

	// Kafka is checked all the same.
	r.login.Host, r.Timeout, r.Brokers = hangs(t), 200*time.Millisecond, []string{hangs(t)}
	r.examine("fail database: no answer within 200ms", noConfig, "fail hosts: ...no answer within 200ms", "skip brokers")
}

func TestServerSettings(t *testing.T) {
	r := newRig(t)
	r.pipeline("m", "t", "where_clause => 'id > 0'")
	r.examine()
	r.Exec(fmt.Sprintf("ALTER DATABASE %s SET default_transaction_read_only = on; ALTER ROLE %s SET synchronous_commit = off", r.database(), r.roleSQL))
	r.expectFixable("fail primary: default_transaction_read_only", "warn synchronous_commit", "skip microbatch m")
	r.Exec("REVOKE TEMPORARY ON DATABASE " + r.database() + " FROM PUBLIC")
	r.expectFixable("fail temporary tables")
	r.Exec(fmt.Sprintf("ALTER ROLE %s CONNECTION LIMIT 2; ALTER DATABASE %s CONNECTION LIMIT 6", r.roleSQL, r.database()))
	r.expectFixable("fail connections: the role's limit leaves 2", "warn connections: the database's limit leaves 5")
}

func TestEncoding(t *testing.T) {
	r := newRig(t)
	r.login.Path += "_latin"
	r.Exec("CREATE DATABASE " + r.database() + "_latin TEMPLATE template0 ENCODING 'LATIN1' LOCALE 'C' OWNER " + r.roleSQL)
	r.examine("warn encoding: LATIN1", "fail schema")
}

func TestOldUnsafeAndFullServer(t *testing.T) {
	s := server{Version: "13.9", VersionNumber: 130009, Encoding: "UTF8", Synchronous: true, CanCreateTemp: true,
		ForServer: limit{97, 95}, ForRole: limit{Most: -1}, ForDatabase: limit{Most: -1}}
	var got []string
	for _, f := range s.findings() {
		if f.Status != OK {
			got = append(got, string(f.Status)+" "+f.Subject)
		}
	}
	if want := []string{"fail version", "warn fsync", "fail connections"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestStandby(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewReplicatedDatabase(t)
	r := bareRig(t, db.Primary)
	r.configure()
	r.pipeline("m", "t")
	db.Replica.Await("SELECT to_regclass('t') IS NOT NULL", "t")
	db.Replica.Await("SELECT count(*) FROM stream_config.stream_microbatches", "1")
	r.reachAt(db.Replica.URL)
	r.examine("fail primary: the server is a standby", "skip microbatch m")
}

func TestConfigSchema(t *testing.T) {
	t.Parallel()
	r := bareRig(t, sandboxtest.NewDatabase(t))
	const denied, absent = "fail schema stream_config: role ...may not create", "fail schema stream_config: no scheduler"
	r.fix(r.examine(denied, absent))
	r.examine(absent)
	r.Exec("DROP SCHEMA stream_config; CREATE SCHEMA stream_config")
	r.fix(r.examine(denied, absent))
	r.examine(absent)

	r.configure()
	r.pipeline("m", "t")
	r.Exec("SELECT remove_operator(" + pg.Literal(r.roleSQL) + ")")
	r.expectFixable("fail schema stream_config: role ...lacks USAGE", noConfig)
	r.Exec("REVOKE INSERT ON stream_rejects, t FROM " + r.roleSQL)
	r.expectFixable("fail schema stream_config: role ...stream_rejects", "fail microbatch m: ...lacks INSERT", "skip microbatch m")

	r.Exec("CREATE OR REPLACE FUNCTION stream_config.schema_version() RETURNS integer LANGUAGE sql AS 'SELECT 999'")
	r.examine("fail schema stream_config: ...use a newer vkconf", noConfig)
}

// loadAsRole shows that what the checks accept is enough.
func (r *rig) loadAsRole() {
	r.t.Helper()
	pool, err := pgxpool.New(r.t.Context(), r.login.String()+"&default_query_exec_mode=exec")
	must(r.t, err)
	defer pool.Close()
	must(r.t, scheduler.Run(r.t.Context(), scheduler.Config{Pool: pool, StopOnEOF: true}))
}

func TestPrivileges(t *testing.T) {
	r := newRig(t)
	const table = `"Sa les"."it's"`
	r.Exec(`CREATE SCHEMA "Sa les"; CREATE TABLE ` + table + ` (id int, n serial); ALTER TABLE ` + table + ` ENABLE ROW LEVEL SECURITY;
		CREATE TABLE keyed (id int PRIMARY KEY, v int); CREATE TABLE kept (LIKE keyed INCLUDING ALL); CREATE TABLE bad (LIKE stream_rejects)`)
	r.pipeline("a", table, "rejection_table => 'new'").Send(0, `{"id":1}`, `{"id":"x"}`)
	r.pipeline("b", "keyed", "write_mode => 'upsert'", "tombstones => 'delete'", "rejection_table => 'bad'").Send(0, `{"id":1,"v":1}`, `{"id":1,"v":2}`, "x")
	r.pipeline("c", "kept", "write_mode => 'ignore'").Send(0, `{"id":1,"v":1}`, `{"id":1,"v":2}`)
	r.Exec(`DROP TABLE "Sa les".new; UPDATE stream_microbatches SET rejection_schema = 'nowhere', rejection_table = 'r' WHERE microbatch = 'c'`)
	r.expectFixable(
		"fail microbatch a: ...lacks USAGE on schema Sa les",
		"fail microbatch a: ...lacks INSERT on table Sa les.it's",
		"fail microbatch a: ...lacks USAGE on sequence",
		"fail microbatch a: row-level security",
		"fail microbatch a: its rejects table",
		"skip microbatch a",
		"fail microbatch b: ...lacks INSERT, SELECT, UPDATE, DELETE on table public.keyed",
		"fail microbatch b: ...lacks INSERT on table public.bad",
		"skip microbatch b",
		"fail microbatch c: ...lacks INSERT, SELECT on table public.kept",
		"fail microbatch c: the schema of its rejects table",
		"skip microbatch c")
	r.Expect("SELECT to_regclass('nowhere.r')", "NULL") // the rehearsal made it, and was undone
	r.loadAsRole()
	r.Expect(`SELECT (SELECT count(*) FROM `+table+`), (SELECT count(*) FROM "Sa les".new), (SELECT v FROM keyed), (SELECT count(*) FROM bad), (SELECT v FROM kept)`, "1|1|2|1|1")
}

func TestSpecs(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE gone (id int); CREATE TABLE secret (id int)")
	r.pipeline("a", "gone", "parser => 'KafkaJSONParse'")
	r.pipeline("b", "t", "target_columns => 'idd'")
	r.pipeline("c", "t", "transform => 'INSERT INTO secret SELECT id FROM batch'")
	r.pipeline("d", "t", "cron => 'often'", "enabled => false")
	r.pipeline("e", "t")
	r.pipeline("f", "t")
	r.pipeline("valid", "t")
	r.Exec(`DROP TABLE gone; UPDATE stream_load_specs SET uds_kv_parameters = 'colour=1' WHERE load_spec = 'e';
		DELETE FROM stream_microbatch_source_map WHERE microbatch = _microbatch_named('f')`)
	r.examine(
		"fail microbatch e: ...colour", "fail microbatch f: it has no source",
		"fail microbatch a: ...KafkaJSONParser", "fail microbatch a: table public.gone does not exist",
		"fail microbatch b: ...idd", "fail microbatch c: ...permission denied for table secret", "warn microbatch d: cron ...paused")
}

func TestLockedTarget(t *testing.T) {
	r := newRig(t)
	r.pipeline("m", "t")
	r.Exec("BEGIN; LOCK TABLE t")
	r.Expect(r.examine("warn microbatch m: another session has locked")[0].SQL, r.Query("SELECT pg_backend_pid()")+"|AccessExclusiveLock|t")
}

func TestExports(t *testing.T) {
	r := newRig(t)
	r.pipeline("m", "t")
	r.Exec(`CREATE TABLE outbox (id bigint PRIMARY KEY, topic text);
		INSERT INTO stream_exports (export, cluster, table_schema, table_name) SELECT 'e', id, 'public', 'outbox' FROM stream_clusters`)
	found := r.examine("fail export e: table public.outbox has no column value", "fail export e: ...lacks SELECT, DELETE")
	r.Exec("ALTER TABLE outbox ADD value text")
	r.fix(found)
	r.examine()
	topic := sandboxtest.NewTopic(t, 1)
	r.Exec("INSERT INTO outbox VALUES (1, '" + topic.Name + "', 'v')")
	r.loadAsRole()
	r.Expect("SELECT count(*) FROM outbox", "0")
}

// Only the statements that record deleted keys touch stream_deletions.
func TestRehearsesTheSQLOfDeletions(t *testing.T) {
	r := newRig(t)
	r.Exec("CREATE TABLE keyed (id int PRIMARY KEY, v int); GRANT ALL ON keyed TO " + r.roleSQL)
	r.pipeline("appends", "t")
	r.pipeline("deletes", "keyed", "write_mode => 'upsert'", "tombstones => 'delete'")
	r.examine()

	r.Exec("REVOKE INSERT ON stream_deletions FROM " + r.roleSQL)
	r.expectFixable("fail schema stream_config: ...stream_deletions", "fail microbatch deletes: ...permission denied for table stream_deletions")

	// No check of privileges can find this one.
	r.Exec("ALTER TABLE stream_deletions RENAME COLUMN source_offset TO renamed")
	r.examine(`fail microbatch deletes: ...column "source_offset"`)
}
