package loader

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/sink"
	"github.com/vkconf/vkconf/source"
)

// CopyOptions are the settings of a [Copy] that its statement does not hold. All are optional.
type CopyOptions struct {
	// Connect opens a cluster, given the statement's brokers and client settings.
	// The default passes them to [source.Connect]. The loader closes the cluster.
	Connect func(brokers []string, conf map[string]string) (*source.Cluster, error)
	// Registries hold client settings for schema registries, under Confluent's
	// names. Each set is used only for the addresses in its schema.registry.url.
	Registries []map[string]string
	// Earlier are the results of the transaction's earlier COPYs. A start of -3
	// needs them, since their consumer groups have not moved yet.
	Earlier []*CopyResult
	// Budget is shared by the loads whose messages must together fit in it. By default a COPY has its own.
	Budget *source.Budget
	// RefuseFiles is for a statement whose author may not read the process's files. Connect must refuse those in conf.
	RefuseFiles bool
	// Notice is called with remarks for the user, such as where a position was taken from.
	Notice func(message string)
	// Progress is called after each write, with the part that is done, from 0 to 1.
	Progress func(done float64, counts Counts)
}

// CopyResult is what a [Copy] has written.
type CopyResult struct {
	Counts
	// Partitions has an entry for each partition of the stream.
	Partitions []PartitionResult
	// Rejects are the first ten rejected records. RejectsTable holds them all.
	Rejects      []Reject
	RejectsTable loadspec.Table
	// Diverted and Unmatched are as in [Result].
	Diverted  int64
	Unmatched []string
	// Duration counts from the first fetch.
	Duration time.Duration
	// Group is the consumer group for [CopyResult.CommitGroup], or "" for none.
	Group string

	commit groupCommit
}

// PartitionResult is one partition's part of a [CopyResult].
type PartitionResult struct {
	source.Partition
	Counts
	// The COPY read from offset Start up to, but not including, Next.
	Start, Next int64
	StopReason  StopReason

	epoch int32
}

// Copy runs a COPY ... SOURCE KafkaSource statement in tx. The rows, the rejects
// and the position for a start of -3 commit or roll back with tx. Copy never
// commits, with or without NO COMMIT, and after an error it has changed nothing.
//
// The statement is trusted like any SQL of the caller's: it can name brokers and files.
func Copy(ctx context.Context, tx pgx.Tx, statement string, options CopyOptions) (*CopyResult, error) {
	spec, err := loadspec.ParseCopy(statement)
	if err != nil {
		return nil, err
	}
	return CopySpec(ctx, tx, spec, options)
}

// CopySpec is [Copy] for a parsed statement.
func CopySpec(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec, options CopyOptions) (*CopyResult, error) {
	if err := pg.RequireUTF8(tx.Conn()); err != nil {
		return nil, err
	}
	savepoint, err := tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer pg.Rollback(ctx, savepoint)
	c := &copier{options: options, spec: *spec, tx: savepoint, result: &CopyResult{RejectsTable: spec.Rejects}}
	if err := c.run(ctx); err != nil {
		return nil, err
	}
	if err := savepoint.Commit(ctx); err != nil {
		return nil, err
	}
	return c.result, nil
}

// copier is one run of a COPY.
type copier struct {
	options CopyOptions
	spec    loadspec.Spec
	tx      pgx.Tx
	params  *sourceParams
	target  *copyTarget
	cluster *source.Cluster
	extent  extent
	result  *CopyResult

	offsets *offsetsTable // nil if the COPY stores no position
	// starts are the positions that -3 resumes from.
	starts map[source.Partition]position
	// commits are the group's offsets in Kafka, if they were needed.
	commits map[source.Partition]source.Commit
}

