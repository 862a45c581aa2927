package schema

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loadspec"
)

// ErrStale means that offsets or config have changed since they were read.
var ErrStale = errors.New("the offsets or the config have changed since they were read")

// Microbatch is everything that is configured for one microbatch, with the
// scheduler's settings filled in where it has none of its own.
type Microbatch struct {
	// Schema is the config schema that holds it.
	Schema  Schema
	ID      int64
	Name    string
	Enabled bool
	// Revision changes with every edit that concerns the microbatch.
	Revision string
	// Identity is its own in all databases.
	Identity string
	// RejectsID marks its rejects, whatever its name.
	RejectsID int64
	// LoadSpec is the name of its load spec.
	LoadSpec string
	Stored   loadspec.Stored
	// Columns has the text of every column of its row and of its load spec's, with NULL as "".
	Columns map[string]string
	// NewerOptions are the columns, of those added since version 13, that it does not leave at their defaults.
	NewerOptions []string

	// Cluster and Hosts are empty if it has no source.
	Cluster, Hosts     string
	Sources            []Source // the enabled ones
	AutoSync, ScaleOut bool
	// Group is the Kafka group that offsets are copied to, or empty.
	Group string
	// DefaultGroup is what Group is unless someone has named another.
	DefaultGroup string

	Frame, BatchDuration time.Duration
	MessageMaxBytes      int

	// Started is true once the microbatch has begun to read its partitions.
	Started bool
	// StartFrom is earliest, latest, group:NAME, a timestamp, or empty to follow
	// auto.offset.reset. Once the microbatch has started it is earliest, where new partitions begin.
	StartFrom string
	// StartSetAt is the moment whose end a start of latest stands for.
	StartSetAt time.Time
	// FollowedPatterns are those whose topics it has read before.
	FollowedPatterns []string
	// TopicStarts override StartFrom for the topics that were reset before their partitions were known.
	TopicStarts  map[string]int64
	StartTime    *time.Time // if StartFrom is a timestamp
	EndTimestamp *time.Time

	ContinueOnDataLoss bool

	// DedupeSet is as in [IDs], and DedupeWindow how long they are remembered.
	DedupeSet    int64
	DedupeWindow time.Duration

	// After are the ids of the microbatches that it waits for, and Before of those that wait for it.
	After, Before []int64
	// HoldsDeletions is true if it has any in Before, or still holds deletions from when it had.
	HoldsDeletions bool
}

// Source is a topic, or all that match a pattern.
type Source struct {
	ID         int64
	Name       string
	Pattern    string
	Partitions int
}

