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
	// Truncated is true if offsets that were loaded will be used again for other messages.
	Truncated bool
}

func (s Schema) placeSQL() string {
	return `
	INSERT INTO ` + s.qualify("stream_offsets") + ` AS o
	(microbatch, source_name, source_partition, next_offset, topic_id, leader_epoch, log_end_offset, cluster_id, reset_at)
	VALUES ($1, $2, $3, $4, $5, $6, nullif($7::bigint, -1), nullif($9, ''), NULL)
	ON CONFLICT (microbatch, source_name, source_partition) DO UPDATE
	SET (next_offset, topic_id, leader_epoch, log_end_offset, cluster_id, version) =
	    (excluded.next_offset, excluded.topic_id, excluded.leader_epoch, excluded.log_end_offset, excluded.cluster_id, excluded.version),
	    reset_at = NULL, empty_tail = NULL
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
		if p.End >= 0 {
			topics = append(topics, p.Topic)
		}
	}
	requireRow(batch.Queue("UPDATE "+s.qualify("stream_microbatch_state")+
		" SET topic_starts = topic_starts - $3::text[] WHERE microbatch = $1 AND revision = $2", m.ID, m.Revision, topics))
	for _, p := range placements {
		if p.Lost {
			batch.Queue("SELECT "+s.qualify("_note_loss")+"($1, $2, $3)", m.ID, p.Topic, p.Partition)
		}
		if p.Truncated {
			batch.Queue("UPDATE "+s.qualify("stream_target_logs")+" SET log_id = log_id || ' until ' || clock_timestamp() "+
				"WHERE (microbatch, source_name) = ($1, $2) AND log_id NOT LIKE '% %'", m.ID, p.Topic)
		}
		topicID := pgtype.UUID{Bytes: p.TopicID, Valid: p.TopicID != [16]byte{}}
		requireRow(batch.Queue(s.placeSQL(), m.ID, p.Topic, p.Partition, p.Next, topicID, p.LeaderEpoch, p.End, p.Version, p.ClusterID))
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
