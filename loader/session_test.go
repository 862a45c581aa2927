package loader_test

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const sessionState = `SELECT current_user, session_user, current_setting('search_path'), current_setting('work_mem'), current_setting('lock_timeout'),
	current_setting('jit'), current_setting('timezone'), coalesce(current_setting('app.tenant', true), ''),
	ARRAY(SELECT name FROM pg_prepared_statements), ARRAY(SELECT name FROM pg_cursors WHERE name <> ''),
	ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
	ARRAY(SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relname NOT LIKE 'vkconf%')`

// untidySQL changes all that a session holds. It fails if it runs twice in one that nobody has cleaned.
func untidySQL(role string) string {
	return `SET search_path = eu; SET work_mem = '7MB'; SET lock_timeout = 77; SET jit = on; SET LOCAL timezone = 'Asia/Tokyo';
		EXECUTE 'PREPARE left_over AS SELECT 1'; EXECUTE 'DECLARE left_over CURSOR WITH HOLD FOR SELECT 1';
		PERFORM set_config('app.tenant', 'other', false), pg_advisory_lock(5), pg_advisory_lock(5), pg_advisory_lock_shared(-1, -2);
		CREATE TEMPORARY TABLE orders (id int); CREATE TEMPORARY TABLE rejects (id int); SET ROLE ` + role
}

func TestSessionStateEndsWithItsBatch(t *testing.T) {
	role := sandboxtest.Name("role")
	db := sandboxtest.NewDatabase(t, "CREATE ROLE "+role+`; CREATE SCHEMA eu; CREATE TABLE eu.orders (id int);
		CREATE TABLE t (id int); CREATE TABLE orders (id int CHECK (id <> 3)); SET work_mem = '5MB'`)
	transform := "INSERT INTO orders SELECT id FROM batch; DO $$ BEGIN PERFORM set_config('app' || '.built', 'x', false); " + untidySQL(role) + "; END $$"
	stream, err := startWriting(t, db.Conn, "t | ", loadspec.Write{Transform: transform}, messages("1", "2", "3", "4", "5"),
		loader.Options{BatchDuration: longBatch, LocalSettings: []string{"lock_timeout"}})
	if err != nil {
		t.Fatal(err)
	}
	outside := db.Query(sessionState)
	for stream.Wait(t.Context()) == nil {
		err := pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
			db.Exec("SET LOCAL lock_timeout = '2s'")
			inside := db.Query(sessionState)
			if _, err := stream.Write(t.Context(), tx, loader.Limits{Records: 4, Stop: t.Context()}); err != nil {
				return err
			}
			db.Expect(sessionState, inside)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		db.Expect(sessionState, outside)
	}
	db.Expect("SELECT current_setting('app.built')", "")
	db.Expect("TABLE public.orders", "1", "2", "4", "5")
	db.Expect("SELECT kafka_offset FROM public.rejects", "2")
}

func TestAOneOffCopyLeavesItsCallersSessionAsItWas(t *testing.T) {
	role := sandboxtest.Name("role")
	db := sandboxtest.NewDatabase(t, "CREATE ROLE "+role+`; CREATE TABLE t (id int CHECK (id <> 2));
		CREATE FUNCTION untidy() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN `+untidySQL(role)+`; RETURN NULL; END $$;
		CREATE TRIGGER untidy AFTER INSERT ON t EXECUTE FUNCTION untidy();
		SET work_mem = '5MB'; SET app.tenant = 'mine'; SET app.other = 'kept'; PREPARE mine AS SELECT; CREATE TEMPORARY TABLE mine (); SELECT pg_advisory_lock(6)`)
	before := db.Query(sessionState)
	inTransaction(t, db, "SET LOCAL statement_timeout = '1h'", "", "1", "2", "3")
	db.Expect(sessionState, before)
	db.Expect("SELECT current_setting('app.other'), current_setting('statement_timeout')", "kept|0")
	db.Expect("TABLE public.t", "1", "3")
	db.Expect("SELECT kafka_offset FROM public.rejects", "1")
}

func TestAOneOffCopyLeavesDeferredConstraintsDeferred(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE child (id int REFERENCES t DEFERRABLE INITIALLY DEFERRED)")
	inTransaction(t, db, "", "INSERT INTO child VALUES (2); INSERT INTO t VALUES (2)", "1")
	db.Expect("TABLE t", "1", "2")
}