// The keys are the fields of [Microbatch]. A new option needs none: it comes with Columns.
const selectMicrobatch = `
SELECT json_build_object(
    'Schema', current_schema, 'ID', m.id, 'Name', m.microbatch, 'Enabled', m.enabled, 'Revision', state.revision, 'Identity', state.identity, 'RejectsID', state.rejects_id,
    'Stored', json_build_object(
        'Table', json_build_object('Schema', t.target_schema, 'Name', t.target_table),
        'Rejects', CASE WHEN m.rejection_table <> ''
            THEN json_build_object('Schema', coalesce(m.rejection_schema, t.target_schema), 'Name', m.rejection_table)
            ELSE json_build_object('Schema', current_schema, 'Name', 'stream_rejects') END,
        'Columns', m.target_columns, 'PositionColumns', state.position_columns,
        'Filters', l.filters, 'Parser', l.parser,
        'ParserParameters', l.parser_parameters, 'SourceParameters', l.uds_kv_parameters),
    'After', ARRAY(SELECT after FROM stream_microbatch_order WHERE microbatch = m.id),
    'Before', ARRAY(SELECT microbatch FROM stream_microbatch_order WHERE after = m.id),
    'HoldsDeletions', m.id IN (SELECT after FROM stream_microbatch_order) OR EXISTS (SELECT FROM stream_deletions WHERE microbatch = m.id AND held),
    'Cluster', c.cluster, 'Hosts', c.hosts, 'AutoSync', s.auto_sync, 'ScaleOut', s.scale_out,
    'Sources', (SELECT json_agg(json_build_object('ID', id, 'Name', source, 'Pattern', topic_pattern, 'Partitions', partitions) ORDER BY id)
                FROM _sources_of(m.id) WHERE enabled),
    'Group', coalesce(
        CASE WHEN s.scale_out -- each microbatch then needs a group, and one of its own
            THEN coalesce(nullif(m.consumer_group_id, ''), nullif(s.consumer_group_id, '') || '-' || m.microbatch)
            ELSE coalesce(m.consumer_group_id, s.consumer_group_id) END,
        default_group),
    'DefaultGroup', default_group, 'StartSetAt', state.start_set_at, 'FollowedPatterns', state.topic_patterns,
    'Frame', (extract(epoch FROM s.frame_duration) * 1e9)::bigint,
    'BatchDuration', (extract(epoch FROM least(m.batch_duration, s.frame_duration)) * 1e9)::bigint,
    'MessageMaxBytes', coalesce(l.message_max_bytes, s.message_max_bytes),
    'Started', state.first_started_at IS NOT NULL, 'EndTimestamp', nullif(m.end_timestamp, 'infinity'),
    'StartFrom', start, 'TopicStarts', state.topic_starts, 'StartTime', _start_time(start),
    'DedupeSet', state.dedupe_set, 'DedupeWindow', (extract(epoch FROM _dedupe_window(m)) * 1e9)::bigint,
    'ContinueOnDataLoss', m.on_data_loss = 'continue',
    'LoadSpec', l.load_spec, 'Columns', (SELECT json_object_agg(key, value) FROM jsonb_each_text(to_jsonb(l) || to_jsonb(m))),
    'NewerOptions', ARRAY(SELECT name FROM _options_in_use(m, l)))
FROM stream_microbatches m
JOIN stream_targets t ON t.id = m.target
JOIN stream_load_specs l ON l.id = m.load_spec
LEFT JOIN stream_clusters c ON c.id = (SELECT min(cluster) FROM _sources_of(m.id))
JOIN stream_microbatch_state state ON state.microbatch = m.id,
LATERAL (SELECT CASE WHEN state.first_started_at IS NULL THEN m.start_from ELSE 'earliest' END) AS effective (start),
concat_ws('-', 'vkconf', current_database(), current_schema, m.microbatch) AS default_group,
stream_scheduler s
WHERE m.id = $1`

// ReadMicrobatch reads a microbatch in a transaction that [Schema.Transact] began.
func ReadMicrobatch(ctx context.Context, tx pgx.Tx, id int64) (*Microbatch, error) {
	var text []byte
	switch err := tx.QueryRow(ctx, selectMicrobatch, id).Scan(&text); {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, fmt.Errorf("microbatch %d is gone: %w", id, ErrStale)
	case err != nil:
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields() // a misspelt key must not leave its field zero
	var m Microbatch
	if err := decoder.Decode(&m); err != nil {
		return nil, fmt.Errorf("reading microbatch %d: %w", id, err)
	}
	return &m, nil
}

// Snapshot reads a microbatch and its positions as of one moment. That is why
// an unchanged version of a position proves that the config is unchanged too.
func (s Schema) Snapshot(ctx context.Context, db DB, id int64) (m *Microbatch, positions []Position, err error) {
	err = s.within(ctx, db, pgx.RepeatableRead, func(tx pgx.Tx) error {
		// A reader that freezes here must not hold back vacuum.
		if _, err := tx.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = '10s'"); err != nil {
			return err
		}
		if m, err = ReadMicrobatch(ctx, tx, id); err != nil {
			return err
		}
		positions, err = ReadPositions(ctx, tx, id)
		return err
	})
	return m, positions, err
}

// RememberColumns stores which column each field of a load by position goes to.
func (s Schema) RememberColumns(ctx context.Context, tx pgx.Tx, m *Microbatch, columns []string) error {
	tag, err := tx.Exec(ctx, "UPDATE "+s.qualify("stream_microbatch_state")+" SET position_columns = $3 WHERE microbatch = $1 AND revision = $2",
		m.ID, m.Revision, columns)
	if err == nil && tag.RowsAffected() == 0 {
		return ErrStale
	}
	return err
}
