package verify

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// loadedRange is a row of stream_stints: offsets that were loaded in one unbroken run.
type loadedRange struct {
	span
	topicID [16]byte
	began   time.Time
	endedBy string
	// sameSpec is true if it was loaded under today's settings.
	sameSpec bool
}

const selectVersion = `
SELECT revision::text, ARRAY(SELECT (id, ended_by) FROM stream_stints WHERE microbatch = $1 AND ended_by IS NOT NULL ORDER BY id)::text
FROM stream_microbatch_state WHERE microbatch = $1`

const selectTotals = `
SELECT source_name, source_partition, messages, bytes, rows_loaded, rows_rejected, rows_skipped FROM stream_offsets WHERE microbatch = $1`

// A partition whose row in stream_offsets was deleted has begun afresh, and so have its totals.
const selectRanges = `
SELECT source_name, source_partition, start_offset,
       CASE WHEN ended_by IS NULL AND committed_at IS NOT NULL THEN next_offset ELSE greatest(history_offset, last_offset + 1) END,
       coalesce(s.topic_id, '00000000-0000-0000-0000-000000000000'), began_at,
       CASE WHEN committed_at IS NULL THEN 'restart' ELSE coalesce(ended_by, '') END, (s.parsing, s.writing) = (today.parsing, today.writing)
FROM stream_stints s LEFT JOIN stream_offsets USING (microbatch, source_name, source_partition)
LEFT JOIN (SELECT stint, max(end_offset) FROM stream_microbatch_history WHERE microbatch_id = $1 GROUP BY 1) AS h (id, last_offset) USING (id),
_spec_hashes($1) AS today
WHERE microbatch = $1 ORDER BY id`

// readState reads how far the microbatch has come in the snapshot of tx, which is where the next round ends.
func (a *audit) readState(ctx context.Context, tx pgx.Tx) error {
	return a.inConfig(ctx, tx, func(tx pgx.Tx) error {
		for _, read := range []func(context.Context, pgx.Tx) error{a.readVersion, a.readOffsets, a.readRanges} {
			if err := read(ctx, tx); err != nil {
				return err
			}
		}
		if a.pipeline.IsMirror() { // a table that has been excluded is no longer kept up
			a.partitions = slices.DeleteFunc(a.partitions, func(p *partition) bool { return !a.pipeline.Input.Matches(p.Topic) })
		}
		if err := a.locate(ctx); err != nil {
			return fmt.Errorf("cluster %s: %w", a.pipeline.Cluster, err)
		}
		for _, p := range a.partitions {
			p.survey()
		}
		return a.readRejects(ctx, tx)
	})
}

func (a *audit) readVersion(ctx context.Context, tx pgx.Tx) (err error) {
	var revision, version string
	if err := tx.QueryRow(ctx, selectVersion, a.pipeline.ID).Scan(&revision, &version); err != nil {
		return err
	}
	if a.pipeline.IsMirror() {
		if a.mirror, err = a.Schema.ReadMirror(ctx, tx, a.pipeline.ID); err != nil {
			return err
		}
		for _, t := range a.mirror.Tables {
			version += fmt.Sprint(t.Source, t.Target, t.Key, t.Fields, t.Exact)
		}
	}
	if revision != a.pipeline.Revision || a.version != "" && version != a.version {
		return errChanged
	}
	a.version = version
	return nil
}

func (a *audit) partition(key source.Partition) *partition {
	if a.byKey[key] == nil {
		a.byKey[key] = &partition{Partition: key, stored: schema.Position{Next: -1}}
		a.partitions = append(a.partitions, a.byKey[key])
	}
	return a.byKey[key]
}

func (a *audit) readOffsets(ctx context.Context, tx pgx.Tx) error {
	positions, err := schema.ReadPositions(ctx, tx, a.pipeline.ID)
	if err != nil {
		return err
	}
	for _, position := range positions {
		a.partition(source.Partition{Topic: position.Topic, Number: position.Partition}).stored = position
	}
	var key source.Partition
	var c loader.Counts
	rows, _ := tx.Query(ctx, selectTotals, a.pipeline.ID)
	_, err = pgx.ForEachRow(rows, []any{&key.Topic, &key.Number, &c.Messages, &c.Bytes, &c.Loaded, &c.Rejected, &c.Skipped}, func() error {
		a.partition(key).totals = c
		return nil
	})
	return err
}

func (a *audit) readRanges(ctx context.Context, tx pgx.Tx) error {
	for _, p := range a.byKey {
		p.ranges = nil
	}
	var key source.Partition
	var r loadedRange
	rows, _ := tx.Query(ctx, selectRanges, a.pipeline.ID)
	_, err := pgx.ForEachRow(rows, []any{&key.Topic, &key.Number, &r.start, &r.end, &r.topicID, &r.began, &r.endedBy, &r.sameSpec}, func() error {
		p := a.partition(key)
		p.ranges = append(p.ranges, r)
		return nil
	})
	return err
}
