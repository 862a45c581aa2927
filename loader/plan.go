// Package loader runs messages through filters and a parser into a table, in its
// caller's transaction, and returns positions and counts for the caller to
// record. It does not know where messages come from.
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
	// LocalSettings is given by a caller that shares its connections among loads. It
	// names every setting that the caller changes with SET LOCAL.
	LocalSettings []string
	// OpenRejects, if set, is called at the first reject of a spec that names no rejects table.
	OpenRejects func(context.Context, pgx.Tx) (*sink.Rejects, error)
	// Resumed, if set, reports whether an earlier load read a partition's first records, so that SKIP leaves it alone.
	Resumed func(topic string, partition int32) bool

	// Deletions is where a load with keys remembers those that it deletes.
	Deletions *sink.Deletions
	// Replayed is set when the messages are rejected records, and tells of each one's rejection.
	Replayed func(*record.Message) sink.Rejection
	// Force lets a replay replace stored rows although it cannot tell which is newer.
	Force bool
}

// Plan is a spec compiled against the table's present shape. It serves one [Stream].
type Plan struct {
	// Contended is true if concurrent loads into the table could wait for each other.
	Contended bool
	// Keyed is true if rows are matched to stored ones.
	Keyed bool

	spec    *loadspec.Spec
	options Options

	filters    *filter.Chain
	decoder    record.Decoder
	parsed     int        // how many of a row's values the decoder fills
	metadata   []metadata // fills the rest
	takesWhole bool       // a column takes each whole record
	// rejectsLeftOut is true if no record may lose a field.
	rejectsLeftOut bool
	emptyIsRecord  bool
	kafkaKey       *keyReader
	deleter        *deleter
	table          *sink.Table
	layout         *sink.Layout
	rejects        *sink.Rejects // nil if the spec names no table
}

// Check refuses a spec whose parser, filters or way of writing are wrong. It needs no database.
func Check(spec *loadspec.Spec) error {
	format, _, err := formats(spec, Options{MessageMaxBytes: DefaultMessageMaxBytes})
	if err == nil {
		_, err = writeOf(spec, format)
	}
	return err
}

func formats(spec *loadspec.Spec, options Options) (*parser.Parser, *filter.Chain, error) {
	format, err := parser.New(spec.Parser, registry.Opener(options.Registries))
	if err != nil {
		return nil, nil, err
	}
	filters, err := filter.New(spec.Filters, format.Terminator(), options.MessageMaxBytes)
	return format, filters, err
}

// Prepare compiles a spec, and creates its rejects table if that is missing.
func Prepare(ctx context.Context, tx pgx.Tx, spec *loadspec.Spec, options Options) (*Plan, error) {
	options.MessageMaxBytes = cmp.Or(options.MessageMaxBytes, DefaultMessageMaxBytes)
	format, filters, err := formats(spec, options)
	if err != nil {
		return nil, err
	}
	p := &Plan{spec: spec, options: options, filters: filters, emptyIsRecord: format.EmptyIsRecord()}
	if err := p.bind(ctx, tx, format); err != nil {
		return nil, err
	}
	if spec.Rejects.Name != "" {
		if p.rejects, err = sink.OpenRejects(ctx, tx, spec.Rejects, options.Name); err != nil {
			return nil, err
		}
		if err := sink.CheckDurable(ctx, tx, spec.Rejects, options.AllowUnlogged); err != nil {
			return nil, err
		}
		p.rejects.ID, p.rejects.Replayed = options.RejectsID, options.Replayed
	}
	return p, nil
}

func (p *Plan) bind(ctx context.Context, tx pgx.Tx, format *parser.Parser) error {
	if err := sink.CheckDurable(ctx, tx, p.spec.Table, p.options.AllowUnlogged); err != nil {
		return err
	}
	table, err := sink.Describe(ctx, tx, p.spec.Table)
	if err != nil {
		return err
	}
	list, err := resolveColumns(p.spec, table, format.Positional())
	if err != nil {
		return err
	}
	p.parsed, p.metadata = len(list.fields), list.metadata
	p.takesWhole = slices.ContainsFunc(list.fields, func(f record.Field) bool { return f.Whole })
	if p.decoder, err = format.Bind(list.fields); err != nil {
		return err
	}
	if p.kafkaKey, err = newKeyReader(format, list); err != nil {
		return err
	}

	write, err := writeOf(p.spec, format)
	if err != nil {
		return err
	}
	method, err := methodOf(write, table, p.options)
	if err != nil {
		return err
	}
	p.table, p.Keyed, p.Contended = table, method.Keyed, table.Contended || method.Transform != ""
	if p.deleter, err = newDeleter(write, method.Key, format, list); err != nil {
		return err
	}
	if write.MaxColumns > 0 {
		if err := table.LearnEncoding(ctx, tx); err != nil {
			return err
		}
	}
	keepsMessage := slices.ContainsFunc(list.metadata, func(m metadata) bool { return m.name == valueColumn })
	p.rejectsLeftOut = table.HoldsEveryField && len(p.spec.Columns) == 0 && !keepsMessage

	rules := format.Rules()
	rules.Database, rules.RejectLeftOut = table.Database, p.rejectsLeftOut && !p.takesWhole
	if err := checkTimestampZone(table, list, rules); err != nil {
		return err
	}
	p.layout, err = sink.NewLayout(ctx, tx, table, list.items, rules, method)
	return err
}

// Rehearse runs the plan's statements with no rows, and undoes whatever they did.
func (p *Plan) Rehearse(ctx context.Context, tx pgx.Tx) error {
	return p.writing(ctx, tx, func(w *sink.Writer) error { return w.Check(ctx) })
}

// ReleaseHeld carries out held deletions, and returns how many the server refused.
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
