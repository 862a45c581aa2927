package schema

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
)

// The functions in this file work in a transaction that [Schema.Transact] began.

// The tables that link microbatches to their sources, and to each other.
const (
	SourceMap Table = "stream_microbatch_source_map"
	Order     Table = "stream_microbatch_order"
)

// Contents is all of a config table. In it, nil is NULL.
type Contents struct {
	Rows     []Row
	Defaults Row
}

// ReadTables reads every config table as of one moment.
func ReadTables(ctx context.Context, tx pgx.Tx) (tables map[Table]Contents, err error) {
	var names []string
	for _, t := range []Table{Settings, Clusters, Sources, Targets, LoadSpecs, Microbatches, Exports, SourceMap, Order} {
		names = append(names, string(t))
	}
	err = tx.QueryRow(ctx, "SELECT jsonb_object_agg(name, _config_table(name::regclass)) FROM unnest($1::text[]) AS name", names).Scan(&tables)
	return tables, err
}

// RemoveSource stops a microbatch reading a source. Its offsets are kept.
func RemoveSource(ctx context.Context, tx pgx.Tx, microbatch, source int64) error {
	_, err := tx.Exec(ctx, "DELETE FROM stream_microbatch_source_map WHERE (microbatch, source) = ($1, $2)", microbatch, source)
	return err
}

// DeferAppendChecks runs edits whose steps may pass through a state in which two microbatches append the
// same messages, as the restore of a dump does. The caller must then give each edited one to [CheckAppends].
func DeferAppendChecks(ctx context.Context, tx pgx.Tx, edits func() error) error {
	if _, err := tx.Exec(ctx, "SET LOCAL check_function_bodies = off"); err != nil {
		return err
	}
	if err := edits(); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, "SET LOCAL check_function_bodies TO DEFAULT")
	return err
}

// CheckAppends fails if another microbatch appends the same messages to the same table.
func CheckAppends(ctx context.Context, tx pgx.Tx, microbatch int64) error {
	_, err := tx.Exec(ctx, "SELECT _refuse_second_append($1)", microbatch)
	return err
}

// Progress is what a microbatch that has offsets, or had them when it was deleted, has loaded.
type Progress struct {
	ID    int64
	Name  string
	Table loadspec.Table
	// MapSchema and MirrorTables are a mirror's.
	MapSchema    string
	MirrorTables []loadspec.Table
	// Transforms is true if it writes with SQL of its own, and so perhaps to other tables.
	Transforms, HoldsDeletions bool
	Hosts                      string
	ClusterIDs                 []string
	// Topics are those that it has offsets for, and Loaded those of them that it is past the start of.
	Topics, Loaded []string
	// StartedAt and DroppedAt are zero until that happens.
	StartedAt, DroppedAt time.Time
}

const selectProgress = `
SELECT json_agg(json_build_object(
    'ID', id, 'Name', microbatch, 'Table', json_build_object('Schema', target_schema, 'Name', target_table), 'DroppedAt', dropped_at,
    'MapSchema', progress -> 'map_schema', 'Transforms', progress -> 'transforms', 'Hosts', progress -> 'hosts',
    'StartedAt', progress #> '{state,first_started_at}', 'Topics', topics, 'Loaded', loaded, 'ClusterIDs', cluster_ids,
    'HoldsDeletions', EXISTS (SELECT FROM stream_deletions d WHERE d.microbatch = known.id AND held),
    'MirrorTables', (SELECT json_agg(json_build_object('Schema', t -> 'target_schema', 'Name', t -> 'target_table'))
                     FROM jsonb_array_elements(progress -> 'mirror_tables') AS t)) ORDER BY id)
FROM (SELECT m.id, microbatch, target_schema, target_table, NULL::timestamptz AS dropped_at, progress
      FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target, _progress(m) AS progress WHERE progress IS NOT NULL
      UNION ALL
      SELECT id, microbatch, target_schema, target_table, dropped_at, progress FROM stream_dropped_microbatches) AS known,
LATERAL (SELECT array_agg(DISTINCT source_name), array_agg(DISTINCT source_name) FILTER (WHERE messages > 0 OR next_offset > 0),
                array_agg(DISTINCT cluster_id) FILTER (WHERE cluster_id IS NOT NULL)
         FROM jsonb_populate_recordset(NULL::stream_offsets, progress -> 'offsets')) AS o (topics, loaded, cluster_ids)`

// ReadProgress lists the microbatches that have offsets, and the deleted ones that had.
func ReadProgress(ctx context.Context, tx pgx.Tx) (all []*Progress, err error) {
	err = tx.QueryRow(ctx, selectProgress).Scan(&all)
	return all, err
}

// Resume gives a new microbatch the offsets of a deleted one.
func Resume(ctx context.Context, tx pgx.Tx, microbatch int64, dropped *Progress) error {
	_, err := tx.Exec(ctx, "SELECT _resume_dropped($1, $2)", microbatch, dropped.ID)
	return err
}

// MayHaveRows is false only if each of the tables is gone, or is known to be empty.
func MayHaveRows(ctx context.Context, tx pgx.Tx, tables ...loadspec.Table) (has bool, _ error) {
	for _, t := range tables {
		if err := tx.QueryRow(ctx, "SELECT _may_have_rows($1, $2)", t.Schema, t.Name).Scan(&has); err != nil {
			return false, fmt.Errorf("table %s: %w", t, err)
		} else if has {
			break
		}
	}
	return has, nil
}
