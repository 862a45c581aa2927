// Package loader loads Kafka messages into a PostgreSQL table, in the caller's transaction.
//
// [Copy] runs a COPY ... SOURCE KafkaSource statement, and is all that most
// programs need. Beneath it, [Prepare] compiles a load into a [Plan], and a
// [Stream] writes any [Input] in as many transactions as its caller likes,
// returning the offsets for the caller to store. The scheduler uses those.
package loader

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/filter"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink"
)

// DefaultMessageMaxBytes is the size past which a message is rejected unread.
const DefaultMessageMaxBytes = 24 << 20

// Options are a load's settings that its spec does not hold.
type Options struct {
	// Name is the microbatch or stream that rejects are filed under.
	Name string
	// RejectsID marks the rejects as a microbatch's own. It is zero for a one-off COPY.
	RejectsID int64
	// OmitPayload keeps the records' data out of the rejects table.
	OmitPayload bool
	// MessageMaxBytes is [DefaultMessageMaxBytes] when zero.
	MessageMaxBytes int
	// BatchDuration is how long a message may wait for others to share its batch.
	BatchDuration time.Duration
	// Registries are the process's client settings for each schema registry.
	Registries []map[string]string
	// AllowUnlogged lets the load write unlogged and temporary tables, whose rows
	// a crash removes while the stored offsets stay.
	AllowUnlogged bool
	// ShowValues lets an error quote the data. It is for one that a person reads, and no log keeps.
	ShowValues bool
	// KeepTypes keeps --evolve from widening a column. It is for a trial, which must not lock and rewrite a table.
	KeepTypes bool
	// CountFields fills in [Result.Fields].
	CountFields bool
	// LocalSettings is given by a caller that shares its connections among loads. It
	// names every setting that the caller changes with SET LOCAL.
	LocalSettings []string

	// Deletions is where a load with keys remembers those that it deletes.
	Deletions *sink.Deletions
	// IDs is where a load that skips duplicates remembers ids, for DedupeWindow.
	IDs          sink.IDStore
	DedupeWindow time.Duration
	// Replayed is set when the messages are rejected records, and returns each one's rejection.
	Replayed func(*record.Message) sink.Rejection
	// Replay is shared by the transactions of one replay.
	Replay *sink.Replay
	// WasRejected is set when the messages have been loaded before. A record of which it is true is skipped.
	WasRejected func(run *record.Run, offset int64, ordinal int32) bool
	// ManyTopics and ManyPartitions say whether offsets may be those of different ones.
	ManyTopics, ManyPartitions bool

	// copier is set for a [Copy], which has a default rejects table and knows the partitions that it resumes.
	copier *copier
}

func (o *Options) maxBytes() int { return cmp.Or(o.MessageMaxBytes, DefaultMessageMaxBytes) }

// Plan is a spec compiled against the table's present shape. It serves one [Stream].
type Plan struct {
	// Sequential is true if what becomes of a row may depend on those of other partitions, so that one load should take them all.
	Sequential bool
	// Contended is true if concurrent loads wait for each other when they have the same value for a unique index, or the same id to dedupe by.
	Contended bool
	// Keyed is true if rows are matched to stored ones.
	Keyed bool
	// Positions names the column of each field, for [loadspec.Spec.PositionColumns].
	// It is nil unless the format is positional and the spec has no column list.
	Positions []string
	// Merge is set before [Plan.Start] by a caller whose input is merged.
	Merge Merge

	spec    *loadspec.Spec
	options Options

	reader     *messageReader
	takesWhole bool // a column takes each whole record
	// rejectsLeftOut is true if no record may lose a field.
	rejectsLeftOut bool
	table          *sink.Table
	layout         *sink.Layout
	rejects        *sink.Rejects    // nil if the spec names no table
	evolver        *evolver         // nil without --evolve
	identifier     *sink.Identifier // nil without --dedupe-by
}

// Check refuses a spec whose parser, filters or way of writing are wrong. It needs no database.
func Check(spec *loadspec.Spec) error {
	_, _, err := WriteOf(spec)
	return err
}

func formats(spec *loadspec.Spec, options Options) (*parser.Parser, *filter.Chain, error) {
	format, err := parser.New(spec.Parser, registry.Opener(options.Registries))
	if err != nil {
		return nil, nil, err
	}
	filters, err := filter.New(spec.Filters, format.Terminator(), options.maxBytes())
	return format, filters, err
}

