package schema

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ForeignSQL is what a microbatch would run of the SQL that other roles wrote, where
// the caller has rights that neither they nor the running scheduler have.
//
// SET ROLE cannot contain such SQL, which could reset it. So a tool runs it only
// once its caller has seen it, and has agreed by giving its digest.
type ForeignSQL []AuthoredSQL

// AuthoredSQL is a setting's text, or the code that comes with a table.
type AuthoredSQL struct {
	// Part is a column of stream_microbatches, or "target table" or "rejects table".
	Part, Text string
	Roles      []string
}

// Querier is a transaction, a connection or a pool.
type Querier interface {
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// selectForeignSQL is given the settings as the caller has read them, and says whether they are still so.
// A role is trusted if it has the rights of the login role, which SET ROLE cannot shed.
// A table counts if a role that is not trusted chose it, and such a role owns it or one of its partitions.
const selectForeignSQL = `
WITH RECURSIVE m AS (
    SELECT b.*, target_schema, target_table FROM %[1]s b JOIN %[2]s t ON t.id = b.target WHERE b.id = $1),
trusted AS (
    SELECT oid, rolname FROM pg_roles WHERE pg_has_role(oid, session_user, 'MEMBER')),
others AS (
    SELECT setting, array_agg(author ORDER BY author) AS roles
    FROM m, jsonb_each(sql_authors) AS listed (setting, authors), jsonb_array_elements_text(authors) AS author
    WHERE author NOT IN (SELECT rolname::text FROM trusted) AND authors <> %[3]s()
      AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid IN (SELECT %[4]s('leader')) AND usesysid IN (SELECT oid FROM trusted))
    GROUP BY 1),
family (part, oid) AS (
    SELECT part, c.oid FROM (VALUES ('target table', $5::text, $6::text), ('rejects table', $7::text, $8::text)) AS named (part, nspname, relname)
    JOIN pg_namespace n USING (nspname) JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, named.relname)
    WHERE EXISTS (SELECT FROM others WHERE setting = 'target' OR (setting, part) = ('rejection_table', 'rejects table'))
    UNION
    SELECT part, inhrelid FROM family JOIN pg_inherits ON inhparent = oid),
parts AS (
    SELECT setting AS part, text, roles
    FROM (VALUES ('target_columns', $2::text), ('where_clause', $3::text), ('transform', $4::text)) AS given (setting, text) JOIN others USING (setting)
    UNION ALL
    SELECT part, string_agg(format('%%s: %%s', relname, code), E'\n' ORDER BY relname, code), array_agg(DISTINCT pg_get_userbyid(relowner)::text)
    FROM family JOIN pg_class c USING (oid), LATERAL (
        SELECT pg_get_triggerdef(t.oid) || E'\n' || prosrc FROM pg_trigger t JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = c.oid AND NOT tgisinternal
        UNION SELECT pg_get_ruledef(oid) FROM pg_rewrite WHERE ev_class = c.oid
        UNION SELECT 'DEFAULT ' || pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = c.oid
        UNION SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c'
        UNION SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid AND num_nonnulls(indexprs, indpred) > 0
        UNION SELECT 'PARTITION BY ' || pg_get_partkeydef(c.oid) FROM pg_partitioned_table WHERE partrelid = c.oid AND partexprs IS NOT NULL
        UNION SELECT concat_ws(' ', 'POLICY', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid)) FROM pg_policy WHERE polrelid = c.oid
        UNION SELECT format('column %%I of type %%s', attname, atttypid::regtype) FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
              WHERE attrelid = c.oid AND typowner NOT IN (SELECT oid FROM trusted)) AS found (code)
    WHERE relowner NOT IN (SELECT oid FROM trusted) GROUP BY part)
SELECT (coalesce(target_columns, ''), coalesce(where_clause, ''), coalesce(transform, ''), target_schema, target_table,
        CASE WHEN rejection_table <> '' THEN coalesce(rejection_schema, target_schema) ELSE $9::text END, coalesce(nullif(rejection_table, ''), 'stream_rejects'))
       = ($2, $3, $4, $5, $6, $7, $8),
       (SELECT json_agg(parts ORDER BY part) FROM parts)
FROM m`

// ForeignSQL returns the SQL that the caller must agree to before a tool compiles or runs m.
func (s Schema) ForeignSQL(ctx context.Context, db Querier, m *Microbatch) (foreign ForeignSQL, err error) {
	query := fmt.Sprintf(selectForeignSQL,
		s.qualify("stream_microbatches"), s.qualify("stream_targets"), s.qualify("_current_roles"), s.qualify("_lock_holders"))
	stored := m.Stored
	var current bool
	err = db.QueryRow(ctx, query, m.ID, stored.Columns, stored.Write.Where, stored.Write.Transform,
		stored.Table.Schema, stored.Table.Name, stored.Rejects.Schema, stored.Rejects.Name, s).Scan(&current, &foreign)
	if errors.Is(err, pgx.ErrNoRows) || err == nil && !current {
		return nil, fmt.Errorf("%w; try again", ErrStale)
	}
	return foreign, err
}

// InRejectsTable reports whether even reading or pruning the rejects could run some of it.
func (f ForeignSQL) InRejectsTable() bool {
	return slices.ContainsFunc(f, func(a AuthoredSQL) bool { return a.Part == "rejects table" })
}

// Authors names the roles, as in "role a, role b".
func (f ForeignSQL) Authors() string {
	var roles []string
	for _, part := range f {
		roles = append(roles, part.Roles...)
	}
	slices.Sort(roles)
	return "role " + strings.Join(slices.Compact(roles), ", role ")
}

// Digest stands for exactly this SQL, so an agreement to run it does not outlast an edit.
func (f ForeignSQL) Digest() string {
	hash := sha256.New()
	for _, part := range f {
		fmt.Fprintf(hash, "%q %q\n", part.Part, part.Text)
	}
	return fmt.Sprintf("%.16x", hash.Sum(nil))
}

// TrustedBy reports whether there is no such SQL, or its digest is among those given.
func (f ForeignSQL) TrustedBy(digests []string) bool {
	return len(f) == 0 || slices.Contains(digests, f.Digest())
}

// String shows the SQL, with each of its lines marked, so that none can pass for a line of ours.
func (f ForeignSQL) String() string {
	text := fmt.Sprintf("that would run this SQL of %s with your rights:", f.Authors())
	for _, part := range f {
		text += "\n  " + part.Part + ":\n  | " + strings.ReplaceAll(part.Text, "\n", "\n  | ")
	}
	return text
}

// Check returns an error that shows the SQL, unless it is trusted.
func (f ForeignSQL) Check(digests []string) error {
	if f.TrustedBy(digests) {
		return nil
	}
	return fmt.Errorf("not run, since %s\nLog in as its author or as the running scheduler's role or, if you trust it, add: --trust-sql %s", f, f.Digest())
}
