package sink

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/vkconf/vkconf/internal/pg"
)

// What vkconf made is marked with a comment, since that survives a dump and a
// rename, and shows in psql. Other text around the mark does not matter.

// TableMark is the comment of a table from which no field may be dropped.
const TableMark = "Created by vkconf to hold every field of its messages."

// anyMark is a regular expression for the marks, as far as they affect a load.
const anyMark = `Type .{1,80}? was inferred by vkconf\.|` + TableMark

// longTypeNames are the catalog's spellings of the short names that vkconf writes, with the place of a modifier.
var longTypeNames = map[string]string{
	"timestamptz": "timestamp%s with time zone",
	"timestamp":   "timestamp%s without time zone",
	"timetz":      "time%s with time zone",
	"time":        "time%s without time zone",
	"varchar":     "character varying%s",
	"varbit":      "bit varying%s",
}

var shortType = regexp.MustCompile(`^(\w+)(\(\d+\))?(\[])?$`)

// ColumnMark returns the comment of a column whose type vkconf chose. It names
// the type, so that it lapses when the user chooses another.
func ColumnMark(sqlType string) string {
	if parts := shortType.FindStringSubmatch(sqlType); parts != nil && longTypeNames[parts[1]] != "" {
		sqlType = fmt.Sprintf(longTypeNames[parts[1]], parts[2]) + parts[3]
	}
	return fmt.Sprintf("Type %s was inferred by vkconf.", strings.Replace(sqlType, "bpchar(", "character(", 1))
}

// MarkColumn returns the statement that marks a column. Both names are already quoted.
func MarkColumn(table, column, sqlType string) string {
	mark := ColumnMark(sqlType)
	literal := "'" + mark + "'"
	if strings.ContainsAny(mark, `'\`) {
		literal = pg.Literal(mark)
	}
	return fmt.Sprintf("COMMENT ON COLUMN %s.%s IS %s", table, column, literal)
}
