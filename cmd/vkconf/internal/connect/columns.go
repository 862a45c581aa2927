package connect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// column is one of a table's. A transform is given the zero column when it is asked only for a field's name.
type column struct {
	// Type is SQL, and BaseType is the catalog's name for it or for the base of its domain.
	Name, Type, BaseType string
	InPrimaryKey         bool
}

const describeColumns = `
SELECT attname, format_type(atttypid, NULL), coalesce(base.typname, t.typname),
       EXISTS (SELECT FROM pg_index WHERE indrelid = attrelid AND indisprimary AND attnum = ANY (indkey))
FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type base ON base.oid = t.typbasetype
WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum`

func describe(ctx context.Context, env *setup.Env, table loadspec.Table) ([]column, error) {
	rows, _ := env.DB.Query(ctx, describeColumns, pg.Name(table.Schema, table.Name))
	columns, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	if err != nil {
		return nil, fmt.Errorf("these settings need the columns of table %s, from the database that the connector writes to: %w", table, err)
	}
	return columns, nil
}

func primaryKey(columns []column) (names []string) {
	for _, c := range columns {
		if c.InPrimaryKey {
			names = append(names, c.Name)
		}
	}
	return names
}

// columnList gives the pipeline a list of columns, unless each takes the field of its own name.
func (t *translation) columnList(columns []column) {
	if i := slices.IndexFunc(columns, func(c column) bool { return c.BaseType == "date" || c.BaseType == "time" }); i >= 0 && !t.isUTC() {
		t.refuse(t.zoneKey, "the sink shifts the values of column %s by it, which vkconf cannot do", columns[i].Name)
	}
	if t.evolves && !t.closed {
		t.options["evolve"] = "add-columns"
	}
	if t.value == nil || columns == nil {
		return
	}
	t.requireColumns(columns)
	// A column that takes its own field comes first, so that an expression can use it too.
	var items, fields []string
	origins := make([]origin, len(columns))
	for i, c := range columns {
		origins[i] = t.value(c.Name, c)
		if t.keyMode == "record_value" && len(t.keyFields) == 0 && c.InPrimaryKey {
			origins[i] = t.unfiltered(c.Name, c)
		}
		if o := origins[i]; o.sql == "" && t.same(o.field, c.Name) {
			items, fields, origins[i] = append(items, loadspec.QuoteName(c.Name)+formatClause(o)), append(fields, c.Name), origin{}
		}
	}
	for i, o := range origins {
		if o.field != "" && o.sql == "" {
			items = append(items, loadspec.QuoteName(columns[i].Name)+" FROM "+loadspec.QuoteName(o.field)+formatClause(o))
			continue
		}
		if o.field != "" && !t.among(fields, o.field) {
			items, fields = append(items, filler(o.field, cmp.Or(o.readAs, columns[i].Type))+formatClause(o)), append(fields, o.field)
		}
		if o != (origin{}) {
			items = append(items, loadspec.QuoteName(columns[i].Name)+" AS "+t.refer(o, fields))
		}
	}
	// A field that the connector leaves out must not get a new column.
	for _, name := range t.hidden {
		if t.options["evolve"] != "" && !t.among(fields, name) && !slices.ContainsFunc(origins, func(o origin) bool { return t.same(o.field, name) }) {
			items, fields = append(items, filler(name, "text")), append(fields, name)
		}
	}
	if len(items) == 0 {
		t.refuse(t.tableKey, "the table has a column for none of the fields")
	}
	t.options["target-columns"] = strings.Join(items, ", ")
}

// requireColumns refuses a named field whose column the sink would add. The pipeline would drop it, or add it with no mask or cast.
func (t *translation) requireColumns(columns []column) {
	for _, name := range t.named {
		hasColumn := slices.ContainsFunc(columns, func(c column) bool { return t.same(c.Name, name) })
		if t.evolves && !hasColumn && t.value(name, column{}) != (origin{}) {
			t.refuse(t.evolveKey, "a setting selects or changes field %s, which has no column yet; add that column first", name)
		}
	}
}

// refer returns an origin's expression, with its field spelled as the column list has it.
func (t *translation) refer(o origin, fields []string) string {
	if i := slices.IndexFunc(fields, func(field string) bool { return t.same(field, o.field) }); i >= 0 && o.field != "" {
		return strings.ReplaceAll(o.expression(), pg.Name(o.field), pg.Name(fields[i]))
	}
	return o.expression()
}

func filler(field, sqlType string) string { return loadspec.QuoteName(field) + " FILLER " + sqlType }

func formatClause(o origin) string {
	if o.format == "" {
		return ""
	}
	return " FORMAT " + loadspec.QuoteString(o.format)
}
