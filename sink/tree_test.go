package sink

import (
	"testing"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// This fails on a server whose format has changed, where loads would only get slower.
func TestThisServersExpressionTreesAreRead(t *testing.T) {
	db := sandboxtest.NewDatabase(t, "CREATE FUNCTION own() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 1'")
	for _, c := range []struct {
		column          string
		constant, plain bool
	}{
		{"int", false, true},
		{"varchar(3) DEFAULT 'a'", true, true},
		{"int[] DEFAULT ARRAY[1, abs(-2)]", true, true},
		{"int DEFAULT 1 CHECK (n > 0 AND n IN (1, 2) OR n IS NULL)", true, true},
		{"timestamptz DEFAULT now()", false, true},
		{"date DEFAULT current_date", false, true},
		{"timestamptz DEFAULT '2024-03-04'::date", false, false}, // the implicit cast depends on the time zone
		{"timestamptz CHECK (n > '2024-03-04'::date)", false, false},
		{"text DEFAULT current_setting('work_mem')", false, false},
		{"int DEFAULT abs(own())", false, false},
	} {
		db.Exec("DROP TABLE IF EXISTS t; CREATE TABLE t (n " + c.column + "); CREATE INDEX ON t ((n IS NULL)) WHERE n IS NOT NULL")
		tx, err := db.Conn.Begin(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		table, err := Describe(t.Context(), tx, loadspec.Table{Name: "t"})
		if err != nil {
			t.Fatal(err)
		}
		if constant, plain := table.Columns[0].constantDefault, table.plainVersion != ""; constant != c.constant || plain != c.plain {
			t.Errorf("%s: constant is %t, and plain is %t", c.column, constant, plain)
		}
		if err := tx.Rollback(t.Context()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestATreeInAnUnknownFormatIsNotTrusted(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	db.Expect("SELECT tree FROM unnest(ARRAY['{FUNCEXPR :funcid 1299}', '{FUNCEXPR :function 1299}', '{FuncExpr :funcid 1299}', '{\"CONST\": 1}', 'Q09OU1Q=']) AS tree WHERE "+
		treeHoldsOnly("tree", "'CONST'", "'FUNCEXPR'", "proname = 'now'"), "{FUNCEXPR :funcid 1299}")
}
