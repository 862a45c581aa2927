package record

import (
	"iter"

	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// Declarer is a [Decoder] of a format whose records may have a schema.
type Declarer interface {
	// Declared yields the outermost fields in the schema of the row that Next has
	// just filled, in order, whether they have a value or not. A field comes again
	// for each branch of a union.
	Declared() iter.Seq[Declaration]
	// DeclaredBy identifies that schema, and is cheap enough to call for each row.
	DeclaredBy() SchemaRef
}

// SchemaRef is a decoder's pointer to a schema, or nil for none. It is only for
// comparing: rows with equal ones have the same declarations.
type SchemaRef any

// Declaration is what a schema says of a field.
type Declaration struct {
	Name string
	// Aliases are the field's earlier names, which fill its column too.
	Aliases []string
	// Type is as exact as the schema is, and a column of it takes the field's values.
	// It is unknown for a branch that is null, and where only the values can tell.
	Type sqltype.Type
	// Required is true if the field is never null.
	Required bool
	// Default is the value of a row that was written before the field existed. It is absent if there is none.
	Default Value
}

// Type returns the type that holds every value of a kind. It is unknown for [Absent] and [Null].
func (k Kind) Type() sqltype.Type {
	return [...]sqltype.Type{
		Text: sqltype.Text, String: sqltype.Text, Number: sqltype.Numeric, Bool: sqltype.Boolean, Int: sqltype.Bigint,
		Float32: sqltype.Real, Float64: sqltype.Double, Bytes: sqltype.Bytea, Decimal: sqltype.Numeric, Date: sqltype.Date,
		Time: sqltype.Time, Timestamp: sqltype.Timestamptz, LocalTimestamp: sqltype.Timestamp, Nested: sqltype.JSONB,
		Bits: sqltype.Varbit,
	}[k]
}
