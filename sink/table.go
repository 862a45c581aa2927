package sink

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
)

// Table is a target as the catalog describes it.
type Table struct {
	Columns []Column
	// HasUnique is true if two rows can conflict, so that concurrent loads could wait for each other.
	HasUnique bool
	// SeesOtherRows is true if a row's fate may depend on the rows before it: through a trigger, a foreign key
	// to the table itself, or a check that calls a user's function that is not immutable.
	SeesOtherRows bool
	// HoldsEveryField is true of a table that has [TableMark].
	HoldsEveryField bool
	// Database holds the settings that affect its values.
	Database record.Database

	name   loadspec.Table
	schema string
	oid    uint32
	// needsInsert is true where COPY is refused, or would bypass rules.
	needsInsert, rowSecurity bool
	hasChildren, partitioned bool
	uniqueKeys               []uniqueKey
	// relations are the table and its columns' composite types.
	relations []uint32
	shape     shape
	// plainVersion is "" unless the table is plain. See plain.go.
	plainVersion string
	widths       charWidths
}

// Column is a column of a [Table].
type Column struct {
	Name           string
	Generated      bool
	AlwaysIdentity bool

	typ             sqlType
	defaultSQL      string
	constantDefault bool
	// inferred is true while the column has the [ColumnMark] of its type.
	inferred bool
	// insertable is true if the role may name the column in an INSERT.
	insertable bool
}

// IsLocalTime reports whether the column holds a date or a time of day, with no zone.
func (c *Column) IsLocalTime() bool {
	return slices.Contains([]uint32{pgtype.TimestampOID, pgtype.DateOID, pgtype.TimeOID}, c.typ.OID)
}

var numericTypes = []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.NumericOID, pgtype.Float4OID, pgtype.Float8OID}

// IsNumeric reports whether the column is known to hold numbers.
func (c *Column) IsNumeric() bool {
	return c.typ.Type != nil && slices.Contains(numericTypes, c.typ.OID)
}

// BareType returns the column's type as SQL, with no modifier and no domain, or "" if that is not known.
func (c *Column) BareType() string { return c.typ.bare }

// IsScalar reports whether the column is known to hold neither arrays, composites nor JSON.
func (c *Column) IsScalar() bool {
	return c.Holds() == record.Scalar
}

// HasOneSpelling reports whether the column holds text or whole numbers, where two spellings are two values.
func (c *Column) HasOneSpelling() bool {
	return slices.Contains([]uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID}, c.typ.OID)
}

// defaultValue returns SQL for the column's default.
func (c *Column) defaultValue() string {
	return fmt.Sprintf("(%s)::%s", cmp.Or(c.defaultSQL, "NULL"), c.typ.bare)
}

type uniqueKey struct {
	Columns []string
	Primary bool
}

const describeUniqueKeys = `
SELECT ARRAY(SELECT attname::text FROM unnest((indkey::int2[])[0:indnkeyatts - 1]) WITH ORDINALITY AS listed (number, place)
             JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (indrelid, number) ORDER BY place),
       indisprimary
FROM pg_catalog.pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL`

const describeTable = `
WITH RECURSIVE family (member) AS (
    SELECT $1::text::regclass::oid UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = member),
members AS (SELECT array_agg(member) AS oids FROM family)
SELECT oid, (SELECT nspname FROM pg_catalog.pg_namespace n WHERE n.oid = relnamespace),
       relhasrules OR row_security_active(oid), row_security_active(oid),
       relkind = 'v' AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgtype & 68 = 68),
       EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = ANY (oids) AND (indisunique OR indisexclusion)),
       EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = ANY (oids) AND (
           NOT tgisinternal OR tgconstrrelid = ANY (oids) OR tgconstrrelid IN (SELECT relid FROM pg_partition_ancestors(c.oid))))
       OR EXISTS (SELECT FROM pg_catalog.pg_constraint k
           JOIN pg_catalog.pg_depend ON (classid, objid, refclassid) = (k.tableoid, k.oid, 'pg_catalog.pg_proc'::regclass)
           WHERE (conrelid = ANY (oids) OR contypid = ANY (ARRAY(SELECT atttypid FROM pg_catalog.pg_attribute WHERE attrelid = c.oid)))
             AND (SELECT provolatile <> 'i' FROM pg_catalog.pg_proc WHERE oid = refobjid)),
       relkind = 'p' OR relhassubclass, relkind = 'p', current_setting('TimeZone'), 1::money::text,
       current_setting('transaction_isolation') <> 'read committed'
FROM members, pg_catalog.pg_class c WHERE oid = $1::text::regclass`

const (
	fromColumns = `
FROM pg_catalog.pg_attribute
JOIN pg_catalog.pg_type t ON t.oid = atttypid
LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
LATERAL (SELECT coalesce(adbin, typdefaultbin) AS tree) AS effective
WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped`

	columnDefault = `
CASE WHEN attidentity <> ''
     THEN format('pg_catalog.nextval(%L)', pg_get_serial_sequence(attrelid::regclass::text, attname))
     ELSE coalesce(pg_get_expr(tree, attrelid), '') END`
)

