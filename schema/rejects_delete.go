package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// RejectFilter selects the rejects that meet all of its criteria. The zero value selects all.
type RejectFilter struct {
	// Before leaves out what was rejected at that time or later.
	Before *time.Time
	// Key is the whole of the message's key.
	Key []byte
	// Contains is text in the record, the key, the headers or the reason.
	Contains *string
}

// Searches is true if the filter looks at the payload.
func (f RejectFilter) Searches() bool { return f.Key != nil || f.Contains != nil }

// Narrow leaves only some of the microbatch's rows in Own. It needs a transaction that [Schema.Transact] began.
func (t *RejectsTable) Narrow(ctx context.Context, tx pgx.Tx, f RejectFilter) error {
	return tx.QueryRow(ctx, "SELECT _selected_rejects($1::text::regclass, $2, $3, $4, $5)", t.Name, t.Own, f.Key, f.Contains, f.Before).Scan(&t.Own)
}

// DeleteRejects deletes the rows of a table's Own, and returns how many. It fails with [ErrStale] if they may have been moved.
func (m *Microbatch) DeleteRejects(ctx context.Context, tx pgx.Tx, t *RejectsTable) (deleted int64, err error) {
	// A replay under way would store a reject again where the deletion could not see it.
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock($1::bigint)", m.RejectsID); err != nil {
		return 0, err
	}
	if _, err := m.LockRejects(ctx, tx); err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT "+m.Schema.qualify("_delete_rejects")+"($1, $2)", t.Name, t.Own).Scan(&deleted)
	return deleted, err
}

// PrunedRejects is a rejects table in which some microbatch has a retention.
type PrunedRejects struct {
	// Name is SQL.
	Name  string
	Pages int64
}

// RejectsToPrune lists those tables.
func (s Schema) RejectsToPrune(ctx context.Context, tx pgx.Tx) ([]PrunedRejects, error) {
	rows, _ := tx.Query(ctx, "SELECT * FROM "+s.qualify("_rejects_to_prune")+"()")
	return pgx.CollectRows(rows, pgx.RowToStructByPos[PrunedRejects])
}

// PruneRejects deletes the rejects in some pages of a table that are past their microbatches' retention.
func (s Schema) PruneRejects(ctx context.Context, tx pgx.Tx, table string, fromPage, toPage int64) error {
	var expired string
	err := tx.QueryRow(ctx, fmt.Sprintf("SELECT %s($1) FROM %s($1::text::regclass), set_config('jit', 'off', true)",
		s.qualify("_expired_rejects"), s.qualify("_set_replica_identity")), table).Scan(&expired)
	if err == nil {
		_, err = tx.Exec(ctx, fmt.Sprintf("DELETE FROM %s WHERE ctid >= '(%d,0)' AND ctid < '(%d,0)' AND (%s)", table, fromPage, toPage, expired))
	}
	return err
}