func (c *copier) run(ctx context.Context) (err error) {
	if c.params, err = readSourceParams(ctx, c.tx, &c.spec); err != nil {
		return err
	}
	plan, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	connect := c.params.connector(c.options)
	if c.cluster, err = connect(); err != nil {
		return err
	}
	defer c.cluster.Close()
	if err := c.resolveRanges(ctx); err != nil {
		return err
	}
	if err := c.load(ctx, plan); err != nil || c.params.Group == "" {
		return err
	}
	c.result.Group, c.result.commit.connect = c.params.Group, connect
	return c.savePositions(ctx)
}

func (c *copier) notice(format string, args ...any) {
	if c.options.Notice != nil {
		c.options.Notice(fmt.Sprintf(format, args...))
	}
}

// copyLinger is how long messages that trickle in wait to be written together.
// Nobody sees them before the commit, and each write costs a savepoint.
const copyLinger = time.Second

// prepare compiles the COPY. If it names no rejects table, the first reject creates one.
func (c *copier) prepare(ctx context.Context) (_ *Plan, err error) {
	registries := c.options.Registries
	if !c.options.RefuseFiles {
		if registries, err = registry.AdoptFiles(&c.spec.Parser, registries); err != nil {
			return nil, err
		}
	}
	ownsPosition := c.params.resumes() && !c.params.namesGroup
	if ownsPosition {
		if err := refuseUnlogged(ctx, c.tx, c.spec.Table); err != nil {
			return nil, err
		}
	}
	plan, err := Prepare(ctx, c.tx, &c.spec, Options{
		Name: c.spec.StreamName, MessageMaxBytes: c.params.MessageMaxBytes, BatchDuration: copyLinger, Registries: registries,
		AllowUnlogged: !ownsPosition, ShowValues: true, copier: c,
	})
	if err == nil { // under the lock that Prepare took, so that it is the same table
		c.target, err = findTarget(ctx, c.tx, c.spec.Table)
	}
	return plan, err
}

// chunkSize shrinks as a shared budget fills, since nothing else limits how many COPYs share it.
func (c *copier) chunkSize(usual int) int {
	const least = 512 << 10
	if c == nil || c.options.Budget == nil {
		return usual
	}
	return int(min(int64(usual), max(least, c.options.Budget.Free()/8)))
}

func (c *copier) openDefaultRejects(ctx context.Context) (_ *sink.Rejects, err error) {
	if c.result.RejectsTable, err = c.target.defaultRejects(ctx, c.tx); err != nil {
		return nil, err
	}
	return sink.OpenRejects(ctx, c.tx, c.result.RejectsTable, c.spec.StreamName)
}

// load writes the ranges, and fills in the result.
func (c *copier) load(ctx context.Context, plan *Plan) error {
	input := newTimedInput(c.params, &c.extent)
	options := source.Options{Budget: c.options.Budget, OnEmptyTail: input.skipTail}
	if plan.Keyed {
		plan.Merge, options.Merge = MergeOf(c.cluster, c.extent.ranges), &source.Merge{WithinRanges: true}
	}
	reader := c.cluster.Read(c.extent.ranges, options)
	defer reader.Close()
	input.reader = reader
	stream := plan.Start(ctx, input)
	written, err := stream.Drain(ctx, c.tx, func(soFar *Result) {
		if c.options.Progress != nil {
			c.options.Progress(input.done(soFar), soFar.Counts)
		}
	})
	if stream.Close(); err != nil {
		return err
	}
	for _, tail := range input.tails {
		c.notice("%v", tail)
	}

	result := c.result
	result.Counts, result.Rejects, result.Diverted, result.Unmatched = written.Counts, written.Rejects, written.Diverted, written.Unmatched
	result.Duration = time.Since(input.began)
	for _, r := range c.extent.ranges {
		p := PartitionResult{Partition: r.Partition, Start: r.Start, Next: r.Start, epoch: r.LeaderEpoch}
		if progress := written.byPartition[r.Partition]; progress != nil {
			p.Counts, p.Next, p.epoch = progress.Counts, progress.Next, progress.LeaderEpoch
		}
		p.StopReason = input.stopReason(r, p.Next)
		result.Partitions = append(result.Partitions, p)
	}
	return nil
}
