package schema

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// MakeRejectsTable creates a microbatch's rejects table, for its owner and the
// operators alone, if it is missing and the role may create it.
func (s Schema) MakeRejectsTable(ctx context.Context, tx pgx.Tx, m *Microbatch) error {
	_, err := tx.Exec(ctx, "SELECT "+s.qualify("_make_rejects_table")+"($1)", m.ID)
	return err
}
