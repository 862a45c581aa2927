package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/column"
)

// NewColumn is a column that a table lacks, or has with too narrow a type.
type NewColumn struct {
	Name string
	Type sqltype.Type
	// From is the type to be widened. It is unknown for a column to be added.
	From sqltype.Type
}

// maxNameBytes is where PostgreSQL would cut a name, after which it would not match its field.
const maxNameBytes = 63

var systemColumns = []string{"tableoid", "ctid", "xmin", "cmin", "xmax", "cmax"}

// CanAdd reports whether the table can gain a column of that name.
func (t *Table) CanAdd(name string) bool {
	taken := slices.Contains(systemColumns, name) || strings.HasPrefix(name, "vkconf_") ||
		slices.ContainsFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	size, storable := t.widths.size(name)
	return !taken && name != "" && storable && size <= maxNameBytes && !strings.ContainsRune(name, 0)
}

const selectExtensionTypes = `
SELECT typname::text FROM pg_catalog.pg_depend JOIN pg_catalog.pg_type t ON t.oid = objid
WHERE classid = 'pg_catalog.pg_type'::regclass AND deptype = 'e' AND pg_type_is_visible(t.oid)`

// querier is a transaction or a pool.
type querier interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// ExtensionTypes returns the types of extensions that SQL can name without a schema.
func ExtensionTypes(ctx context.Context, db querier) (types []sqltype.Type, err error) {
	var name string
	rows, _ := db.Query(ctx, selectExtensionTypes)
	_, err = pgx.ForEachRow(rows, []any{&name}, func() error {
		if t := sqltype.Named(name); t.IsExtension() {
			types = append(types, t)
		}
		return nil
	})
	return types, err
}

// ALTER TABLE refuses to retype a column that is inherited or in a partition key, or that
// is used by anything but an index, a constraint, a sequence, statistics or its own default.
const selectWidenable = `
SELECT attname::text, format_type(atttypid, atttypmod)
FROM pg_catalog.pg_attribute JOIN pg_catalog.pg_class c ON c.oid = attrelid
WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attinhcount = 0 AND reloftype = 0 AND relkind IN ('r', 'p')
  AND pg_has_role(relowner, 'USAGE') AND atttypid < 16384
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_partitioned_table WHERE partrelid = attrelid AND attnum = ANY (partattrs))
  AND NOT EXISTS (
    SELECT FROM pg_catalog.pg_depend WHERE refclassid = c.tableoid AND (refobjid, refobjsubid) = (attrelid, attnum)
    AND NOT (classid = c.tableoid AND objsubid = 0 AND objid <> attrelid
             OR classid IN ('pg_catalog.pg_constraint'::regclass, 'pg_catalog.pg_statistic_ext'::regclass)
             OR classid = 'pg_catalog.pg_attrdef'::regclass AND objid IN (SELECT oid FROM pg_catalog.pg_attrdef WHERE (adrelid, adnum) = (attrelid, attnum))))`

// Widenable returns the types of the columns whose types the role can change, by name.
func (t *Table) Widenable(ctx context.Context, tx pgx.Tx) (map[string]sqltype.Type, error) {
	types := map[string]sqltype.Type{}
	var name, formatted string
	rows, _ := tx.Query(ctx, selectWidenable, t.oid)
	_, err := pgx.ForEachRow(rows, []any{&name, &formatted}, func() error {
		types[name] = sqltype.Parse(formatted)
		return nil
	})
	return types, err
}

// Encoder returns an encoder of the column's own, to try values with.
func (c *Column) Encoder(rules record.Rules, format string) (column.Encoder, error) {
	rules.Inferred = c.inferred
	return column.New(c.typ.Type, rules, format)
}

// AddColumn adds a nullable column and marks its type as inferred, or widens a
// column. It does nothing if another load has just changed that column.
func AddColumn(ctx context.Context, tx pgx.Tx, table loadspec.Table, c NewColumn) error {
	tableName, name := pg.Name(table.Schema, table.Name), pg.Name(c.Name)
	if c.From.Known() {
		if err := widen(ctx, tx, tableName, c); err != nil {
			return fmt.Errorf("widening column %s of table %s to %s: %w", c.Name, table, c.Type, err)
		}
		return nil
	}
	block := fmt.Sprintf("BEGIN ALTER TABLE %s ADD COLUMN %s %s; %s; EXCEPTION WHEN duplicate_column THEN NULL; END",
		tableName, name, c.Type, MarkColumn(tableName, name, c.Type.String()))
	if _, err := tx.Exec(ctx, "DO "+pg.Literal(block)); err != nil {
		return fmt.Errorf("adding column %s to table %s: %w", c.Name, table, err)
	}
	return nil
}

func widen(ctx context.Context, tx pgx.Tx, table string, c NewColumn) error {
	// The lock comes first, since a type that another load has made wider still must not be narrowed.
	if _, err := tx.Exec(ctx, "LOCK TABLE "+table); err != nil {
		return err
	}
	var current, comment string
	err := tx.QueryRow(ctx, `
		SELECT coalesce(min(format_type(atttypid, atttypmod)), ''), coalesce(min(col_description(attrelid, attnum)), '')
		FROM pg_catalog.pg_attribute WHERE attrelid = $1::text::regclass AND attname = $2`, table, c.Name).Scan(&current, &comment)
	if err != nil || sqltype.Parse(current) != c.From {
		return err
	}
	sql := fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s TYPE %s", table, pg.Name(c.Name), c.Type)
	if marked := strings.Replace(comment, ColumnMark(current), ColumnMark(c.Type.String()), 1); marked != comment {
		sql += fmt.Sprintf("; COMMENT ON COLUMN %s.%s IS %s", table, pg.Name(c.Name), pg.Literal(marked))
	}
	_, err = tx.Exec(ctx, sql)
	return err
}
