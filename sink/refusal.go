package sink

import (
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
)

// Refusal says why a record is rejected.
type Refusal struct {
	Reason string
	Code   fault.Code
	// Column is the column whose value was refused, if that is known.
	Column string
	// Key is the row's key as a JSON object, as in stream_deletions, or "" if it is not known.
	Key string
	// SQLState is set when it was the server that refused.
	SQLState string
	// Stage is how far the record came.
	Stage Stage

	// One of cause and server is set, unless Reason is a constant.
	cause  error
	server *pgconn.PgError
	// label names the conversion, expression or condition that the server refused, if that is known.
	label string
}

// Redacted returns the reason without any of the record's data, for logs and events.
func (r *Refusal) Redacted() string {
	switch {
	case r.label != "":
		return r.label + ": " + describeRefusal(r.server)
	case r.server != nil:
		return describeRefusal(r.server)
	case r.cause != nil:
		return fault.Redacted(r.cause)
	default:
		return r.Reason
	}
}

func (r *Refusal) constraint() string {
	if r.server == nil {
		return ""
	}
	return r.server.ConstraintName
}

func newRefusal(stage Stage, cause error) *Refusal {
	return &Refusal{Reason: cause.Error(), Code: fault.CodeOf(fault.Mark(fault.Record, cause)), Column: fault.ColumnOf(cause), Stage: stage, cause: cause}
}

func refusalOf(err *pgconn.PgError) *Refusal {
	if own, ok := ownRefusals[err.Code]; ok {
		return &own
	}
	reason := err.Message
	if err.Detail != "" {
		reason += ": " + err.Detail
	}
	return &Refusal{Reason: reason, Code: refusalCode(err), Column: err.ColumnName, SQLState: err.Code, server: err}
}

// refusalCode tells apart the causes that share a SQLSTATE.
func refusalCode(err *pgconn.PgError) fault.Code {
	code := fault.CodeOf(fault.Mark(fault.Record, err))
	switch {
	case err.Code == pgerrcode.CheckViolation && err.ConstraintName == "" && err.TableName != "":
		return fault.NoPartition
	case err.Code == pgerrcode.InsufficientPrivilege && !isRaised(err):
		return fault.RowSecurity
	case code == fault.InvalidRecord && isRaised(err):
		return fault.RaisedException
	}
	return code
}

// refusePart rejects a row for the first of its conversions or expressions that fails.
func (c *Chunk) refusePart(row int, label, column string, err *pgconn.PgError) {
	if c.Rows[row].Refusal == nil {
		refusal := refusalOf(err)
		refusal.Reason, refusal.label, refusal.Column = label+": "+refusal.Reason, label, column
		c.Rows[row].Refusal = refusal
	}
}
