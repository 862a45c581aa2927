package ingest

import (
	"context"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// tableState is what the catalog says of a table.
type tableState struct {
	schemaExists, exists bool
	columns, identities  []string
	// defaulted are the columns that need no value.
	defaulted []string
	// types has each column's type, or the base type of its domain.
	types   map[string]uint32
	comment string
}

// place gives a table the schema in which SQL would find or create it, and describes it.
func (p *planner) place(ctx context.Context, table *loadspec.Table) (state tableState, err error) {
	err = p.DB.QueryRow(ctx, `
		SELECT placed, EXISTS (SELECT FROM pg_namespace WHERE nspname = placed), c.oid IS NOT NULL,
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attidentity = 'a'),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND (atthasdef OR attidentity <> '')),
		       (SELECT json_object_agg(attname, coalesce(nullif(typbasetype, 0), atttypid)::bigint)
		        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid),
		       coalesce(obj_description(c.oid, 'pg_class'), '')
		FROM (SELECT to_regclass($1)) AS found (oid)
		LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = relnamespace) ON c.oid = found.oid,
		LATERAL (SELECT coalesce(nspname, nullif($2, ''), current_schema, 'public')::text) AS chosen (placed)`,
		pg.Name(table.Schema, table.Name), table.Schema,
	).Scan(&table.Schema, &state.schemaExists, &state.exists, &state.columns, &state.identities, &state.defaulted, &state.types, &state.comment)
	return state, err
}

// quoteNames quotes the names that need it. Only the server knows its keywords.
func (p *planner) quoteNames(ctx context.Context, names []string) (quoted map[string]string, err error) {
	err = p.DB.QueryRow(ctx, "SELECT json_object_agg(name, quote_ident(name)) FROM unnest($1::text[]) AS name", names).Scan(&quoted)
	return quoted, err
}
