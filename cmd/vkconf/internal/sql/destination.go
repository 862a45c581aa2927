package sql

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
)

// destination is the table of a COPY, as the catalog knows it.
type destination struct {
	loadspec.Table
	oid       uint32
	temporary bool
	// home is the schema for the tables that go with it: its own, unless that is
	// temporary. current is the first on the search path. Either may be empty.
	home, current string
}

func findDestination(ctx context.Context, tx pgx.Tx, name loadspec.Table) (*destination, error) {
	d := &destination{}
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

// refuseUnlogged is for a load that goes on from its table's position.
func refuseUnlogged(ctx context.Context, tx pgx.Tx, name loadspec.Table) error {
	var unlogged bool
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE oid = to_regclass($1) AND relpersistence <> 'p')",
		pg.Name(name.Schema, name.Name)).Scan(&unlogged)
	if err == nil && unlogged {
		err = fmt.Errorf("KafkaSource: -3 goes on from the table's own position, but %s is temporary or unlogged, and may lose its rows; "+
			"load a logged table, or give a group_id", name)
	}
	return err
}

// hasRows goes by the table's size if the role may not read it.
func (d *destination) hasRows(ctx context.Context, tx pgx.Tx) (hasRows bool, err error) {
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
