package mirror_test

import (
	"regexp"
	"strings"
	"testing"
)

func decimal(name, precision, scale string) string {
	return name + ` bytes "name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"` + scale + `","connect.decimal.precision":"` + precision + `"}`
}

const listColumns = `SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) FROM pg_attribute
	WHERE attrelid = 'parents'::regclass AND attnum > 0 AND NOT attisdropped`

func TestFollowsTheSource(t *testing.T) {
	r := newRig(t, `"history": true`, "CREATE TABLE parents (id int PRIMARY KEY, name varchar(9), old text NOT NULL, n int NOT NULL, price numeric(6,2))")
	const n, flag = `n int32 "optional":false`, `flag int32 "optional":false,"default":7`
	price := decimal("price", "6", "2")
	r.commit(parents.with("id int32", "name string", "old string", n, price).insert(1, "one", "o", 1, "fQ=="))
	r.commit(parents.with("id int32", "name string", "old string", n, price, flag).insert(2, "two", "o", 2, nil, 0))
	r.commit(parents.with("id int32", "title string", "old string", n, price, flag).update(2, "TWO", "o", 2, nil, 0))
	r.commit(parents.with("id int32", "title string", n, price, flag).insert(3, "three", 3, nil, 7))
	r.commit(parents.with("id int32", "title string", "n int64", decimal("price", "10", "4"), flag).insert(4, "four", nil, "MDk=", 7))
	r.load()
	r.Expect(listColumns, "id integer, title character varying(9), old text, n bigint, price numeric(10,4), flag integer")
	r.Expect("SELECT * FROM parents ORDER BY 1", "1|one|o|1|1.2500|7", "2|TWO|o|2|NULL|0", "3|three|NULL|3|NULL|7", "4|four|NULL|NULL|1.2345|7")
	r.Expect("SELECT id, title, n, price, flag FROM parents EXCEPT SELECT id, title, n, price, flag FROM parents_history WHERE upper_inf(valid_at)", "")
	r.Expect("SELECT title FROM parents_history WHERE NOT upper_inf(valid_at)", "two")
	r.Expect("SELECT count(*) FROM stream_events WHERE error_code = 'table_changed'", "6")
}

// Each of these halts after the first change, and goes on once the statement in the error has been run.
func TestChangesThatNeedAPerson(t *testing.T) {
	t.Parallel()
	for name, tt := range map[string]struct {
		steps  [][]string
		values row
		cause  string
		want   []string
	}{
		"a new last column in place of the old": {
			[][]string{{"id int32", "title string"}}, row{2, "b"}, "lost column name and gained title", []string{"1|5", "2|b"},
		},
		"another kind of type": {
			[][]string{{"id int32", "name int32"}}, row{2, 6}, "changed column name from text to integer", []string{"1|5", "2|6"},
		},
		"a default that is computed": {
			[][]string{{"id int32", "name string", `day int32 "name":"io.debezium.time.Date","default":0`}}, row{2, "b", 1},
			"does not say which values it gave its rows", []string{"1|5|NULL", "2|b|1970-01-02"},
		},
		"a column that comes back": {
			[][]string{{"id int32"}, {"id int32", "name string"}}, row{2, "b"}, "dropped column name and added it again", []string{"1|NULL", "2|b"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.commit(parents.insert(1, "5"))
			for _, columns := range tt.steps {
				r.commit(parents.with(columns...).update(tt.values...))
			}
			text := r.expectHalt(tt.cause)
			r.Exec(strings.TrimSuffix(regexp.MustCompile(`ALTER TABLE [^;,]*`).FindString(text), "\n"))
			r.load()
			r.Expect("SELECT * FROM parents ORDER BY 1", tt.want...)
		})
	}
}

func TestColumnReplacedByAnotherOfItsName(t *testing.T) {
	r := newRig(t, "")
	r.commit(parents.with("id int32", "v string", "other string", "v_new string").insert(1, "old", "o", "new"))
	r.commit(parents.with("id int32", "other string", "v string").insert(2, "o", "new"))
	r.expectHalt("has replaced column v")
	r.Exec("ALTER TABLE parents DROP v; ALTER TABLE parents RENAME v_new TO v")
	r.load()
	r.Expect("SELECT v FROM parents", "new", "new")
}

func TestWideningThatAViewBlocks(t *testing.T) {
	r := newRig(t, "", "CREATE TABLE children (id int PRIMARY KEY, parent int); CREATE VIEW v AS TABLE children")
	r.commit(children.insert(1, 1))
	r.commit(children.with("id int32", "parent int64").insert(2, 1<<40))
	r.expectHalt("used by a view", `have this run: ALTER TABLE "public"."children" ALTER "parent" TYPE bigint`)
}

func TestNewKey(t *testing.T) {
	r := newRig(t, "")
	r.commit(children.insert(1, 1))
	rekeyed := children
	rekeyed.key = []string{"id", "parent"}
	r.commit(rekeyed.insert(1, 2))
	r.expectHalt("no unique index on just (id, parent)")
	r.Exec("ALTER TABLE children DROP CONSTRAINT children_pkey, ADD PRIMARY KEY (id, parent)")
	r.load()
	r.Expect("SELECT * FROM children ORDER BY 2", "1|1", "1|2")
}
