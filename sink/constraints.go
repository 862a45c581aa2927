package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// constraint is a rule of the table, as SQL over a relation named candidate.
type constraint struct {
	Columns []string
	// Broken is true for a row that breaks the rule, given what is stored.
	Broken string
	// Key is set if the rule is also broken by repeating these values of an earlier row.
	Key string
}

// A BEFORE trigger may change any value, so with one nothing can be predicted.
const describeConstraints = `
WITH rule (kind, numbers, expression, other, other_numbers) AS (
    SELECT 'n', ARRAY[attnum], NULL, NULL::oid, NULL::int2[]
    FROM pg_catalog.pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND attnotnull
  UNION ALL
    SELECT contype::text, conkey, pg_get_expr(conbin, conrelid), confrelid, confkey
    FROM pg_catalog.pg_constraint
    WHERE conrelid = $1 AND (contype = 'c' OR contype = 'f' AND conparentid = 0 AND confrelid <> conrelid)
  UNION ALL
    SELECT 'u', (indkey::int2[])[0:indnkeyatts - 1], NULL, indrelid, (indkey::int2[])[0:indnkeyatts - 1]
    FROM pg_catalog.pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indexprs IS NULL AND indpred IS NULL
)
SELECT ours.names,
       CASE WHEN kind = 'n' THEN ours.list || ' IS NULL'
            WHEN kind = 'c' THEN format('NOT (%s)', expression)
            WHEN NOT has_table_privilege(other, 'SELECT') OR row_security_active(other) THEN 'false'
            ELSE format('ROW(%1$s) IS NOT NULL AND %2$s EXISTS (SELECT FROM %3$s AS other WHERE (%4$s) = (%1$s))',
                        ours.list, CASE kind WHEN 'f' THEN 'NOT' END, other::regclass, theirs.list)
       END,
       CASE kind WHEN 'u' THEN ours.list ELSE '' END
FROM rule,
LATERAL (SELECT array_agg(attname::text) AS names, string_agg(format('candidate.%I', attname), ', ' ORDER BY place) AS list
         FROM unnest(numbers) WITH ORDINALITY AS listed (number, place)
         JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = ($1, number)) AS ours,
LATERAL (SELECT string_agg(format('other.%I', attname), ', ' ORDER BY place) AS list
         FROM unnest(other_numbers) WITH ORDINALITY AS listed (number, place)
         JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (other, number)) AS theirs
WHERE cardinality(ours.names) = cardinality(numbers)
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_trigger WHERE tgrelid = $1 AND tgtype & 7 = 7 AND tgenabled <> 'D')`

// screenConstraints returns, in order, the rows that seem to break a NOT NULL,
// check, foreign key or unique constraint.
func (w *Writer) screenConstraints(ctx context.Context, c *Chunk, rows []int) (candidates []int, err error) {
	if w.method.Keyed || w.method.Transform != "" {
		return nil, nil // the rows are not what the table gets
	}
	if w.constraints == nil {
		found, _ := w.tx.Query(ctx, describeConstraints, w.table.oid)
		if w.constraints, err = pgx.CollectRows(found, pgx.RowToStructByPos[constraint]); err != nil {
			return nil, fatalError{err}
		}
	}
	query := w.candidatesQuery(c)
	if query == "" {
		return nil, nil
	}
	err = w.inspect(ctx, c, rows, func() (err error) {
		found, _ := w.tx.Query(ctx, query)
		candidates, err = pgx.CollectRows(found, pgx.RowTo[int])
		return err
	})
	if rowError(err) != nil || pg.Code(err) == pgerrcode.InsufficientPrivilege {
		candidates, err = nil, nil // a check that raises, say; the search will find the row
	}
	return candidates, err
}

// candidatesQuery is empty if no constraint can be judged from the chunk's columns.
func (w *Writer) candidatesQuery(c *Chunk) string {
	values := []string{"vkconf_row"}
	var filled []string
	for _, s := range w.stored(c) {
		filled = append(filled, s.column.Name)
		values = append(values, fmt.Sprintf("(%s)::%s AS %s", s.sql, s.column.typ.Name, pg.Name(s.column.Name)))
	}
	var broken []string
	flagged := []string{"vkconf_broken"}
	for _, rule := range w.constraints {
		if slices.ContainsFunc(rule.Columns, func(name string) bool { return !slices.Contains(filled, name) }) {
			continue
		}
		broken = append(broken, rule.Broken)
		if rule.Key != "" {
			flagged = append(flagged, fmt.Sprintf(
				"ROW(%[1]s) IS NOT NULL AND row_number() OVER (PARTITION BY vkconf_broken, %[1]s ORDER BY vkconf_row) > 1", rule.Key))
		}
	}
	if len(broken) == 0 {
		return ""
	}
	return fmt.Sprintf(`
		WITH judged AS MATERIALIZED (SELECT *, (%s) IS TRUE AS vkconf_broken FROM (SELECT %s FROM %s WHERE %s) AS candidate)
		SELECT vkconf_row FROM (SELECT vkconf_row, %s AS flagged FROM judged AS candidate) AS marked
		WHERE flagged ORDER BY 1`,
		strings.Join(broken, " OR "), commaList(values), w.parsedRows(c, "true"), w.condition(), strings.Join(flagged, " OR "))
}
