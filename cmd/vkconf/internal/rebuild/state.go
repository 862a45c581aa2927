package rebuild

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// The states in stream_rebuilds.
const (
	loading    = "loading"
	indexing   = "indexing"
	catchingUp = "catching up"
	swapped    = "swapped"
	done       = "done"
)

var errTakenOver = errors.New("the rebuild has been cancelled, or taken over by another process")

// snapshot is what the config schema holds at one moment.
type snapshot struct {
	config *schema.Microbatch
	// stored is nil unless a rebuild has begun.
	stored     *storedRebuild
	partitions []*partition
	// settingsHash is today's.
	settingsHash string
}

// storedRebuild is a row of stream_rebuilds.
type storedRebuild struct {
	State, ShadowSchema, OldSchema, Runner, SettingsHash string
	BuiltFirst, Unvalidated                              []string
	DedupeSet                                            int64
}

func (s *storedRebuild) isSwapped() bool { return s.State == swapped || s.State == done }

// partition is where the microbatch and the shadow table stand in one.
type partition struct {
	key        source.Partition
	live       schema.Position
	liveCounts loader.Counts
	// hasLoaded is true once a batch of the microbatch has read it.
	hasLoaded bool
	// shadow is nil until the partition has a row in stream_rebuild_offsets.
	shadow *shadowPosition
}

type shadowPosition struct {
	Start, Next int64
	LeaderEpoch int32
	loader.Counts
}

const selectRebuild = `
SELECT state, shadow_schema, coalesce(old_schema, ''), runner::text, settings_hash, built_first, unvalidated, dedupe_set
FROM stream_rebuilds WHERE microbatch = $1`

const selectPartitions = `
SELECT source_name, source_partition, o.committed_at IS NOT NULL,
       json_build_object('Messages', o.messages, 'Loaded', o.rows_loaded, 'Rejected', o.rows_rejected, 'Skipped', o.rows_skipped),
       CASE WHEN r.next_offset IS NOT NULL THEN json_build_object(
           'Start', r.start_offset, 'Next', r.next_offset, 'LeaderEpoch', r.leader_epoch,
           'Messages', r.messages, 'Loaded', r.rows_loaded, 'Rejected', r.rows_rejected, 'Skipped', r.rows_skipped) END
FROM stream_offsets o LEFT JOIN stream_rebuild_offsets r USING (microbatch, source_name, source_partition) WHERE microbatch = $1 ORDER BY 1, 2`

// Each of these is a jump of an offset.
const countJumps = "SELECT count(*) FROM stream_stints WHERE microbatch = $1 AND ended_by IN ('reset', 'loss', 'restart')"

// repeatableRead begins transactions that see one moment.
type repeatableRead struct{ schema.DB }

func (s repeatableRead) BeginTx(ctx context.Context, _ pgx.TxOptions) (pgx.Tx, error) {
	return s.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
}

// read takes a new snapshot.
func (r *rebuild) read(ctx context.Context) error {
	var s snapshot
	err := r.Schema.Transact(ctx, repeatableRead{r.DB}, func(tx pgx.Tx) (err error) {
		return s.read(ctx, tx, r.config.ID)
	})
	switch {
	case errors.Is(err, schema.ErrStale):
		return errors.New("it has been deleted")
	case err != nil:
		return err
	case r.owns && (s.stored == nil || s.stored.Runner != r.runner):
		return errTakenOver
	}
	r.snapshot = s
	return nil
}

func (s *snapshot) read(ctx context.Context, tx pgx.Tx, id int64) (err error) {
	if s.config, err = schema.ReadMicrobatch(ctx, tx, id); err != nil {
		return err
	}
	positions, err := schema.ReadPositions(ctx, tx, id)
	if err != nil {
		return err
	}
	live := map[source.Partition]schema.Position{}
	for _, position := range positions {
		live[pipeline.PartitionOf(position)] = position
	}
	rows, _ := tx.Query(ctx, selectPartitions, id)
	s.partitions, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (*partition, error) {
		p := new(partition)
		err := row.Scan(&p.key.Topic, &p.key.Number, &p.hasLoaded, &p.liveCounts, &p.shadow)
		p.live = live[p.key]
		return p, err
	})
	if err != nil {
		return err
	}
	rows, _ = tx.Query(ctx, selectRebuild, id)
	if s.stored, err = pgx.CollectOneRow(rows, pgx.RowToAddrOfStructByPos[storedRebuild]); err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	var jumps int64
	err = tx.QueryRow(ctx, countJumps, id).Scan(&jumps)
	s.settingsHash = hashSettings(s.config, jumps)
	return err
}

