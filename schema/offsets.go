package schema

import (
	"context"
	"encoding/json"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// Offsets that a [Position] may hold until the scheduler has looked them up.
const (
	Latest      = -1
	Earliest    = -2
	GroupOffset = -3
)

// Position is where a microbatch stands in one partition. Its JSON has the columns of stream_offsets that a batch stores.
type Position struct {
	Topic       string   `json:"source_name"`
	Partition   int32    `json:"source_partition"`
	Next        int64    `json:"next_offset"`
	TopicID     [16]byte `json:"-"`            // zero if unknown
	LeaderEpoch int32    `json:"leader_epoch"` // -1 if unknown
	// Version is never used twice. It is empty until the position is stored.
	Version string `json:"version"`
	// End is where the partition ended when last seen, or -1.
	End int64 `json:"log_end_offset"`
	// Reached is Next, or the end of an empty tail that follows it.
	Reached int64 `json:"-"`
	// ClusterID is Kafka's id for the cluster, or empty if unknown.
	ClusterID string `json:"-"`
	// ResetAt is when a person set Next. It is nil once the position has been placed.
	ResetAt *time.Time `json:"-"`
}

// ReadPositions reads a microbatch's positions in a transaction that [Schema.Transact] began.
func ReadPositions(ctx context.Context, tx pgx.Tx, microbatch int64) ([]Position, error) {
	rows, _ := tx.Query(ctx, `
		SELECT source_name, source_partition, next_offset, coalesce(topic_id, '00000000-0000-0000-0000-000000000000'),
		       leader_epoch, version::text, coalesce(log_end_offset, -1),
		       CASE WHEN empty_tail @> next_offset THEN upper(empty_tail) ELSE next_offset END,
		       coalesce(cluster_id, ''), reset_at
		FROM stream_offsets WHERE microbatch = $1 ORDER BY 1, 2`, microbatch)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Position])
}

// Move is a batch's work in one partition.
type Move struct {
	// Position is where the batch leaves the partition.
	*Position
	Messages int64 `json:"messages"`
	Bytes    int64 `json:"bytes"`
	Loaded   int64 `json:"rows_loaded"`
	Rejected int64 `json:"rows_rejected"`
	Skipped  int64 `json:"rows_skipped"`
	Altered  int64 `json:"values_altered"`
}

// Claim is the first thing that a batch does. It locks the first of the positions until
// tx ends, which makes edits wait, or fails with [ErrStale] if any has another version by now.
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

// Record stores the moves of claimed positions, with their history, and gives each a new version. It fails with
// [ErrStale] if one has changed since the claim. The batch is number worker, from 0, of workers that run at once.
func (s Schema) Record(ctx context.Context, tx pgx.Tx, microbatch int64, worker, workers int, moves []Move) error {
	claimed := make([]string, len(moves))
	for i, m := range moves {
		claimed[i], m.Version = m.Version, uuid.NewString()
	}
	encoded, err := json.Marshal(moves)
	if err != nil {
		return err
	}
	tag, err := tx.Exec(ctx, "SELECT "+s.qualify("_record_batch")+"($1, $2, $3, $4) WHERE "+s.qualify("_claim_moved")+"($1, $5::text[]::uuid[])",
		microbatch, worker, workers, string(encoded), claimed)
	if err == nil && tag.RowsAffected() == 0 {
		return ErrStale
	}
	return err
}

// NoteEmptyTail stores that a partition has shown no message from Next up to Reached. It follows [Schema.Record].
func (s Schema) NoteEmptyTail(ctx context.Context, tx pgx.Tx, microbatch int64, p Position) error {
	_, err := tx.Exec(ctx, "UPDATE "+s.qualify("stream_offsets")+` SET empty_tail = int8range($4, $5)
		WHERE (microbatch, source_name, source_partition) = ($1, $2, $3)`, microbatch, p.Topic, p.Partition, p.Next, p.Reached)
	return err
}

// NotePartitionCount stores how many partitions a source's topic has.
func (s Schema) NotePartitionCount(ctx context.Context, tx pgx.Tx, source int64, count int) error {
	_, err := tx.Exec(ctx, "UPDATE "+s.qualify("stream_sources")+" SET partitions = $2 WHERE id = $1 AND partitions <> $2", source, count)
	return err
}

// NoteEnds stores where the partitions end, for stream_lag. It skips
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
