package schema

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

// RunRequest is the arguments of run_pipeline. With only a microbatch, it waits without end for all that its topics hold.
type RunRequest struct {
	Microbatch string
	Timeout    time.Duration
	Until      *time.Time
	Topic      string
	Partition  *int32
	Offset     *int64
}

// RunPipeline returns once the scheduler has committed what is waited for.
func (s Schema) RunPipeline(ctx context.Context, db DB, w RunRequest) error {
	return s.Transact(ctx, db, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "SET LOCAL statement_timeout = 0")
		if err == nil {
			_, err = tx.Exec(ctx, "CALL run_pipeline($1, nullif($2::bigint, 0) * interval '1 ms', $3, nullif($4, ''), $5, $6)",
				w.Microbatch, (w.Timeout + time.Millisecond - 1).Milliseconds(), w.Until, w.Topic, w.Partition, w.Offset)
		}
		return err
	})
}
