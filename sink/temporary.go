package sink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// maxTemporaries is how many temporary tables a session keeps. The server empties each of them at every commit.
const maxTemporaries = 12

// temporary is a temporary table. It is named after its shape and outlives the
// transaction, because a table for each batch would bloat the catalog. Nothing
// relies on finding it again.
type temporary struct {
	name, columns string
	// dropOnCommit is true of one that has columns of the user's own types. If it outlived
	// its transaction, those types could not be dropped or replaced.
	dropOnCommit bool
}

func newTemporary(purpose string, definitions []string) temporary {
	columns := commaList(definitions)
	return temporary{name: temporaryName(purpose, columns), columns: columns}
}

// temporaryPattern matches the names that temporaryName gives.
const temporaryPattern = `'^vkconf_[a-z]+_[0-9a-f]{16}$'`

func temporaryName(purpose, definition string) string {
	digest := sha256.Sum256([]byte(definition))
	return fmt.Sprintf("pg_temp.vkconf_%s_%x", purpose, digest[:8])
}

// function is a temporary function, which is named and kept as a temporary table is.
type function struct{ name, definition string }

func newFunction(purpose, definition string) *function {
	return &function{temporaryName(purpose, definition), definition}
}

// define creates f if it is missing. f may be nil.
func (w *Writer) define(ctx context.Context, f *function) error {
	if f == nil {
		return nil
	}
	var missing bool
	err := w.tx.QueryRow(ctx, "SELECT to_regproc($1) IS NULL", f.name).Scan(&missing)
	if err == nil && missing {
		_, err = w.tx.Exec(ctx, "CREATE FUNCTION "+f.name+f.definition)
	}
	if err != nil {
		return fatalError{fmt.Errorf("creating a temporary function: %w", err)}
	}
	return nil
}

// empty creates or truncates a temporary table.
func (w *Writer) empty(ctx context.Context, t temporary) error {
	if !slices.Contains(w.filled, t) {
		w.filled = append(w.filled, t)
	}
	var size pgtype.Int8
	err := w.tx.QueryRow(ctx, "SELECT pg_relation_size(to_regclass($1))", t.name).Scan(&size)
	switch {
	case err != nil:
	case !size.Valid:
		err = w.create(ctx, t)
	case size.Int64 > 0:
		_, err = w.tx.Exec(ctx, "TRUNCATE "+t.name)
	}
	if err != nil {
		return fatalError{fmt.Errorf("staging rows in a temporary table: %w", err)}
	}
	return nil
}

// emptyFilled runs between savepoints. Within one, each TRUNCATE would write to
// the catalog, and keep the old file until the transaction ends.
func (w *Writer) emptyFilled(ctx context.Context) error {
	for _, t := range w.filled {
		if err := w.empty(ctx, t); err != nil {
			return err
		}
	}
	w.filled = w.filled[:0]
	return nil
}

const listOldTemporaries = `
SELECT 'pg_temp.' || relname FROM pg_catalog.pg_depend JOIN pg_catalog.pg_class c ON classid = 'pg_catalog.pg_class'::regclass AND c.oid = objid
WHERE refclassid = 'pg_catalog.pg_namespace'::regclass AND refobjid = pg_my_temp_schema() AND relname ~ ` + temporaryPattern + ` AND pg_has_role(relowner, 'USAGE')
ORDER BY c.oid DESC OFFSET $1`

// create first drops the session's oldest temporary tables, if it has too many.
func (w *Writer) create(ctx context.Context, t temporary) error {
	found, _ := w.tx.Query(ctx, listOldTemporaries, maxTemporaries-1)
	old, err := pgx.CollectRows(found, pgx.RowTo[string])
	if err != nil {
		return err
	}
	sql := fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) ON COMMIT DELETE ROWS", t.name, t.columns)
	if t.dropOnCommit {
		sql = fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) ON COMMIT DROP", t.name, t.columns)
	}
	for _, name := range old {
		if !slices.ContainsFunc(w.filled, func(t temporary) bool { return t.name == name }) {
			sql += "; DROP TABLE " + name
		}
	}
	_, err = w.tx.Exec(ctx, sql)
	return err
}
