package pipeline

import (
	"context"
	"fmt"
	"maps"
	"strconv"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/schema"
)

// Editor saves definitions in a config schema.
type Editor struct {
	Schema schema.Schema
	// Connect is nil if Kafka must not be asked.
	Connect Connector
	Warn    func(message string)
}

// Save creates a pipeline in the caller's transaction, and checks it against its table.
func (e Editor) Save(ctx context.Context, tx pgx.Tx, c Change) (err error) {
	if c.Options, err = c.Options.Parse(); err != nil {
		return err
	}
	if c.NewSchema {
		if err := e.Schema.Create(ctx, schema.Nested(tx), nil); err != nil {
			return err
		}
	}
	var m *schema.Microbatch
	err = e.Schema.Transact(ctx, schema.Nested(tx), func(tx pgx.Tx) error {
		id, err := c.insert(ctx, tx)
		if err == nil {
			err = e.Apply(ctx, tx, id, &c.Definition)
		}
		if err == nil {
			m, err = schema.ReadMicrobatch(ctx, tx, id)
		}
		return err
	})
	if err != nil {
		return explain(err)
	}
	if c.NewLoadSpec {
		if err := e.CheckLoadSpec(schema.LoadSpec{Name: c.LoadSpec, Stored: m.Stored}); err != nil {
			return err
		}
	}
	return e.Check(ctx, tx, m)
}

// insert fails if another has meanwhile made an object that the change takes to be new, since that one may differ.
func (c *Change) insert(ctx context.Context, tx pgx.Tx) (id int64, err error) {
	store := func(table schema.Table, isNew bool, key, rest schema.Row) (id int64) {
		switch {
		case err != nil:
		case isNew:
			maps.Copy(key, rest)
			id, err = table.Insert(ctx, tx, key)
		default:
			id, err = table.Find(ctx, tx, key)
		}
		return id
	}
	sourceKey, sourceRow := schema.Row{"source": &c.Source}, schema.Row{"partitions": new(strconv.Itoa(c.Partitions))}
	if c.IsPattern {
		sourceRow = schema.Row{"topic_pattern": &c.Source}
	}
	sourceKey.SetID("cluster", store(schema.Clusters, c.NewCluster, schema.Row{"cluster": &c.Cluster}, schema.Row{"hosts": &c.Brokers}))
	source := store(schema.Sources, c.NewSource, sourceKey, sourceRow)
	row := c.Options.row(schema.Microbatches)
	row.SetID("target", store(schema.Targets, c.NewTarget, schema.Row{"target_schema": &c.Table.Schema, "target_table": &c.Table.Name}, nil))
	row.SetID("load_spec", store(schema.LoadSpecs, c.NewLoadSpec, schema.Row{"load_spec": &c.LoadSpec}, c.Options.row(schema.LoadSpecs)))
	if id = store(schema.Microbatches, true, schema.Row{"microbatch": &c.Name}, row); err != nil {
		return 0, err
	}
	return id, schema.AddSource(ctx, tx, id, source)
}

func explain(err error) error {
	for _, o := range options {
		if o.Allowed != "" && o.Table().Violates(err, o.Column) {
			return invalidf("--%s must be %s", o.Flag, o.Allowed)
		}
	}
	return schema.Explain(err)
}

// Apply carries out what a definition with parsed options says beyond its columns, for a microbatch that has just
// been written: its order, its offsets and its start. The transaction is one that [schema.Schema.Transact] began.
func (e Editor) Apply(ctx context.Context, tx pgx.Tx, id int64, d *Definition) error {
	if d.Options.Has("after") {
		if err := schema.SetAfter(ctx, tx, d.Name, flagvalue.Split(d.Options.Get("after"))); err != nil {
			return err
		}
	}
	m, err := schema.ReadMicrobatch(ctx, tx, id)
	if err != nil {
		return err
	}
	if d.Options.Get("rejection-schema") != "" && m.Columns["rejection_table"] == "" {
		return invalidf("--rejection-schema needs --rejection-table")
	}
	if d.Options.Get("start") != "" && m.Started {
		e.Warn(fmt.Sprintf("microbatch %s has started already, so --start has no effect; move it with --offset", d.Name))
	}
	if d.Options.Has("dedupe-window") && m.Columns["dedupe_window"] != "" && m.Columns["dedupe_by"] == "" {
		return invalidf("--dedupe-window needs --dedupe-by")
	}
	if m.Cluster == "" {
		e.Warn(fmt.Sprintf("microbatch %s has no source; give it one with --update --add-source", d.Name))
	}
	if err := d.resetOffsets(ctx, tx, id); err != nil {
		return err
	}
	return e.resolveLatest(ctx, tx, id, d.Options)
}

// CheckLoadSpec parses a load spec by itself, and warns of what is unwise in it.
func (e Editor) CheckLoadSpec(spec schema.LoadSpec) error {
	p, err := Parse(&schema.Microbatch{Stored: spec.Stored})
	if err != nil {
		return fmt.Errorf("load spec %s: %w", spec.Name, err)
	}
	for _, warning := range p.Warnings() {
		e.Warn(warning)
	}
	// This is only a warning, since the scheduler's own settings are not known here.
	if stored, err := conf.Read(p.Input.Conf); err == nil {
		if err := (conf.Settings{}).AddStored(stored); err != nil {
			e.Warn(fmt.Sprintf("a scheduler will refuse load spec %s, unless it has the same settings itself: %v", spec.Name, err))
		}
	}
	return nil
}

// Check rehearses a microbatch, and creates its rejects table. It works under a savepoint, so that an edit can
// be saved despite a failure. The search path must be the session's own, as it is in a batch.
func (e Editor) Check(ctx context.Context, tx pgx.Tx, m *schema.Microbatch) error {
	err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error {
		p, err := Parse(m)
		if err != nil {
			return err
		}
		if err := e.Schema.MakeRejectsTable(ctx, tx, m); err != nil {
			return err
		}
		foreign, err := e.Schema.ForeignSQL(ctx, tx, m)
		if err != nil {
			return err
		}
		if len(foreign) > 0 {
			e.Warn(fmt.Sprintf("microbatch %s was not checked against its table, since that would run SQL of %s with your rights; "+
				"vkconf doctor shows that SQL, and can check it", m.Name, foreign.Authors()))
			return nil
		}
		return p.Rehearse(ctx, tx)
	})
	if err != nil {
		return fmt.Errorf("microbatch %s: %w", m.Name, err)
	}
	return nil
}
