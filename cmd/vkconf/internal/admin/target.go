package admin

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Target is a table that microbatches can load.
func Target() *Object {
	return &Object{
		Tool:    "target",
		Summary: "Register a target table to load",
		Example: `vkconf target --create --conf kafka.props --target-schema public --target-table orders`,
		table:   schema.Targets,
		Fields: []Field{
			{Flag: "target-schema", Help: "the table's `SCHEMA` (default: by the search path)",
				On: anyAction, key: true, column: "target_schema", parse: loadspec.ParseName, filter: anyCase("target_schema")},
			{Flag: "target-table", Help: "an existing `TABLE`",
				On: anyAction, needed: write | Delete, key: true, column: "target_table", within: "target-schema", filter: anyCase("target_table")},
			{Flag: "new-target-schema", Help: "point at a table in this `SCHEMA` instead", On: Update, column: "target_schema", parse: loadspec.ParseName, checked: true},
			{Flag: "new-target-table", Help: "point at this `TABLE` instead", On: Update, column: "target_table", checked: true},
		},
		listing: listing{columns: "target_schema, target_table", from: "stream_targets", order: "target_schema, target_table"},
		prepare: placeTarget,
		finish: func(ctx context.Context, tx pgx.Tx, e *edit) error {
			if err := e.validate(ctx, func() error { return checkTable(ctx, tx, e.id) }); err != nil {
				return err
			}
			return validateUsers(ctx, tx, e)
		},
	}
}

// placeTarget finds the schema of a new target that names none, as SQL would.
func placeTarget(ctx context.Context, e *edit) error {
	if e.action != Create || e.values["target-schema"] != "" {
		return nil
	}
	schema, err := e.schemaOf(ctx, e.values["target-table"])
	e.values["target-schema"] = schema
	e.set("target_schema", schema)
	return err
}

// schemaOf returns the schema in which SQL would find a table, or else create it.
func (a *Admin) schemaOf(ctx context.Context, table string) (schema string, err error) {
	err = a.DB.QueryRow(ctx, `
		SELECT coalesce((SELECT nspname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		                 WHERE c.oid = to_regclass(quote_ident($1))), current_schema, 'public')`, table).Scan(&schema)
	return schema, err
}

// checkTable reads the catalog, and so needs no rights on the table.
func checkTable(ctx context.Context, tx pgx.Tx, id int64) error {
	var name, otherCase string
	var exists bool
	err := tx.QueryRow(ctx, `
		SELECT format('%I.%I', target_schema, target_table), (nspname = target_schema AND relname = target_table) IS TRUE,
		       coalesce(quote_ident(nspname) || '.' || quote_ident(relname), '')
		FROM stream_targets t
		LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = relnamespace)
		       ON (lower(nspname), lower(relname)) = (lower(target_schema), lower(target_table)) AND relkind IN ('r', 'p', 'v', 'f')
		WHERE t.id = $1 ORDER BY 2 DESC LIMIT 1`, id).Scan(&name, &exists, &otherCase)
	switch {
	case err != nil || exists:
		return err
	case otherCase != "":
		return fmt.Errorf("there is no table %s, but there is %s; a name keeps its capitals only in double quotes", name, otherCase)
	}
	return fmt.Errorf("there is no table %s; create it first", name)
}
