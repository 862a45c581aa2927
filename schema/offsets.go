package schema

import (
	"context"
	"encoding/json"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Offsets that a [Position] may hold until the scheduler has looked them up.
const (
	Latest      = -1
	Earliest    = -2
	GroupOffset = -3
)

// Position is where a microbatch stands in one partition.
type Position struct {
	Topic       string
	Partition   int32
	Next        int64
	TopicID     [16]byte // zero if unknown
	LeaderEpoch int32    // -1 if unknown
	// Version is never used twice. It is empty until the position is stored.
	Version string
	// End is where the partition ended when last seen, or -1.
	End int64
}

// Move is a batch's work in one partition.
type Move struct {
	// Position is where the batch leaves the partition.
	*Position
	Messages, Bytes                    int64
	Loaded, Rejected, Skipped, Altered int64
}

// Claim is the first thing that a batch does. It locks the positions until tx
// ends, or fails with [ErrStale] if any has another version by now.
func (s Schema) Claim(ctx context.Context, tx pgx.Tx, microbatch int64, positions []*Position) error {
	versions := make([]string, len(positions))
	for i, p := range positions {
		versions[i] = p.Version
	}
	var current bool
	if err := tx.QueryRow(ctx, "SELECT "+s.qualify("_claim")+"($1, $2::text[]::uuid[])", microbatch, versions).Scan(&current); err != nil {
		return err
	}
	if !current {
		return ErrStale
	}
	return nil
}

// Record stores the moves of claimed positions, with their history, and gives
// each a new version. The batch is number lane, from 0, of lanes that run at once.
func (s Schema) Record(ctx context.Context, tx pgx.Tx, microbatch int64, lane, lanes int, moves []Move) error {
	type offsetsRow struct {
		Topic       string `json:"source_name"`
		Partition   int32  `json:"source_partition"`
		Next        int64  `json:"next_offset"`
		LeaderEpoch int32  `json:"leader_epoch"`
		Version     string `json:"version"`
		End         int64  `json:"log_end_offset"`
		Messages    int64  `json:"messages"`
		Bytes       int64  `json:"bytes"`
		Loaded      int64  `json:"rows_loaded"`
		Rejected    int64  `json:"rows_rejected"`
		Skipped     int64  `json:"rows_skipped"`
		Altered     int64  `json:"values_altered"`
	}
	rows := make([]offsetsRow, len(moves))
	for i, m := range moves {
		m.Version = uuid.NewString()
		rows[i] = offsetsRow{
			m.Topic, m.Partition, m.Next, m.LeaderEpoch, m.Version, m.End,
			m.Messages, m.Bytes, m.Loaded, m.Rejected, m.Skipped, m.Altered,
		}
	}
	encoded, err := json.Marshal(rows)
	if err == nil {
		_, err = tx.Exec(ctx, "SELECT "+s.qualify("_record_batch")+"($1, $2, $3, $4)", microbatch, lane, lanes, string(encoded))
	}
	return err
}

// Place stores positions that no batch has led to: new partitions, offsets
// that were looked up, and jumps over lost data. It fails with [ErrStale] unless
// the microbatch and the stored positions are as they were read.
func (s Schema) Place(ctx context.Context, tx pgx.Tx, m *Microbatch, positions []Position) error {
	batch := new(pgx.Batch)
	requireRow := func(q *pgx.QueuedQuery) {
		q.Exec(func(tag pgconn.CommandTag) error {
			if tag.RowsAffected() == 0 {
				return ErrStale
			}
			return nil
		})
	}
	topics := []string{}
	for _, p := range positions {
		topics = append(topics, p.Topic)
	}
	requireRow(batch.Queue("UPDATE "+s.qualify("stream_microbatch_state")+`
		SET first_started_at = coalesce(first_started_at, now()), topic_starts = topic_starts - $3::text[]
		WHERE microbatch = $1 AND revision = $2`, m.ID, m.Revision, topics))
	for _, p := range positions {
		// The stint ends if this is a jump. Its part of the statement runs last, and sees the old position.
		requireRow(batch.Queue(`
			WITH jump AS (
				UPDATE `+s.qualify("stream_stints")+` stint SET ended_by = 'loss' FROM `+s.qualify("stream_offsets")+` old
				WHERE (stint.microbatch, stint.source_name, stint.source_partition) = ($1, $2, $3) AND ended_by IS NULL
				  AND (old.microbatch, old.source_name, old.source_partition) = ($1, $2, $3) AND (old.next_offset <> $4 OR old.topic_id <> $5))
			INSERT INTO `+s.qualify("stream_offsets")+` AS o
			(microbatch, source_name, source_partition, next_offset, topic_id, leader_epoch, log_end_offset)
			VALUES ($1, $2, $3, $4, $5, $6, nullif($7::bigint, -1))
			ON CONFLICT (microbatch, source_name, source_partition) DO UPDATE
			SET (next_offset, topic_id, leader_epoch, log_end_offset, version) =
			    (excluded.next_offset, excluded.topic_id, excluded.leader_epoch, excluded.log_end_offset, excluded.version)
			WHERE o.version::text = $8`,
			m.ID, p.Topic, p.Partition, p.Next, pgtype.UUID{Bytes: p.TopicID, Valid: p.TopicID != [16]byte{}}, p.LeaderEpoch, p.End, p.Version))
	}
	return tx.SendBatch(ctx, batch).Close()
}

// NoteEnds stores where the partitions end, for stream_lag. It passes over
// those that a batch holds, which stores their ends itself.
func (s Schema) NoteEnds(ctx context.Context, tx pgx.Tx, microbatch int64, positions []Position) error {
	var topics []string
	var partitions []int32
	var ends []int64
	for _, p := range positions {
		topics, partitions, ends = append(topics, p.Topic), append(partitions, p.Partition), append(ends, p.End)
	}
	offsets := s.qualify("stream_offsets")
	_, err := tx.Exec(ctx, `
		UPDATE `+offsets+` o SET log_end_offset = changed.log_end
		FROM (SELECT source_name, source_partition, log_end
		      FROM `+offsets+` held JOIN unnest($2::text[], $3::int[], $4::bigint[]) AS seen (source_name, source_partition, log_end)
		           USING (source_name, source_partition)
		      WHERE microbatch = $1 AND log_end_offset IS DISTINCT FROM log_end FOR NO KEY UPDATE OF held SKIP LOCKED) AS changed
		WHERE (o.microbatch, o.source_name, o.source_partition) = ($1, changed.source_name, changed.source_partition)`,
		microbatch, topics, partitions, ends)
	return err
}
