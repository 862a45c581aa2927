package sql

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

const awkwardResults = `
CREATE TEMP TABLE t (id int, note text, price numeric, paid bool, m money);
INSERT INTO t VALUES (1, 'plain', 1.50, true, 1), (22, E'two\nlonger lines\n', NULL, NULL, NULL), (NULL, '', -3, false, 2);
INSERT INTO t (id, note) VALUES (4, E'日本語 e\u0301\ttab\r\x01\u0085'), (5, 'a,b;"c"|d'), (6, '\.') RETURNING id;
SELECT * FROM t;
SELECT id, note FROM t;
SELECT note, id FROM t;
SELECT * FROM t WHERE false;
SELECT 1 AS "a name
on two lines", E'x\ny\nz' AS "b,
c", NULL AS n;
SELECT 1 AS a;
SELECT 1 AS a_long_name, 2 AS b UNION ALL SELECT 3, 4;
SELECT 1 AS exactly_ten;
SELECT;
SELECT FROM t;
UPDATE t SET id = 0 WHERE false RETURNING id;
SHOW client_encoding;
EXPLAIN (COSTS OFF) SELECT 1;
COPY t (id) TO STDOUT;
COPY t (id) FROM STDIN;
7
\.
DELETE FROM t
`

func TestPrintsAsPsqlDoes(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	initdb, err := filepath.EvalSymlinks(filepath.Join(f.Bin, "initdb")) // psql may not be linked beside it
	if err != nil {
		t.Fatal(err)
	}
	program := filepath.Join(filepath.Dir(initdb), "psql")
	styles := map[string]Options{
		"-X":                      {},
		"-q":                      {Quiet: true},
		"-A":                      {Style: output.Style{Format: output.Unaligned}},
		"-A -F ;;":                {Style: output.Style{Format: output.Unaligned, FieldSeparator: ";;"}},
		"--csv":                   {Style: output.Style{Format: output.CSV}},
		"--csv -P csv_fieldsep=;": {Style: output.Style{Format: output.CSV, FieldSeparator: ";"}},
	}
	for style, options := range styles {
		for _, more := range []string{"", " -t", " -x", " -t -x"} {
			psql := exec.CommandContext(t.Context(), program, append(strings.Fields(style+more), "-X", "-f", "-", f.URL)...)
			psql.Stdin, psql.Env = strings.NewReader(awkwardResults), append(os.Environ(), "PGCLIENTENCODING=UTF8")
			want, err := psql.CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, want)
			}
			f.options = options
			f.options.TuplesOnly, f.options.Expanded = strings.Contains(more, "t"), strings.Contains(more, "x")
			if err := f.run(awkwardResults); err != nil {
				t.Fatal(err)
			}
			if got := f.stdout.String(); got != string(want) {
				same := 0
				for same < min(len(got), len(want)) && got[same] == want[same] {
					same++
				}
				from := max(0, same-60)
				t.Errorf("%s%s:\n got %.160q\nwant %.160q", style, more, got[from:], want[from:])
			}
		}
	}
}

func TestJSON(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.options = Options{Style: output.Style{Format: output.JSON}}
	f.prints(`SET timezone = 'UTC';
		SELECT 123456789012345678901.50 AS n, 'NaN'::float AS n, true AS b, NULL AS z, E'<"\n' AS s, '7' AS t, E'{"a":\n [1]}'::json AS j;
		SELECT 1 WHERE false`,
		`{"n":123456789012345678901.50,"n_2":"NaN","b":true,"z":null,"s":"<\"\n","t":"7","j":{"a":[1]}}`)
}
