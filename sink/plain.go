package sink

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// A table is plain if a COPY into it can run none of the user's code, and writes
// only that table, which is logged. Such a COPY cannot change the session, so it
// needs none of the guards, which would be most of a small batch's cost.

// The functions allowed here depend on no setting that a load changes.
var selectIsPlain = `
WITH expression (tree) AS (
    SELECT adbin::text FROM pg_catalog.pg_attrdef WHERE adrelid = $1::oid UNION ALL
    SELECT conbin::text FROM pg_catalog.pg_constraint WHERE conrelid = $1 UNION ALL
    SELECT concat(indexprs, indpred) FROM pg_catalog.pg_index WHERE indrelid = $1)
SELECT NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND atttypid >= 16384)
   AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = $1 AND 16384 <= ANY (indclass))
   AND NOT EXISTS (SELECT FROM expression WHERE NOT ` + treeHoldsOnly("tree",
	"'CONST', 'VAR', 'BOOLEXPR', 'NULLTEST', 'RELABELTYPE', 'ARRAYEXPR', 'ARRAY', 'SQLVALUEFUNCTION'", "'FUNCEXPR', 'OPEXPR', 'SCALARARRAYOPEXPR'",
	"provolatile = 'i' OR proname IN ('now', 'clock_timestamp', 'timestamp', 'nextval', 'gen_random_uuid')") + ")"

// treeHoldsOnly returns SQL that is true if the text of a pg_node_tree is empty, or has only the listed
// nodes, and the listed calls of built-in functions that meet a condition on pg_proc.
//
// The text is the server's internal format, but nothing else names every function: pg_depend leaves out
// built-in ones, and pg_get_expr implicit casts. A format that this cannot read gives false, which only
// costs speed. PostgreSQL 14 calls an ARRAYEXPR an ARRAY.
func treeHoldsOnly(tree, nodes, calls, condition string) string {
	return fmt.Sprintf(`(coalesce(%[1]s, '') ~ '^([(]?[{]|$)' AND NOT EXISTS (
    SELECT FROM regexp_matches(%[1]s, '[{]([A-Z_]*)(?: :(?:opno [0-9]+ :op)?funcid ([0-9]+))?', 'g') AS node
    LEFT JOIN pg_catalog.pg_proc p ON p.oid = node[2]::oid AND p.oid < 16384
    WHERE (node[1] IN (%[2]s) OR node[1] IN (%[3]s) AND (%[4]s)) IS NOT TRUE))`, tree, nodes, calls, condition)
}

// selectVersion is "" for a table that cannot be plain. Otherwise it changes with every
// catalog row that selectIsPlain or the table's shape depends on. An older snapshot could miss a change.
const selectVersion = `
SELECT CASE WHEN relkind = 'r' AND relpersistence = 'p' AND relam < 16384 AND current_setting('transaction_isolation') = 'read committed'
             AND NOT (relhastriggers OR relhasrules OR relrowsecurity OR relhassubclass OR relispartition)
       THEN concat_ws(' ', oid, relnamespace::regnamespace, scale(1::money::numeric), ARRAY(
           SELECT (xmin, ctid) FROM pg_catalog.pg_attribute WHERE attrelid = c.oid UNION ALL
           SELECT (xmin, ctid) FROM pg_catalog.pg_description WHERE objoid = c.oid UNION ALL
           SELECT (xmin, ctid) FROM pg_catalog.pg_depend WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid = c.oid))
       ELSE '' END
FROM pg_catalog.pg_class c WHERE oid = $1::text::regclass`

// readPlainVersion must run before the rest of the description, so that a change in between shows.
func (t *Table) readPlainVersion(ctx context.Context, tx pgx.Tx) error {
	var version string
	var plain bool
	err := tx.QueryRow(ctx, selectVersion, t.givenName()).Scan(&version)
	if err == nil && version != "" {
		err = tx.QueryRow(ctx, selectIsPlain, t.oid).Scan(&plain)
	}
	if plain {
		t.plainVersion = version
	}
	return err
}

// lockIfPlain reports whether the table was plain when it was described, is unchanged, and is now locked.
func (t *Table) lockIfPlain(ctx context.Context, tx pgx.Tx) (bool, error) {
	if t.plainVersion == "" {
		return false, nil
	}
	if err := t.lock(ctx, tx); err != nil {
		return false, err
	}
	var version string
	err := tx.QueryRow(ctx, selectVersion, t.givenName()).Scan(&version)
	return version == t.plainVersion, err
}
