package ingest

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// config is what the config schema holds, and then what the plan adds to it.
type config struct {
	Exists       bool
	Clusters     []cluster
	Sources      []storedSource
	Targets      []loadspec.Table
	Specs        []storedSpec
	microbatches []*schema.Microbatch
}

type cluster struct{ Name, Hosts string }

type storedSource struct {
	Name, Cluster string
	Enabled       bool
}

type storedSpec struct {
	ID                                int64
	Name                              string
	Filters, Parser, ParserParameters string
	// Users are the ids of its microbatches.
	Users []int64
}

const selectConfig = `
SELECT ARRAY(SELECT id FROM stream_microbatches ORDER BY id), json_build_object(
    'Exists', true,
    'Clusters', (SELECT json_agg(json_build_object('Name', cluster, 'Hosts', hosts) ORDER BY id) FROM stream_clusters),
    'Sources', (SELECT json_agg(json_build_object('Name', source, 'Cluster', c.cluster, 'Enabled', enabled))
                FROM stream_sources s JOIN stream_clusters c ON c.id = s.cluster),
    'Targets', (SELECT json_agg(json_build_object('Schema', target_schema, 'Name', target_table)) FROM stream_targets),
    'Specs', (SELECT json_agg(json_build_object('ID', id, 'Name', load_spec, 'Filters', filters, 'Parser', parser, 'ParserParameters', parser_parameters,
                                                'Users', ARRAY(SELECT id FROM stream_microbatches m WHERE m.load_spec = l.id)))
              FROM stream_load_specs l))`

func (p *planner) readConfig(ctx context.Context) error {
	c := &p.config
	if exists, err := p.Exists(ctx); err != nil || !exists {
		return err
	}
	return p.Schema.Transact(ctx, p.DB, func(tx pgx.Tx) error {
		var ids []int64
		if err := tx.QueryRow(ctx, selectConfig).Scan(&ids, c); err != nil {
			return err
		}
		for _, id := range ids {
			m, err := schema.ReadMicrobatch(ctx, tx, id)
			if err != nil {
				return err
			}
			c.microbatches = append(c.microbatches, m)
		}
		return nil
	})
}

func first[T any](among []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(among, matches); i >= 0 {
		return among[i], true
	}
	return found, false
}

func (c *config) spec(name string) (storedSpec, bool) {
	return first(c.Specs, func(s storedSpec) bool { return s.Name == name })
}

func (c *config) cluster(name string) (cluster, bool) {
	return first(c.Clusters, func(each cluster) bool { return each.Name == name })
}

// shareHost reports whether two lists of brokers name one in common.
func shareHost(a, b string) bool {
	hosts := func(list string) []string {
		return strings.Fields(strings.NewReplacer(":9092,", " ", ",", " ").Replace(strings.ToLower(list) + ","))
	}
	return slices.ContainsFunc(hosts(a), func(host string) bool { return slices.Contains(hosts(b), host) })
}

// tableState is what the catalog says of a table.
type tableState struct {
	schemaExists, exists bool
	columns, identities  []string
	// types has each column's type, or the base type of its domain.
	types   map[string]uint32
	comment string
}

// place gives a table the schema in which SQL would find or create it, and describes it.
func (p *planner) place(ctx context.Context, table *loadspec.Table) (state tableState, err error) {
	err = p.DB.QueryRow(ctx, `
		SELECT placed, EXISTS (SELECT FROM pg_namespace WHERE nspname = placed), c.oid IS NOT NULL,
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum),
		       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = c.oid AND attidentity = 'a'),
		       (SELECT json_object_agg(attname, coalesce(nullif(typbasetype, 0), atttypid)::bigint)
		        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid),
		       coalesce(obj_description(c.oid, 'pg_class'), '')
		FROM (SELECT to_regclass($1)) AS found (oid)
		LEFT JOIN (pg_class c JOIN pg_namespace n ON n.oid = relnamespace) ON c.oid = found.oid,
		LATERAL (SELECT coalesce(nspname, nullif($2, ''), current_schema, 'public')::text) AS chosen (placed)`,
		pg.Name(table.Schema, table.Name), table.Schema,
	).Scan(&table.Schema, &state.schemaExists, &state.exists, &state.columns, &state.identities, &state.types, &state.comment)
	return state, err
}

// quoteNames spells names as SQL needs them. Only the server knows its keywords.
func (p *planner) quoteNames(ctx context.Context, names []string) (quoted map[string]string, err error) {
	err = p.DB.QueryRow(ctx, "SELECT json_object_agg(name, quote_ident(name)) FROM unnest($1::text[]) AS name", names).Scan(&quoted)
	return quoted, err
}
