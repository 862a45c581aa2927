package ingest

import (
	"strings"
	"testing"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// stored loads the messages into the table that they call for, and returns its rows as JSON; or else the refusal.
func stored(t *testing.T, db *sandboxtest.Database, parameters string, messages ...string) string {
	g := newGuess(t, given{ParserParameters: parameters}, messages...)
	d, err := workOut(t, g)
	if err != nil {
		return err.Error()
	}
	tx, err := db.Conn.Begin(t.Context())
	check(t, err)
	defer pg.Rollback(t.Context(), tx)
	loadSample(t, tx, g, d)
	var rows string
	check(t, tx.QueryRow(t.Context(), "SELECT string_agg(row_to_json(t)::text, '') FROM t").Scan(&rows))
	return rows
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const (
		header = "name,day,price\n"
		rows   = "Ann,2024-03-01,1.50\nBo,2024-03-15,-2.25\nCy,2024-04-02,4.00\n"
		clean  = header + rows
		want   = `{"name":"Ann","day":"2024-03-01","price":1.50}{"name":"Bo","day":"2024-03-15","price":-2.25}{"name":"Cy","day":"2024-04-02","price":4.00}`
	)
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	db := sandboxtest.NewDatabase(t)
	for name, c := range map[string]struct {
		file string
		// asks is in the refusal, which gives the parameters that load the file.
		asks string
	}{
		"clean":            {file: clean},
		"Windows":          {file: "\ufeff" + replace("\n", "\r\n")},
		"German":           {file: replace(",", ";", ".", ",", "2024-03-01", "01.03.2024", "2024-03-15", "15.03.2024", "2024-04-02", "02.04.2024")},
		"empty rows":       {file: replace("\n", "\n,,\n\n")},
		"a title":          {file: "Sales (2024)\n\n" + clean},
		"a padded title":   {file: "\ufeffSales 2024,,\r\n,,\r\n" + replace("\n", "\r\n")},
		"notes":            {file: "# Ann's export\nExported,2024-05-01\nBy,Bo\nRows,3\n" + clean},
		"sep=":             {file: "sep=;\n" + replace(",", ";")},
		"two header rows":  {file: ",Sales,\n" + clean},
		"single quotes":    {file: replace("Ann", "'Ann'", "Bo", "'Bo'", "Cy", "'Cy'")},
		"units":            {file: header + ",,$\n" + rows, asks: "the columns' units"},
		"a total":          {file: clean + "Total,,3.25\n", asks: "may be a total"},
		"an unnamed total": {file: "Sales\n" + clean + ",,3.25\n", asks: "may be a total"},
	} {
		for how, messages := range map[string]m{"whole": {c.file}, "by line": strings.Split(c.file, "\n")} {
			got := stored(t, db, "", messages...)
			if c.asks != "" && strings.Contains(got, c.asks) {
				got = stored(t, db, strings.NewReplacer(`\\`, `\`, `\$`, "$").Replace(strings.Split(strings.SplitN(got, `--parser-parameters "`, 2)[1], `"`)[0]), messages...)
			}
			if got != want {
				t.Errorf("%s, %s: %s", name, how, got)
			}
		}
	}

	for want, messages := range map[string]m{
		`{"name":"Ann","n":1}{"name":"Bo","n":2}`:                    {"Day 1,\nname,n\nAnn,1", "Day 22,\nname,n\nBo,2"},
		`{"c1":"2024-03-01T10:00:00+00:00","c2":7,"c3":"a, b"}`:      {`'2024-03-01 10:00:00',7,'a, b'`},
		`{"c1":1,"c2":"O'Brien"}{"c1":2,"c2":"a"}`:                   {`1,'O\'Brien'`, `2,'a'`},
		`{"c1":1,"c2":"'s-Hertogenbosch"}{"c1":2,"c2":"the dogs'"}`:  {"1,'s-Hertogenbosch", "2,the dogs'"},
		`{"c1":1,"c2":"'a'","c3":"b, c"}`:                            {`1,'a',"b, c"`},
		`{"name":"Total","day":"2024-01-01","price":1}{"name":"Ann"`: {header + "Total,2024-01-01,1\n" + rows},
		`{"a":1}`: {"[]", "[]", `[{"a":1}]`},
		`its line 2, "id,n,m", looks like a header`: {"7,,\nid,n,m\n1,2,3\n2,3,4"},
		"single quotes around a field":              {"1,'a'", "2,'b'", "3,'c'", "4,d", "5,e", "6,f"},
		"encoded twice":                             {`"{\"a\":1,\"b\":2}"`},
		"the lines of a JSON file, which":           {"[", "  {", `    "a": 1,`, `    "b": "x"`, "  }", "]"},
		"lines of a JSON file":                      {"[", `{"a":1},`, `{"a":2},`, `{"a":3}`, "]"},
		"under a comment":                           {"```json\n[\n  {\"a\": 1}\n]\n```"},
		"InfluxDB's line protocol":                  {"cpu,host=a usage=1.5,n=2i 1709287205000000000", `log,host=b text="a, b"`},
	} {
		if got := stored(t, db, "", messages...); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", messages, got, want)
		}
	}
}
