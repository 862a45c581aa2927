package schema

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// ErrRunning means that an instance of the scheduler is running.
var ErrRunning = errors.New("a scheduler is running there; stop it with: vkconf shutdown")

// selectContents lists the schema's rejects tables, and the user's other tables.
// Like all that Drop runs, it must work on a schema of any version.
const selectContents = `
SELECT coalesce(array_agg(relname::text ORDER BY relname) FILTER (WHERE is_rejects), '{}'),
       coalesce(array_agg(relname::text ORDER BY relname) FILTER (WHERE NOT is_rejects AND relname <> ALL ($2::text[])), '{}')
FROM pg_class c,
     LATERAL (SELECT count(*) = 2 AND relkind IN ('r', 'p') FROM pg_attribute
              WHERE attrelid = c.oid AND attname IN ('rejected_bytes', 'record_ordinal')) AS shape (is_rejects)
WHERE relnamespace = quote_ident($1)::regnamespace AND relkind IN ('r', 'p', 'm', 'f')`

// selectDependents lists what CASCADE would take from other schemas: views, and columns of the schema's types.
const selectDependents = `
SELECT ARRAY(
    SELECT DISTINCT dependent.oid::regclass::text
    FROM pg_depend d
    LEFT JOIN pg_rewrite rule ON (d.classid, d.objid) = ('pg_rewrite'::regclass, rule.oid)
    JOIN pg_class dependent ON dependent.oid = CASE WHEN d.classid = 'pg_class'::regclass THEN d.objid ELSE rule.ev_class END
    JOIN pg_class ours ON (d.refclassid, d.refobjid) IN (('pg_class'::regclass, ours.oid), ('pg_type'::regclass, ours.reltype))
    WHERE d.deptype = 'n' AND ours.relnamespace = quote_ident($1)::regnamespace AND dependent.relnamespace <> ours.relnamespace
    ORDER BY 1)`

// Drop removes the schema with its offsets and history. Its rejects tables move to
// another schema unless they are empty, and it returns their new names. It refuses
// to take a table or view of the user's with it, and then fails with [ErrRunning] under a live scheduler.
func (s Schema) Drop(ctx context.Context, db DB) (kept []string, err error) {
	err = s.exclusively(ctx, db, func(tx pgx.Tx, version int) error {
		if version == 0 || version > latestVersion() {
			return s.checkVersion(version)
		}
		var rejects, others []string
		if err := tx.QueryRow(ctx, selectContents, s, ownTables()).Scan(&rejects, &others); err != nil {
			return err
		}
		if len(others) > 0 {
			return fmt.Errorf("schema %s also holds %s; move them, or use DROP SCHEMA ... CASCADE to drop them too", s, strings.Join(others, ", "))
		}
		if err := tx.QueryRow(ctx, selectDependents, s).Scan(&others); err != nil {
			return err
		}
		if len(others) > 0 {
			return fmt.Errorf("schema %s is used by %s; drop those first", s, strings.Join(others, ", "))
		}
		if err := s.checkDroppable(ctx, tx); err != nil {
			return err
		}
		for _, table := range rejects {
			name, err := s.keepRejects(ctx, tx, table)
			if err != nil {
				return fmt.Errorf("keeping the rejects in %s.%s: %w", s, table, err)
			}
			kept = append(kept, name)
		}
		_, err := tx.Exec(ctx, "DROP SCHEMA "+pg.Name(string(s))+" CASCADE")
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(kept, func(name string) bool { return name == "" }), nil
}

// checkDroppable asks for ownership first, so that a role that may not drop the schema does not stop its scheduler.
func (s Schema) checkDroppable(ctx context.Context, tx pgx.Tx) error {
	var owns, running bool
	if err := tx.QueryRow(ctx, "SELECT pg_has_role(nspowner, 'USAGE') FROM pg_namespace WHERE nspname = $1::text", s).Scan(&owns); err != nil {
		return err
	}
	if !owns {
		return fmt.Errorf("only the owner of schema %s can drop it", s)
	}
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM stream_instances WHERE "+seenRecently+")").Scan(&running)
	if running {
		return fmt.Errorf("schema %s: %w", s, ErrRunning)
	}
	return err
}

// selectHome chooses where rejects go: SCHEMA_rejects if the role owns it or may create it, else any schema where it may create a table.
const selectHome = `
SELECT name, present FROM (
    SELECT 1, wanted::text, n.oid IS NOT NULL FROM CAST(left($1, 55) || '_rejects' AS name) AS wanted LEFT JOIN pg_namespace n ON nspname = wanted
    WHERE coalesce(pg_has_role(nspowner, 'USAGE'), has_database_privilege(current_database(), 'CREATE')) AND wanted <> $1
    UNION ALL
    SELECT 2, nspname::text, true FROM pg_namespace
    WHERE nspname !~ '^pg_|^information_schema$' AND nspname <> $1 AND has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE')
) AS homes (choice, name, present) ORDER BY choice, name LIMIT 1`

// selectFreeName finds a name that neither schema has for another table.
const selectFreeName = `
SELECT name, format('%I.%I', $2::text, name) FROM generate_series(1, 10000) AS n,
     LATERAL (SELECT CASE n WHEN 1 THEN $3::text ELSE left($3, 14) || '_' || n END) AS candidate (name)
WHERE to_regclass(format('%I.%I', $2::text, name)) IS NULL AND (n = 1 OR to_regclass(format('%I.%I', $1::text, name)) IS NULL) LIMIT 1`

// keepRejects moves a table out of the schema, and returns its new name, or "" if it is empty.
func (s Schema) keepRejects(ctx context.Context, tx pgx.Tx, table string) (kept string, err error) {
	// A policy must not make the table look empty.
	if _, err := tx.Exec(ctx, "SET LOCAL row_security = off; LOCK TABLE "+s.qualify(table)); err != nil {
		return "", err
	}
	var used, inExtension bool
	err = tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM "+s.qualify(table)+`),
		EXISTS (SELECT FROM pg_depend WHERE (classid, objid, deptype) = ('pg_class'::regclass, $1::text::regclass, 'e'))`, s.qualify(table)).Scan(&used, &inExtension)
	if err != nil || !used {
		return "", err
	}

	var home, name string
	var present bool
	if err := tx.QueryRow(ctx, selectHome, s).Scan(&home, &present); errors.Is(err, pgx.ErrNoRows) {
		return "", errors.New("this role may create a table in no other schema; grant it CREATE on one, or empty the table")
	} else if err != nil {
		return "", err
	}
	if err := tx.QueryRow(ctx, selectFreeName, s, home, table).Scan(&name, &kept); err != nil {
		return "", err
	}
	var statements []string
	if !present {
		statements = append(statements, "CREATE SCHEMA "+pg.Name(home))
	}
	if inExtension {
		statements = append(statements, "ALTER EXTENSION vkconf DROP TABLE "+s.qualify(table))
	}
	if name != table {
		statements = append(statements, "ALTER TABLE "+s.qualify(table)+" RENAME TO "+pg.Name(name))
	}
	statements = append(statements, "ALTER TABLE "+s.qualify(name)+" SET SCHEMA "+pg.Name(home),
		"COMMENT ON TABLE "+kept+" IS "+pg.Literal(fmt.Sprintf("Rejected records of the vkconf scheduler that was in schema %s.", s)))
	_, err = tx.Exec(ctx, strings.Join(statements, "; "))
	return kept, err
}
