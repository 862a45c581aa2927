// Package target writes rows into a table: by binary COPY when it can, through
// a staging table when it must, and around the rows that the server refuses.
package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// ErrShapeChanged means that the table is no longer the one that rows were
// encoded for. Binary COPY would not notice: it reads any four bytes as a real.
var ErrShapeChanged = errors.New("the table has been altered")

// Table is a target as the catalog describes it.
type Table struct {
	Columns []Column
	// Contended is true if a unique index or a trigger could make concurrent loads wait for each other.
	Contended bool

	name loadspec.Table
	oid  uint32
	// needsInsert is true where COPY is refused, or would pass rules by.
	needsInsert, rowSecurity bool
	uniqueKeys               []uniqueKey
	// relations are the table and its columns' composite types.
	relations []uint32
	shape     string
}

// Column is a column of a [Table].
type Column struct {
	Name           string
	Generated      bool
	AlwaysIdentity bool

	typ             sqlType
	defaultSQL      string
	constantDefault bool
}

// defaultValue returns SQL for what the column holds when nothing is said.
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
SELECT oid, relhasrules OR row_security_active(oid), row_security_active(oid),
       relkind = 'v' AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND tgtype & 68 = 68),
       EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = c.oid AND (indisunique OR indisexclusion))
       OR EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal)
FROM pg_catalog.pg_class c WHERE oid = $1::text::regclass`

// A default is constant when its tree holds nothing but literals and built-in
// immutable functions, which casts are.
const describeColumns = `
SELECT attname, attgenerated <> '', attidentity = 'a', atttypid, atttypmod,
       CASE WHEN attidentity <> ''
            THEN format('pg_catalog.nextval(%L)', pg_get_serial_sequence(attrelid::regclass::text, attname))
            ELSE coalesce(pg_get_expr(tree, attrelid), '') END,
       tree IS NOT NULL
       AND NOT EXISTS (SELECT FROM regexp_matches(tree::text, '[{]([A-Z_]+)', 'g') AS node
                       WHERE node[1] NOT IN ('CONST', 'FUNCEXPR', 'RELABELTYPE', 'COERCETODOMAIN', 'ARRAYEXPR'))
       AND NOT EXISTS (SELECT FROM regexp_matches(tree::text, ':funcid ([0-9]+)', 'g') AS call
                       JOIN pg_catalog.pg_proc p ON p.oid = call[1]::oid
                       WHERE provolatile <> 'i' OR p.oid >= 16384)
FROM pg_catalog.pg_attribute
JOIN pg_catalog.pg_type t ON t.oid = atttypid
LEFT JOIN pg_catalog.pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
LATERAL (SELECT coalesce(adbin, typdefaultbin) AS tree) AS effective
WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
ORDER BY attnum`

const describeShape = `
SELECT concat_ws(' ', c.oid, c.relhasrules, row_security_active(c.oid), (
    SELECT array_agg(indexrelid ORDER BY indexrelid) FROM pg_catalog.pg_index WHERE indrelid = c.oid AND indisunique), (
    SELECT array_agg((attrelid, attname, atttypid, atttypmod, attgenerated, attidentity, d.oid, t.typdefault)
                     ORDER BY attrelid, attnum)
    FROM pg_catalog.pg_attribute
    JOIN pg_catalog.pg_type t ON t.oid = atttypid
    LEFT JOIN pg_catalog.pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attrelid = ANY ($2::oid[]) AND attnum > 0 AND NOT attisdropped))
FROM pg_catalog.pg_class c WHERE c.oid = $1::text::regclass`

// Describe locks a table against changes of shape and reads its description.
// The transaction's settings must be pinned, since defaults are read as text.
func Describe(ctx context.Context, tx pgx.Tx, name loadspec.Table) (*Table, error) {
	t := &Table{name: name}
	if err := t.lock(ctx, tx); err != nil {
		return nil, err
	}
	var plainView bool
	if err := tx.QueryRow(ctx, describeTable, t.sqlName()).Scan(&t.oid, &t.needsInsert, &t.rowSecurity, &plainView, &t.Contended); err != nil {
		return nil, err
	}
	if plainView {
		// An absent key could not take the default of the table behind it.
		return nil, fmt.Errorf("%s is a view; load its table, or give it an INSTEAD OF INSERT trigger", name)
	}

	var keys []typeKey
	var c Column
	var key typeKey
	rows, _ := tx.Query(ctx, describeColumns, t.oid)
	_, err := pgx.ForEachRow(rows, []any{&c.Name, &c.Generated, &c.AlwaysIdentity, &key.oid, &key.modifier, &c.defaultSQL, &c.constantDefault},
		func() error {
			t.Columns, keys = append(t.Columns, c), append(keys, key)
			return nil
		})
	if err != nil {
		return nil, err
	}
	rows, _ = tx.Query(ctx, describeUniqueKeys, t.oid)
	if t.uniqueKeys, err = pgx.CollectRows(rows, pgx.RowToStructByPos[uniqueKey]); err != nil {
		return nil, err
	}
	types := newTypeCatalog(tx)
	for i, key := range keys {
		if t.Columns[i].typ, err = types.describe(ctx, key); err != nil {
			return nil, err
		}
	}
	t.relations = append([]uint32{t.oid}, types.composites...)
	t.shape, err = t.currentShape(ctx, tx)
	return t, err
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
		return nil, fmt.Errorf("table %s: %w", t.name, params.Unknown("column", name, names))
	}
	return alike[0], nil
}

// hold locks the table for a transaction and checks that its shape still stands.
func (t *Table) hold(ctx context.Context, tx pgx.Tx) error {
	if err := t.lock(ctx, tx); err != nil {
		return err
	}
	shape, err := t.currentShape(ctx, tx)
	if err == nil && shape != t.shape {
		return fmt.Errorf("%s: %w", t.name, ErrShapeChanged)
	}
	return err
}

func (t *Table) lock(ctx context.Context, tx pgx.Tx) error {
	// ONLY spares a lock on each partition; altering their columns takes the parent's.
	if _, err := tx.Exec(ctx, "LOCK TABLE ONLY "+t.sqlName()+" IN ROW EXCLUSIVE MODE"); err != nil {
		return fmt.Errorf("table %s: %w", t.name, err)
	}
	return nil
}

func (t *Table) currentShape(ctx context.Context, tx pgx.Tx) (shape string, err error) {
	err = tx.QueryRow(ctx, describeShape, t.sqlName(), t.relations).Scan(&shape)
	return shape, err
}

func (t *Table) sqlName() string {
	return pg.Name(t.name.Schema, t.name.Name)
}
