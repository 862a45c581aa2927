package schema

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
)

// Config lists what a config schema holds besides its microbatches.
type Config struct {
	Clusters  []Cluster
	Targets   []loadspec.Table
	LoadSpecs []LoadSpec
}

// Cluster is a Kafka cluster with its sources.
type Cluster struct {
	ID          int64
	Name, Hosts string
	Sources     []ClusterSource
}

// ClusterSource is a source, which may be disabled.
type ClusterSource struct {
	Source
	Enabled bool
}

// LoadSpec says how messages become rows.
type LoadSpec struct {
	ID   int64
	Name string
	loadspec.Stored
}

// Cluster returns the cluster of a name, or nil.
func (c Config) Cluster(name string) *Cluster {
	if i := slices.IndexFunc(c.Clusters, func(each Cluster) bool { return each.Name == name }); i >= 0 {
		return &c.Clusters[i]
	}
	return nil
}

// LoadSpec returns the load spec of a name, or nil.
func (c Config) LoadSpec(name string) *LoadSpec {
	if i := slices.IndexFunc(c.LoadSpecs, func(each LoadSpec) bool { return each.Name == name }); i >= 0 {
		return &c.LoadSpecs[i]
	}
	return nil
}

const selectConfig = `
SELECT (SELECT json_agg(c ORDER BY id) FROM (
            SELECT id, cluster AS name, hosts, (SELECT json_agg(s ORDER BY name) FROM (
                SELECT id, source AS name, topic_pattern AS pattern, partitions, enabled FROM stream_sources WHERE cluster = c.id) s) AS sources
            FROM stream_clusters c) c),
       (SELECT json_agg(t) FROM (SELECT target_schema AS schema, target_table AS name FROM stream_targets) t),
       (SELECT json_agg(l) FROM (SELECT id, load_spec AS name, filters, parser, parser_parameters AS ParserParameters,
                                        uds_kv_parameters AS SourceParameters FROM stream_load_specs) l)`

// ReadConfig reads the clusters, sources, targets and load specs, in a transaction that [Schema.Transact] began.
func ReadConfig(ctx context.Context, tx pgx.Tx) (c Config, err error) {
	err = tx.QueryRow(ctx, selectConfig).Scan(&c.Clusters, &c.Targets, &c.LoadSpecs)
	return c, err
}
