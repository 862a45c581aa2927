package loader_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const (
	partitioned = "CREATE TABLE t (id int) PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1); "
	foreignData = "CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere; "
)

// loadOneByOne loads as the scheduler does, a record to a batch. It runs meanwhile once the plan is made.
func loadOneByOne(t *testing.T, db *sandboxtest.Database, statement string, write loadspec.Write, options loader.Options, meanwhile string, values ...string) error {
	t.Helper()
	options.BatchDuration = longBatch
	stream, err := startWriting(t, db.Conn, statement, write, messages(values...), options)
	if err != nil {
		return err
	}
	db.Exec(meanwhile)
	_, err = writeBatches(t, db.Conn, stream, loader.Limits{Records: 1})
	return err
}

func delimitedIntoT(t *testing.T) *loadspec.Spec {
	spec, err := loadspec.ParseCopy("COPY t SOURCE KafkaSource()")
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestTablesThatDoNotCommitWithTheOffsetsAreRefusedAtSetUp(t *testing.T) {
	for name, tt := range map[string]struct{ setup, want string }{
		"unlogged":  {"CREATE UNLOGGED TABLE t (id int)", "table t is UNLOGGED"},
		"temporary": {"CREATE TEMPORARY TABLE t (id int)", "table t is temporary"},
		"a partition's partition": {partitioned + "CREATE TABLE rest PARTITION OF t DEFAULT PARTITION BY LIST (id); CREATE UNLOGGED TABLE u PARTITION OF rest DEFAULT",
			"table u is UNLOGGED"},
		"an inheritance child": {"CREATE TABLE t (id int); CREATE UNLOGGED TABLE u () INHERITS (t)", "table u is UNLOGGED"},
		"foreign":              {foreignData + "CREATE FOREIGN TABLE t (id int) SERVER far", "t is a foreign table"},
		"a foreign partition":  {foreignData + partitioned + "CREATE FOREIGN TABLE f PARTITION OF t DEFAULT SERVER far", "f is a foreign table"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := start(t, sandboxtest.NewDatabase(t, tt.setup).Conn, "t | ", messages("1"), loader.Options{})
			expectError(t, err, tt.want)
		})
	}

	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int); CREATE UNLOGGED TABLE u (id int)")
	spec := delimitedIntoT(t)
	spec.Write.Transform = "INSERT INTO u SELECT id FROM batch"
	expectError(t, pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		plan, err := loader.Prepare(t.Context(), tx, spec, loader.Options{})
		if err != nil {
			t.Fatal(err)
		}
		return plan.Rehearse(t.Context(), tx)
	}), "table u is UNLOGGED")

	mustCopy(t, db, "t | ", messages("1"))
	db.Exec("ALTER TABLE rejects SET UNLOGGED")
	_, err := start(t, db.Conn, "t | ", messages("1"), loader.Options{})
	expectError(t, err, "table rejects is UNLOGGED")

	spec = delimitedIntoT(t)
	spec.Rejects = loadspec.Table{Schema: "pg_temp", Name: "brief"}
	expectError(t, pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
		_, err := loader.Prepare(t.Context(), tx, spec, loader.Options{})
		return err
	}), "table brief is temporary")
}

func TestALoadHaltsWhenItWritesAnUnloggedTable(t *testing.T) {
	for name, tt := range map[string]struct{ setup, meanwhile, transform, message, table string }{
		"the target":        {"CREATE TABLE t (id int)", "ALTER TABLE t SET UNLOGGED", "", "2", "t"},
		"a new partition":   {partitioned, "CREATE UNLOGGED TABLE u PARTITION OF t DEFAULT", "", "2", "u"},
		"the rejects table": {partitioned, "ALTER TABLE rejects SET UNLOGGED", "", "two", "rejects"},
		"a transform's":     {partitioned + "CREATE TABLE u (id int)", "ALTER TABLE u SET UNLOGGED", "INSERT INTO u SELECT id FROM batch", "2", "u"},
		"a trigger's":       {"CREATE TABLE t (id int); CREATE UNLOGGED TABLE u (id int)" + trigger("before", "INSERT INTO u VALUES (1); RETURN NULL"), "", "", "2", "u"},
	} {
		t.Run(name, func(t *testing.T) {
			for allowed, rows := range map[bool]string{false: "0", true: "1"} {
				db := sandboxtest.NewDatabase(t, tt.setup)
				err := loadOneByOne(t, db, "t | ", loadspec.Write{Transform: tt.transform}, loader.Options{AllowUnlogged: allowed}, tt.meanwhile, tt.message)
				if !allowed {
					expectError(t, err, "table "+tt.table+" is UNLOGGED")
				} else if err != nil {
					t.Error(err)
				}
				db.Expect("SELECT count(*) FROM "+tt.table, rows)
			}
		})
	}
}

func TestALoadHaltsWhenAPartitionWithOldRowsBecomesUnlogged(t *testing.T) {
	db := sandboxtest.NewDatabase(t, partitioned+"CREATE TABLE rest PARTITION OF t DEFAULT")
	expectError(t, loadOneByOne(t, db, "t | ", loadspec.Write{}, loader.Options{}, "ALTER TABLE one SET UNLOGGED", "2"), "table one is UNLOGGED")
}

func TestATriggerMayNotWriteAForeignTable(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE EXTENSION postgres_fdw; CREATE TABLE remote (id int); CREATE TABLE t (id int)"+
		trigger("before", "INSERT INTO f VALUES (NEW.id); RETURN NEW"))
	own := db.Conn.Config()
	db.Exec(fmt.Sprintf(`CREATE SERVER itself FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%d', dbname '%s');
		CREATE USER MAPPING FOR CURRENT_USER SERVER itself OPTIONS (user '%s', password %s);
		CREATE FOREIGN TABLE f (id int) SERVER itself OPTIONS (table_name 'remote')`, own.Host, own.Port, own.Database, own.User, pg.Literal(own.Password)))
	expectError(t, loadOneByOne(t, db, "t | ", loadspec.Write{}, loader.Options{AllowUnlogged: true}, "", "1"), "f is a foreign table")
	db.Expect("TABLE remote")
}

func TestTablesThatTheLoadDoesNotWriteAreNoObstacle(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int); CREATE UNLOGGED TABLE read (id int); CREATE UNLOGGED TABLE earlier (id int)"+
		trigger("before", "PERFORM FROM read; RETURN NEW"), foreignData+"CREATE FOREIGN TABLE archive () INHERITS (t) SERVER far")
	inTransaction(t, db, "INSERT INTO earlier VALUES (1)", "", "1")
	db.Expect("TABLE ONLY t", "1")
}

// inTransaction loads as a one-off COPY does, into t, between two statements of its caller's transaction.
func inTransaction(t *testing.T, db *sandboxtest.Database, before, after string, values ...string) {
	t.Helper()
	stream, err := start(t, db.Conn, "t | ", messages(values...), loader.Options{BatchDuration: longBatch})
	if err == nil {
		err = pg.Transact(t.Context(), db.Conn, pgx.ReadCommitted, func(tx pgx.Tx) error {
			db.Exec(before)
			if _, err := stream.Drain(t.Context(), tx, nil); err != nil {
				return err
			}
			_, err := tx.Exec(t.Context(), after)
			return err
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}
