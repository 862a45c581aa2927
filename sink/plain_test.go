package sink_test

import (
	"errors"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestOnlyAPlainTableGoesWithoutTheGuards(t *testing.T) {
	role := sandboxtest.Name("role")
	db := sandboxtest.NewDatabase(t, "CREATE ROLE "+role+`; GRANT CREATE ON SCHEMA public TO PUBLIC; REVOKE SELECT ON pg_locks FROM PUBLIC; SET ROLE `+role+`;
		CREATE TABLE t (id int PRIMARY KEY CHECK (id > 0), n serial, at timestamptz DEFAULT now(), kind varchar(9) DEFAULT 'a'); CREATE INDEX ON t (lower(kind))`)
	l := newLoad(t, db, "id")
	l.mustWrite("1")
	// The guards read pg_locks, which this role cannot.
	db.Exec("CREATE TABLE child () INHERITS (t)")
	if err := l.write("2"); fault.CodeOf(err) != fault.PermissionDenied {
		t.Errorf("got %v", err)
	}
}

func TestEveryWayToRunTheUsersCodeIsGuarded(t *testing.T) {
	const untidy = `CREATE FUNCTION untidy(int = 0) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RETURN length(set_config('work_mem', '7MB', false)); END $$;
		CREATE DOMAIN checked AS int CHECK (untidy(VALUE) > 0);
		CREATE TABLE t (id int, note text)`
	for name, change := range map[string]string{
		"a trigger":           beforeInsert("PERFORM untidy(); RETURN NEW"),
		"a default":           "ALTER TABLE t ALTER note SET DEFAULT untidy()",
		"a built-in function": "ALTER TABLE t ALTER note SET DEFAULT set_config('work_mem', '7MB', false)",
		"a check":             "ALTER TABLE t ADD CHECK (untidy(id) > 0)",
		"an index":            "CREATE INDEX ON t (untidy(id))",
		"a partial index":     "CREATE INDEX ON t (id) WHERE untidy(id) > 0",
		"a generated column":  "ALTER TABLE t ADD n int GENERATED ALWAYS AS (untidy(id)) STORED",
		"a domain":            "ALTER TABLE t ALTER id TYPE checked",
		"a rule":              "CREATE TABLE log (n int); CREATE RULE r AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (untidy(NEW.id))",
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, untidy)
			stale := newLoad(t, db, "id")
			db.Exec(change + "; SET work_mem = '5MB'")
			if err := stale.write("1"); err != nil && !errors.Is(err, sink.ErrShapeChanged) {
				t.Fatal(err)
			}
			db.Expect("SHOW work_mem", "5MB")
			fresh := newLoad(t, db, "id")
			db.Exec("SET work_mem = '5MB'")
			fresh.mustWrite("2")
			db.Expect("SHOW work_mem", "5MB")
		})
	}
}

func TestAPlainTableThatChangesMakesTheLayoutStale(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, n int DEFAULT 1)")
	for _, change := range []string{
		"ALTER TABLE t ALTER n SET DEFAULT 2", "ALTER TABLE t ALTER n TYPE real", "ALTER TABLE t RENAME n TO m", "COMMENT ON TABLE t IS '" + sink.TableMark + "'",
		"ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old)",
	} {
		l := newLoad(t, db, "id")
		db.Exec(change)
		if err := l.write("1"); !errors.Is(err, sink.ErrShapeChanged) {
			t.Errorf("after %s: got %v", change, err)
		}
	}
}

func TestTheRejectsOfAPlainTableAreGuarded(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	l := newLoad(t, db, "id")
	db.Exec("ALTER TABLE rejects SET UNLOGGED")
	if err := l.write("1", "x"); fault.CodeOf(err) != fault.UnsafeTable {
		t.Errorf("got %v", err)
	}
}
