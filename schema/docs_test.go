package schema_test

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite docs/tables.md")

const generatedMark = "<!-- The rest is generated from the catalog's comments by: go test ./schema -run TestTableReference -update -->\n"

const describeAll = `
SELECT format(E'\n## %s\n\n%s\n\n| Column | Type | Meaning |\n|---|---|---|\n%s', relname, obj_description(c.oid, 'pg_class'),
              string_agg(format('| ` + "`%s`" + ` | %s | %s |', attname, replace(format_type(atttypid, -1), 'timestamp with time zone', 'timestamptz'),
                                replace(col_description(c.oid, attnum), '|', '\|')), E'\n' ORDER BY attnum))
FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
WHERE relnamespace = 'stream_config'::regnamespace AND relkind IN ('r', 'v')
GROUP BY c.oid ORDER BY relkind DESC, c.oid`

func TestTableReference(t *testing.T) {
	const path = "../docs/tables.md"
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	introduction, _, _ := strings.Cut(string(page), generatedMark)
	want := introduction + generatedMark + configured(t).Query(describeAll) + "\n"
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if string(page) != want {
		t.Error("docs/tables.md is stale; run: go test ./schema -run TestTableReference -update")
	}
}