// A default is constant when its tree holds nothing but literals and built-in
// immutable functions, which casts are.
var describeColumns = `
SELECT attname, attgenerated <> '', attidentity = 'a', atttypid, atttypmod, has_column_privilege(attrelid, attnum, 'INSERT'),
       format_type(atttypid, atttypmod), coalesce(col_description(attrelid, attnum), ''), ` + columnDefault + `,
       tree IS NOT NULL AND ` + treeHoldsOnly("tree::text", "'CONST', 'RELABELTYPE', 'COERCETODOMAIN', 'ARRAYEXPR', 'ARRAY'", "'FUNCEXPR'", "provolatile = 'i'") + fromColumns + `
ORDER BY attnum`

// Describe locks a table against changes of shape and reads its description.
func Describe(ctx context.Context, tx pgx.Tx, name loadspec.Table) (*Table, error) {
	t := &Table{name: name}
	if err := t.lock(ctx, tx); err != nil {
		return nil, err
	}
	var plainView, oldSnapshot bool
	err := tx.QueryRow(ctx, describeTable, t.givenName()).
		Scan(&t.oid, &t.schema, &t.needsInsert, &t.rowSecurity, &plainView, &t.HasUnique, &t.SeesOtherRows,
			&t.hasChildren, &t.partitioned, &t.Database.Zone, &t.Database.Money, &oldSnapshot)
	if err != nil {
		return nil, err
	}
	if plainView {
		return nil, t.plainView()
	}
	if err := t.readPlainVersion(ctx, tx); err != nil {
		return nil, err
	}

	var keys []typeKey
	// No lock keeps out a rename or a comment, so the shape is read before what depends on it.
	err = readUnder(ctx, tx, portableOutput, func(batch *pgx.Batch) {
		t.queueNames(batch, &t.shape)
		batch.Queue("SELECT strpos(obj_description($1::oid, 'pg_class'), $2) > 0 IS TRUE", t.oid, TableMark).
			QueryRow(func(row pgx.Row) error { return row.Scan(&t.HoldsEveryField) })
		batch.Queue(describeColumns, t.oid).Query(func(rows pgx.Rows) (err error) {
			keys, err = t.readColumns(rows)
			return err
		})
		batch.Queue(describeUniqueKeys, t.oid).Query(func(rows pgx.Rows) (err error) {
			t.uniqueKeys, err = pgx.CollectRows(rows, pgx.RowToStructByPos[uniqueKey])
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	types := newTypeCatalog(tx)
	for i, key := range keys {
		if t.Columns[i].typ, err = types.describe(ctx, key); err != nil {
			return nil, err
		}
	}
	t.relations = append([]uint32{t.oid}, types.composites...)
	if err := readUnder(ctx, tx, portableOutput, func(batch *pgx.Batch) { t.queueStructure(batch, &t.shape) }); err != nil {
		return nil, err
	}
	if oldSnapshot {
		return t, t.checkSnapshot(ctx, tx)
	}
	return t, nil
}

func (t *Table) readColumns(rows pgx.Rows) (keys []typeKey, err error) {
	var c Column
	var key typeKey
	var typeName, comment string
	fields := []any{&c.Name, &c.Generated, &c.AlwaysIdentity, &key.oid, &key.modifier, &c.insertable, &typeName, &comment, &c.defaultSQL, &c.constantDefault}
	_, err = pgx.ForEachRow(rows, fields, func() error {
		c.inferred = strings.Contains(comment, ColumnMark(typeName))
		t.Columns, keys = append(t.Columns, c), append(keys, key)
		return nil
	})
	return keys, err
}

// plainView refuses a view, in which an absent key could not take the default of the table behind it.
func (t *Table) plainView() error {
	return fmt.Errorf("%s is a view; load its table, or give it an INSTEAD OF INSERT trigger", t.name)
}

// Find returns the column of a name: the exact one, or else the only one that
// differs in letter case alone.
func (t *Table) Find(name string) (*Column, error) {
	if i := slices.IndexFunc(t.Columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return &t.Columns[i], nil
	}
	var alike []*Column
	names := make([]string, len(t.Columns))
	for i, c := range t.Columns {
		names[i] = c.Name
		if strings.EqualFold(c.Name, name) {
			alike = append(alike, &t.Columns[i])
		}
	}
	if len(alike) != 1 {
		return nil, fault.MissingColumn.Errorf("table %s: %w", t.name, params.Unknown("column", name, names))
	}
	return alike[0], nil
}

// sqlName has the schema, so that no search_path or temporary table can redirect it.
func (t *Table) sqlName() string {
	return pg.Name(t.schema, t.name.Name)
}

func (t *Table) givenName() string {
	return pg.Name(t.name.Schema, t.name.Name)
}
