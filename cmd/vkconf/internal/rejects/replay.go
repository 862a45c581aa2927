package rejects

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Outcome is what a replay did.
type Outcome struct {
	loader.Counts
	// Reread counts the rejects that were not replayed, because the microbatch has read their offsets again, or will.
	Reread int64
	// Unavailable counts those that kept no payload, and whose records could not be had from Kafka.
	Unavailable int64
}

func (o *Outcome) add(other Outcome) {
	o.Add(other.Counts)
	o.Reread += other.Reread
	o.Unavailable += other.Unavailable
}

// Replay runs the selected records through the current spec and table. Those that
// load, or that a rule skips, leave the rejects table; the others get their new reason.
func (r *Rejects) Replay(ctx context.Context, force bool) (total Outcome, err error) {
	err = r.each(ctx, func(o *owner) (err error) {
		p := replayer{Rejects: r, owner: o, force: force, state: &sink.Replay{Force: force}, total: &total, committed: []int64{}}
		defer p.disconnect()
		for {
			p.disconnect() // the cluster or the parser may have been changed
			if err := p.run(ctx); !errors.Is(err, schema.ErrStale) {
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
	state    *sink.Replay
	total    *Outcome
	// committed are its transactions so far, which mark the records that it has rejected again.
	committed []int64

	// These serve rejects with no payload. The first two are nil until they are needed.
	cluster         *source.Cluster
	splitter        *loader.Splitter
	partitionCounts map[string]int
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
	pages, skipped, err := p.pages(ctx)
	if err != nil {
		return err
	}
	size := math.MaxInt
	for _, page := range pages {
		for len(page) > 0 {
			n := len(page.front(size))
			switch err := p.replayPage(ctx, page[:n]); {
			case err == nil:
				page = page[n:]
			case n > 1 && pg.ExceedsLimit(err):
				size = n / 2
			default:
				return fmt.Errorf("microbatch %s, after at least %d records (it is safe to replay again): %w", m.Name, p.total.Records(), err)
			}
		}
	}
	p.total.add(skipped)
	return nil
}

// A replay that is frozen or cut off must not keep the locks that hold up the microbatch.
const setIdleTimeout = "SET LOCAL idle_in_transaction_session_timeout = '30s'"

// replayPage commits one page, together with the columns that --evolve adds for it.
func (p *replayer) replayPage(ctx context.Context, page page) error {
	payloads, err := p.fetchPayloads(ctx, page)
	if err != nil {
		return err
	}
	var counts Outcome
	var transaction int64
	err = pipeline.WithNewColumns(func(needed []sink.NewColumn) error {
		return pg.Transact(ctx, p.DB, pgx.ReadCommitted, func(tx pgx.Tx) (err error) {
			if _, err := tx.Exec(ctx, setIdleTimeout); err != nil {
				return err
			}
			if err := p.pipeline.AddColumns(ctx, tx, needed...); err != nil {
				return err
			}
			counts, transaction, err = p.replay(ctx, tx, page, payloads)
			return err
		})
	})
	if err == nil {
		p.total.add(counts)
		p.committed = append(p.committed, transaction)
	}
	return err
}

func (p *replayer) replay(ctx context.Context, tx pgx.Tx, page page, payloads map[string]payload) (counts Outcome, transaction int64, err error) {
	rejections := map[*record.Message]sink.Rejection{}
	replayed := func(m *record.Message) sink.Rejection { return rejections[m] }
	plan, err := p.pipeline.CompileInteractive(ctx, tx, loader.Options{
		Registries: p.Registries, Replayed: replayed, Replay: p.state, LocalSettings: []string{"idle_in_transaction_session_timeout"},
	})
	if err != nil {
		return counts, 0, err
	}
	if plan.Keyed {
		// A batch must not delete a key between our read of stream_deletions and our commit.
		if err := p.owner.LockAllOffsets(ctx, tx); err != nil {
			return counts, 0, err
		}
	}
	if transaction, err = p.owner.LockRejects(ctx, tx); err != nil {
		return counts, 0, err
	}
	if counts.Unavailable, err = p.markMissing(ctx, tx, payloads); err != nil {
		return counts, 0, err
	}
	runs, err := p.take(ctx, tx, page, payloads, rejections)
	if err != nil {
		return counts, 0, err
	}
	result, err := pipeline.LoadRuns(ctx, tx, plan, runs)
	if err != nil {
		return counts, 0, err
	}
	counts.Counts = result.Counts
	counts.Rejected += counts.Unavailable
	return counts, transaction, nil
}
