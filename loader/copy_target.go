package loader

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// copyTarget is the table of a COPY, as the catalog knows it.
type copyTarget struct {
	loadspec.Table
	oid       uint32
	temporary bool
	// home is the schema for its offsets and rejects tables: its own, unless that is
	// temporary. current is the first on the search path. Either may be empty.
	home, current string
}

func findTarget(ctx context.Context, tx pgx.Tx, name loadspec.Table) (*copyTarget, error) {
	d := &copyTarget{}
	err := tx.QueryRow(ctx, `
		SELECT c.oid, nspname, relname, relpersistence = 't',
		       coalesce((SELECT s FROM unnest(current_schemas(false)) AS s WHERE s !~ '^pg_' LIMIT 1), '')
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = $1::text::regclass`, pg.Name(name.Schema, name.Name),
	).Scan(&d.oid, &d.Schema, &d.Name, &d.temporary, &d.current)
	if d.home = d.Schema; d.temporary {
		d.home = d.current
	}
	return d, err
}

// refuseUnlogged is for a COPY that resumes from its table's position.
func refuseUnlogged(ctx context.Context, tx pgx.Tx, name loadspec.Table) error {
	var unlogged bool
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = to_regclass($1) AND relpersistence <> 'p')",
		pg.Name(name.Schema, name.Name)).Scan(&unlogged)
	if err == nil && unlogged {
		err = fault.UnsafeTable.Wrap(fmt.Errorf("KafkaSource: -3 resumes from the table's own position, but %s is temporary or unlogged, and may lose its rows; "+
			"load a logged table, or give a group_id", name))
	}
	return err
}

// hasRows uses the table's size if the role may not read it.
func (d *copyTarget) hasRows(ctx context.Context, tx pgx.Tx) (hasRows bool, err error) {
	var readable bool
	err = tx.QueryRow(ctx, `
		SELECT has_any_column_privilege($1::oid, 'SELECT') AND NOT row_security_active($1::oid),
		       pg_relation_size($1::oid) > 0 OR EXISTS (SELECT FROM pg_partition_tree($1::oid) WHERE pg_relation_size(relid) > 0)`,
		d.oid).Scan(&readable, &hasRows)
	if err == nil && readable {
		err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+pg.Name(d.Schema, d.Name)+")").Scan(&hasRows)
	}
	return hasRows, err
}

// An existing table is used only if it is a rejects table of this role's, or of
// the target's owner. Anyone else's could show whole messages to that role.
const chooseRejects = `
SELECT n.nspname, names.name
FROM unnest($1::text[]) WITH ORDINALITY AS schemas (name, place)
JOIN pg_catalog.pg_namespace n ON n.nspname = schemas.name
CROSS JOIN unnest($2::text[]) WITH ORDINALITY AS names (name, place)
LEFT JOIN pg_catalog.pg_class c ON (c.relnamespace, c.relname) = (n.oid, names.name)
WHERE CASE WHEN c.oid IS NULL THEN has_schema_privilege(n.oid, 'CREATE')
           ELSE (pg_get_userbyid(c.relowner) = current_user OR c.relowner = (SELECT relowner FROM pg_catalog.pg_class WHERE oid = $3))
                AND c.relkind IN ('r', 'p') AND c.relpersistence = 'p' AND has_table_privilege(c.oid, 'INSERT')
                AND EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = c.oid AND attname = 'rejected_bytes') END
ORDER BY schemas.place, names.place LIMIT 1`

// defaultRejects names the table for the rejects of a COPY that names none.
func (d *copyTarget) defaultRejects(ctx context.Context, tx pgx.Tx) (table loadspec.Table, err error) {
	const longestName, mostNames = 63, 20
	var names []string
	for n := 1; n <= mostNames; n++ {
		suffix := "_rejects"
		if n > 1 {
			suffix += fmt.Sprint("_", n)
		}
		names = append(names, strings.ToValidUTF8(d.Name[:min(len(d.Name), longestName-len(suffix))], "")+suffix)
	}
	err = tx.QueryRow(ctx, chooseRejects, []string{d.home, d.current}, names, d.oid).Scan(&table.Schema, &table.Name)
	if errors.Is(err, pgx.ErrNoRows) {
		err = fault.PermissionDenied.Wrap(fmt.Errorf("a record was rejected, and this role cannot create a table to keep it in, beside %s or on its search_path; "+
			"grant it CREATE on the schema, or name a table that it may write with REJECTED DATA AS TABLE", d.Table))
	}
	return table, err
}
