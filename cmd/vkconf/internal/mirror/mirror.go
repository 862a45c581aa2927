// Package mirror goes from a Debezium connector's topic prefix to a running mirror.
package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/setup"
	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Options say what to mirror.
type Options struct {
	Brokers, RegistryURL string
	// Name and Cluster have defaults.
	Name, Cluster string
	// Values has topic-prefix.
	Values pipeline.Values
}

// SetUp creates the mirror, unless it exists with the same settings.
func SetUp(ctx context.Context, env *setup.Env, o Options) (*setup.Pipelines, error) {
	catalog, err := pipeline.ReadCatalog(ctx, env.DB, env.Schema)
	if err != nil {
		return nil, err
	}
	d, err := o.define(catalog)
	if err != nil {
		return nil, err
	}
	if m := find(catalog, d, o.Name); m != nil {
		return &setup.Pipelines{Microbatches: []string{m.Name}}, reuse(ctx, env, catalog, d, m)
	}

	topics, err := topicsOf(ctx, env, d)
	if err != nil {
		return nil, err
	}
	d.LoadSpec, d.Options["write-mode"], d.Options["parser"] = d.Name, "upsert", cmp.Or(d.Options["parser"], "KafkaJSONParser")
	change, err := catalog.Add(*d)
	if err != nil {
		return nil, err
	}
	if !change.NewLoadSpec {
		return nil, fmt.Errorf("there is already a load spec named %s; give the mirror another name with --microbatch", d.Name)
	}
	var existing int
	err = env.Transact(ctx, func(tx pgx.Tx, editor pipeline.Editor) error {
		if err := editor.Save(ctx, tx, change); err != nil {
			return err
		}
		existing, err = rehearse(ctx, tx, env.Schema, d.Name, topics)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w\nnothing was changed", err)
	}
	if change.NewSchema {
		fmt.Fprintf(env.Out, "Created the scheduler in schema %s.\n", env.Schema)
	}
	tables := len(slices.DeleteFunc(topics, func(topic string) bool { return strings.HasSuffix(topic, ".transaction") }))
	_, err = fmt.Fprintf(env.Out, "Created mirror %s. Tables so far: %d, of which %d exist here.\n", d.Name, tables, existing)
	return &setup.Pipelines{Microbatches: []string{d.Name}, Created: []string{d.Name}}, err
}

func (o *Options) define(catalog *pipeline.Catalog) (d *pipeline.Definition, err error) {
	prefix := o.Values.Get("topic-prefix")
	d = &pipeline.Definition{
		Name: cmp.Or(o.Name, prefix), Source: pipeline.MirrorPattern(prefix), IsPattern: true, Table: pipeline.MirrorTarget, Options: maps.Clone(o.Values),
	}
	if d.Brokers, err = pipeline.ParseBrokers(o.Brokers); err != nil {
		return nil, fmt.Errorf("--brokers: %w", err)
	}
	if d.Cluster, err = catalog.ClusterFor(o.Cluster, d.Brokers); err != nil {
		return nil, err
	}
	if o.RegistryURL != "" {
		url := "schema_registry_url='" + strings.ReplaceAll(o.RegistryURL, "'", "''") + "'"
		d.Options["parser"] = cmp.Or(d.Options["parser"], "KafkaAvroParser")
		d.Options["parser-parameters"] = strings.TrimSuffix(url+","+d.Options["parser-parameters"], ",")
	}
	trial := *d
	trial.Options = maps.Clone(d.Options)
	trial.Options["parser"] = cmp.Or(d.Options["parser"], "KafkaJSONParser")
	return d, trial.Validate()
}

// find returns the microbatch of the name that was given or, with none, a mirror of the same connector.
func find(catalog *pipeline.Catalog, d *pipeline.Definition, name string) *schema.Microbatch {
	i := slices.IndexFunc(catalog.Microbatches, func(m *schema.Microbatch) bool { return strings.EqualFold(m.Name, d.Name) })
	if i < 0 && name == "" {
		i = slices.IndexFunc(catalog.Microbatches, func(m *schema.Microbatch) bool { return isSame(d, m) })
	}
	if i < 0 {
		return nil
	}
	return catalog.Microbatches[i]
}

func isSame(d *pipeline.Definition, m *schema.Microbatch) bool {
	return m.Columns["topic_prefix"] == d.Options.Get("topic-prefix") && pipeline.ShareBroker(m.Hosts, d.Brokers)
}

// reuse accepts a mirror as the wanted one, if no flag says otherwise.
func reuse(ctx context.Context, env *setup.Env, catalog *pipeline.Catalog, d *pipeline.Definition, m *schema.Microbatch) error {
	if !isSame(d, m) {
		return fmt.Errorf("microbatch %s exists, and is no mirror of that connector; give the mirror another name with --microbatch", m.Name)
	}
	own, err := catalog.Compare(ctx, d, m)
	if err != nil {
		return err
	}
	spec, err := catalog.CompareLoadSpec(ctx, d.Options, catalog.LoadSpec(m.LoadSpec))
	if err != nil {
		return err
	}
	if err := errors.Join(setup.Differ("mirror "+m.Name, own, "microbatch"), setup.Differ("its load spec "+m.LoadSpec, spec, "load-spec")); err != nil {
		return err
	}
	env.Note(fmt.Sprintf("Mirror %s exists, and carries on. Nothing was changed.", m.Name))
	return nil
}

// topicsOf lists the topics that the mirror would read now, and warns of what is missing among them.
func topicsOf(ctx context.Context, env *setup.Env, d *pipeline.Definition) (topics []string, _ error) {
	cluster, err := env.Kafka.Connect(d.Cluster, kafka.SplitBrokers(d.Brokers), nil)
	if err != nil {
		return nil, err
	}
	defer cluster.Close()
	all, err := cluster.Topics(ctx)
	if err != nil {
		return nil, err
	}
	reads, err := d.Options.MirrorReads()
	for _, topic := range all {
		if err == nil && reads(topic.Name) {
			topics = append(topics, topic.Name)
		}
	}
	if len(topics) == 0 {
		env.Warn(fmt.Sprintf("no topic of a table begins with %s. yet; the mirror takes them up as they appear", d.Options.Get("topic-prefix")))
	}
	return topics, err
}

// rehearse tries the tables that exist, so that a missing privilege shows now.
func rehearse(ctx context.Context, tx pgx.Tx, config schema.Schema, name string, topics []string) (int, error) {
	m, _, err := config.SnapshotByName(ctx, schema.Nested(tx), name)
	if err != nil {
		return 0, err
	}
	p, err := pipeline.Parse(m)
	if err != nil {
		return 0, err
	}
	return p.RehearseMirror(ctx, tx, topics)
}

// The scheduler that has just stopped saw these ends. Without one, stream_status has no lag.
const selectCaughtUp = `
SELECT bool_and(next_offset >= log_end_offset) IS TRUE FROM stream_offsets o JOIN stream_microbatches m ON m.id = o.microbatch
WHERE m.microbatch = $1 AND enabled AND next_offset >= 0`

// SetSequences moves the sequences of a mirror's tables past their values, and prints where each now stands.
func SetSequences(ctx context.Context, env *setup.Env, name string) error {
	return env.Schema.Transact(ctx, env.DB, func(tx pgx.Tx) error {
		var caughtUp bool
		if err := tx.QueryRow(ctx, selectCaughtUp, name).Scan(&caughtUp); err != nil {
			return err
		}
		if !caughtUp {
			return fmt.Errorf("mirror %s has not applied all that is in its topics, so no sequence was set; stop the writes to the source, and run this again", name)
		}
		var sequence string
		var value int64
		rows, _ := tx.Query(ctx, "SELECT sequence::text, last_value FROM "+pg.Name(string(env.Schema), "set_mirror_sequences")+"($1)", name)
		_, err := pgx.ForEachRow(rows, []any{&sequence, &value}, func() error {
			_, err := fmt.Fprintf(env.Out, "Set sequence %s to %d.\n", sequence, value)
			return err
		})
		return err
	})
}
