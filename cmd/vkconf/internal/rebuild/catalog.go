package rebuild

import (
	"context"
	_ "embed" // for the queries

	"github.com/jackc/pgx/v5"
)

var (
	//go:embed family.sql
	withFamily string
	//go:embed obstacles.sql
	selectObstacles string
	//go:embed shadow.sql
	selectParts string
	//go:embed locks.sql
	selectLocks string
	//go:embed swap.sql
	selectSwap string
)

// readCatalog runs a query that continues family.sql. The search path is restored, for the sake of the user's functions.
func readCatalog[T any](ctx context.Context, r *rebuild, tx pgx.Tx, query string, scan pgx.RowToFunc[T]) ([]T, error) {
	var roots []string
	for _, table := range r.tables {
		roots = append(roots, sqlName(table))
	}
	var shadowSchema, oldSchema string
	if r.stored != nil {
		shadowSchema, oldSchema = r.stored.ShadowSchema, r.stored.OldSchema
	}
	if _, err := tx.Exec(ctx, "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off; SET LOCAL extra_float_digits = 3"); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, withFamily+query, roots, shadowSchema, oldSchema, r.fired)
	found, err := pgx.CollectRows(rows, scan)
	if err == nil {
		_, err = tx.Exec(ctx, "SET LOCAL search_path TO DEFAULT")
	}
	return found, err
}

func (r *rebuild) readTexts(ctx context.Context, tx pgx.Tx, query string) ([]string, error) {
	return readCatalog(ctx, r, tx, query, pgx.RowTo[string])
}

// briefWait is SQL for how many milliseconds others may be made to queue. It is below
// deadlock_timeout, so that in a deadlock the rebuild gives way before the server picks a victim.
const briefWait = "ceil(least(400, extract(epoch FROM current_setting('deadlock_timeout')::interval) * 500))::integer::text"

// waitBriefly precedes a statement that locks a table which others use.
const waitBriefly = "SELECT set_config('lock_timeout', " + briefWait + ", true)"

// lockOutVacuum takes a lock that holds up no reader or writer. Autovacuum gives way only to a wait that is not brief.
func lockOutVacuum(tables string) string {
	return "LOCK TABLE " + tables + " IN SHARE UPDATE EXCLUSIVE MODE"
}
