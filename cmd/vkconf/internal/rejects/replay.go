package rejects

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/sink"
)

// Outcome is what a replay did.
type Outcome struct {
	loader.Counts
	// Reread counts those of the rejected that it left alone, since the microbatch has read their offsets again, or will.
	Reread int64
}

// errEdited means that the microbatch was edited, or its offsets reset, after its records were listed.
var errEdited = errors.New("the microbatch was edited")

// Replay runs the selected records through today's spec and table. Those that
// load, or that a rule skips, leave the rejects table; the others get their new reason.
func (r *Rejects) Replay(ctx context.Context, force bool) (total Outcome, err error) {
	err = r.each(ctx, func(o *owner) (err error) {
		p := replayer{Rejects: r, owner: o, force: force, total: &total, committed: []int64{}}
		for {
			if err := p.run(ctx); !errors.Is(err, errEdited) {
				return err
			}
			if p.owner, err = r.readOwner(ctx, o.ID); err != nil {
				return err
			}
		}
	})
	return total, err
}

// replayer replays one microbatch's records.
type replayer struct {
	*Rejects
	owner    *owner
	pipeline *pipeline.Pipeline
	force    bool
	total    *Outcome
	// committed are its transactions so far, which mark the records that it has rejected again.
	committed []int64
}

func (p *replayer) run(ctx context.Context) (err error) {
	m := p.owner.Microbatch
	if err := p.owner.checkTrust(p.TrustSQL); err != nil {
		return err
	}
	if p.pipeline, err = pipeline.Parse(m); err != nil {
		return err
	}
	if err := p.allowDeletes(ctx, p.owner); err != nil {
		return err
	}
	pages, leftOut, err := p.pages(ctx)
	if err != nil {
		return err
	}
	for _, page := range pages {
		if err := p.replayPage(ctx, page); err != nil {
			return fmt.Errorf("microbatch %s, after %d records: %w", m.Name, p.total.Records(), err)
		}
	}
	p.total.Add(leftOut.Counts)
	p.total.Reread += leftOut.Reread
	return nil
}

// hold keeps edits from moving the rejects until tx ends, and fails with errEdited if one came first.
func (p *replayer) hold(ctx context.Context, tx pgx.Tx) (transaction int64, err error) {
	if _, err := tx.Exec(ctx, "SELECT pg_advisory_xact_lock_shared($1::bigint)", p.owner.RejectsID); err != nil {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT txid_current() FROM "+pg.Name(string(p.Schema), "stream_microbatch_state")+
		" WHERE microbatch = $1 AND revision = $2", p.owner.ID, p.owner.Revision).Scan(&transaction)
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, errEdited
	}
	return transaction, err
}

// replayPage commits one page, together with the columns that --evolve adds for it.
func (p *replayer) replayPage(ctx context.Context, page []string) error {
	var counts loader.Counts
	var transaction int64
	err := pipeline.WithNewColumns(func(needed []sink.NewColumn) error {
		return pg.Transact(ctx, p.DB, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
			if err := p.pipeline.AddColumns(ctx, tx, needed...); err != nil {
				return err
			}
			counts, transaction, err = p.replay(ctx, tx, page)
			return err
		})
	})
	if err == nil {
		p.total.Add(counts)
		p.committed = append(p.committed, transaction)
	}
	return err
}

func (p *replayer) replay(ctx context.Context, tx pgx.Tx, page []string) (counts loader.Counts, transaction int64, err error) {
	input := new(records)
	m := p.owner
	plan, err := p.pipeline.CompileInteractive(ctx, tx, loader.Options{Registries: p.Registries, Replayed: input.rejection, Force: p.force})
	if err != nil {
		return counts, 0, err
	}
	if plan.Keyed {
		// A batch must not delete a key between our look at the deletions and our commit.
		_, err := tx.Exec(ctx, "SELECT FROM "+pg.Name(string(p.Schema), "stream_offsets")+
			" WHERE microbatch = $1 ORDER BY source_name, source_partition FOR NO KEY UPDATE", m.ID)
		if err != nil {
			return counts, 0, err
		}
	}
	// This comes after the offsets, as it does in an edit.
	if transaction, err = p.hold(ctx, tx); err != nil {
		return counts, 0, err
	}
	if err := input.take(ctx, tx, m, p.Before, page); err != nil {
		return counts, 0, err
	}
	result, err := pipeline.LoadRuns(ctx, tx, plan, input.runs)
	if err != nil {
		return counts, 0, err
	}
	return result.Counts, transaction, nil
}
