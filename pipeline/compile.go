package pipeline

import (
	"cmp"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/sink"
)

// Compile plans the load against the table as it is now, and makes the rejects
// table if that is missing. The options are the caller's own, such as its
// registries: whatever the microbatch configures is filled in.
func (p *Pipeline) Compile(ctx context.Context, tx pgx.Tx, options loader.Options) (*loader.Plan, error) {
	if p.Spec.Rejects == p.Stored.Rejects {
		if err := p.Schema.MakeRejectsTable(ctx, tx, p.Microbatch); err != nil {
			return nil, err
		}
	}
	options.Name, options.RejectsID, options.MessageMaxBytes = p.Name, p.RejectsID, p.MessageMaxBytes
	options.BatchDuration = cmp.Or(options.BatchDuration, p.BatchDuration)
	options.AllowUnlogged = options.AllowUnlogged || p.ContinueOnDataLoss
	if p.Spec.Table == p.Stored.Table {
		options.Deletions = &sink.Deletions{Schema: string(p.Schema), Microbatch: p.ID, Hold: p.HoldsDeletions}
	}
	return loader.Prepare(ctx, tx, p.Spec, options)
}

// Rehearse runs the very statements of a batch, with no rows, and undoes them.
func (p *Pipeline) Rehearse(ctx context.Context, tx pgx.Tx) error {
	plan, err := p.Compile(ctx, tx, loader.Options{})
	if err != nil {
		return err
	}
	return plan.Rehearse(ctx, tx)
}
