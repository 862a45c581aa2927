package sink

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/parser/record"
)

// rowError returns the server's error if a row may have caused it.
func rowError(err error) *pgconn.PgError {
	refusal, fromServer := errors.AsType[*pgconn.PgError](err)
	if _, fatal := errors.AsType[fatalError](err); fatal || !fromServer || fault.Of(pg.Classify(err)) == fault.Transient {
		return nil
	}
	switch refusal.Code {
	case pgerrcode.DataCorrupted, pgerrcode.IndexCorrupted, pgerrcode.SequenceGeneratorLimitExceeded:
		return nil
	case pgerrcode.InsufficientPrivilege:
		// A privilege that a trigger or a sequence lacks shows only with rows, but
		// is not their fault. Policies and RAISE use the same code, and are about the row.
		if refusal.Routine != "ExecWithCheckOptions" && !isRaised(refusal) {
			return nil
		}
	}
	return refusal
}

func isRaised(err *pgconn.PgError) bool {
	return err.Routine == "exec_stmt_raise"
}

// configStates begin the SQLSTATEs that are about the SQL or the objects that it names, and not about data.
var configStates = []string{"0A", "0B", "0L", "0P", "25", "26", "28", "2B", "2D", "2F", "34", "39P", "3D", "3F", "42", "55", "F0", "HV"}

func hasConfigState(err *pgconn.PgError) bool {
	return slices.ContainsFunc(configStates, func(prefix string) bool { return strings.HasPrefix(err.Code, prefix) })
}

// dataTypeFiles are the server's source files that call a value, such as NaN for an integer, an unsupported feature.
var dataTypeFiles = []string{"numeric.c", "timestamp.c", "date.c", "formatting.c", "xml.c", "jsonb.c", "jsonpath_exec.c", "arrayfuncs.c", "varlena.c", "mbutils.c"}

// isConfigError reports whether an error that a row met when it was sent alone is
// still not its fault. A trigger's SQL is only analysed once a row reaches it.
func (w *Writer) isConfigError(ctx context.Context, row *Row, err *pgconn.PgError) bool {
	if !hasConfigState(err) || isRaised(err) {
		return false
	}
	inSQL := err.Position > 0 || err.InternalPosition > 0 || strings.HasPrefix(err.File, "pl_")
	switch err.Code {
	case pgerrcode.InsufficientPrivilege:
		return false // rowError has judged it
	case pgerrcode.SyntaxError:
		return inSQL // or else in a value, such as a tsquery
	case pgerrcode.FeatureNotSupported:
		return !slices.Contains(dataTypeFiles, err.File)
	}
	if inSQL && err.Code != pgerrcode.UndefinedTable {
		return true
	}
	// A cast such as ::regconfig looks up a name that the record gives, and a trigger may build
	// a table's name from it. The server gives that name only in its message.
	raw := strings.ToLower(string(row.Raw))
	return !slices.ContainsFunc(w.unknownNames(ctx, err.Message), func(name string) bool {
		if name = strings.ToLower(name); !inSQL {
			return strings.Contains(raw, name)
		}
		name = "_" + strings.ReplaceAll(name, ".", "_")
		return slices.ContainsFunc(word.FindAllString(raw, -1), func(value string) bool { return strings.HasSuffix(name, "_"+value) })
	})
}

// checkRefusals fails if the server refused one of the rows for a value that it made itself.
func (w *Writer) checkRefusals(ctx context.Context, c *Chunk, from, to int) error {
	checked := map[string]bool{}
	for row := from; row < to; row++ {
		refusal := c.Rows[row].Refusal
		if refusal == nil || refusal.server == nil || refusal.label != "" || c.Rows[row].Op != record.Insert {
			continue
		}
		cause := refusal.server
		if pgerrcode.IsIntegrityConstraintViolation(cause.Code) && cause.TableName != "" {
			if err := w.checkViolation(ctx, c, row, cause); err != nil {
				return err
			}
			continue
		}
		if cause.Code == pgerrcode.NumericValueOutOfRange && !checked[cause.Code] {
			if err := w.checkSequences(ctx); err != nil {
				return err
			}
			checked[cause.Code] = true
		}
		for i := range w.table.Columns {
			column := &w.table.Columns[i]
			if key := cause.Code + column.Name; column.defaultSQL != "" && !checked[key] && w.serverFills(c, row, column) {
				if err := w.checkDefault(ctx, column, cause.Code); err != nil {
					return err
				}
				checked[key] = true
			}
		}
	}
	return nil
}

// serverFills reports whether nothing in a row, not even the lack of a field, chose a column's value.
func (l *Layout) serverFills(c *Chunk, row int, column *Column) bool {
	if column.Generated || l.method.Transform != "" || slices.ContainsFunc(l.computed, func(e computed) bool { return e.column == column }) {
		return false
	}
	varies := column.defaultSQL != "" && !column.constantDefault
	fields := c.fields(row)
	for i := range l.slots {
		var length int
		if length, _, fields = cutField(fields); l.slots[i].column == column {
			return length == defaultField && varies
		}
	}
	// An upsert of some columns may be meant for the stored keys only.
	return varies || !l.method.Keyed
}

