package schema

import (
	"context"

	"github.com/vkconf/vkconf/loadspec"
)

// selectSchemasWith finds the schemas that have each table.column in $1. Anyone can make
// a look-alike, so it leaves out tables whose reading could run their owner's SQL.
const selectSchemasWith = `
	SELECT ARRAY(
		SELECT n.nspname::text
		FROM unnest($1::text[]) AS wanted
		JOIN pg_class c ON c.relname = split_part(wanted, '.', 1)::name
		JOIN pg_attribute a ON a.attrelid = c.oid AND a.attname = split_part(wanted, '.', 2)::name
		JOIN pg_type t ON t.oid = a.atttypid AND t.typnamespace = 'pg_catalog'::regnamespace
		JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind = 'r' AND c.relpersistence <> 't' AND NOT c.relrowsecurity AND NOT c.relhassubclass
			AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
			AND NOT EXISTS (
				SELECT FROM pg_depend part JOIN pg_depend uses USING (classid, objid)
				WHERE part.refclassid = 'pg_class'::regclass AND part.refobjid = c.oid
					AND classid IN ('pg_class'::regclass, 'pg_statistic_ext'::regclass)
					AND uses.refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass))
		GROUP BY 1 HAVING count(*) = cardinality($1::text[]) ORDER BY 1)`

// eachSchemaWith visits the database's config schemas in which the role may read the columns.
func eachSchemaWith(ctx context.Context, db Querier, columns []string, visit func(Schema) error) error {
	var names []string
	err := db.QueryRow(ctx, selectSchemasWith, columns).Scan(&names)
	for i := 0; i < len(names) && err == nil; i++ {
		err = visit(Schema(names[i]))
	}
	return err
}

// Running lists the config schemas in which an instance is alive. With a name, only instances of that name count.
func Running(ctx context.Context, db Querier, name string) (running []Schema, err error) {
	err = eachSchemaWith(ctx, db, []string{"stream_instances.launcher", "stream_instances.seen_at"}, func(s Schema) error {
		var alive bool
		err := db.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+s.qualify("stream_instances")+" WHERE $1 IN ('', launcher) AND "+seenRecently+")", name).Scan(&alive)
		if alive {
			running = append(running, s)
		}
		return err
	})
	return running, err
}

// ParsersOf returns the parser of each microbatch that loads a table, in any config schema.
func ParsersOf(ctx context.Context, db Querier, table loadspec.Table) (parsers []loadspec.Call, err error) {
	columns := []string{
		"stream_microbatches.id", "stream_microbatches.target", "stream_microbatches.load_spec", "stream_targets.id", "stream_targets.target_schema",
		"stream_targets.target_table", "stream_load_specs.id", "stream_load_specs.parser", "stream_load_specs.parser_parameters",
	}
	err = eachSchemaWith(ctx, db, columns, func(s Schema) error {
		var specs []loadspec.Stored
		err := db.QueryRow(ctx, `
			SELECT coalesce(json_agg(json_build_object('Parser', l.parser, 'ParserParameters', l.parser_parameters) ORDER BY m.id), '[]')
			FROM `+s.qualify("stream_microbatches")+` m
			JOIN `+s.qualify("stream_targets")+` t ON t.id = m.target JOIN `+s.qualify("stream_load_specs")+` l ON l.id = m.load_spec
			WHERE t.target_schema = $1 AND t.target_table = $2`, table.Schema, table.Name).Scan(&specs)
		for _, stored := range specs {
			if spec, malformed := stored.Spec(); malformed == nil { // which loads nothing
				parsers = append(parsers, spec.Parser)
			}
		}
		return err
	})
	return parsers, err
}
