package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

// Microbatch is a pipeline: sources, through a load spec, into a target.
func Microbatch() *Object {
	return &Object{
		Tool:    "microbatch",
		Summary: "Join sources, a load spec and a target into a pipeline",
		Example: `vkconf microbatch --create --conf kafka.props --microbatch orders --load-spec json \
    --target-schema public --target-table orders --add-source orders --add-source-cluster main
vkconf microbatch --update --conf kafka.props --microbatch orders --offset 4200 --partition 3`,
		table:  schema.Microbatches,
		Fields: microbatchFields(),
		listing: listing{
			columns: withOptions(`m.microbatch, m.target_columns, m.rejection_schema, m.rejection_table, m.enabled, m.consumer_group_id,
       `+loadSpecColumns+`,
       t.target_schema, t.target_table, `+sourceColumns+", s.topic_pattern", schema.Microbatches, schema.LoadSpecs),
			from: `stream_microbatches m
JOIN stream_load_specs l ON l.id = m.load_spec
JOIN stream_targets t ON t.id = m.target
LEFT JOIN stream_microbatch_source_map map ON map.microbatch = m.id
LEFT JOIN stream_sources s ON s.id = map.source
LEFT JOIN stream_clusters c ON c.id = s.cluster`,
			order: "m.microbatch, s.source",
		},
		finish: finishMicrobatch,
	}
}

func microbatchFields() []Field {
	options := OptionFields(func(o pipeline.Option) bool { return !o.InLoadSpec })
	// The first option, --target-columns, is listed beside the target.
	return slices.Concat([]Field{
		{Flag: "microbatch", Help: "the microbatch's `NAME`, in any letter case",
			On: anyAction, needed: write | Delete, key: true, column: "microbatch", filter: anyCase("m.microbatch")},
		{Flag: "load-spec", Help: "its load spec's `NAME`",
			On: write, needed: Create, column: "load_spec", refers: schema.LoadSpecs, checked: true, filter: anyCase("l.load_spec")},
		{Flag: "target-schema", Help: "its target's `SCHEMA`, if the table's name is ambiguous",
			On: write, with: "target-table", parse: loadspec.ParseName, filter: anyCase("t.target_schema")},
		{Flag: "target-table", Help: "its target's `TABLE`",
			On: write, needed: Create, column: "target", refers: schema.Targets, within: "target-schema", checked: true, filter: anyCase("t.target_table")},
		options[0],
		{Flag: "add-source", Help: "also read these `SOURCES`, separated by , or ;", On: write, List: true},
		{Flag: "add-source-cluster", Help: "their cluster's `NAME`, if their names are ambiguous", On: write, with: "add-source"},
		{Flag: "remove-source", Help: "stop reading these `SOURCES`; their offsets are kept", On: Update, List: true},
		{Flag: "remove-source-cluster", Help: "their cluster's `NAME`", On: Update, with: "remove-source"},
	}, options[1:], []Field{
		{Flag: "source", Help: "the `TOPIC` that --offset is for, if it reads several", On: write, with: "offset", filter: likeAny("s.source", "LIKE")},
		{Flag: "cluster", Help: "that topic's cluster `NAME`", On: write, with: "offset", filter: anyCase("c.cluster")},
		{Flag: "new-microbatch", Help: "its new `NAME`", On: Update, column: "microbatch", allowed: "a name"},
	})
}

func finishMicrobatch(ctx context.Context, tx pgx.Tx, e *edit) error {
	for _, step := range []func(context.Context, pgx.Tx, *edit) error{removeSources, addSources, checkOffsetCluster, applyDefinition, validateUsers} {
		if err := step(ctx, tx, e); err != nil {
			return err
		}
	}
	return nil
}

// sourceNames splits a flag's list, unless it is all one name, as a pattern's may be.
func (e *edit) sourceNames(ctx context.Context, tx pgx.Tx, flag string) ([]string, error) {
	list, given := e.values[flag]
	if !given {
		return nil, nil
	}
	var whole bool
	err := tx.QueryRow(ctx, "SELECT EXISTS (SELECT FROM stream_sources WHERE source = $1)", list).Scan(&whole)
	if whole || len(flagvalue.Split(list)) == 0 {
		return []string{list}, err
	}
	return flagvalue.Split(list), err
}

func addSources(ctx context.Context, tx pgx.Tx, e *edit) error {
	names, err := e.sourceNames(ctx, tx, "add-source")
	if err != nil {
		return err
	}
	for _, name := range names {
		id, err := schema.Sources.LookupIn(ctx, tx, name, e.values["add-source-cluster"], "add-source-cluster")
		if err != nil {
			return err
		}
		if err := schema.AddSource(ctx, tx, e.id, id); err != nil {
			return err
		}
	}
	return nil
}

func removeSources(ctx context.Context, tx pgx.Tx, e *edit) error {
	names, err := e.sourceNames(ctx, tx, "remove-source")
	if err != nil {
		return err
	}
	for _, name := range names {
		removed, err := tx.Exec(ctx, `
			DELETE FROM stream_microbatch_source_map map USING stream_sources s, stream_clusters c
			WHERE (map.microbatch, map.source, s.source, s.cluster) = ($1, s.id, $2, c.id) AND lower($3) IN ('', c.cluster)`,
			e.id, name, e.values["remove-source-cluster"])
		if err != nil {
			return err
		}
		if removed.RowsAffected() == 0 {
			return fmt.Errorf("--remove-source: microbatch %s reads no such source as %s; --read lists those that it does", e.name(), name)
		}
	}
	return nil
}

func checkOffsetCluster(ctx context.Context, tx pgx.Tx, e *edit) error {
	name, given := e.values["cluster"]
	if !given {
		return nil
	}
	if _, err := schema.Clusters.Lookup(ctx, tx, name); err != nil {
		return err
	}
	if m, err := schema.ReadMicrobatch(ctx, tx, e.id); err != nil || strings.EqualFold(m.Cluster, name) {
		return err
	}
	return fmt.Errorf("--cluster: microbatch %s reads nothing from cluster %s", e.name(), name)
}

func applyDefinition(ctx context.Context, tx pgx.Tx, e *edit) error {
	return e.editor().Apply(ctx, tx, e.id, &pipeline.Definition{Name: e.name(), Source: e.values["source"], Options: e.values})
}
