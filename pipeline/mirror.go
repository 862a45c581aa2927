package pipeline

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/registry"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/mirror"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/sink"
)

// MirrorTarget stands for the tables of a mirror in stream_targets.
var MirrorTarget = loadspec.Table{Schema: "*", Name: "*"}

// MirrorPattern is the topic pattern of a mirror's source.
func MirrorPattern(prefix string) string { return regexp.QuoteMeta(prefix) + `\..+` }

var errIsMirror = errors.New("it is a mirror, whose changes can only be applied in their order; check it with vkconf doctor or vkconf verify")

// IsMirror reports whether the pipeline is a mirror, which has many tables and no [loader.Plan].
func (p *Pipeline) IsMirror() bool { return p.Input.mirror != nil }

// readMirror returns nil unless a microbatch's columns are a mirror's.
func readMirror(columns map[string]string) (c *mirror.Config, err error) {
	for _, o := range options {
		if o.For == ForMirrors && columns["topic_prefix"] == "" && !o.isDefault(columns) {
			return nil, fmt.Errorf("--%s is only for a mirror; see vkconf mirror --help", o.Flag)
		}
	}
	if columns["topic_prefix"] == "" {
		return nil, nil
	}
	c = &mirror.Config{Prefix: columns["topic_prefix"], OnNewSnapshot: columns["on_new_snapshot"], Skip: flagvalue.Split(columns["skip_transaction"])}
	if c.Include, err = mirror.ParseTables(columns["include_tables"]); err != nil {
		return nil, fmt.Errorf("include_tables: %w", err)
	}
	if c.Exclude, err = mirror.ParseTables(columns["exclude_tables"]); err != nil {
		return nil, fmt.Errorf("exclude_tables: %w", err)
	}
	if c.Schemas, err = mirror.ParseSchemas(columns["map_schema"]); err != nil {
		return nil, fmt.Errorf("map_schema: %w", err)
	}
	return c, nil
}

// MirrorReads returns the test of whether a mirror with these options reads a topic.
func (v Values) MirrorReads() (func(topic string) bool, error) {
	c, err := readMirror(v.columns())
	return c.Reads, err
}

func (o Option) isDefault(columns map[string]string) bool {
	return slices.Contains([]string{"", o.unused}, columns[o.Column])
}

// checkMirror refuses the options that would make a copy differ from its source.
func (p *Pipeline) checkMirror() error {
	for _, o := range options {
		if o.For == ForTables && !o.isDefault(p.Columns) {
			return fmt.Errorf("a mirror takes no --%s, since it applies each change as it is", o.Flag)
		}
	}
	switch {
	case len(p.After) > 0 || p.HoldsDeletions:
		return errors.New("a mirror cannot be ordered against other microbatches with --after")
	case p.ID != 0 && (p.Stored.Table != MirrorTarget || len(p.Sources) > 0 && !p.Input.HasPattern()):
		return errors.New("it has a topic prefix, but was not made as a mirror; use vkconf mirror, or create_mirror() in SQL")
	}
	return mirror.Check(p.Spec.Parser, registry.Opener(nil))
}

// CheckMirrorStart refuses to begin a mirror's partition after its first message, unless a person has given the offset.
func (p *Pipeline) CheckMirrorStart(placed []schema.Placement, stored []schema.Position) error {
	for _, start := range placed {
		isGiven := func(old schema.Position) bool {
			return PartitionOf(old) == PartitionOf(start.Position) && old.Next >= 0
		}
		if p.IsMirror() && !p.ContinueOnDataLoss && start.Next > 0 && !slices.ContainsFunc(stored, isGiven) {
			return fault.OffsetsLost.Wrap(fmt.Errorf("partition %s would be read from offset %d, so the copy would lack what came before, such as its snapshot; "+
				"mirror a new connector or, if you fill the tables another way, give --on-data-loss continue", PartitionOf(start.Position), start.Next))
		}
	}
	return nil
}

// MirrorOptions returns what a mirror is configured with, and what the caller's options add to that.
func (p *Pipeline) MirrorOptions(options loader.Options) mirror.Options {
	return mirror.Options{
		Microbatch: p.Microbatch, Config: *p.Input.mirror, Spec: p.Spec, Registry: registry.Opener(options.Registries), OmitPayload: p.OmitPayload,
		Writer: sink.WriterOptions{AllowUnlogged: p.ContinueOnDataLoss, LocalSettings: options.LocalSettings},
	}
}

// RehearseMirror runs a mirror's statements with no rows, on the tables that it has loaded and on
// those that exist for some topics. It returns how many there are.
func (p *Pipeline) RehearseMirror(ctx context.Context, tx pgx.Tx, topics []string) (int, error) {
	return mirror.Rehearse(ctx, tx, p.MirrorOptions(loader.Options{}), topics)
}

func checked[T any](parse func(string) (T, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		_, err := parse(text)
		return text, err
	}
}
