package sink

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A table is plain if a COPY into it can run none of the user's code, and writes
// only that table, which is logged. Such a COPY cannot change the session, so it
// needs none of the guards, which would be most of a small batch's cost.

// The functions allowed here depend on no setting that a load changes.
const selectIsPlain = `
WITH expression (tree) AS (
    SELECT adbin::text FROM pg_catalog.pg_attrdef WHERE adrelid = $1::oid UNION ALL
    SELECT conbin::text FROM pg_catalog.pg_constraint WHERE conrelid = $1 UNION ALL
    SELECT concat(indexprs, indpred) FROM pg_catalog.pg_index WHERE indrelid = $1)
SELECT NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = $1 AND atttypid >= 16384)
   AND NOT EXISTS (SELECT FROM pg_catalog.pg_index WHERE indrelid = $1 AND 16384 <= ANY (indclass))
   AND NOT EXISTS (SELECT FROM expression, regexp_matches(tree, '[{]([A-Z_]+)', 'g') AS node
                   WHERE node[1] NOT IN ('CONST', 'VAR', 'FUNCEXPR', 'OPEXPR', 'SCALARARRAYOPEXPR', 'BOOLEXPR', 'NULLTEST',
                                         'RELABELTYPE', 'ARRAYEXPR', 'SQLVALUEFUNCTION'))
   AND NOT EXISTS (SELECT FROM expression, regexp_matches(tree, ':(?:op)?funcid ([0-9]+)', 'g') AS call
                   LEFT JOIN pg_catalog.pg_proc p ON p.oid = call[1]::oid AND p.oid < 16384
                   WHERE (provolatile = 'i' OR proname IN ('now', 'clock_timestamp', 'timestamp', 'nextval', 'gen_random_uuid')) IS NOT TRUE)`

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
