package schema

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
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
const selectForeignSQL = `
WITH m AS (
    SELECT b.*, target_schema, target_table FROM %[1]s.stream_microbatches b JOIN %[1]s.stream_targets t ON t.id = b.target WHERE b.id = $1),
parts AS (
    SELECT part, text, roles
    FROM m, (VALUES ('target_columns', $2::text), ('where_clause', $3::text), ('transform', $4::text)) AS given (part, text),
         %[1]s._foreign_roles(sql_authors -> part) AS roles
    UNION ALL
    SELECT part, code, owners
    FROM (VALUES ('target table', $5::text, $6::text), ('rejects table', $7::text, $8::text)) AS named (part, nspname, relname)
    JOIN pg_namespace n USING (nspname) JOIN pg_class c ON (c.relnamespace, c.relname) = (n.oid, named.relname),
         m, %[1]s._foreign_code(c.oid, sql_authors))
SELECT (coalesce(target_columns, ''), coalesce(where_clause, ''), coalesce(transform, ''), target_schema, target_table,
        CASE WHEN rejection_table <> '' THEN coalesce(rejection_schema, target_schema) ELSE $9::text END, coalesce(nullif(rejection_table, ''), 'stream_rejects'))
       = ($2, $3, $4, $5, $6, $7, $8),
       (SELECT json_agg(parts ORDER BY part) FROM parts WHERE roles IS NOT NULL)
FROM m`

// ForeignSQL returns the SQL that the caller must agree to before a tool compiles or runs m.
func (s Schema) ForeignSQL(ctx context.Context, db Querier, m *Microbatch) (foreign ForeignSQL, err error) {
	query := fmt.Sprintf(selectForeignSQL, pg.Name(string(s)))
	stored := m.Stored
	var current bool
	err = db.QueryRow(ctx, query, m.ID, stored.Columns, m.Columns["where_clause"], m.Columns["transform"],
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

// String shows the SQL, with each of its lines marked, so that none can be mistaken for a line of ours.
func (f ForeignSQL) String() string {
	lines := []string{fmt.Sprintf("that would run this SQL of %s with your rights:", f.Authors())}
	for _, part := range f {
		lines = append(lines, part.Part+":", "| "+strings.ReplaceAll(part.Text, "\n", "\n  | "))
	}
	return strings.Join(lines, "\n  ")
}

// Check returns an error that shows the SQL, unless it is trusted.
func (f ForeignSQL) Check(digests []string) error {
	if f.TrustedBy(digests) {
		return nil
	}
	return fmt.Errorf("not run, since %s\nLog in as its author or as the running scheduler's role or, if you trust it, add: --trust-sql %s", f, f.Digest())
}
