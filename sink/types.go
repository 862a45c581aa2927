package sink

import (
	"context"
	"fmt"
	"regexp"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/sink/column"
)

// sqlType is a type as encoders see it, with the spellings that SQL needs.
type sqlType struct {
	*column.Type
	// bare names the type with no modifier and no domain. A cast to it never
	// cuts a value, as a cast to varchar(3) would.
	bare string
}

// fromText returns SQL that reads text as the type's input function does.
func (t sqlType) fromText(text string) string {
	if t.Modifier < 0 {
		return fmt.Sprintf("(%s)::%s", text, t.bare)
	}
	// The one way in SQL to hand any input function its modifier.
	return fmt.Sprintf("(SELECT value FROM jsonb_to_record(jsonb_build_object('value', %s)) AS input (value %s))", text, t.Name)
}

func builtIn(oid uint32, name string) sqlType {
	return sqlType{&column.Type{OID: oid, Modifier: -1, Name: name}, name}
}

var (
	boolType, integerType, bigintType = builtIn(pgtype.BoolOID, "boolean"), builtIn(pgtype.Int4OID, "integer"), builtIn(pgtype.Int8OID, "bigint")
	textType, byteaType               = builtIn(pgtype.TextOID, "text"), builtIn(pgtype.ByteaOID, "bytea")
	timestampType                     = builtIn(pgtype.TimestamptzOID, "timestamptz")
)

func (t sqlType) hasBinary() bool { return column.HasBinary(t.Type) }

// sent is the type in which values travel between us and the server.
func (t sqlType) sent() sqlType {
	if t.hasBinary() {
		return t
	}
	return textType
}

// received returns SQL for a value in that type.
func (t sqlType) received(value string) string {
	if t.hasBinary() {
		return value
	}
	return value + "::text"
}

// withModifier rounds, pads or refuses a value of the bare type, as storing it in the column would.
func (t sqlType) withModifier(value string) string {
	switch {
	case t.Modifier < 0:
		return value
	case t.OID == pgtype.VarcharOID:
		return fmt.Sprintf(`pg_catalog."varchar"(%s, %d, false)`, value, t.Modifier)
	case t.OID == pgtype.BPCharOID:
		return fmt.Sprintf("pg_catalog.bpchar(%s, %d, false)", value, t.Modifier)
	case t.hasBinary():
		return value + "::" + t.Name
	default:
		return t.fromText(value + "::text")
	}
}

// hidesModifier is true if a cast would cut a value inside the type, where storing it fails.
func (t sqlType) hidesModifier() bool {
	return t.Fields != nil || t.Element != nil && (t.Element.Fields != nil || t.Element.Modifier != t.Modifier)
}

// assigned returns SQL for what a column of the type would hold, given an expression.
func (t sqlType) assigned(expression string) string {
	return t.withModifier("(" + expression + ")::" + t.bare)
}

type typeKey struct {
	oid      uint32
	modifier int32
}

// typeCatalog describes types, each once.
type typeCatalog struct {
	tx    pgx.Tx
	known map[typeKey]sqlType
	// composites are the relations behind the composite types met so far.
	composites []uint32
}

func newTypeCatalog(tx pgx.Tx) *typeCatalog {
	return &typeCatalog{tx: tx, known: map[typeKey]sqlType{}}
}

const describeType = `
SELECT format_type(t.oid, $2), format_type(t.oid, -1), t.typbasetype, t.typtypmod,
       coalesce(e.oid, 0), coalesce(ascii(e.typdelim::text), 0), t.typrelid,
       coalesce((SELECT rngsubtype FROM pg_catalog.pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 0)
FROM pg_catalog.pg_type t LEFT JOIN pg_catalog.pg_type e ON e.typarray = t.oid AND e.oid = t.typelem
WHERE t.oid = $1`

func (c *typeCatalog) describe(ctx context.Context, key typeKey) (sqlType, error) {
	if t, ok := c.known[key]; ok {
		return t, nil
	}
	t := sqlType{Type: &column.Type{OID: key.oid, Modifier: key.modifier}}
	var base typeKey
	var element, relation, bound uint32
	err := c.tx.QueryRow(ctx, describeType, key.oid, key.modifier).
		Scan(&t.Name, &t.bare, &base.oid, &base.modifier, &element, &t.Delimiter, &relation, &bound)

	var part sqlType
	switch {
	case err != nil:
	case base.oid != 0:
		t, err = c.describe(ctx, base)
	case element != 0:
		part, err = c.describe(ctx, typeKey{element, key.modifier})
		t.Element = part.Type
	case bound != 0:
		part, err = c.describe(ctx, typeKey{bound, -1})
		t.Bound = part.Type
	case relation != 0:
		t.Fields, err = c.attributes(ctx, relation)
	}
	c.known[key] = t
	return t, err
}

func (c *typeCatalog) attributes(ctx context.Context, relation uint32) ([]column.Attribute, error) {
	c.composites = append(c.composites, relation)
	rows, _ := c.tx.Query(ctx, `
		SELECT attname, atttypid, atttypmod FROM pg_catalog.pg_attribute
		WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum`, relation)
	found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct {
		Name     string
		OID      uint32
		Modifier int32
	}])
	if err != nil {
		return nil, err
	}
	attributes := make([]column.Attribute, len(found))
	for i, a := range found {
		t, err := c.describe(ctx, typeKey{a.OID, a.Modifier})
		if err != nil {
			return nil, err
		}
		attributes[i] = column.Attribute{Name: a.Name, Type: t.Type}
	}
	return attributes, nil
}

// verticaTypes are the FILLER types of Vertica's that PostgreSQL spells otherwise.
var verticaTypes = []struct {
	pattern  *regexp.Regexp
	spelling string
}{
	{regexp.MustCompile(`(?is)^long\s+varchar\b.*`), "text"},
	{regexp.MustCompile(`(?is)^(long\s+varbinary|varbinary|binary|raw)\b.*`), "bytea"},
	{regexp.MustCompile(`(?i)^(small)?datetime\b`), "timestamp"},
	{regexp.MustCompile(`(?i)^number\b`), "numeric"},
	{regexp.MustCompile(`(?i)^tinyint\b`), "bigint"},
}

// named describes a type that is spelt in SQL.
func (c *typeCatalog) named(ctx context.Context, spelling string) (sqlType, error) {
	for _, t := range verticaTypes {
		spelling = t.pattern.ReplaceAllLiteralString(spelling, t.spelling)
	}
	statement, err := c.tx.Conn().PgConn().Prepare(ctx, "", "SELECT CAST(NULL AS "+spelling+")", nil)
	if err != nil {
		return sqlType{}, err
	}
	return c.describe(ctx, typeKey{statement.Fields[0].DataTypeOID, statement.Fields[0].TypeModifier})
}
