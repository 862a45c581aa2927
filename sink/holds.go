package sink

import (
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// HasDefault reports whether the server gives the column a value where a row has none.
func (c *Column) HasDefault() bool { return c.defaultSQL != "" }

// IsInferred reports whether vkconf made the column, and it still has the type that vkconf chose.
func (c *Column) IsInferred() bool { return c.inferred }

// Holds says whether the column is meant for nested values.
func (c *Column) Holds() record.Holds {
	switch t := c.typ.Type; {
	case t == nil:
		return record.Anything
	case t.Element != nil && isScalar(t.Element):
		return record.Scalars
	case isScalar(t):
		return record.Scalar
	default:
		return record.Anything
	}
}

func isScalar(t *column.Type) bool {
	return t.Element == nil && t.Fields == nil && t.OID != pgtype.JSONOID && t.OID != pgtype.JSONBOID && !strings.HasSuffix(t.Name, "hstore")
}
