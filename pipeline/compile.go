package pipeline

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// Compile plans the load against the table as it is now, and creates the rejects
// table if that is missing. The options are the caller's own, such as its
// registries: whatever the microbatch configures is filled in.
func (p *Pipeline) Compile(ctx context.Context, tx pgx.Tx, options loader.Options) (*loader.Plan, error) {
	if p.IsMirror() {
		return nil, errIsMirror
	}
	if p.Spec.Rejects == p.Stored.Rejects {
		if err := p.Schema.MakeRejectsTable(ctx, tx, p.Microbatch); err != nil {
			return nil, err
		}
	}
	return loader.Prepare(ctx, tx, p.Spec, p.fill(options))
}

func (p *Pipeline) fill(options loader.Options) loader.Options {
	options.Name, options.RejectsID, options.MessageMaxBytes = p.Name, p.RejectsID, p.MessageMaxBytes
	options.OmitPayload = p.OmitPayload
	options.BatchDuration = cmp.Or(options.BatchDuration, p.BatchDuration)
	options.AllowUnlogged = options.AllowUnlogged || p.ContinueOnDataLoss
	options.ManyTopics = len(p.Sources) > 1 || p.Input.HasPattern()
	options.ManyPartitions = p.Input.HasPattern() || slices.ContainsFunc(p.Sources, func(s schema.Source) bool { return s.Partitions > 1 })
	if options.DedupeWindow = p.DedupeWindow; options.IDs == nil {
		options.IDs = schema.IDs{Schema: p.Schema, Microbatch: p.ID, Set: p.DedupeSet}
	}
	if p.Spec.Table == p.Stored.Table {
		options.Deletions = &sink.Deletions{Table: pg.Name(string(p.Schema), "stream_deletions"), Microbatch: p.ID, Hold: p.HoldsDeletions, Redact: p.OmitPayload}
	}
	return options
}

// CompileInteractive is [Pipeline.Compile] for a load that a person watches, as in test
// and replay. No number of rejects aborts it, and its errors may quote the data if its rejects do.
func (p *Pipeline) CompileInteractive(ctx context.Context, tx pgx.Tx, options loader.Options) (*loader.Plan, error) {
	p = p.Into(p.Spec.Table, p.Spec.Rejects)
	p.Spec.AbortOnError, p.Spec.RejectMax = false, 0
	options.BatchDuration, options.ShowValues = time.Minute, !p.OmitPayload
	return p.Compile(ctx, tx, options)
}

// Into returns a copy that writes to other tables. With no rejects table, it only counts rejects.
func (p *Pipeline) Into(table, rejects loadspec.Table) *Pipeline {
	other := *p
	other.Spec = new(*p.Spec)
	other.Spec.Table, other.Spec.Rejects = table, rejects
	if table != p.Spec.Table {
		other.Spec.Write.MaxColumns, other.Spec.Write.History = 0, false // only the real target evolves, or has a history
		other.ForgetIDs()
	}
	if table.Schema == "pg_temp" {
		other.Spec.Write.Partitions = loadspec.Partitions{}
	}
	if rejects.Schema == "pg_temp" {
		other.OmitPayload = false // a trial is the way to see what such rejects leave out
	}
	return &other
}

// ForgetIDs gives the pipeline a new, empty set of the ids of --dedupe-by. It stores nothing.
func (p *Pipeline) ForgetIDs() {
	p.Microbatch = new(*p.Microbatch)
	p.DedupeSet = rand.Int64()
}

// Rehearse runs the statements of a batch with no rows, and rolls them back.
func (p *Pipeline) Rehearse(ctx context.Context, tx pgx.Tx) error {
	if p.IsMirror() {
		_, err := p.RehearseMirror(ctx, tx, nil)
		return err
	}
	plan, err := p.Compile(ctx, tx, loader.Options{})
	if err != nil {
		return err
	}
	return plan.Rehearse(ctx, tx)
}

// Write returns how rows are written, with the format's defaults filled in, and whether any may be deleted.
func (p *Pipeline) Write() (write loadspec.Write, deletes bool, err error) {
	return loader.WriteOf(p.Spec)
}

// NewSplitter cuts messages into records as the load does.
func (p *Pipeline) NewSplitter(ctx context.Context, tx pgx.Tx, options loader.Options) (*loader.Splitter, error) {
	if p.IsMirror() {
		return nil, errIsMirror
	}
	table, err := sink.Describe(ctx, tx, p.Spec.Table)
	if err != nil {
		return nil, err
	}
	return loader.NewSplitter(p.Spec, table, p.fill(options))
}

// WithNewColumns calls load, and calls it again whenever it stops at a field that --evolve is to
// add a column for. It passes all the columns needed so far, for load to add with [Pipeline.AddColumns].
func WithNewColumns(load func(needed []sink.NewColumn) error) error {
	var needed []sink.NewColumn
	for {
		err := load(needed)
		more, evolves := errors.AsType[*loader.NewColumnsError](err)
		if !evolves {
			return err
		}
		needed = append(needed, more.Columns...)
	}
}

// AddColumns adds columns to the target, and skips those that it has.
func (p *Pipeline) AddColumns(ctx context.Context, tx pgx.Tx, columns ...sink.NewColumn) error {
	for _, column := range columns {
		if err := sink.AddColumn(ctx, tx, p.Spec.Table, column); err != nil {
			return err
		}
	}
	return nil
}

// LoadRuns writes messages that are already in memory.
func LoadRuns(ctx context.Context, tx pgx.Tx, plan *loader.Plan, runs []*record.Run) (*loader.Result, error) {
	stream := plan.Start(ctx, (*runsInput)(&runs))
	defer stream.Close()
	return stream.Drain(ctx, tx, nil)
}

type runsInput []*record.Run

func (in *runsInput) Next(context.Context) (*record.Run, error) {
	if len(*in) == 0 {
		return nil, io.EOF
	}
	run := (*in)[0]
	*in = (*in)[1:]
	return run, nil
}
