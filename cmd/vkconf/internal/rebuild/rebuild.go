// Package rebuild loads a microbatch's topics again into a shadow table, and swaps that for its target.
//
// The shadow table has the target's names in a schema of its own. It is loaded through the
// pipeline's own plan, in rounds that each end at the offsets which the microbatch has stored,
// and its offsets commit with its rows. Each step is worked out from what the database
// holds, so a process that is killed is simply run again.
//
// To swap, one transaction holds up the microbatch's batches while another loads the last
// round. Once every snapshot that is older than that round has ended, the tables look alike
// to all readers, and the first transaction exchanges their schemas.
package rebuild

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// Connections is how many a rebuild may use at once: its writers, and one that holds up the microbatch.
const Connections = maxWriters + 1

// Options say what to rebuild, and what its caller has agreed to.
type Options struct {
	DB         *pgxpool.Pool
	Schema     schema.Schema
	Microbatch string
	Connect    pipeline.Connector
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
	TrustSQL   []string

	Allow                      []Risk
	DiscardColumns             []string
	FireTriggers, SkipTriggers []string
	// DryRun stops after the checks that come first, and NoSwap before the swap.
	DryRun, NoSwap bool
	// Note is told of the progress, by one goroutine at a time.
	Note func(message string)
}

// Result is what a rebuild has come to.
type Result struct {
	Table string `json:"table"`
	// Shadow is the shadow table until the swap, and Old is the replaced table after it.
	Shadow   string `json:"shadow_table,omitempty"`
	Old      string `json:"old_table,omitempty"`
	Loaded   int64  `json:"loaded"`
	Rejected int64  `json:"rejected"`
	Skipped  int64  `json:"skipped"`
}

func (r *Result) String() string {
	counts := fmt.Sprintf("%d loaded, %d rejected, %d skipped", r.Loaded, r.Rejected, r.Skipped)
	switch {
	case r.Old != "":
		return fmt.Sprintf("Rebuilt %s: %s.\nThe old table is kept as %s, until you run this with --drop-old.", r.Table, counts, r.Old)
	case r.Shadow != "":
		return fmt.Sprintf("Built %s: %s.\nTo swap it for %s, run this again without --no-swap.", r.Shadow, counts, r.Table)
	default:
		return fmt.Sprintf("Nothing is known to keep %s from being rebuilt.", r.Table)
	}
}

// rebuild is one process's run.
type rebuild struct {
	Options
	runner string
	// owns is true once stream_rebuilds has had this runner.
	owns bool
	snapshot
	progress progress

	// These are as of the present attempt.
	pipeline *pipeline.Pipeline
	write    loadspec.Write
	cluster  *source.Cluster
	// tables are the target, and its history table if it has one.
	tables []loadspec.Table
	fired  []string
	// emptyTails has the offset up to which a partition has shown no message.
	emptyTails map[source.Partition]int64
	// compiled is true once the shadow table has had a plan, and complete if it had all of its parts when last looked at.
	compiled, complete bool
	// withForeignKeys is true once it is near enough to the target to have those.
	withForeignKeys bool

	// newColumns are those that --evolve has asked for, and the target may lack.
	newColumns []sink.NewColumn
	// restart is pending until the shadow table has been dropped.
	restart *restartError
	// lateChanges is what a comparison after the swap has found.
	lateChanges error
}

// restartError means that the shadow table has to be loaded from the start.
type restartError struct {
	why string
	// buildFirst is a kind of part that the next load needs in place, if any.
	buildFirst kind
}

func (e *restartError) Error() string { return e.why }

// retryTimeout is how long a transient error may last while nothing commits.
const retryTimeout = time.Minute

