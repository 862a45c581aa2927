package pg

import "github.com/jackc/pgerrcode"

// ExceedsLimit is true if the server ended a transaction for the time or the
// resources that it took, so that a smaller one may succeed.
func ExceedsLimit(err error) bool {
	switch Code(err) {
	case pgerrcode.QueryCanceled, transactionTimeout, pgerrcode.ConfigurationLimitExceeded, pgerrcode.OutOfMemory:
		return true
	}
	return false
}
