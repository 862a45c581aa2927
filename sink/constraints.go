package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// constraint is something by which the table may refuse a row. Its SQL names the table's columns.
type constraint struct {
	Kind constraintKind
	// Values are a check's condition, a computation, or what a key is made of.
	Values []string
	// Equals are the operators that compare a key's values.
	Equals []string
	// Parent is the table that a foreign key refers to.
	Parent string
	// Names are the columns that it refers to. Of a unique index they are its own, with "" for an expression.
	Names []string
	// Predicate is true of the rows that a key applies to, NULLs aside.
	Predicate string
	// NullsCount is true of NULLS NOT DISTINCT, and of MATCH FULL.
	NullsCount bool
	// Collates is true of an index that has another collation than its column.
	Collates bool
	// MayScan is true if a look-up cannot count on the index: it is invalid, or the parent has row-level security.
	MayScan bool

	columns []*Column
}

type constraintKind string

const (
	notNull     constraintKind = "n"
	check       constraintKind = "c"
	foreignKey  constraintKind = "f"
	uniqueIndex constraintKind = "u"
	// A computation, such as an index's expression, refuses a row by raising an error.
	computation constraintKind = "e"
)

// The column of NULLS NOT DISTINCT is read through JSON, since PostgreSQL 14 lacks it.
// Strategy 3 is equality in a B-tree, but not in the index of a key WITHOUT OVERLAPS.
const describeConstraints = `
WITH columns AS (
    SELECT attnum, attname, attcollation, attnotnull, atttypid, atttypmod, attgenerated, quote_ident(attname) AS name
    FROM pg_catalog.pg_attribute WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped),
operators AS NOT MATERIALIZED (SELECT oid, format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname) AS sql FROM pg_catalog.pg_operator)
SELECT 'n', ARRAY[format('num_nulls(%s) = 0', name)], NULL::text[], '', NULL::text[], '', false, false, false FROM columns WHERE attnotnull
UNION ALL
SELECT 'c', ARRAY[pg_get_expr(conbin, conrelid)], NULL, '', NULL, '', false, false, false FROM pg_catalog.pg_constraint WHERE conrelid = $1 AND contype = 'c'
UNION ALL
SELECT 'c', ARRAY[bounds], NULL, '', NULL, '', false, false, false FROM pg_get_partition_constraintdef($1) AS bounds WHERE bounds IS NOT NULL
UNION ALL
SELECT 'c', ARRAY[format('SELECT %s FROM (SELECT %s AS value) AS domain', pg_get_expr(conbin, 0), name)], NULL, '', NULL, '', false, false, false
FROM columns JOIN pg_catalog.pg_constraint ON contypid = atttypid AND contype = 'c'
UNION ALL
SELECT 'e', ARRAY[format('%s::%s', name, format_type(atttypid, atttypmod))], NULL, '', NULL, '', false, false, false
FROM columns JOIN pg_catalog.pg_type t ON t.oid = atttypid LEFT JOIN pg_catalog.pg_type element ON element.oid = t.typelem
WHERE attgenerated <> '' OR 'd' IN (t.typtype, element.typtype)
UNION ALL
SELECT 'e', ARRAY[format('CASE WHEN %s THEN num_nulls(%s) END', coalesce(pg_get_expr(indpred, indrelid), 'true'), coalesce(pg_get_expr(indexprs, indrelid), '0'))],
       NULL, '', NULL, '', false, false, false
FROM pg_catalog.pg_index WHERE indrelid = $1 AND (indexprs IS NOT NULL OR indpred IS NOT NULL)
UNION ALL
SELECT 'f', array_agg(name ORDER BY place), array_agg(sql ORDER BY place), (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_catalog.pg_class WHERE oid = confrelid),
       array_agg(a.attname::text ORDER BY place), 'true', confmatchtype = 'f', false, row_security_active(confrelid)
FROM pg_catalog.pg_constraint k, unnest(conkey, confkey, conpfeqop) WITH ORDINALITY AS listed (ours, theirs, operator, place),
     columns, pg_catalog.pg_attribute a, operators
WHERE conrelid = $1 AND contype = 'f' AND confrelid <> conrelid AND columns.attnum = ours AND (attrelid, a.attnum) = (confrelid, theirs) AND operators.oid = operator
  AND NOT EXISTS (SELECT FROM pg_catalog.pg_constraint whole WHERE whole.oid = k.conparentid AND whole.conrelid = k.conrelid)
GROUP BY k.oid, confrelid, confmatchtype
UNION ALL
SELECT 'u', array_agg(format('(%s)', pg_get_indexdef(indexrelid, place::integer, false)) || coalesce(' COLLATE ' || nullif(coll, 0)::regcollation::text, '') ORDER BY place),
       array_agg(CASE WHEN indisexclusion THEN '=' ELSE sql END ORDER BY place), '', array_agg(coalesce(attname::text, '') ORDER BY place), coalesce(min(pg_get_expr(indpred, indrelid)), 'true'),
       bool_or(to_jsonb(i) @> '{"indnullsnotdistinct": true}'), bool_or(coll <> attcollation) IS TRUE, NOT bool_and(indisvalid)
FROM pg_catalog.pg_index i, unnest(indkey::int2[], indclass::oid[], indcollation::oid[]) WITH ORDINALITY AS listed (number, class, coll, place)
     LEFT JOIN columns ON attnum = number,
     pg_catalog.pg_opclass c, pg_catalog.pg_amop, operators
WHERE indrelid = $1 AND indisunique AND c.oid = class AND operators.oid = amopopr
  AND (amopfamily, amoplefttype, amoprighttype, amopstrategy) = (opcfamily, opcintype, opcintype, 3)
GROUP BY indexrelid`