// nextval's lock outlasts a savepoint, so this also finds the sequences that triggers and transforms used.
const findExhaustedSequence = `
SELECT seqrelid::regclass::text, attname::text, attrelid::regclass::text
FROM pg_catalog.pg_sequence
JOIN pg_catalog.pg_depend ON (classid, refclassid, refobjid) = ('pg_catalog.pg_attrdef'::regclass, 'pg_catalog.pg_class'::regclass, seqrelid)
JOIN pg_catalog.pg_attrdef d ON d.oid = objid
JOIN pg_catalog.pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
WHERE atttypid IN ('int2'::regtype, 'int4'::regtype) AND pg_get_expr(adbin, adrelid) LIKE 'nextval(%'
  AND CASE WHEN seqrelid NOT IN (SELECT relation FROM pg_catalog.pg_locks WHERE pid = pg_backend_pid() AND relation IS NOT NULL) THEN false
           WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
           THEN abs(pg_sequence_last_value(seqrelid) + 0.5) > 2 ^ (8 * attlen - 1) END
LIMIT 1`

func (w *Writer) checkSequences(ctx context.Context) error {
	var sequence, column, table string
	err := w.tx.QueryRow(ctx, findExhaustedSequence).Scan(&sequence, &column, &table)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil
	} else if err != nil {
		return err
	}
	return fault.FailingDefault.Errorf("sequence %s has passed the range of column %s of table %s; change the column's type to bigint", sequence, column, table)
}

// checkDefault fails if a column's default gives an error of this code by itself.
func (w *Writer) checkDefault(ctx context.Context, column *Column, code string) error {
	value := column.defaultValue()
	if column.typ.Modifier >= 0 {
		value = column.typ.fromText(value + "::text")
	}
	err := w.withRollback(ctx, func() error {
		return w.exec(ctx, "SELECT "+value)
	})
	if _, fatal := errors.AsType[fatalError](err); fatal {
		return err
	} else if pg.Code(err) == code {
		return withoutRows{fault.FailingDefault.Errorf("the default of column %s fails; change the default or the column's type: %w", column.Name, err)}
	}
	return nil
}

// violation names a broken constraint as the server's error does.
type violation struct{ schema, table, constraint, column string }

// It finds no columns if the constraint is not the target's, or if a trigger may have set one: its
// function names the column, uses NEW as a whole, or cannot be read. "No partition" names no constraint.
const describeViolation = `
SELECT CASE WHEN NOT bool_or(triggered) THEN array_agg(attname::text ORDER BY attnum) END
FROM pg_catalog.pg_class c
JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
JOIN pg_catalog.pg_attribute ON attrelid = c.oid,
LATERAL (SELECT EXISTS (
    SELECT FROM pg_catalog.pg_trigger JOIN pg_catalog.pg_proc p ON p.oid = tgfoid JOIN pg_catalog.pg_language l ON l.oid = prolang
    WHERE tgrelid = c.oid AND tgtype & 3 = 3 AND tgenabled <> 'D'
      AND (lanname <> 'plpgsql' OR strpos(lower(prosrc), lower(attname)) > 0
           OR regexp_replace(prosrc, $$\mreturn\s+(new|old|null)\s*;$$, '', 'gi') ~* $$\mreturn\M|\mnew\M(?!\.[\w"])$$))) AS t (triggered)
WHERE nspname = $2 AND relname = $3 AND (c.oid = $1 OR $1 IN (SELECT relid::oid FROM pg_partition_ancestors(c.oid)))
  AND (attname = $5 OR attnum IN (
      SELECT unnest(conkey) FROM pg_catalog.pg_constraint WHERE conrelid = c.oid AND conname = $4 AND contype IN ('c', 'f') UNION ALL
      SELECT unnest(partattrs::int2[]) FROM pg_catalog.pg_partitioned_table WHERE partrelid = c.oid AND partexprs IS NULL AND $4 = '' AND $5 = '' UNION ALL
      SELECT unnest((indkey::int2[])[0:indnkeyatts - 1]) FROM pg_catalog.pg_index JOIN pg_catalog.pg_class i ON i.oid = indexrelid
      WHERE indrelid = c.oid AND i.relname = $4 AND indexprs IS NULL AND indpred IS NULL))`

// checkViolation fails if the row gave none of the values that broke a constraint.
func (w *Writer) checkViolation(ctx context.Context, c *Chunk, row int, cause *pgconn.PgError) error {
	v := violation{cause.SchemaName, cause.TableName, cause.ConstraintName, cause.ColumnName}
	names, known := w.violations[v]
	if !known {
		if err := w.tx.QueryRow(ctx, describeViolation, w.table.oid, v.schema, v.table, v.constraint, v.column).Scan(&names); err != nil {
			return err
		}
		w.violations[v] = names
	}
	if len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		column, err := w.table.Find(name)
		return err != nil || !w.serverFills(c, row, column)
	}) {
		return nil
	}
	return fault.FailingDefault.Errorf("no record fills (%s), and what the table puts there is refused; load it, or fix its default, sequence or partitions: %s",
		commaList(names), describeRefusal(cause))
}
