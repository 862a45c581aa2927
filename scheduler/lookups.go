package scheduler

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// lookupTimeout is less than the time for which rewind() waits.
const lookupTimeout = time.Minute

// answerLookups asks Kafka on behalf of the SQL function rewind(), also for a microbatch that is paused.
func answerLookups(ctx context.Context, in *instance) {
	keepMeasuring(ctx, in, true, func() {
		if !slices.Contains(in.db.snapshot.Load().Awaited, schema.LookupIsWanted) {
			return
		}
		var wanted []schema.TimeLookup
		in.db.tryInSchema(ctx, "read the times to look up", func(ctx context.Context, tx pgx.Tx) (err error) {
			wanted, err = schema.WantedLookups(ctx, tx)
			return err
		})
		for _, lookup := range wanted {
			found, failure := lookUpTime(ctx, in, lookup)
			in.db.tryInSchema(ctx, "store a look-up by time", func(ctx context.Context, tx pgx.Tx) error { return lookup.Answer(ctx, tx, found, failure) })
		}
	})
}

func lookUpTime(ctx context.Context, in *instance, lookup schema.TimeLookup) ([]schema.TimeOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	m, _, err := in.db.schema.Snapshot(ctx, in.db.pool, lookup.Microbatch)
	if err != nil {
		return nil, err
	}
	input, err := pipeline.ParseInput(m)
	if err != nil {
		return nil, err
	}
	cluster, release, err := in.clusters.use(input)
	if err != nil {
		return nil, err
	}
	defer release()
	return input.LookUpTime(ctx, cluster, time.UnixMilli(lookup.Millis))
}
