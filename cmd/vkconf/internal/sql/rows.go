package sql

import (
	"bufio"
	"io"

	"github.com/jackc/pgx/v5"
)

// PrintRows prints a result that is in text format as psql's aligned table, unless it is empty.
func PrintRows(to io.Writer, rows pgx.Rows) (count int, err error) {
	defer rows.Close()
	out := bufio.NewWriter(to)
	var printed *table
	for ; rows.Next(); count++ {
		if printed == nil {
			var columns []column
			for _, field := range rows.FieldDescriptions() {
				columns = append(columns, column{field.Name, field.DataTypeOID})
			}
			printed = newTable(out, columns, false, false)
		}
		printed.row(rows.RawValues())
	}
	if rows.Err() != nil || printed == nil {
		return 0, rows.Err()
	}
	printed.end()
	return count, out.Flush()
}
