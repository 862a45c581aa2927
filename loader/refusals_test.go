package loader_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// trigger returns the SQL for a row trigger on t.
func trigger(when, body string) string {
	return fmt.Sprintf(`; CREATE FUNCTION on_%[1]s() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; END $$;
		CREATE TRIGGER on_%[1]s %[1]s INSERT ON t FOR EACH ROW EXECUTE FUNCTION on_%[1]s()`, when, body)
}

// asRole ends a setup script by becoming an ordinary role with these grants.
func asRole(grants string) string {
	role := sandboxtest.Name("role")
	return strings.ReplaceAll("; CREATE ROLE @; GRANT CREATE ON SCHEMA public TO @; "+grants+"; SET ROLE @", "@", role)
}

func TestRefusedRowsAreRejectedAndTheirNeighboursLoad(t *testing.T) {
	const parents = "CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); "
	children := []string{`{"id":1,"p":1}`, `{"id":2,"p":8}`, `{"id":3,"p":1}`}
	runCases(t, []loadCase{{
		name:  "foreign key",
		setup: parents + "CREATE TABLE t (id int, p int REFERENCES p)", messages: children,
		rows: []string{"1|1", "3|1"}, rejects: []string{"1 23503 Key (p)=(8) is not present"},
	}, {
		name:  "deferred foreign key",
		setup: parents + "CREATE TABLE t (id int, p int REFERENCES p DEFERRABLE INITIALLY DEFERRED)", messages: children,
		rows: []string{"1|1", "3|1"}, rejects: []string{"1 23503 t_p_fkey"},
	}, {
		name:  "foreign key to a table that the role cannot read",
		setup: parents + "CREATE TABLE t (id int, p int REFERENCES p)" + asRole("GRANT SELECT, INSERT ON t TO @"), messages: children,
		rows: []string{"1|1", "3|1"}, rejects: []string{"1 23503 t_p_fkey"},
	}, {
		name:     "not null, check and unique",
		setup:    "CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n > 0)); INSERT INTO t VALUES (9, 9)",
		messages: []string{`{"id":1,"n":0}`, `{"id":1,"n":1}`, `{"id":1,"n":2}`, `{"n":3}`, `{"id":9}`, `{"id":2}`},
		rows:     []string{"9|9", "1|1", "2|NULL"},
		rejects:  []string{"0 23514 t_n_check", "2 23505 Key (id)=(1)", "3 23502 null value", "4 23505 Key (id)=(9)"},
	}, {
		name:     "a candidate for rejection that turns out good keeps its place",
		setup:    "CREATE TABLE t (a int UNIQUE, b int UNIQUE)",
		copy:     "t | ",
		messages: []string{"1|1", "1|2", "2|2", "3|3"},
		rows:     []string{"1|1", "2|2", "3|3"},
		rejects:  []string{"1 23505 Key (a)=(1)"},
	}, {
		name:     "a check that raises",
		setup:    "CREATE TABLE t (n int CHECK (10 / n > 1))",
		copy:     "t | ",
		messages: []string{"1", "0", "20", "2"},
		rows:     []string{"1", "2"},
		rejects:  []string{"1 22012 division by zero", "2 23514 t_n_check"},
	}, {
		name:     "a domain's check",
		setup:    "CREATE DOMAIN positive AS int CHECK (VALUE > 0); CREATE TABLE t (n positive)",
		copy:     "t | ",
		messages: []string{"1", "0", "2"},
		rows:     []string{"1", "2"},
		rejects:  []string{"1 23514 positive_check"},
	}, {
		name:     "no partition",
		setup:    "CREATE TABLE t (d date) PARTITION BY RANGE (d); CREATE TABLE jan PARTITION OF t FOR VALUES FROM ('2024-01-01') TO ('2024-02-01')",
		messages: []string{`{"d":"2024-01-05"}`, `{"d":"2024-02-05"}`},
		rows:     []string{"2024-01-05"},
		rejects:  []string{"1 23514 no partition"},
	}, {
		name: "a trigger that raises, and one that fixes the row",
		setup: "CREATE TABLE t (id int, n int NOT NULL)" + trigger("before", "NEW.n = coalesce(NEW.n, 0); RETURN NEW") +
			trigger("after", "IF NEW.id = 2 THEN RAISE insufficient_privilege USING MESSAGE = 'not two'; END IF; RETURN NULL"),
		messages: []string{`{"id":1}`, `{"id":2}`, `{"id":3}`},
		rows:     []string{"1|0", "3|0"},
		rejects:  []string{"1 42501 not two"},
	}, {
		name: "row-level security",
		setup: "CREATE TABLE t (id int NOT NULL); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY odd ON t USING (id % 2 = 1)" +
			asRole("GRANT SELECT, INSERT ON t TO @"),
		messages: []string{`{"id":1}`, `{"id":2}`, `{"id":3}`},
		rows:     []string{"1", "3"},
		rejects:  []string{"1 42501 row-level security"},
	}, {
		name: "a view with a trigger",
		setup: `CREATE TABLE base (id int CHECK (id > 0), s text DEFAULT 'kept'); CREATE VIEW t AS TABLE base;
			CREATE FUNCTION put() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO base VALUES (NEW.id); RETURN NEW; END';
			CREATE TRIGGER put INSTEAD OF INSERT ON t FOR EACH ROW EXECUTE FUNCTION put()`,
		copy:     "t (id) | PARSER KafkaJSONParser()",
		messages: []string{`{"id":1}`, `{"id":0}`},
		query:    "SELECT id, s FROM base",
		rows:     []string{"1|kept"},
		rejects:  []string{"1 23514 base_id_check"},
	}})
}

