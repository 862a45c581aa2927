package export

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Backlog is the rows of an outbox. The ids are NULL if it has none.
type Backlog struct {
	Rows, LowestID, HighestID pgtype.Int8
}

// Count locks no row, so it can run beside a round.
func Count(ctx context.Context, tx pgx.Tx, schema, table string) (b Backlog, _ error) {
	o, err := describe(ctx, tx, schema, table)
	if err != nil {
		return b, err
	}
	err = tx.QueryRow(ctx, fmt.Sprintf("SELECT count(*), min(%[1]s)::bigint, max(%[1]s)::bigint FROM %s o", o.id, o.table)).Scan(&b.Rows, &b.LowestID, &b.HighestID)
	return b, err
}
