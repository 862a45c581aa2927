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

// Classify marks a transient database error as such, and returns every other as it is.
// The server's errors get their [fault.Code] from their class and SQLSTATE.
func Classify(err error) error {
	switch code := Code(err); {
	case isTransientCode(code):
		return fault.Mark(fault.Transient, err)
	case code != "" || !isConnectionError(err):
		return err
	case fault.Of(err) == fault.Transient: // such as a broker's timeout, which has its own code
		return err
	}
	return fault.DatabaseUnavailable.Wrap(err)
}

func isConnectionError(err error) bool {
	if errors.Is(err, errCleartext) {
		return false
	}
	_, unreachable := errors.AsType[*pgconn.ConnectError](err)
	_, broken := errors.AsType[*net.OpError](err)
	return unreachable || broken || errors.Is(err, io.ErrUnexpectedEOF) ||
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

// ExceedsLimit is true if the server ended a transaction for the time or the
// resources that it took, so that a smaller one may succeed.
func ExceedsLimit(err error) bool {
	switch Code(err) {
	case pgerrcode.QueryCanceled, transactionTimeout, pgerrcode.ConfigurationLimitExceeded, pgerrcode.OutOfMemory:
		return true
	}
	return false
}

// Code returns the SQLSTATE of a server's error, and "" for any other.
func Code(err error) string {
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return pgErr.Code
	}
	return ""
}
