package schema

import (
	"context"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// An instance reports twice a second, so one that is silent for this long is dead or frozen.
const seenRecently = "seen_at > clock_timestamp() - interval '5 seconds'"

// RequestShutdown asks every instance, or those of one name, to stop, and returns the ids of the live ones.
// It checks no version, since an upgrade may begin with stopping the old instances.
func (s Schema) RequestShutdown(ctx context.Context, db DB, name string) (ids []string, err error) {
	err = pg.Transact(ctx, db, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// The silent ones are asked too, in case they resume.
		return tx.QueryRow(ctx, `
			WITH asked AS (UPDATE `+s.qualify("stream_instances")+` SET shutdown_requested = true WHERE $1 IN ('', launcher) RETURNING id, seen_at)
			SELECT ARRAY(SELECT id::text FROM asked WHERE `+seenRecently+`)`, name).Scan(&ids)
	})
	if pg.Code(err) == pgerrcode.UndefinedTable {
		return nil, ErrNotFound
	}
	return ids, err
}

// RemainingInstances describes those of the instances that have not deregistered, and reports whether any is alive.
func (s Schema) RemainingInstances(ctx context.Context, db Querier, ids []string) (remaining []string, alive bool, err error) {
	err = db.QueryRow(ctx, `
		SELECT array_agg(format('process %s on %s', pid, host)), bool_or(`+seenRecently+`) IS TRUE
		FROM `+s.qualify("stream_instances")+` WHERE id = ANY ($1::text[]::uuid[])`, ids).Scan(&remaining, &alive)
	return remaining, alive, err
}
