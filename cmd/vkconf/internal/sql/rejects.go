package sql

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
)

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
func (d *destination) defaultRejects(ctx context.Context, tx pgx.Tx) (table loadspec.Table, err error) {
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
		err = fmt.Errorf("a record was rejected, and this role cannot create a table to keep it in, beside %s or on its search_path; "+
			"grant it CREATE on the schema, or name a table that it may write with REJECTED DATA AS TABLE", d.Table)
	}
	return table, err
}
