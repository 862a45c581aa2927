package gateway

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestPsql(t *testing.T) {
	f := newKafkaFixture(t)
	psql := exec.CommandContext(t.Context(), filepath.Join(f.Bin, "psql"), "--no-psqlrc", "--no-align",
		"--dbname="+f.url("sslmode=verify-full", "sslrootcert="+file("ca.crt")))
	psql.Stdin = strings.NewReader(f.sql(`@COPY) NO COMMIT;
ROLLBACK;
\pset tuples_only on
COPY t FROM STDIN;
7
\.
SELECT GET_NUM_ACCEPTED_ROWS();
SELECT 'KafkaOffsets()', KafkaOffsets() OVER ();
@COPY);
\echo :ROW_COUNT
SELECT GET_NUM_REJECTED_ROWS();
\copy (TABLE t ORDER BY n) TO STDOUT
`))
	var notices strings.Builder
	psql.Stderr = &notices
	got, err := psql.Output()
	if want := "Rows Loaded\n3\n(1 row)\nROLLBACK\nCOPY 1\n1\n3\n3\n1\n1\n2\n3\n7\n"; err != nil || string(got) != want {
		t.Errorf("got %q, %v\nwant %q", got, err, want)
	}
	for _, want := range []string{"NOTICE:  records rejected, and kept in public.t_rejects: 1", "LINE 1: SELECT 'KafkaOffsets()', KafkaOffsets() OVER ();\n" + strings.Repeat(" ", 33) + "^"} {
		if !strings.Contains(notices.String(), want) {
			t.Errorf("no %q in:\n%s", want, &notices)
		}
	}
}