// Run begins a rebuild, or goes on with the one that is under way.
func Run(ctx context.Context, options Options) (*Result, error) {
	r, err := open(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := r.retry(ctx, r.attempt); err != nil {
		if r.owns && errors.Is(r.read(ctx), errTakenOver) {
			err = errTakenOver // which is why a table was gone
		}
		if r.owns && r.stored != nil && !r.stored.isSwapped() && !errors.Is(err, errTakenOver) {
			r.Note("The shadow table is kept. Run this again to go on, or with --cancel to drop it.")
		}
		return nil, fmt.Errorf("microbatch %s: %w", r.Microbatch, err)
	}
	return r.result(), r.lateChanges
}

func open(ctx context.Context, options Options) (*rebuild, error) {
	m, _, err := options.Schema.SnapshotByName(ctx, options.DB, options.Microbatch)
	return &rebuild{Options: options, runner: uuid.NewString(), snapshot: snapshot{config: m}, progress: progress{note: options.Note}}, err
}

// retry waits for locks without end, since the holder is someone's long transaction.
func (r *rebuild) retry(ctx context.Context, attempt func(context.Context) error) error {
	var failingSince time.Time
	for lockDelay := time.Second; ; {
		batches, delay := r.progress.batches.Load(), time.Second
		err := attempt(ctx)
		if r.progress.batches.Load() != batches {
			failingSince = time.Time{}
		}
		restart, restarts := errors.AsType[*restartError](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return errors.New("interrupted")
		case restarts:
			r.restart, delay = restart, 0
		case errors.Is(err, schema.ErrStale), errors.Is(err, sink.ErrShapeChanged):
			delay = 20 * time.Millisecond
		case pg.Code(err) == pgerrcode.LockNotAvailable:
			r.progress.say("Waiting for a lock that another session holds.")
			delay, lockDelay = lockDelay, min(2*lockDelay, 10*time.Second)
		case fault.Of(pg.Classify(err)) != fault.Transient, !failingSince.IsZero() && time.Since(failingSince) > retryTimeout:
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
			r.progress.say("Trying again after: %v", err)
		}
		_ = sleep(ctx, delay) // the next attempt notices the end
	}
}

func (r *rebuild) attempt(ctx context.Context) (err error) {
	if err := r.read(ctx); err != nil {
		return err
	}
	if r.stored != nil && r.stored.isSwapped() {
		return r.finish(ctx)
	}
	if err := r.parse(ctx); err != nil {
		return err
	}
	if r.cluster, err = r.pipeline.Input.Connect(r.Connect); err != nil {
		return err
	}
	defer r.cluster.Close()
	if err := r.check(ctx); err != nil || r.DryRun {
		return err
	}
	if err := r.takeUp(ctx); err != nil {
		return err
	}
	if err := r.addColumns(ctx); err != nil {
		return err
	}
	if err := r.build(ctx); err != nil {
		return err
	}
	if err := r.swapWhenReady(ctx); err != nil || r.NoSwap {
		return err
	}
	if err := r.read(ctx); err != nil {
		return err
	}
	return r.finish(ctx)
}

func (r *rebuild) result() *Result {
	table := r.config.Stored.Table
	result := &Result{Table: table.String()}
	switch {
	case r.DryRun:
		return result
	case r.stored.isSwapped():
		result.Old = inSchema(table, r.stored.OldSchema).String()
	default:
		result.Shadow = inSchema(table, r.stored.ShadowSchema).String()
	}
	_, counts := r.totals()
	result.Loaded, result.Rejected, result.Skipped = counts.Loaded, counts.Rejected, counts.Skipped
	return result
}

// totals adds up the partitions' counts.
func (r *rebuild) totals() (live, shadow loader.Counts) {
	for _, p := range r.partitions {
		live.Add(p.liveCounts)
		if p.shadow != nil {
			shadow.Add(p.shadow.Counts)
		}
	}
	return live, shadow
}

func inSchema(t loadspec.Table, name string) loadspec.Table {
	return loadspec.Table{Schema: name, Name: t.Name}
}

func sqlName(t loadspec.Table) string { return pg.Name(t.Schema, t.Name) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