// Prepare compiles a spec, and creates its rejects table if that is missing.
func Prepare(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec, options Options) (*Plan, error) {
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	p := &Plan{spec: spec, options: options}
	if err := p.bind(ctx, tx, format, filters); err != nil {
		return nil, err
	}
	if spec.Rejects.Name != "" {
		if p.rejects, err = sink.OpenRejects(ctx, tx, spec.Rejects, options.Name); err != nil {
			return nil, err
		}
		if err := sink.CheckDurable(ctx, tx, spec.Rejects, options.AllowUnlogged); err != nil {
			return nil, err
		}
		p.rejects.ID, p.rejects.OmitPayload, p.rejects.Replayed = options.RejectsID, options.OmitPayload, options.Replayed
		err = p.layout.LookForRejects(ctx, tx, p.rejects)
	}
	return p, err
}

func (p *Plan) bind(ctx context.Context, tx pgx.Tx, format *parser.Parser, filters *filter.Chain) error {
	if err := sink.CheckDurable(ctx, tx, p.spec.Table, p.options.AllowUnlogged); err != nil {
		return err
	}
	table, err := sink.Describe(ctx, tx, p.spec.Table)
	if err != nil {
		return err
	}
	if p.reader, err = newMessageReader(p.spec, table, format, filters, p.options); err != nil {
		return err
	}
	list := p.reader.list
	p.Positions = list.positions
	if err := checkRenamed(ctx, tx, p.spec, p.Positions); err != nil {
		return err
	}
	p.takesWhole = slices.ContainsFunc(list.fields, func(f record.Field) bool { return f.Whole })

	write, err := writeOf(p.spec, format)
	if err != nil {
		return err
	}
	method, err := methodOf(write, table, p.options)
	if err != nil {
		return err
	}
	method.Deletes = mayDelete(write, format)
	for _, m := range list.metadata {
		method.FromMessage = append(method.FromMessage, m.name)
	}
	p.table, p.Keyed, p.Contended = table, method.Keyed, table.HasUnique || method.Dedupe != nil
	if err := p.reader.matchBy(method.Key, format, table); err != nil {
		return err
	}
	if p.reader.deleter, err = newDeleter(write, method.Key, format, table, list); err != nil {
		return err
	}
	keepsMessage := slices.ContainsFunc(list.metadata, func(m metadata) bool { return m.name == valueColumn })
	p.rejectsLeftOut = table.HoldsEveryField && len(p.spec.Columns) == 0 && !keepsMessage

	rules := format.Rules()
	rules.Database, rules.RejectLeftOut = table.Database, p.rejectsLeftOut && !p.takesWhole
	if err := checkTimestampZone(table, list, rules); err != nil {
		return err
	}
	if p.evolver, err = p.newEvolver(ctx, tx, rules); err != nil {
		return err
	}
	if p.layout, err = sink.NewLayout(ctx, tx, table, list.items, rules, method); err != nil {
		return explainExpression(p.spec, err)
	}
	p.Sequential = method.Keyed || method.Transform != "" || table.SeesOtherRows || p.Contended && !p.layout.StoresRowsAsSent()
	p.identifier, err = p.layout.NewIdentifier()
	return err
}

// Rehearse runs the plan's statements with no rows, and undoes whatever they did.
func (p *Plan) Rehearse(ctx context.Context, tx pgx.Tx) error {
	return p.writing(ctx, tx, func(w *sink.Writer) error { return w.Check(ctx) })
}

// OffsetComparison returns how the table compares rows by their offsets, or nil if it does not.
func (p *Plan) OffsetComparison() *sink.OffsetComparison {
	return p.layout.OffsetComparison("kafka_topic", "kafka_partition", offsetColumn)
}

// ColumnHolding returns the column that takes a value such as kafka_offset as it is, or "".
func (p *Plan) ColumnHolding(name string) string { return p.layout.ColumnHolding(name) }

// ReleaseHeld applies held deletions, and returns how many the server refused.
func (p *Plan) ReleaseHeld(ctx context.Context, tx pgx.Tx, ids []int64) (refused int, err error) {
	err = p.writing(ctx, tx, func(w *sink.Writer) error {
		refused, err = w.ReleaseHeld(ctx, ids)
		return err
	})
	return refused, err
}

func (p *Plan) writing(ctx context.Context, tx pgx.Tx, work func(*sink.Writer) error) error {
	options := sink.WriterOptions{AllowUnlogged: p.options.AllowUnlogged, ShowValues: p.options.ShowValues, LocalSettings: p.options.LocalSettings}
	return p.layout.Writing(ctx, tx, options, work)
}
