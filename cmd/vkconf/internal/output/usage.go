// Package output is how the tools write: usage errors, escaped text, tables, and query results as psql prints them.
package output

import "fmt"

// UsageError is a mistake on the command line.
type UsageError struct{ error }

// Usagef formats a [UsageError].
func Usagef(format string, args ...any) error {
	return UsageError{fmt.Errorf(format, args...)}
}
