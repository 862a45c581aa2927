package sql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestRejectsWithNoTableAreKept(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.topic.Send(2, slices.Repeat([]string{"bad"}, 2000)...)
	f.fails(copyAll+"ABORT ON ERROR", "TOPIC|2, offset 0")
	f.fails(copyAll+"REJECTMAX 5", "rolled back")
	f.Expect("SELECT count(*), to_regclass('t_rejects') FROM t", "0|NULL")
	f.groupIs()

	f.prints(copyAll+"; SELECT get_num_accepted_rows(), GET_NUM_REJECTED_ROWS() + 1, 'get_num_accepted_rows()'", "4", "4|2001|get_num_accepted_rows()")
	if got := f.stderr.String(); got != "NOTICE:  records rejected, and kept in public.t_rejects: 2000\n" {
		t.Fatalf("got %s", got)
	}
	f.prints(copyAll, "4")
	f.Expect("SELECT rejected_data, count(*) FROM t_rejects GROUP BY 1", "bad|4000")

	long := strings.Repeat("é", 31)
	f.prints("CREATE TABLE "+long+" (a int); CREATE TABLE "+long[:54]+"_rejects (own int);"+strings.Replace(copyAll, " t ", " "+long+" ", 1), "4")
	f.Expect("SELECT count(*) FROM "+long[:52]+"_rejects_2", "2000")
	f.prints("CREATE TEMP TABLE stage (a int);"+strings.Replace(copyAll, " t ", " stage ", 1), "4")
	f.Expect("SELECT count(*) FROM public.stage_rejects", "2000")
}

func TestRejectsThatCannotBeKeptFailTheLoad(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	role := sandboxtest.Name("loader")
	f.Exec(fmt.Sprintf("CREATE ROLE %[1]s; GRANT INSERT ON t TO %[1]s; REVOKE CREATE ON SCHEMA public FROM PUBLIC", role))
	load := "SET ROLE " + role + ";" + copyAll
	f.prints(load, "4")
	f.topic.Send(2, "bad")
	f.fails(load, "REJECTED DATA AS TABLE")
	f.Expect("SELECT count(*) FROM t", "4")

	f.Exec("CREATE SCHEMA AUTHORIZATION " + role)
	f.prints(load, "4")
	f.Expect("SELECT rejected_data FROM "+role+".t_rejects", "bad")

	// Another role's table is not trusted with whole messages.
	f.prints("ALTER TABLE "+role+".t_rejects SET SCHEMA public;"+copyAll, "4")
	f.Expect("SELECT count(*) FROM t_rejects UNION ALL SELECT count(*) FROM t_rejects_2", "1", "1")
}

func TestFieldsLeftOutAndAlteredValuesAreReported(t *testing.T) {
	t.Parallel()
	f, topic := newFixture(t, "CREATE TYPE place AS (city text); CREATE TABLE t (a numeric(6, 2), home place)"), sandboxtest.NewTopic(t, 1)
	f.names = strings.NewReplacer("TOPIC", topic.Name)
	topic.Send(0, `{"a": 1, "b": 2}`, `{"a": 0.004, "b": 3, "c\u001b[2J": 4, "home": {"city": "Oslo", "zip": 1}}`)
	f.prints(copyAll+"PARSER KafkaJSONParser()", "2")
	want := `NOTICE:  field "b" has no column in t, and was left out
NOTICE:  field "c\x1b[2J" has no column in t, and was left out
NOTICE:  field "home.zip" has no column in t, and was left out
NOTICE:  values rounded, cut, stripped or made NULL: 1
`
	if got := f.stderr.String(); got != want {
		t.Errorf("got %s", got)
	}
}