// harmlessColumns do not decide which rows the messages give. Any other does, so that a new option is safe by default.
var harmlessColumns = []string{
	"microbatch", "load_spec", "enabled", "consumer_group_id", "max_parallelism", "batch_duration", "batch_records", "prefetch_bytes",
	"cron", "start_from", "end_timestamp", "on_data_loss", "on_reject_flood", "rejection_schema", "rejection_table", "reject_retention", "sql_authors",
}

func hashSettings(m *schema.Microbatch, jumps int64) string {
	settings := maps.Clone(m.Columns)
	for _, column := range harmlessColumns {
		delete(settings, column)
	}
	for _, s := range m.Sources {
		settings[fmt.Sprint("source ", s.ID)] = s.Name + " " + s.Pattern
	}
	text, _ := json.Marshal(settings) // it sorts the keys
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %#v %d %d", text, m.Stored.Table, m.MessageMaxBytes, jumps)))
}

// reread is read for the middle of an attempt, whose settings must still hold.
func (r *rebuild) reread(ctx context.Context) error {
	if err := r.read(ctx); err != nil {
		return err
	}
	if r.config.Revision != r.pipeline.Revision || r.settingsHash != r.stored.SettingsHash {
		return schema.ErrStale
	}
	return nil
}

// An index may take hours to build, but a frozen process must not keep its locks.
const setTimeouts = `
SELECT set_config(name, CASE WHEN name ~ '^(lock|idle)' THEN '30s' ELSE '0' END, true)
FROM unnest($1::text[]) AS name WHERE current_setting(name, true) IS NOT NULL`

var timeoutSettings = []string{"lock_timeout", "idle_in_transaction_session_timeout", "statement_timeout", "transaction_timeout"}

// begin starts a transaction that can commit only while the rebuild is this process's. It also returns the microbatch's revision.
func (r *rebuild) begin(ctx context.Context, level pgx.TxIsoLevel) (tx pgx.Tx, revision *string, err error) {
	if tx, err = r.DB.BeginTx(ctx, pgx.TxOptions{IsoLevel: level}); err != nil {
		return nil, nil, err
	}
	if _, err = tx.Exec(ctx, setTimeouts, timeoutSettings); err == nil && r.owns {
		err = tx.QueryRow(ctx, "SELECT "+r.inConfig("_claim_rebuild")+"($1, $2)", r.config.ID, r.runner).Scan(&revision)
		if err == nil && revision == nil {
			err = errTakenOver
		}
	}
	if err != nil {
		pg.Rollback(ctx, tx)
		return nil, nil, err
	}
	return tx, revision, nil
}

// transact fails with [schema.ErrStale] if the microbatch has been edited since it was read.
func (r *rebuild) transact(ctx context.Context, work func(pgx.Tx) error) error {
	tx, revision, err := r.begin(ctx, pgx.ReadCommitted)
	if err != nil {
		return err
	}
	defer pg.Rollback(ctx, tx)
	if r.owns && *revision != r.config.Revision {
		return schema.ErrStale
	}
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// exec runs a statement in a transaction of its own.
func (r *rebuild) exec(ctx context.Context, sql string, args ...any) error {
	return r.transact(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, sql, args...)
		return err
	})
}

func (r *rebuild) setState(ctx context.Context, state string) error {
	err := r.exec(ctx, "UPDATE "+r.inConfig("stream_rebuilds")+" SET state = $2 WHERE microbatch = $1", r.config.ID, state)
	if err == nil {
		r.stored.State = state
	}
	return err
}

func (r *rebuild) inConfig(name string) string { return pg.Name(string(r.Schema), name) }

func (r *rebuild) inShadow(name string) string { return pg.Name(r.stored.ShadowSchema, name) }
