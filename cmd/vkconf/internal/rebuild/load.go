package rebuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

const (
	maxWriters = 4
	// backlogPerWriter is how many messages it takes for another connection to pay.
	backlogPerWriter = 50_000
	memoryBytes      = 64 << 20
	longestBatch     = 2 * time.Second
	// shortRound is one after which the microbatch can be held up for the next.
	shortRound = 2 * time.Second
	// foreignKeyTries allows for a row that was out of date when a foreign key was checked.
	foreignKeyTries = 3
)

// build brings the shadow table to the state catching up, with all of its parts.
func (r *rebuild) build(ctx context.Context) error {
	if r.stored.State == loading {
		r.progress.say("Loading %s.", inSchema(r.tables[0], r.stored.ShadowSchema))
		if err := r.round(ctx); err != nil {
			return err
		}
		if err := r.setState(ctx, indexing); err != nil {
			return err
		}
	}
	if r.stored.State == indexing {
		if err := r.round(ctx); err != nil {
			return err
		}
		if err := r.exec(ctx, "ANALYZE "+r.listTables(r.stored.ShadowSchema)); err != nil {
			return err
		}
		if err := r.setState(ctx, catchingUp); err != nil {
			return err
		}
	}
	r.progress.say("Catching up.")
	for try := 1; ; try++ {
		if err := r.catchUp(ctx); err != nil {
			return err
		}
		r.withForeignKeys = true
		err := r.round(ctx)
		if restart, is := errors.AsType[*restartError](err); !is || restart.buildFirst != foreignKeyPart || try == foreignKeyTries {
			return err
		}
		r.withForeignKeys = false
	}
}

// catchUp loads until a round is short, or no shorter than the one before.
func (r *rebuild) catchUp(ctx context.Context) error {
	for last := time.Duration(0); ; {
		began := time.Now()
		err := r.round(ctx)
		took := time.Since(began)
		if err != nil || took < shortRound || last > 0 && took >= last {
			return err
		}
		last = took
	}
}

// round loads the shadow table up to the offsets that the microbatch has now.
func (r *rebuild) round(ctx context.Context) error {
	if err := r.reread(ctx); err != nil {
		return err
	}
	if r.complete && r.compiled && !slices.ContainsFunc(r.partitions, (*partition).isBehind) {
		return nil
	}
	if err := r.copyParts(ctx); err != nil {
		return err
	}
	return r.load(ctx)
}

// load is a round for a shadow table that has the target's parts.
func (r *rebuild) load(ctx context.Context) error {
	if err := r.placeNew(ctx); err != nil {
		return err
	}
	var behind []*partition
	var total, left int64
	for _, p := range r.partitions {
		switch {
		case p.shadow == nil:
		case p.shadow.Next > p.live.Next:
			return &restartError{why: fmt.Sprintf("the offset of partition %s has been set back", p.key)}
		default:
			if total += p.live.Next - p.shadow.Start; p.backlog() > 0 && r.emptyTails[p.key] < p.live.Next {
				behind, left = append(behind, p), left+p.backlog()
			}
		}
	}
	if len(behind) == 0 && r.compiled {
		return nil
	}
	plan, err := r.compile(ctx)
	if r.compiled = err == nil; err != nil || len(behind) == 0 {
		return err
	}
	r.progress.begin(total, left)

	err = r.loadAll(ctx, plan, behind, left)
	if lacking, evolves := errors.AsType[*loader.NewColumnsError](err); evolves {
		r.newColumns = lacking.Columns
		return schema.ErrStale
	} else if _, lost := errors.AsType[*source.LostError](err); lost {
		return &restartError{why: err.Error()}
	} else if err != nil {
		return err
	}
	for _, p := range behind {
		if p.backlog() > 0 {
			r.emptyTails[p.key] = p.live.Next
		}
	}
	return nil
}

func (p *partition) isBehind() bool { return p.hasLoaded && (p.shadow == nil || p.backlog() != 0) }

func (p *partition) backlog() int64 { return p.live.Next - p.shadow.Next }

// compile plans the pipeline's own load, into the tables of the shadow schema.
func (r *rebuild) compile(ctx context.Context) (plan *loader.Plan, err error) {
	name := r.stored.ShadowSchema
	shadow := r.pipeline.Into(inSchema(r.tables[0], name), loadspec.Table{Schema: name, Name: rejectsTable})
	shadow.Spec.Write, shadow.DedupeSet = r.pipeline.Spec.Write, r.stored.DedupeSet
	err = r.transact(ctx, func(tx pgx.Tx) error {
		plan, err = shadow.Compile(ctx, tx, loader.Options{
			Registries: r.Registries, LocalSettings: timeoutSettings, KeepTypes: true,
			Deletions: &sink.Deletions{Table: r.inShadow(deletionsTable), Microbatch: r.config.ID},
		})
		return err
	})
	return plan, err
}

// addColumns adds to the target what --evolve has asked for, and the shadow table then copies it.
func (r *rebuild) addColumns(ctx context.Context) error {
	for ; len(r.newColumns) > 0; r.newColumns = r.newColumns[1:] {
		r.progress.say("Adding column %s.", r.newColumns[0].Name)
		err := r.transact(ctx, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, lockOutVacuum(sqlName(r.tables[0]))+"; "+waitBriefly); err != nil {
				return err
			}
			return r.pipeline.AddColumns(ctx, tx, r.newColumns[0])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// loadAll spreads the partitions over writers, unless their rows could meet.
func (r *rebuild) loadAll(ctx context.Context, first *loader.Plan, behind []*partition, backlog int64) error {
	writers := 1
	if !first.Sequential && !first.Contended {
		writers = max(1, min(cmp.Or(r.pipeline.MaxParallelism, min(int(backlog/backlogPerWriter), runtime.GOMAXPROCS(0))), maxWriters, len(behind)))
	}
	shares, work := make([][]*partition, writers), make([]int64, writers)
	for _, p := range slices.SortedFunc(slices.Values(behind), func(p, q *partition) int { return cmp.Compare(q.backlog(), p.backlog()) }) {
		lightest := slices.Index(work, slices.Min(work))
		shares[lightest], work[lightest] = append(shares[lightest], p), work[lightest]+p.backlog()
	}
	live, _ := r.totals()
	// What the microbatch has got past must not stop its rebuild.
	allowFlood := r.pipeline.ContinueOnRejectFlood || live.Rejected > 0 || r.dropsOldRows() || r.allows(LostRows)
	budget := source.NewBudget(memoryBytes)
	group, ctx := errgroup.WithContext(ctx)
	for i, share := range shares {
		group.Go(func() (err error) {
			w := &writer{rebuild: r, plan: first, partitions: map[source.Partition]*partition{}, allowFlood: allowFlood}
			if i > 0 {
				if w.plan, err = r.compile(ctx); err != nil {
					return err
				}
			}
			return w.run(ctx, share, budget)
		})
	}
	return group.Wait()
}
