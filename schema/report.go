package schema

import (
	"context"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vkconf/vkconf/internal/fault"
)

// Report is what the scheduler says of a job, for the status views.
type Report struct {
	State string
	// EndReason is what history gives for a frame with no batch.
	EndReason string
	Error     string
	Code      fault.Code
	// Failures counts those in a row. It is 0 if Error is only a note.
	Failures int
	NextRun  time.Time
}

// StoreReport replaces a job's last report.
func (s Schema) StoreReport(ctx context.Context, tx pgx.Tx, job Job, r Report) error {
	text := storable(tx, r.Error)
	if job.Kind == ExportJob {
		_, err := tx.Exec(ctx, "INSERT INTO "+s.qualify("stream_export_state")+` AS s (export, state, last_error, error_code, last_error_at)
			SELECT id, $2, nullif($3, ''), nullif($4, ''), CASE WHEN $3 <> '' THEN now() END FROM `+s.qualify("stream_exports")+` WHERE id = $1
			ON CONFLICT (export) DO UPDATE
			SET state = excluded.state, last_error = excluded.last_error, error_code = excluded.error_code,
			    last_error_at = coalesce(excluded.last_error_at, s.last_error_at)`, job.ID, r.State, text, r.Code)
		return err
	}
	_, err := tx.Exec(ctx, "UPDATE "+s.qualify("stream_microbatch_state")+`
		SET state = $2, last_error = nullif($3, ''), error_code = nullif($4, ''), end_reason = $5, consecutive_errors = $6, next_run_at = $7,
		    last_error_at = CASE WHEN $6 > 0 THEN now() ELSE last_error_at END
		WHERE microbatch = $1`, job.ID, r.State, text, r.Code, r.EndReason, r.Failures, pgtype.Timestamptz{Time: r.NextRun, Valid: !r.NextRun.IsZero()})
	return err
}

// Event is a row of stream_events.
type Event struct {
	Level              slog.Level
	Message, Exception string
	Code               fault.Code
	// Once leaves the event out if the job has one with this message.
	Once bool
}

// LogEvent adds a job's event.
func (s Schema) LogEvent(ctx context.Context, tx pgx.Tx, job Job, e Event) error {
	microbatch := pgtype.Int8{Int64: job.ID, Valid: job.Kind == MicrobatchJob}
	if !microbatch.Valid {
		e.Message = string(job.Kind) + " " + job.Name + ": " + e.Message
	}
	_, err := tx.Exec(ctx, "SELECT "+s.qualify("_log_event")+"($1, $2, $3, nullif($4, ''), nullif($5, '')) "+
		"WHERE NOT ($6 AND EXISTS (SELECT FROM "+s.qualify("stream_events")+" WHERE microbatch = $2 AND message = $3))",
		e.Level.String(), microbatch, storable(tx, e.Message), storable(tx, e.Exception), e.Code, e.Once)
	return err
}

var nonASCII = regexp.MustCompile(`[^[:ascii:]]`)

// storable makes text fit for a text column, whatever a message put into it.
// What a database's encoding might lack is spelt out as \uXXXX.
func storable(tx pgx.Tx, text string) string {
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\x00`), "?")
	if tx.Conn().PgConn().ParameterStatus("server_encoding") == "UTF8" {
		return text
	}
	return nonASCII.ReplaceAllStringFunc(text, func(char string) string { return strings.Trim(strconv.QuoteToASCII(char), `"`) })
}
