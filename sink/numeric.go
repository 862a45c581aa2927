package sink

import (
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

var numericTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID}

// IsNumeric reports whether the column is known to hold numbers.
func (c *Column) IsNumeric() bool {
	return c.typ.Type != nil && slices.Contains(numericTypes, c.typ.OID)
}
