package schema

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
)

// Measurement is where the microbatches of one cluster stand, with what was last measured of them.
type Measurement struct {
	Subject string
	// At is the database's time from before anything was read. Previous is nil for the first measurement.
	At           time.Time
	Previous     *time.Time
	Microbatches []*MeasuredMicrobatch
}

// MeasuredMicrobatch is a row of stream_measured_microbatches, with the microbatch's partitions.
type MeasuredMicrobatch struct {
	ID    int64  `json:"microbatch"`
	Error string `json:"error"`

	Revision string `json:"-"`
	// Previous is when Error and Partitions were measured, or nil if they were not for this cluster.
	Previous   *time.Time          `json:"-"`
	Partitions []MeasuredPartition `json:"-"`
	// Positions have only their partition, Reached and TopicID, and are the stored ones that have a real offset.
	Positions []Position `json:"-"`
}

// MeasuredPartition is a row of stream_measured_partitions. Its times are in UTC and whole
// microseconds, so that rows can be compared. The zero time is NULL.
type MeasuredPartition struct {
	Microbatch int64  `json:"microbatch"`
	Topic      string `json:"source_name"`
	Partition  int32  `json:"source_partition"`
	Next       int64  `json:"next_offset"`
	IsStored   bool   `json:"is_stored"`

	Stable          pgtype.Int8 `json:"stable_offset,omitzero"`
	End             pgtype.Int8 `json:"end_offset,omitzero"`
	OpenSince       time.Time   `json:"open_since,omitzero"`
	OldestWaitingAt time.Time   `json:"oldest_waiting_at,omitzero"`
	TimestampOffset pgtype.Int8 `json:"timestamp_offset,omitzero"`
	LoadedThrough   time.Time   `json:"loaded_through,omitzero"`
	MarkOffset      pgtype.Int8 `json:"mark_offset,omitzero"`
	MarkAt          time.Time   `json:"mark_at,omitzero"`
}

const selectMeasuredMicrobatches = `
SELECT wanted.subject, t.measured_at, m.microbatch, revision::text, coalesce(error, ''), CASE WHEN measured.microbatch IS NOT NULL THEN t.measured_at END
FROM stream_microbatch_state m
LEFT JOIN (SELECT microbatch, min(cluster) FROM stream_microbatch_source_map JOIN stream_sources s ON s.id = stream_microbatch_source_map.source
           GROUP BY 1) AS sources (microbatch, cluster) USING (microbatch)
CROSS JOIN LATERAL (SELECT 'cluster ' || coalesce(cluster, 0)) AS wanted (subject)
LEFT JOIN stream_measurements t USING (subject)
LEFT JOIN stream_measured_microbatches measured USING (microbatch, subject)`

const selectReached = `
SELECT microbatch, source_name, source_partition, CASE WHEN empty_tail @> next_offset THEN upper(empty_tail) ELSE next_offset END,
       coalesce(topic_id, '00000000-0000-0000-0000-000000000000')
FROM stream_offsets WHERE next_offset >= 0`

const selectMeasuredPartitions = `
SELECT microbatch, source_name, source_partition, next_offset, is_stored, stable_offset, end_offset, timestamp_offset, mark_offset,
       open_since, oldest_waiting_at, loaded_through, mark_at
FROM stream_measured_partitions`

// BeginMeasurements reads what is needed to measure every cluster, in a transaction that [Schema.Transact] began. It locks no row.
func BeginMeasurements(ctx context.Context, tx pgx.Tx) (bySubject map[string]*Measurement, _ error) {
	var next Measurement
	if err := tx.QueryRow(ctx, "SELECT clock_timestamp()").Scan(&next.At); err != nil {
		return nil, err
	}
	next.At = next.At.UTC()
	bySubject, byID := map[string]*Measurement{}, map[int64]*MeasuredMicrobatch{}
	var m MeasuredMicrobatch
	rows, _ := tx.Query(ctx, selectMeasuredMicrobatches)
	_, err := pgx.ForEachRow(rows, []any{&next.Subject, &next.Previous, &m.ID, &m.Revision, &m.Error, &m.Previous}, func() error {
		if bySubject[next.Subject] == nil {
			bySubject[next.Subject] = new(next)
		}
		byID[m.ID] = new(m)
		bySubject[next.Subject].Microbatches = append(bySubject[next.Subject].Microbatches, byID[m.ID])
		return nil
	})
	if err != nil {
		return nil, err
	}

	var position Position
	rows, _ = tx.Query(ctx, selectReached)
	_, err = pgx.ForEachRow(rows, []any{&m.ID, &position.Topic, &position.Partition, &position.Reached, &position.TopicID}, func() error {
		if owner := byID[m.ID]; owner != nil {
			owner.Positions = append(owner.Positions, position)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}

	var p MeasuredPartition
	rows, _ = tx.Query(ctx, selectMeasuredPartitions)
	_, err = pgx.ForEachRow(rows, []any{
		&p.Microbatch, &p.Topic, &p.Partition, &p.Next, &p.IsStored, &p.Stable, &p.End, &p.TimestampOffset, &p.MarkOffset,
		timeOrZero{&p.OpenSince}, timeOrZero{&p.OldestWaitingAt}, timeOrZero{&p.LoadedThrough}, timeOrZero{&p.MarkAt},
	}, func() error {
		if owner := byID[p.Microbatch]; owner != nil {
			owner.Partitions = append(owner.Partitions, p)
		}
		return nil
	})
	return bySubject, err
}

type timeOrZero struct{ time *time.Time }

// ScanTimestamptz implements [pgtype.TimestamptzScanner].
func (t timeOrZero) ScanTimestamptz(v pgtype.Timestamptz) error {
	*t.time = v.Time.UTC()
	return nil
}

// MeasuredChanges are the rows that a measurement found to be different.
type MeasuredChanges struct {
	Microbatches     []MeasuredMicrobatch
	Partitions, Gone []MeasuredPartition
}

// StoreMeasurement stores nothing if another instance has measured the cluster meanwhile.
func (s Schema) StoreMeasurement(ctx context.Context, tx pgx.Tx, m *Measurement, changes MeasuredChanges) error {
	for i, changed := range changes.Microbatches {
		changes.Microbatches[i].Error = storable(tx, changed.Error)
	}
	encoded, err := json.Marshal(changes)
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT "+s.qualify("_store_lag")+"($1, $2, $3, c -> 'Microbatches', c -> 'Partitions', c -> 'Gone') FROM jsonb_strip_nulls($4::jsonb) AS c",
			m.Subject, m.Previous, m.At, string(encoded))
	}
	return err
}
