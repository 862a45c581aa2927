package infer

import (
	"slices"

	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// families are the types of one kind, from the narrowest. A cast to a later one loses nothing.
var families = [][]sqltype.Type{
	{sqltype.Smallint, sqltype.Integer, sqltype.Bigint, sqltype.Numeric},
	{sqltype.Real, sqltype.Double},
	{sqltype.Char, sqltype.Varchar, sqltype.Text},
	{sqltype.Bit, sqltype.Varbit},
}

// digits is how many a whole number may have.
var digits = map[sqltype.Type]int{sqltype.Smallint: 5, sqltype.Integer: 10, sqltype.Bigint: 19}

// widest returns the type of t's kind that a later version of a schema is least likely to outgrow.
func widest(t sqltype.Type) sqltype.Type {
	if t.IsArray() {
		return sqltype.JSONB
	}
	switch t = t.Unsized(); t {
	case sqltype.Smallint, sqltype.Integer, sqltype.OID:
		return sqltype.Bigint
	case sqltype.Money:
		return sqltype.Numeric
	case sqltype.Real:
		return sqltype.Double
	case sqltype.Char, sqltype.Varchar:
		return sqltype.Text
	case sqltype.Bit:
		return sqltype.Varbit
	case sqltype.JSON:
		return sqltype.JSONB
	default:
		return t
	}
}

// wider returns a type for the values of both.
func wider(a, b sqltype.Type) sqltype.Type {
	both := func(among ...sqltype.Type) bool {
		return slices.Contains(among, widest(a)) && slices.Contains(among, widest(b))
	}
	switch joined := join(a, b); {
	case !a.Known():
		return b
	case !b.Known():
		return a
	case joined.Known():
		return joined
	case both(sqltype.Bigint, sqltype.Numeric, sqltype.Double):
		return sqltype.Numeric
	case both(sqltype.Timestamp, sqltype.Timestamptz):
		return sqltype.Timestamptz
	case both(sqltype.Time, sqltype.Interval):
		return sqltype.Interval
	case (widest(a) == sqltype.JSONB || widest(b) == sqltype.JSONB) && a != sqltype.Bytea && b != sqltype.Bytea:
		return sqltype.JSONB
	default:
		return sqltype.Text
	}
}

// Widen returns the type that a column needs for its stored values and those of a declared type.
// It reports false if the column has that already, or if the two are of different kinds.
func Widen(current, declared sqltype.Type) (sqltype.Type, bool) {
	joined := join(current, declared)
	return joined, joined.Known() && joined != current
}

// join returns the narrowest type that holds two of one kind. For any other two it is unknown.
func join(a, b sqltype.Type) sqltype.Type {
	if a.IsArray() && b.IsArray() {
		return join(a.Element(), b.Element()).Array()
	}
	base := joinBases(a.Unsized(), b.Unsized())
	aSize, aScale, aSized := sizeOf(a)
	bSize, bScale, bSized := sizeOf(b)
	switch {
	case a == b:
		return a
	case base == sqltype.Bit: // which has only values of exactly its length
		return sqltype.Varbit
	case !aSized || !bSized || base.IsExtension():
		return base
	default:
		scale := max(aScale, bScale)
		return base.Scaled(max(aSize-aScale, bSize-bScale)+scale, scale)
	}
}

func joinBases(a, b sqltype.Type) sqltype.Type {
	if a == b {
		return a
	}
	for _, family := range families {
		if i, j := slices.Index(family, a), slices.Index(family, b); i >= 0 && j >= 0 {
			return family[max(i, j)]
		}
	}
	return sqltype.Type{}
}

func sizeOf(t sqltype.Type) (size, scale int, sized bool) {
	if size, whole := digits[t]; whole {
		return size, 0, true
	}
	return t.Size()
}
