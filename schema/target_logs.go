package schema

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// TargetLog is a row of stream_target_logs: a topic that has been loaded into a table.
type TargetLog struct {
	Microbatch int64
	// Dropped is true if the microbatch is gone.
	Dropped bool
	Topic   string
	// ID tells the topic from others of its name.
	ID string
}

// AddTargetLogs records that a microbatch loads these topics, and returns those that are new.
// If there are any, it also returns all that are on record for the table.
func (s Schema) AddTargetLogs(ctx context.Context, tx pgx.Tx, m *Microbatch, topics, ids []string) (added []string, all []TargetLog, _ error) {
	logs, table := s.qualify("stream_target_logs"), m.Stored.Table
	rows, _ := tx.Query(ctx, "INSERT INTO "+logs+" SELECT $1, $2, $3, * FROM unnest($4::text[], $5::text[]) ON CONFLICT DO NOTHING RETURNING source_name",
		table.Schema, table.Name, m.ID, topics, ids)
	added, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil || len(added) == 0 {
		return nil, nil, err
	}
	rows, _ = tx.Query(ctx, "SELECT microbatch, microbatch NOT IN (SELECT id FROM "+s.qualify("stream_microbatches")+"), source_name, log_id FROM "+logs+
		" WHERE (target_schema, target_table) = ($1, $2)", table.Schema, table.Name)
	all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[TargetLog])
	return added, all, err
}
