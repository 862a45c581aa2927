package schema

import (
	"context"
	"encoding/json"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
)

// RecentRejects is what a batch learns of its microbatch's rejects, its own included.
type RecentRejects struct {
	InARow int64
	// NewRise is empty unless this batch made them count as rising. It then gives the figures.
	NewRise string
}

// NoteRejects follows [Schema.Record] in a batch that has rejected some records, or loaded none.
func (s Schema) NoteRejects(ctx context.Context, tx pgx.Tx, microbatch, records, rejected int64, someValid bool) (r RecentRejects, err error) {
	err = tx.QueryRow(ctx, "SELECT rejected_in_a_row, coalesce(new_rise, '') FROM "+s.qualify("_note_rejects")+"($1, $2, $3, $4)",
		microbatch, records, rejected, someValid).Scan(&r.InARow, &r.NewRise)
	return r, err
}

// FieldPresence says which of some records had a field. A gap is a series of records that lacked it.
type FieldPresence struct {
	Field      string `json:"field"`
	Filled     int64  `json:"filled"`
	FirstGap   int64  `json:"first_gap"`
	LongestGap int64  `json:"longest_gap"`
	LastGap    int64  `json:"last_gap"`
}

// FieldChange is a field that has just vanished, or come back.
type FieldChange struct {
	Field    string
	Vanished bool
}

// NoteFields adds what was seen of all of a microbatch's fields to stream_fields.
func (s Schema) NoteFields(ctx context.Context, tx pgx.Tx, microbatch int64, seen []FieldPresence) ([]FieldChange, error) {
	encoded, err := json.Marshal(seen)
	if err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, "SELECT * FROM "+s.qualify("_note_fields")+"($1, $2)", microbatch, string(encoded))
	return pgx.CollectRows(rows, pgx.RowToStructByPos[FieldChange])
}

// Wait is a row of stream_waits.
type Wait struct {
	PID, Event, Message string
	Code                fault.Code
}

// StoreWait says that a job's transaction is waiting on the server now.
func (s Schema) StoreWait(ctx context.Context, tx pgx.Tx, job Job, w Wait) error {
	_, err := tx.Exec(ctx, "INSERT INTO "+s.qualify("stream_waits")+` VALUES ($1::text::integer, $2, $3, $4, $5, $6) ON CONFLICT (pid) DO UPDATE
		SET (kind, job, wait_event, error_code, message, seen_at) = ($2, $3, $4, $5, $6, now())`, w.PID, string(job.Kind), job.ID, w.Event, string(w.Code), w.Message)
	return err
}

// EndWait says that a backend waits no more.
func (s Schema) EndWait(ctx context.Context, tx pgx.Tx, pid string) error {
	_, err := tx.Exec(ctx, "DELETE FROM "+s.qualify("stream_waits")+" WHERE pid = $1::text::integer", pid)
	return err
}

// CountedTable is a table whose rows the status needs counted: an outbox, or else a rejects table.
type CountedTable struct {
	// Export is the id of the outbox's export, or 0. Microbatches are those that have had rejects in the table.
	Export       int64
	Microbatches []int64
	Schema, Name string
}

const selectCountedTables = `
SELECT id, NULL::bigint[], table_schema, table_name FROM stream_exports
UNION ALL
SELECT 0, array_agg(id), '', coalesce(_rejects_table(m)::text, '') FROM stream_microbatches m
WHERE id IN (SELECT microbatch FROM stream_offsets WHERE rows_rejected > 0) GROUP BY 4`

// ReadCountedTables needs a transaction that [Schema.Transact] began.
func ReadCountedTables(ctx context.Context, tx pgx.Tx) ([]CountedTable, error) {
	rows, _ := tx.Query(ctx, selectCountedTables)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[CountedTable])
}
