package pg

import (
	"context"
	"errors"
	"io"
	"net"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vkconf/vkconf/internal/fault"
)

// Classify marks a database error as passing if it heals by itself.
// It returns every other error as it is.
func Classify(err error) error {
	if isTransient(err) {
		return fault.Mark(fault.Transient, err)
	}
	return err
}

func isTransient(err error) bool {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return isTransientCode(refusal.Code)
	}
	if errors.Is(err, errCleartext) {
		return false
	}
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	_, cut := errors.AsType[*net.OpError](err)
	return unreachable || cut || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, context.DeadlineExceeded)
}

func isTransientCode(code string) bool {
	switch code {
	case pgerrcode.LockNotAvailable, pgerrcode.ObjectInUse, pgerrcode.ReadOnlySQLTransaction,
		pgerrcode.IdleInTransactionSessionTimeout, transactionTimeout, pgerrcode.SnapshotTooOld:
		return true
	}
	return pgerrcode.IsConnectionException(code) || pgerrcode.IsTransactionRollback(code) ||
		pgerrcode.IsInsufficientResources(code) || pgerrcode.IsOperatorIntervention(code) || pgerrcode.IsSystemError(code)
}

const transactionTimeout = "25P04"

// Code returns the SQLSTATE of a server's error, and "" for any other.
func Code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