func TestRowsThatATriggerDivertsAreCounted(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int); CREATE TABLE elsewhere (id int)"+
		trigger("before", "INSERT INTO elsewhere VALUES (NEW.id); RETURN NULL"))
	result := mustCopy(t, db, "t | ", messages("1", "2"))
	if result.Loaded != 2 || result.Diverted != 2 || result.Partitions[0].Next != 2 {
		t.Errorf("got %+v", result)
	}
	db.Expect("SELECT * FROM elsewhere", "1", "2")
}

func TestFaultsThatAreNotTheRowsRejectNothing(t *testing.T) {
	for _, tt := range []struct {
		name, setup, copy, want string
		class                   fault.Class
	}{
		{"no table", "SELECT", "t | ", `table t: ERROR: relation "t" does not exist`, fault.Config},
		{"a plain view", "CREATE TABLE base (id int); CREATE VIEW t AS TABLE base", "t | ", "t is a view", fault.Config},
		{"no column", "CREATE TABLE t (name text)", "t (nane) | ", "did you mean name?", fault.Config},
		{"bad expression", "CREATE TABLE t (id int, n int)", "t (id, n AS nonsense(id)) | ", "nonsense(integer) does not exist", fault.Config},
		{"a set of values", "CREATE TABLE t (id int, n int)", "t (id, n AS generate_series(2, id)) | ", "column n: an expression must give one value", fault.Config},
		{"a window", "CREATE TABLE t (id int, n int)", "t (id, n AS rank() OVER ()) | ", "column n: an expression must give one value", fault.Config},
		{"no right to insert", "CREATE TABLE t (id int)" + asRole("GRANT UPDATE ON t TO @"), "t | ", "permission denied for table t", fault.Config},
		{"no right to a sequence", "CREATE TABLE t (id int, n serial)" + asRole("GRANT INSERT ON t TO @"), "t (id) | ", "permission denied for sequence", fault.Config},
		{"another table named rejects", "CREATE TABLE t (id int); CREATE TABLE rejects (id int)", "t | ", "table rejects exists, but is not a rejects table", fault.Config},
		{"full disk", "CREATE TABLE t (id int)" + trigger("before", "RAISE disk_full"), "t | ", "53100", fault.Transient},
		{"ABORT ON ERROR", "CREATE TABLE t (id int CHECK (id = 1))", "t | ABORT ON ERROR", "ABORT ON ERROR: topic|0, offset 1", fault.Config},
		{"REJECTMAX", "CREATE TABLE t (id date)", "t | REJECTMAX 2", "REJECTMAX 2", fault.Config},
	} {
		t.Run(tt.name, func(t *testing.T) {
			_, err := tryCopy(t, sandboxtest.NewDatabase(t, tt.setup), tt.copy, messages("1", "2"))
			expectError(t, err, tt.want)
			if got := fault.Of(pg.Classify(err)); got != tt.class {
				t.Errorf("its class is %d, want %d", got, tt.class)
			}
		})
	}
}

// The model is the server itself, given the rows one at a time.
func TestRefusalsMatchLoadingOneRowAtATime(t *testing.T) {
	const table = `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p SELECT generate_series(0, 90);
		CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE model_rejects (id int);
		CREATE TABLE t (id int, k int UNIQUE, n int NOT NULL CHECK (n > 1), p int REFERENCES p, m %s)`
	for name, setup := range map[string]string{
		"screened and direct": fmt.Sprintf(table, "text"),
		"screened and staged": fmt.Sprintf(table, "mood"),
		"searched and direct": fmt.Sprintf(table, "text") + trigger("before", "ASSERT NEW.n <> 7; RETURN NEW"),
		"partly screened":     fmt.Sprintf(table, "mood") + trigger("after", "ASSERT NEW.n <> 7; RETURN NEW"),
	} {
		t.Run(name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, uint64(len(name))))
			var values []string
			var records []string
			for id := 0; len(values) < 400; id++ {
				mood := []string{"ok", "sad"}[random.IntN(20)/19]
				records = append(records, fmt.Sprintf("%d|%d|%d|%d|%s", id, random.IntN(3000), random.IntN(30), random.IntN(100), mood))
				if random.IntN(2) == 0 {
					values, records = append(values, strings.Join(records, "\n")), nil
				}
			}
			model := sandboxtest.NewDatabase(t, setup, fmt.Sprintf(`DO $$ DECLARE f text[]; BEGIN
				FOR f IN SELECT string_to_array(line, '|') FROM string_to_table(%s, E'\n') AS line LOOP
					BEGIN INSERT INTO t SELECT * FROM json_populate_record(NULL::t, json_object('{id,k,n,p,m}', f));
					EXCEPTION WHEN OTHERS OR assert_failure THEN INSERT INTO model_rejects VALUES (f[1]::int); END;
				END LOOP; END $$`, pg.Literal(strings.Join(values, "\n"))))

			db := sandboxtest.NewDatabase(t, setup)
			stream, err := start(t, db.Conn, "t | ", messages(values...), loader.Options{BatchDuration: longBatch})
			if err == nil {
				_, err = writeBatches(t, db.Conn, stream, loader.Limits{Records: 300})
			}
			if err != nil {
				t.Fatal(err)
			}
			db.Expect("SELECT * FROM t ORDER BY id", model.Query("SELECT * FROM t ORDER BY id"))
			db.Expect("SELECT split_part(rejected_data, '|', 1)::int FROM rejects ORDER BY 1", model.Query("SELECT * FROM model_rejects"))
			db.Expect("SELECT count(*) > 100 FROM rejects", "t")
		})
	}
}
