package sink_test

import (
	"testing"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

const selectCodes = "SELECT error_code, error_column, error_constraint FROM rejects ORDER BY kafka_offset"

func TestRejectsCarryTheirCodes(t *testing.T) {
	db := sandboxtest.NewDatabase(t, `CREATE TABLE parent (n int PRIMARY KEY); INSERT INTO parent VALUES (1), (-1);
		CREATE TABLE t (id int UNIQUE, n int NOT NULL CONSTRAINT positive CHECK (n > 0) REFERENCES parent, s varchar(2), ip inet) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100)`)
	newLoad(t, db, "id", "n", "s", "ip").mustWrite("1|1||", "x|1||", "9999999999|1||", "2|1|abc|", "2|1|\xff|", "2|1||nowhere",
		"2|||", "2|-1||", "2|7||", "1|1||", "100|1||")
	db.Expect(selectCodes, "invalid_value|id|NULL", "out_of_range|id|NULL", "value_too_long|s|NULL", "invalid_text|s|NULL", "invalid_value|ip|NULL",
		"missing_value|n|NULL", "check_violation|NULL|positive", "foreign_key_violation|NULL|t_n_fkey", "unique_violation|NULL|low_id_key", "no_partition|NULL|NULL")
}

func TestPoliciesAndTriggersHaveTheirOwnCodes(t *testing.T) {
	role := sandboxtest.Name("role")
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)"+
		beforeInsert("IF NEW.id = 1 THEN RAISE 'no'; ELSIF NEW.id = 2 THEN RAISE insufficient_privilege; END IF; RETURN NEW"),
		"CREATE ROLE "+role+`; GRANT CREATE ON SCHEMA public TO PUBLIC; GRANT INSERT ON t TO PUBLIC;
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id <> 3); SET ROLE `+role)
	newLoad(t, db, "id").mustWrite("1", "2", "3", "4")
	db.Expect("SELECT error_code FROM rejects ORDER BY kafka_offset", "raised_exception", "raised_exception", "row_security")
}

func TestARejectsTableMayLackTheErrorColumns(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int)")
	newLoad(t, db, "id")
	db.Exec("ALTER TABLE rejects DROP error_code, DROP error_column, DROP error_constraint")
	newLoad(t, db, "id").mustWrite("x")
	db.Expect("SELECT rejected_data FROM rejects", "x")
}

func TestAValueThatNoRecordGivesHalts(t *testing.T) {
	for name, setup := range map[string]string{
		"a trigger sets another column": "CREATE TABLE t (id int, qty int NOT NULL, changed timestamptz)" + beforeInsert("NEW.changed = now(); RETURN NEW"),
		"no partition for the default":  "CREATE TABLE t (id int, at timestamptz DEFAULT now()) PARTITION BY RANGE (at)",
	} {
		t.Run(name, func(t *testing.T) {
			err := newLoad(t, sandboxtest.NewDatabase(t, setup), "id").write("1", "2")
			if fault.CodeOf(err) != fault.FailingDefault {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAValueThatATriggerMayHaveSetIsRejected(t *testing.T) {
	for name, body := range map[string]string{
		"by name":     "NEW.QTY = nullif(NEW.id, 2); RETURN NEW",
		"as a whole":  "NEW = filled(NEW.id); RETURN NEW",
		"as a result": "RETURN filled(NEW.id)",
	} {
		t.Run(name, func(t *testing.T) {
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int, qty int NOT NULL); CREATE FUNCTION filled(int) RETURNS t LANGUAGE sql AS 'SELECT $1, nullif($1, 2)'"+beforeInsert(body))
			newLoad(t, db, "id").mustWrite("1", "2")
			db.Expect(selectCodes, "missing_value|qty|NULL")
		})
	}
}

func TestATableThatATriggerNamesAfterTheRecord(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (k text); CREATE TABLE t_a (k text)"+
		beforeInsert("EXECUTE format('INSERT INTO %I VALUES ($1)', 't_' || coalesce(nullif(NEW.k, 'b'), 'o' || 'ther')) USING NEW.k; RETURN NULL"))
	l := newLoad(t, db, "k")
	l.mustWrite("a", "zz")
	db.Expect("SELECT k, rejected_data FROM t_a, rejects", "a|zz")
	if err := l.write("b"); fault.CodeOf(err) != fault.MissingTable {
		t.Errorf("a name that is not from the record gave %v", err)
	}
}
