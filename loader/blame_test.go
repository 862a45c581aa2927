package loader_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestSetUpErrorsThatShowOnlyWithRowsHalt(t *testing.T) {
	const plain, spent = "CREATE TABLE t (id int)", "CREATE SEQUENCE s START 2147483648; "
	for name, tt := range map[string]struct{ setup, columns, want string }{
		"a missing table":      {plain + trigger("after", "INSERT INTO audit VALUES (NEW.id); RETURN NULL"), "", `relation "audit" does not exist`},
		"a missing field":      {plain + trigger("before", "NEW.gone = 1; RETURN NEW"), "", `"gone"`},
		"a missing function":   {plain + trigger("before", "PERFORM gone(); RETURN NEW"), "", "gone() does not exist"},
		"a missing setting":    {"CREATE TABLE t (id int, who text DEFAULT current_setting('app.who'))", "", "app.who"},
		"a syntax error":       {plain + trigger("before", "EXECUTE 'SELEC'; RETURN NEW"), "", "42601"},
		"no RETURN":            {plain + trigger("before", "NULL"), "", "2F005"},
		"behind an expression": {"CREATE TABLE t (id int, n int); CREATE FUNCTION f(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN (TABLE gone); END'", "(id, n AS f(id))", `"gone"`},
		"a spent sequence":     {spent + "CREATE TABLE t (id int, n int DEFAULT nextval('s'))", "", "sequence s has passed the range of column n of table t"},
		"a trigger's sequence": {spent + plain + "; CREATE TABLE audit (n int DEFAULT nextval('s'))" + trigger("after", "INSERT INTO audit DEFAULT VALUES; RETURN NULL"),
			"", "sequence s has passed the range of column n of table audit"},
		"a default too long":        {spent + "CREATE TABLE t (id int, code varchar(8) DEFAULT 'A' || nextval('s'))", "(id)", "the default of column code"},
		"a sequence that is behind": {"CREATE TABLE t (id int, n serial UNIQUE); INSERT INTO t SELECT 0, generate_series(1, 99)", "", "no record fills (n)"},
		"a column that none fills":  {"CREATE TABLE t (id int, n int NOT NULL)", "(id)", "no record fills (n)"},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, tt.setup)
			statement := "t " + tt.columns + " | PARSER KafkaJSONParser()"
			_, atOnce := tryCopy(t, db, statement, messages(`{"id":1}`, `{"id":2}`, `{"id":3}`))
			for _, err := range []error{atOnce, loadOneByOne(t, db, statement, loadspec.Write{}, loader.Options{}, "", `{"id":1}`)} {
				if expectError(t, err, tt.want); fault.Of(pg.Classify(err)) != fault.Config {
					t.Errorf("%v is not a configuration error", err)
				}
			}
			db.Expect("SELECT count(*) FROM rejects", "0")
		})
	}
}

func TestAValueThatCausesASetUpErrorsCodeIsRejected(t *testing.T) {
	runCases(t, []loadCase{{
		name:     "input functions",
		setup:    "CREATE TABLE t (q tsquery, r regclass)",
		messages: []string{`{"q":"a & &"}`, `{"r":"gone"}`, `{"q":"a","r":"t"}`},
		rows:     []string{"'a'|t"},
		rejects:  []string{"0 42601 tsquery", "1 42P01 gone"},
	}, {
		name:     "casts in a trigger",
		setup:    "CREATE TABLE t (q text, language text, n numeric)" + trigger("before", "PERFORM NEW.q::tsquery, NEW.language::regconfig, NEW.n::int; RETURN NEW"),
		messages: []string{`{"q":"a & &"}`, `{"language":"klingon"}`, `{"n":"NaN"}`, `{"n":1e10}`, `{"n":1}`},
		rows:     []string{"NULL|NULL|1"},
		rejects:  []string{"0 42601 tsquery", "1 42704 klingon", "2 0A000 NaN", "3 22003 out of range"},
	}, {
		name:     "a trigger that raises one",
		setup:    "CREATE TABLE t (id int)" + trigger("before", "IF NEW.id = 1 THEN RAISE undefined_object; END IF; RETURN NEW"),
		messages: []string{`{"id":1}`, `{"id":2}`},
		rows:     []string{"2"},
		rejects:  []string{"0 42704 undefined_object"},
	}, {
		name:     "a key that the record gives",
		setup:    "CREATE TABLE t (id serial PRIMARY KEY, n int NOT NULL)",
		messages: []string{`{"n":1}`, `{"id":50,"n":2}`, `{"id":50,"n":3}`, `{"n":null}`},
		query:    "SELECT n FROM t",
		rows:     []string{"1", "2"},
		rejects:  []string{"2 23505 (50)", "3 23502 null value"},
	}})
}

func TestErrorsQuoteNoValueUnlessAsked(t *testing.T) {
	const plain = "CREATE TABLE t (v text)"
	for name, tt := range map[string]struct {
		setup, clauses string
		want           []string
	}{
		"a flood":           {"CREATE TABLE t (v int)", "", []string{"1000 records in a row", "offset 0", "column 1 (v)"}},
		"ABORT ON ERROR":    {"CREATE TABLE t (v text CONSTRAINT short CHECK (length(v) < 3))", "ABORT ON ERROR", []string{"offset 0", "23514", "short"}},
		"REJECTMAX":         {"CREATE TABLE t (v inet)", "REJECTMAX 1", []string{"offset 0", "column 1 (v)", "22P02"}},
		"a transient RAISE": {plain + trigger("before", "RAISE deadlock_detected USING MESSAGE = NEW.v, DETAIL = NEW.v; RETURN NEW"), "", []string{"40P01", "offset 0"}},
		"a name from a row": {plain + trigger("before", "EXECUTE 'TABLE audit_' || NEW.v; RETURN NEW"), "", []string{"42P01", "does not exist", "offset 0"}},
		"SQL from a row":    {plain + trigger("before", "EXECUTE NEW.v; RETURN NEW"), "", []string{"42601", "offset 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, tt.setup)
			for _, show := range []bool{false, true} {
				stream, err := start(t, db.Conn, "t | "+tt.clauses, messages(slices.Repeat([]string{"hunter2"}, 1000)...), loader.Options{BatchDuration: longBatch, ShowValues: show})
				if err == nil {
					_, err = writeBatches(t, db.Conn, stream, loader.Limits{})
				}
				fromServer, _ := errors.AsType[*pgconn.PgError](err)
				if all := fmt.Sprintf("%v %#v", err, fromServer); strings.Contains(all, "hunter2") != show {
					t.Errorf("with ShowValues %t, got %s", show, all)
				}
				for _, want := range tt.want {
					if !show {
						expectError(t, err, want)
					}
				}
			}
		})
	}
}
