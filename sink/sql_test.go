package sink_test

import (
	"bytes"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

var update = flag.Bool("update", false, "rewrite testdata/*.sql")

// Each file in testdata shows what one way of writing sends for a few rows.
func TestStatements(t *testing.T) {
	keyed := sink.Method{Keyed: true, Key: []string{"id"}}
	versioned := sink.Method{Keyed: true, Key: []string{"id"}, Version: "n"}
	for name, c := range map[string]struct {
		setup  string
		method sink.Method
		rows   []string
	}{
		"copy":      {rows: []string{"2|b|1"}},
		"insert":    {method: sink.Method{Where: "n > 0"}, rows: []string{"2|b|1", "3|c|0"}},
		"transform": {method: sink.Method{Transform: "INSERT INTO public.t SELECT id, upper(s), n FROM batch"}, rows: []string{"2|b|1"}},
		"upsert":    {method: keyed, rows: []string{"1|b|1", "1|c|2", "2|d|1", "-3"}},
		"check":     {setup: "ALTER TABLE t ADD CHECK (n > 0)", method: keyed, rows: []string{"1|b|1", "1|c|2"}},
		"unique":    {setup: "ALTER TABLE t ADD UNIQUE (s)", method: keyed, rows: []string{"1|b|1", "1|c|2"}},
		"version":   {method: versioned, rows: []string{"1|b|0", "1|c|2"}},
		"trigger":   {setup: beforeInsert("RETURN NEW"), method: keyed, rows: []string{"1|b|1", "-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int PRIMARY KEY, s text, n int); INSERT INTO t VALUES (1, 'a', 1);"+c.setup)
			var sent bytes.Buffer
			config := db.Conn.Config()
			config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
				return pgproto3.NewFrontend(r, io.MultiWriter(w, &sent))
			}
			conn, err := pgx.ConnectConfig(t.Context(), config)
			if err != nil {
				t.Fatal(err)
			}
			defer conn.Close(t.Context())
			l := newLoadBy(t, conn, c.method, []loadspec.Column{{Name: "id"}, {Name: "s"}, {Name: "n"}})
			sent.Reset()
			l.mustWrite(c.rows...)

			got, path := statementsOnRows(&sent), filepath.Join("testdata", name+".sql")
			if *update {
				err = os.WriteFile(path, []byte(got), 0o600)
			}
			if want, _ := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("if this is right, run go test ./sink -update (%v):\n%s", err, got)
			}
		})
	}
}

// statementsOnRows leaves out those that only read the catalog or look after the session.
func statementsOnRows(sent io.Reader) (statements string) {
	for backend := pgproto3.NewBackend(sent, io.Discard); ; {
		message, err := backend.Receive()
		var sql string
		switch m := message.(type) {
		case *pgproto3.Query:
			sql = m.String
		case *pgproto3.Parse:
			sql = m.Query
		}
		if err != nil {
			return statements
		}
		if strings.HasPrefix(sql, "COPY") || strings.Contains(sql, "vkconf_row") {
			statements += sql + ";\n\n"
		}
	}
}
