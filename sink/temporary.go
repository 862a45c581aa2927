package sink

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/jackc/pgx/v5/pgtype"
)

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

func temporaryName(purpose, definition string) string {
	digest := sha256.Sum256([]byte(definition))
	return fmt.Sprintf("pg_temp.vkconf_%s_%x", purpose, digest[:8])
}

// function is a temporary function, which is named and kept as a temporary table is.
type function struct{ name, definition string }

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

// findings holds the results of a DO block, which cannot return any.
var findings = newTemporary("findings", []string{"numbers integer[]", "code text", "message text", "detail text", "names text[]"})

// empty creates or truncates temporary tables. Called outside any savepoint,
// only the first TRUNCATE of a transaction touches the catalog.
func (w *Writer) empty(ctx context.Context, tables ...temporary) error {
	for _, t := range tables {
		var size pgtype.Int8
		err := w.tx.QueryRow(ctx, "SELECT pg_relation_size(to_regclass($1))", t.name).Scan(&size)
		switch {
		case err != nil:
		case !size.Valid && t.dropOnCommit:
			_, err = w.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) ON COMMIT DROP", t.name, t.columns))
		case !size.Valid:
			_, err = w.tx.Exec(ctx, fmt.Sprintf("CREATE TEMPORARY TABLE %s (%s) ON COMMIT DELETE ROWS", t.name, t.columns))
		case size.Int64 > 0:
			_, err = w.tx.Exec(ctx, "TRUNCATE "+t.name)
		}
		if err != nil {
			return fatalError{fmt.Errorf("staging rows in a temporary table: %w", err)}
		}
	}
	return nil
}
