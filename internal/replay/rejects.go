// Package replay reads, replays and prunes a microbatch's rejected records.
package replay

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// Rejects selects rejected records.
type Rejects struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	// Microbatch is empty for all.
	Microbatch string
	// Before, unless nil, leaves out what was rejected at that time or later.
	Before *time.Time
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
}

// selection is the condition on a rejects table, given a microbatch's name and Before.
const selection = "microbatch = $1 AND (rejected_at < $2::timestamptz) IS NOT FALSE"

// each calls visit for each selected microbatch whose rejects table exists, with that table as SQL.
func (r *Rejects) each(ctx context.Context, visit func(m *schema.Microbatch, table string) error) error {
	var microbatches []*schema.Microbatch
	err := r.Schema.Transact(ctx, r.DB, func(tx pgx.Tx) error {
		if r.Microbatch != "" {
			if _, err := tx.Exec(ctx, "SELECT _microbatch_named($1)", r.Microbatch); err != nil {
				return err
			}
		}
		rows, _ := tx.Query(ctx, `SELECT id FROM stream_microbatches m
			WHERE lower($1) IN ('', lower(microbatch)) AND _rejects_table(m) IS NOT NULL ORDER BY microbatch`, r.Microbatch)
		ids, err := pgx.CollectRows(rows, pgx.RowTo[int64])
		if err != nil {
			return err
		}
		for _, id := range ids {
			m, err := schema.ReadMicrobatch(ctx, tx, id)
			if err != nil {
				return err
			}
			microbatches = append(microbatches, m)
		}
		return nil
	})
	for i := 0; err == nil && i < len(microbatches); i++ {
		m := microbatches[i]
		err = visit(m, pg.Name(m.Stored.Rejects.Schema, m.Stored.Rejects.Name))
	}
	return err
}

// Delete removes the selected records, and returns how many they were.
func (r *Rejects) Delete(ctx context.Context) (deleted int64, err error) {
	err = r.each(ctx, func(m *schema.Microbatch, table string) error {
		tag, err := r.DB.Exec(ctx, "DELETE FROM "+table+" WHERE "+selection, m.Name, r.Before)
		deleted += tag.RowsAffected()
		return err
	})
	return deleted, err
}