// mentioned returns the columns that some SQL of the catalog's may name, with those that they are generated from.
func (l *Layout) mentioned(sql string) (columns []*Column) {
	for _, token := range sqlscan.All(sql) {
		c := l.columnsByName[token.Value]
		if c == nil || token.Kind != sqlscan.Word && token.Kind != sqlscan.Name || slices.Contains(columns, c) {
			continue
		}
		columns = append(columns, c)
	}
	for _, c := range columns {
		for _, token := range sqlscan.All(c.defaultSQL) {
			if source := l.columnsByName[token.Value]; c.Generated && source != nil && !slices.Contains(columns, source) {
				columns = append(columns, source)
			}
		}
	}
	return columns
}

// covers is true of a unique index under which rows with different keys never conflict.
func (k *constraint) covers(key []string) bool {
	return k.Kind == uniqueIndex && !k.Collates && k.includes(key)
}

func (k *constraint) includes(names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(k.Names, name) })
}

func (k *constraint) equalsOf(c *Column) string {
	return k.Equals[slices.Index(k.Names, c.Name)]
}

// applies is true of the rows that a key constrains.
func (k *constraint) applies() string {
	switch {
	case !k.NullsCount:
		return fmt.Sprintf("(%s) AND num_nulls(%s) = 0", k.Predicate, commaList(k.Values))
	case k.Kind == foreignKey:
		return fmt.Sprintf("num_nonnulls(%s) > 0", commaList(k.Values))
	default:
		return "(" + k.Predicate + ")"
	}
}

