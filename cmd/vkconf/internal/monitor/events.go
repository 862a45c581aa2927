package monitor

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
)

// eventsKept is how many events a sample has of each microbatch, and of the rest.
const eventsKept = 12

type event struct {
	At                         time.Time
	Level, Microbatch, Message string
	Exception                  *string
	Code                       *fault.Code
}

// Each microbatch has its own limit, so that a noisy one hides no other's events.
const selectEvents = `
SELECT event_time, log_level, name, left(message, 1000), left(exception, 1000), error_code
FROM (SELECT e.*, m.microbatch AS name FROM stream_microbatches m,
             LATERAL (SELECT * FROM stream_events WHERE microbatch = m.id ORDER BY event_time DESC LIMIT $1) AS e
      UNION ALL
      (SELECT *, '' FROM stream_events WHERE microbatch IS NULL ORDER BY microbatch DESC, event_time DESC LIMIT $1)) AS newest
ORDER BY event_time DESC`

// readEvents gives the newest first.
func readEvents(ctx context.Context, tx pgx.Tx) ([]event, error) {
	rows, _ := tx.Query(ctx, selectEvents, eventsKept)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[event])
}
