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
)

// NewColumn is a column for a field that a table lacks.
type NewColumn struct {
	Name, Type string
}

// maxNameBytes is where PostgreSQL would cut a name, after which it would not match its field.
const maxNameBytes = 63

var systemColumns = []string{"tableoid", "ctid", "xmin", "cmin", "xmax", "cmax"}

// ColumnFor returns a column wide enough for a field's later values, unless the table cannot have one of that name.
func (t *Table) ColumnFor(name string, sample *record.Value) (NewColumn, bool) {
	taken := slices.Contains(systemColumns, name) || strings.HasPrefix(name, "vkconf_") ||
		slices.ContainsFunc(t.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
	if size, storable := t.widths.size(name); taken || name == "" || !storable || size > maxNameBytes || strings.ContainsRune(name, 0) {
		return NewColumn{}, false
	}
	typ, known := map[record.Kind]string{
		record.Number: "numeric", record.Decimal: "numeric", record.Int: "bigint", record.Bool: "boolean",
		record.Float32: "double precision", record.Float64: "double precision", record.Bytes: "bytea", record.Nested: "jsonb",
		record.Date: "date", record.Time: "time", record.Timestamp: "timestamptz", record.LocalTimestamp: "timestamp",
	}[sample.Kind]
	if !known {
		typ = "text"
	}
	return NewColumn{Name: name, Type: typ}, true
}

// AddColumn adds a nullable column and marks its type as inferred, unless another load has just done so.
func AddColumn(ctx context.Context, tx pgx.Tx, table loadspec.Table, c NewColumn) error {
	tableName, name := pg.Name(table.Schema, table.Name), pg.Name(c.Name)
	block := fmt.Sprintf("BEGIN ALTER TABLE %s ADD COLUMN %s %s; %s; EXCEPTION WHEN duplicate_column THEN NULL; END",
		tableName, name, c.Type, MarkColumn(tableName, name, c.Type))
	if _, err := tx.Exec(ctx, "DO "+pg.Literal(block)); err != nil {
		return fmt.Errorf("adding column %s to table %s: %w", c.Name, table, err)
	}
	return nil
}
