package output

import (
	"bufio"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Format is one of psql's output formats, or JSON lines.
type Format int

// The formats of a query's result.
const (
	Aligned Format = iota
	Unaligned
	CSV
	JSON
)

// Style says how a query's result is printed. The zero value is psql's default.
type Style struct {
	Format Format
	// TuplesOnly leaves out column names and row counts (-t).
	TuplesOnly bool
	// Expanded gives each value its own line (-x).
	Expanded bool
	// FieldSeparator defaults to | for Unaligned and to a comma for CSV (-F).
	FieldSeparator string
	// SpacedJSON puts a space after the comma between two columns, as Vertica's --read does.
	SpacedJSON bool
}

// Column describes a column of a result. One with no type is text.
type Column struct {
	Name    string
	TypeOID uint32
}

// Printer prints one result. Its bufio.Writer keeps any error for the caller's Flush.
type Printer interface {
	// Row takes values in PostgreSQL's text format, and does not keep them. Nil is NULL.
	Row(values [][]byte)
	End()
}

// NewPrinter returns a printer for a result with the given columns.
func (s Style) NewPrinter(out *bufio.Writer, columns []Column) Printer {
	switch {
	case s.Format == Aligned:
		return newAligned(out, columns, s)
	case s.Format != JSON:
		return newSeparated(out, columns, s)
	case s.SpacedJSON:
		return newJSONLines(out, columns, ", ")
	}
	return newJSONLines(out, columns, ",")
}

// Print prints and closes rows that are in text format. It prints nothing for an empty result.
func (s Style) Print(to io.Writer, rows pgx.Rows) (count int, err error) {
	defer rows.Close()
	out := bufio.NewWriter(to)
	var printer Printer
	for ; rows.Next(); count++ {
		if printer == nil {
			var columns []Column
			for _, field := range rows.FieldDescriptions() {
				columns = append(columns, Column{field.Name, field.DataTypeOID})
			}
			printer = s.NewPrinter(out, columns)
		}
		printer.Row(rows.RawValues())
	}
	if rows.Err() != nil || printer == nil {
		return 0, rows.Err()
	}
	printer.End()
	return count, out.Flush()
}

func rowCount(n int) string {
	if n == 1 {
		return "(1 row)\n"
	}
	return fmt.Sprintf("(%d rows)\n", n)
}

func (c Column) isNumber() bool {
	const moneyOID = 790
	switch c.TypeOID {
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID,
		pgtype.OIDOID, pgtype.XIDOID, pgtype.XID8OID, pgtype.CIDOID, moneyOID:
		return true
	}
	return false
}
