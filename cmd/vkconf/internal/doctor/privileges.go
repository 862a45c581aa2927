package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// privileges are what the role lacks on a table.
type privileges struct {
	table loadspec.Table
	role  string

	exists, mayUseSchema, mayCreate bool
	missing                         []string
	// sequences are those of its defaults that the role may not use, as SQL.
	sequences []string
	// noInsertPolicy is true if row-level security has no policy that lets the role insert.
	noInsertPolicy bool
}

const selectTablePrivileges = `
SELECT c.oid IS NOT NULL, has_schema_privilege(n.oid, 'USAGE'), has_schema_privilege(n.oid, 'CREATE'),
       ARRAY(SELECT wanted FROM unnest($3::text[]) AS wanted WHERE NOT has_table_privilege(c.oid, wanted)),
       ARRAY(SELECT DISTINCT format('%I.%I', sn.nspname, s.relname)
             FROM pg_attrdef d JOIN pg_depend ON (classid, objid, refclassid) = ('pg_attrdef'::regclass, d.oid, 'pg_class'::regclass)
             JOIN pg_class s ON s.oid = refobjid JOIN pg_namespace sn ON sn.oid = s.relnamespace
             WHERE adrelid = c.oid AND CASE WHEN s.relkind = 'S' THEN NOT has_sequence_privilege(s.oid, 'USAGE, UPDATE') END),
       coalesce(row_security_active(c.oid), false) AND NOT EXISTS (
           SELECT FROM pg_policy, unnest(polroles) AS holder
           WHERE polrelid = c.oid AND polpermissive AND polcmd IN ('a', '*') AND CASE WHEN holder = 0 THEN true ELSE pg_has_role(holder, 'USAGE') END)
FROM pg_namespace n LEFT JOIN pg_class c ON relnamespace = n.oid AND relname = $2::text WHERE nspname = $1::text`

// privilegesOn fails with pgx.ErrNoRows if even the table's schema is missing.
func (db *database) privilegesOn(ctx context.Context, table loadspec.Table, needs ...string) (*privileges, error) {
	r := &privileges{table: table, role: db.Role}
	return r, db.withTimeout(ctx, func(ctx context.Context) error {
		return db.pool.QueryRow(ctx, selectTablePrivileges, table.Schema, table.Name, needs).
			Scan(&r.exists, &r.mayUseSchema, &r.mayCreate, &r.missing, &r.sequences, &r.noInsertPolicy)
	})
}

func sqlName(table loadspec.Table) string { return pg.Name(table.Schema, table.Name) }

func (r *privileges) lacks(subject, privileges, kind, shown, name string) Finding {
	return failed(subject, fmt.Sprintf("role %s lacks %s on %s %s", r.role, privileges, kind, shown)).
		withSQL(asOwner, "GRANT %s ON %s %s TO %s;", privileges, strings.ToUpper(kind), name, pg.Name(r.role))
}

// grants returns a finding for each missing privilege.
func (r *privileges) grants(subject string) (found []Finding) {
	if !r.mayUseSchema {
		found = append(found, r.lacks(subject, "USAGE", "schema", r.table.Schema, pg.Name(r.table.Schema)))
	}
	if len(r.missing) > 0 {
		found = append(found, r.lacks(subject, strings.Join(r.missing, ", "), "table", r.table.String(), sqlName(r.table)))
	}
	return found
}

// checkTarget also finds the faults that show only once there are rows.
func (db *database) checkTarget(ctx context.Context, subject string, table loadspec.Table, needs []string) (found []Finding, usable bool) {
	r, err := db.privilegesOn(ctx, table, needs...)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && !r.exists {
		return []Finding{failed(subject, fmt.Sprintf("table %s does not exist", table)).advise("create it, or name another with vkconf microbatch --update --target-table")}, false
	} else if err != nil {
		return []Finding{failed(subject, err.Error())}, false
	}
	found = r.grants(subject)
	if usable = found == nil; needs == nil {
		return found, usable
	}
	for _, sequence := range r.sequences {
		found = append(found, r.lacks(subject, "USAGE", "sequence", sequence, sequence))
	}
	if r.noInsertPolicy {
		found = append(found, failed(subject, fmt.Sprintf("row-level security on %s has no policy that lets role %s insert, so every row would be rejected", table, r.role)).
			withSQL("if it may insert any row, "+asOwner, "CREATE POLICY %s ON %s FOR INSERT TO %s WITH CHECK (true);", pg.Name("vkconf "+r.role), sqlName(table), pg.Name(r.role)))
	}
	return found, usable
}

// checkRejects returns only faults.
func (db *database) checkRejects(ctx context.Context, subject string, m *schema.Microbatch) []Finding {
	table := m.Stored.Rejects
	if table == (loadspec.Table{Schema: string(db.Schema), Name: "stream_rejects"}) {
		return nil // it is checked with the config schema
	}
	r, err := db.privilegesOn(ctx, table, "INSERT")
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return []Finding{failed(subject, fmt.Sprintf("the schema of its rejects table, %s, does not exist", table)).
			withSQL(asAdministrator, "CREATE SCHEMA %s AUTHORIZATION %s;", pg.Name(table.Schema), pg.Name(r.role))}
	case err != nil:
		return []Finding{failed(subject, err.Error())}
	case !r.exists && !r.mayCreate:
		return append(r.grants(subject), failed(subject, fmt.Sprintf("its rejects table, %s, does not exist, and role %s may not create it", table, r.role)).
			withSQL(asAdministrator, "SELECT %s(%d);", pg.Name(string(db.Schema), "_make_rejects_table"), m.ID))
	}
	return r.grants(subject)
}
