package schema

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"
)

// Placement is a position that no batch has led to: that of a new partition,
// an offset that was looked up, or a jump over lost data.
type Placement struct {
	Position
	// Lost is true of a jump over offsets that Kafka no longer has.
	Lost bool
	// Reused is true if offsets that were loaded now stand for other messages.
	Reused bool
}

// A position that is new or reset has its target checked. A reset forgets the
// topic's id, but the last stint knows it.
func (s Schema) placeSQL() string {
	return `
	INSERT INTO ` + s.qualify("stream_offsets") + ` AS o
	(microbatch, source_name, source_partition, next_offset, topic_id, leader_epoch, log_end_offset, cluster_id, reset_at, pending_check)
	VALUES ($1, $2, $3, $4, $5, $6, nullif($7::bigint, -1), nullif($9, ''), NULL,
	        CASE WHEN $10 OR $5 <> (SELECT topic_id FROM ` + s.qualify("stream_stints") + `
	                                WHERE (microbatch, source_name, source_partition) = ($1, $2, $3) ORDER BY id DESC LIMIT 1)
	             THEN 'reused' ELSE 'new' END)
	ON CONFLICT (microbatch, source_name, source_partition) DO UPDATE
	SET (next_offset, topic_id, leader_epoch, log_end_offset, cluster_id, version) =
	    (excluded.next_offset, excluded.topic_id, excluded.leader_epoch, excluded.log_end_offset, excluded.cluster_id, excluded.version),
	    reset_at = NULL, empty_tail = NULL,
	    pending_check = greatest(o.pending_check, CASE WHEN $10 OR o.reset_at IS NOT NULL THEN excluded.pending_check END)
	WHERE o.version::text = $8`
}

// Place stores positions. It fails with [ErrStale] unless the microbatch and
// the stored positions are as they were read.
func (s Schema) Place(ctx context.Context, tx pgx.Tx, m *Microbatch, placements []Placement) error {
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
	for _, p := range placements {
		topics = append(topics, p.Topic)
	}
	requireRow(batch.Queue("UPDATE "+s.qualify("stream_microbatch_state")+
		" SET topic_starts = topic_starts - $3::text[] WHERE microbatch = $1 AND revision = $2", m.ID, m.Revision, topics))
	for _, p := range placements {
		if p.Lost {
			batch.Queue("SELECT "+s.qualify("_note_loss")+"($1, $2, $3)", m.ID, p.Topic, p.Partition)
		}
		topicID := pgtype.UUID{Bytes: p.TopicID, Valid: p.TopicID != [16]byte{}}
		requireRow(batch.Queue(s.placeSQL(), m.ID, p.Topic, p.Partition, p.Next, topicID, p.LeaderEpoch, p.End, p.Version, p.ClusterID, p.Reused))
	}
	return tx.SendBatch(ctx, batch).Close()
}

// NoteStart records that a microbatch has taken up its partitions, under these
// patterns. It follows [Schema.Place] in one transaction.
func (s Schema) NoteStart(ctx context.Context, tx pgx.Tx, microbatch int64, patterns []string) error {
	_, err := tx.Exec(ctx, "UPDATE "+s.qualify("stream_microbatch_state")+`
		SET first_started_at = coalesce(first_started_at, now()), topic_patterns = ARRAY(SELECT DISTINCT unnest(topic_patterns || $2::text[]))
		WHERE microbatch = $1`, microbatch, patterns)
	return err
}

// TakePendingChecks returns the positions that are yet to be compared with the
// target, and holds them until tx ends. If it commits, they count as checked.
func (s Schema) TakePendingChecks(ctx context.Context, tx pgx.Tx, microbatch int64) ([]Placement, error) {
	offsets := s.qualify("stream_offsets")
	rows, _ := tx.Query(ctx, `
		UPDATE `+offsets+` o SET pending_check = NULL
		FROM (SELECT source_name, source_partition, pending_check FROM `+offsets+`
		      WHERE microbatch = $1 AND pending_check IS NOT NULL AND reset_at IS NULL ORDER BY 1, 2 FOR NO KEY UPDATE) AS pending
		WHERE (o.microbatch, o.source_name, o.source_partition) = ($1, pending.source_name, pending.source_partition)
		RETURNING o.source_name, o.source_partition, o.next_offset, pending.pending_check = 'reused'`, microbatch)
	return pgx.CollectRows(rows, func(row pgx.CollectableRow) (p Placement, err error) {
		err = row.Scan(&p.Topic, &p.Partition, &p.Next, &p.Reused)
		return p, err
	})
}