func TestAFailedBatchLeavesNothingInItsSession(t *testing.T) {
	for _, local := range [][]string{nil, {"lock_timeout"}} {
		db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)"+
			trigger("before", "PERFORM pg_advisory_lock(5); EXECUTE 'PREPARE left_over AS SELECT'; RAISE disk_full"))
		before := db.Query(sessionState)
		expectError(t, loadOneByOne(t, db, "t | ", loadspec.Write{}, loader.Options{LocalSettings: local}, "", "1"), "53100")
		db.Expect(sessionState, before)
	}
}

func TestTemporaryObjectsOfAnotherOwnerEndWithTheBatch(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, n int)"+trigger("before", "CREATE TEMPORARY TABLE notes (id serial); RETURN NEW")+
		"; ALTER FUNCTION on_before SECURITY DEFINER"+asRole("GRANT INSERT ON t TO @"))
	if err := loadOneByOne(t, db, "t (id, n AS id) | ", loadspec.Write{}, loader.Options{}, "", "1", "2"); err != nil {
		t.Fatal(err)
	}
	db.Exec("RESET ROLE")
	db.Expect("SELECT count(*), to_regclass('notes') FROM t", "2|NULL")
}

func TestDefaultsAndTriggersSeeTheDatabasesOwnSettings(t *testing.T) {
	const seen = "concat_ws(' ', timestamptz '2024-03-04 00:00Z', '01/02/2024'::text::date + 0, interval '1 day 1 hour')"
	db := sandboxtest.NewDatabase(t, `CREATE TABLE t (id int, at timestamptz, made timestamp DEFAULT now(), seen text,
			fixed timestamptz[] DEFAULT '{2024-03-04 00:00Z}', late timestamptz DEFAULT greatest('2999-03-04 00:00Z', now()))`+
		trigger("before", "NEW.seen = "+seen+"; RETURN NEW"))
	for _, setting := range []string{"timezone = 'Asia/Shanghai'", "datestyle = 'SQL, DMY'", "intervalstyle = iso_8601"} {
		db.Exec("ALTER DATABASE " + db.Query("SELECT current_database()") + " SET " + setting)
	}
	pooled := *db
	pooled.Conn, db.Conn = db.Connect(), db.Connect()
	if err := pg.UseISODates(t.Context(), pooled.Conn); err != nil {
		t.Fatal(err)
	}
	for _, loader := range []*sandboxtest.Database{db, &pooled} {
		result := mustCopy(t, loader, "t | PARSER KafkaJSONParser(timezone='UTC')",
			messages(`{"id":1,"at":"2024-03-04 00:00"}`, `{"id":"bad"}`, `{"id":2,"at":"2024-03-04 00:00","fixed":["2024-03-04 00:00"],"late":"2999-03-04 00:00"}`))
		if result.Loaded != 2 {
			t.Errorf("got %+v", result)
		}
	}
	db.Expect(`SELECT DISTINCT at = '2024-03-04 00:00Z', fixed = ARRAY[at], late = '2999-03-04 00:00Z', made > localtimestamp - interval '1 hour', seen FROM t`,
		"t|t|t|t|04/03/2024 08:00:00 CST 01/02/2024 P1DT1H")
	pooled.Expect("SHOW datestyle", "ISO, DMY")
}

