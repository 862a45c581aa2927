package schema

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// A held deletion is due unless the server has refused it within the last minute.
const isDue = "(last_error IS NULL OR deleted_at < now() - interval '1 minute')"

// HeldDeletions are ids in stream_deletions, or 0 where there is none.
type HeldDeletions struct {
	LastDue, FirstUntried, LastUntried int64
}

// HeldDeletions returns the ids of the deletions that some microbatches hold.
func (s Schema) HeldDeletions(ctx context.Context, tx pgx.Tx, microbatches []int64) (held HeldDeletions, err error) {
	among := " FROM " + s.qualify("stream_deletions") + " WHERE microbatch = ANY ($1) AND held AND "
	err = tx.QueryRow(ctx, "SELECT (SELECT coalesce(max(id), 0)"+among+isDue+"), coalesce(min(id), 0), coalesce(max(id), 0)"+among+"last_error IS NULL",
		microbatches).Scan(&held.LastDue, &held.FirstUntried, &held.LastUntried)
	return held, err
}

// LockDueDeletions returns the first due deletions up to an id. It locks the microbatch's
// offsets, so that no batch brings one of the keys back, and fails at once if a batch has them.
func (s Schema) LockDueDeletions(ctx context.Context, tx pgx.Tx, microbatch, upTo int64, limit int) ([]int64, error) {
	if _, err := tx.Exec(ctx, "SELECT FROM "+s.qualify("stream_offsets")+" WHERE microbatch = $1 FOR NO KEY UPDATE NOWAIT", microbatch); err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, "SELECT id FROM "+s.qualify("stream_deletions")+" WHERE microbatch = $1 AND id <= $2 AND held AND "+isDue+" ORDER BY id LIMIT $3",
		microbatch, upTo, limit)
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}
