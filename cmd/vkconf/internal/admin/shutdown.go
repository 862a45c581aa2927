package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// An instance reports twice a second, so one that is silent for this long is dead or frozen.
const isAlive = "seen_at > clock_timestamp() - interval '5 seconds'"

// Shutdown stops every instance, or those of one name, and waits until they have gone.
// It checks no version, since an upgrade begins with stopping the old instances.
func (a *Admin) Shutdown(ctx context.Context, name string) error {
	instances := pg.Name(string(a.Schema), "stream_instances")
	var asked []string
	err := pg.Transact(ctx, a.DB, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// The silent ones are asked too, in case they wake.
		return tx.QueryRow(ctx, `
			WITH asked AS (UPDATE `+instances+` SET shutdown_requested = true WHERE $1 IN ('', launcher) RETURNING id, seen_at)
			SELECT ARRAY(SELECT id::text FROM asked WHERE `+isAlive+`)`, name).Scan(&asked)
	})
	switch {
	case pg.Code(err) == pgerrcode.UndefinedTable:
		a.Warn(fmt.Sprintf("no scheduler is configured in schema %s, so none is running", a.Schema))
		return nil
	case err != nil:
		return err
	case len(asked) == 0 && name != "":
		a.Note(fmt.Sprintf("no instance named %s is running in schema %s", name, a.Schema))
		return nil
	case len(asked) == 0:
		a.Note(fmt.Sprintf("no instance is running in schema %s", a.Schema))
		return nil
	}
	return a.awaitExit(ctx, instances, asked)
}

func (a *Admin) awaitExit(ctx context.Context, instances string, ids []string) error {
	for poll := time.Tick(50 * time.Millisecond); ; <-poll {
		var running bool
		var left []string
		err := a.DB.QueryRow(ctx, `
			SELECT bool_or(`+isAlive+`) IS TRUE, array_agg(format('process %s on %s', pid, host))
			FROM `+instances+` WHERE id = ANY ($1::text[]::uuid[])`, ids).Scan(&running, &left)
		if err != nil {
			return err
		}
		if !running {
			for _, instance := range left {
				a.Warn(instance + " went silent without signing off; it is dead, or will stop when it wakes")
			}
			return nil
		}
	}
}