func TestADeletedKeyIsSpeltTheSameInAnyZone(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE TABLE t (at timestamptz PRIMARY KEY); SET timezone = 'Asia/Tokyo';
		CREATE TABLE stream_deletions (id serial, microbatch bigint, key jsonb, source_name text, source_partition int, source_offset bigint,
			held boolean, version jsonb, deleted_at timestamptz, last_error text, PRIMARY KEY (microbatch, key))`)
	err := loadOneByOne(t, db, "t | PARSER KafkaJSONParser(envelope='debezium', timezone='UTC')", loadspec.Write{},
		loader.Options{Deletions: &sink.Deletions{Table: "public.stream_deletions", Microbatch: 1, Hold: true}}, "", `{"op":"d","before":{"at":"2024-03-04T00:00:00Z"},"after":null,"source":{}}`)
	if err != nil {
		t.Fatal(err)
	}
	db.Expect("SELECT key ->> 'at' FROM stream_deletions", "2024-03-04T00:00:00+00:00")
}

func TestARenameThatADefaultDependsOnMakesThePlanStale(t *testing.T) {
	const objects = `CREATE TYPE mood AS ENUM ('new', 'other'); CREATE DOMAIN state AS mood DEFAULT 'new'; CREATE SEQUENCE numbers;
		CREATE FUNCTION made() RETURNS int LANGUAGE sql AS 'SELECT 1'; `
	const swapLabels = "ALTER TYPE mood RENAME VALUE 'new' TO 'old'; ALTER TYPE mood RENAME VALUE 'other' TO 'new'"
	for name, tt := range map[string]struct{ column, rename, want string }{
		"a label":          {"mood DEFAULT 'new'", swapLabels, "old"},
		"a domain's label": {"state", swapLabels, "old"},
		"a sequence":       {"int DEFAULT nextval('numbers')", "ALTER SEQUENCE numbers RENAME TO old; CREATE SEQUENCE numbers START 100", "1"},
		"an identity":      {"int GENERATED BY DEFAULT AS IDENTITY", "ALTER SEQUENCE t_v_seq RENAME TO old; CREATE SEQUENCE t_v_seq START 100", "1"},
		"a function":       {"int DEFAULT made()", "ALTER FUNCTION made RENAME TO old; CREATE FUNCTION made() RETURNS int LANGUAGE sql AS 'SELECT 100'", "1"},
		"a type":           {"mood DEFAULT 'new'", "ALTER TYPE mood RENAME TO old; CREATE DOMAIN mood AS text", "new"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, objects+"CREATE TABLE t (id int, v "+tt.column+")")
			input := []string{`{"id":1}`, `{"id":2,"v":null}`}
			if strings.Contains(tt.column, "IDENTITY") {
				input[1] = `{"id":2,"v":7}`
			}
			expectError(t, loadOneByOne(t, db, "t | PARSER KafkaJSONParser()", loadspec.Write{}, loader.Options{}, tt.rename, input...), sink.ErrShapeChanged.Error())
			mustCopy(t, db, "t | PARSER KafkaJSONParser()", messages(input...))
			db.Expect("SELECT v FROM t WHERE id = 1", tt.want)
		})
	}

	t.Run("during a batch", func(t *testing.T) {
		db := sandboxtest.NewDatabase(t, objects+"CREATE TABLE t (id int, v mood DEFAULT 'new')")
		stream, err := start(t, db.Conn, "t | PARSER KafkaJSONParser()", messages(`{"id":1}`, `{"v":"new"}`), loader.Options{BatchDuration: longBatch})
		if err != nil {
			t.Fatal(err)
		}
		other := *db
		other.Conn = db.Connect()
		expectError(t, pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
			_, err := stream.Drain(t.Context(), tx, func(*loader.Result) { other.Exec(swapLabels) })
			return err
		}), sink.ErrShapeChanged.Error())
	})
}

func TestASnapshotOlderThanTheTablesShapeIsRefused(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (n int)")
	other := *db
	other.Conn = db.Connect()
	expectError(t, pg.Transact(t.Context(), db.Conn, pgx.RepeatableRead, func(tx pgx.Tx) error {
		db.Exec("SELECT")
		other.Exec("ALTER TABLE t ALTER n TYPE real")
		_, err := loader.Prepare(t.Context(), tx, delimitedIntoT(t), loader.Options{})
		return err
	}), sink.ErrShapeChanged.Error())
}

func TestARightToSomeColumnsIsEnough(t *testing.T) {
	const table = "CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, v int CHECK (v > 0), note text, kind text DEFAULT 'plain')"
	for _, statement := range []string{"t (v)", "t (f FILLER int, v AS 1 + f)", "t"} {
		db := sandboxtest.NewDatabase(t, table+asRole("GRANT INSERT (v) ON t TO @"))
		result := mustCopy(t, db, statement+" | PARSER KafkaJSONParser()", messages(`{"v":1,"f":0}`, `{"v":0,"f":-1}`))
		db.Exec("RESET ROLE")
		db.Expect("SELECT v, note, kind FROM t", "1|NULL|plain")
		if result.Rejected != 1 {
			t.Errorf("got %+v", result)
		}
	}
	_, err := tryCopy(t, sandboxtest.NewDatabase(t, table+asRole("GRANT INSERT (v) ON t TO @")), "t | PARSER KafkaJSONParser()", messages(`{"v":1,"note":"x"}`))
	expectError(t, err, "permission denied for table t")
}
