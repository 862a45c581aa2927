package verify

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/sink"
)

// scratchIDs is the replay's [sink.IDStore]. No id expires, since the times at which the load stored them are gone.
type scratchIDs struct{}

const (
	createScratchIDs = "CREATE TEMPORARY TABLE vkconf_ids (high bigint, low bigint, PRIMARY KEY (high, low))"
	givenIDs         = "SELECT * FROM unnest($1::bigint[], $2::bigint[])"
)

func halves(ids []sink.ID) []any {
	high, low := make([]int64, len(ids)), make([]int64, len(ids))
	for i, id := range ids {
		high[i], low[i] = int64(id.High), int64(id.Low)
	}
	return []any{high, low}
}

func (scratchIDs) Add(ctx context.Context, tx pgx.Tx, ids []sink.ID) error {
	_, err := tx.Exec(ctx, "INSERT INTO pg_temp.vkconf_ids "+givenIDs, halves(ids)...)
	return err
}

func (scratchIDs) Find(ctx context.Context, tx pgx.Tx, ids []sink.ID, visit func(id sink.ID, added, now time.Time)) error {
	var high, low int64
	now := time.Now()
	// LIMIT has each id looked up by the index.
	rows, _ := tx.Query(ctx, "SELECT found.* FROM ("+givenIDs+") AS given (h, l), "+
		"LATERAL (SELECT * FROM pg_temp.vkconf_ids WHERE (high, low) = (h, l) LIMIT 1) AS found", halves(ids)...)
	_, err := pgx.ForEachRow(rows, []any{&high, &low}, func() error {
		visit(sink.ID{High: uint64(high), Low: uint64(low)}, now, now)
		return nil
	})
	return err
}

func (scratchIDs) Remove(ctx context.Context, tx pgx.Tx, ids []sink.ID, _ time.Time) error {
	_, err := tx.Exec(ctx, "DELETE FROM pg_temp.vkconf_ids WHERE (high, low) IN ("+givenIDs+")", halves(ids)...)
	return err
}