// brokenRows returns a query for the rows of candidate that a constraint would refuse, given
// what is stored. A unique value is looked up only in the rows that meet isNew, and counts as
// taken if isOther holds of the relations stored and candidate. There are no correlated
// subqueries on tables, which Citus would refuse.
func (l *Layout) brokenRows(constraints []constraint, isNew, isOther string) string {
	broken, queries := []string{"false"}, []string{""}
	for _, k := range constraints {
		var values, equal []string
		for i, value := range k.Values {
			values = append(values, fmt.Sprintf("%s AS vkconf_%d", value, i))
		}
		switch k.Kind {
		case notNull, check:
			broken = append(broken, "NOT ("+k.Values[0]+")")
		case computation:
			broken = append(broken, "num_nulls("+k.Values[0]+") < 0")
		case foreignKey:
			for i, value := range k.Values {
				equal = append(equal, fmt.Sprintf("parent.%s %s candidate.%s", pg.Name(k.Names[i]), k.Equals[i], value))
			}
			queries = append(queries, fmt.Sprintf("(SELECT vkconf_row FROM candidate WHERE %s EXCEPT SELECT vkconf_row FROM candidate JOIN %s AS parent ON %s)",
				k.applies(), k.Parent, strings.Join(equal, " AND ")))
		case uniqueIndex:
			for i := range k.Values {
				equal = append(equal, equality(fmt.Sprint("stored.vkconf_", i), k.Equals[i], fmt.Sprint("candidate.vkconf_", i), k.NullsCount))
			}
			for _, name := range l.method.Key {
				values = append(values, pg.Name(name))
			}
			queries = append(queries, fmt.Sprintf("SELECT vkconf_row FROM (SELECT vkconf_row, %[1]s FROM candidate WHERE %[2]s AND (%[3]s)) AS candidate\n"+
				"JOIN (SELECT %[1]s FROM %[4]s WHERE %[3]s) AS stored ON %[5]s AND %[6]s",
				commaList(values), isNew, k.Predicate, l.table.sqlName(), strings.Join(equal, " AND "), isOther))
		}
	}
	queries[0] = "SELECT vkconf_row FROM candidate WHERE " + strings.Join(broken, " OR ")
	return strings.Join(queries, "\nUNION ")
}

// equality can use an index, which one value IS NOT DISTINCT FROM another cannot. IS NULL would look inside a composite.
func equality(left, operator, right string, nullsMatch bool) string {
	if nullsMatch {
		return fmt.Sprintf("(%[1]s %[2]s %[3]s OR %[1]s IS NOT DISTINCT FROM NULL AND %[3]s IS NOT DISTINCT FROM NULL)", left, operator, right)
	}
	return left + " " + operator + " " + right
}

// predict runs a query on constraints, and leaves no trace of it. It reports false if
// there is no answer: a check raises an error, say, or the role may not read a parent table.
func (w *Writer) predict(ctx context.Context, query func() ([]int, error)) (rows []int, answered bool, err error) {
	err = w.withRollback(ctx, func() (err error) {
		rows, err = query()
		return err
	})
	if rowError(err) != nil || pg.Code(err) == pgerrcode.InsufficientPrivilege {
		return nil, false, nil //nolint:nilerr // writing the rows will meet any real refusal again
	}
	return rows, err == nil, err
}

// byIndex keeps the planner from scanning the whole table for each large chunk, which it takes to
// be cheaper than it is. A child table may lack the index, so there it is left to choose.
func (w *Writer) byIndex(ctx context.Context, rows int, hasIndex bool, join func() error) error {
	const manyRows = 1000
	if rows < manyRows || w.table.hasChildren || !hasIndex {
		return join()
	}
	_, err := w.tx.Exec(ctx, "SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off")
	if err == nil {
		err = join()
	}
	if err == nil {
		_, err = w.tx.Exec(ctx, "SET LOCAL enable_hashjoin TO DEFAULT; SET LOCAL enable_mergejoin TO DEFAULT")
	}
	return err
}

// joinsByIndex is true if brokenRows looks up unique values, and each of its joins has an index.
func joinsByIndex(constraints []constraint) bool {
	return slices.ContainsFunc(constraints, func(k constraint) bool { return k.Kind == uniqueIndex }) &&
		!slices.ContainsFunc(constraints, func(k constraint) bool { return k.MayScan || k.Collates })
}
