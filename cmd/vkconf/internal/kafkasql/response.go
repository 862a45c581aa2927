package kafkasql

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// ErrorResponse returns a statement's error as the server would send it. Its position counts in query.
func ErrorResponse(err error, query string) *pgproto3.ErrorResponse {
	r := &pgproto3.ErrorResponse{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: sqlState(err), Message: err.Error()}
	if located, ok := errors.AsType[*sqlscan.Error](err); ok {
		r.Message = strings.Replace(r.Message, located.Error(), located.Err.Error(), 1) // the client shows the place
		r.Position = characterAt(query, located.Position)
	}
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		r.Message = strings.NewReplacer(serverError{e}.Error(), e.Message, e.Error(), e.Message).Replace(r.Message)
		r.Severity, r.SeverityUnlocalized, r.Code, r.Detail, r.Hint, r.Where = e.Severity, e.SeverityUnlocalized, e.Code, e.Detail, e.Hint, e.Where
		r.SchemaName, r.TableName, r.ColumnName, r.DataTypeName, r.ConstraintName = e.SchemaName, e.TableName, e.ColumnName, e.DataTypeName, e.ConstraintName
		r.InternalPosition, r.InternalQuery, r.File, r.Line, r.Routine = e.InternalPosition, e.InternalQuery, e.File, e.Line, e.Routine
	}
	if errors.Is(err, context.Canceled) {
		const cancelled = "canceling statement due to user request"
		r.Code, r.Message = pgerrcode.QueryCanceled, strings.Replace(r.Message, context.Canceled.Error(), cancelled, 1)
		if _, hasOutcome := errors.AsType[outcomeError](err); !hasOutcome {
			r.Message = cancelled
		}
	}
	return r
}

// sqlState is for an error that is not the server's. None is of class 08, which would make a pool drop the connection.
func sqlState(err error) string {
	_, located := errors.AsType[*sqlscan.Error](err)
	switch code := fault.CodeOf(err); {
	case located:
		return pgerrcode.SyntaxError
	case code == fault.PermissionDenied || code == fault.KafkaAccessDenied:
		return pgerrcode.InsufficientPrivilege
	case code.Class() == fault.Transient:
		return pgerrcode.SystemError
	}
	return pgerrcode.DataException
}

// characterAt counts from 1.
func characterAt(text string, at sqlscan.Position) int32 {
	for range at.Line - 1 {
		line, rest, _ := strings.Cut(text, "\n")
		text, at.Column = rest, at.Column+len([]rune(line))+1
	}
	return int32(at.Column)
}
