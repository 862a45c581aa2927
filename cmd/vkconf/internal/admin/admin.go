// Package admin does the work of the tools that configure and watch a scheduler.
//
// The six kinds of config object are tables of [Field], which map flags to
// columns. Edits are plain SQL: the schema's constraints and triggers hold the
// rules, and this package words their refusals for the command line.
package admin

import (
	"context"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/schema"
)

// Admin works on one config schema.
type Admin struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	Kafka  *Connector
	// Out takes data. Note and Warn take all else.
	Out        io.Writer
	Note, Warn func(message string)

	outer pgx.Tx // set within Atomically
}

func (a *Admin) transact(ctx context.Context, work func(pgx.Tx) error) error {
	return a.Schema.Transact(ctx, a.db(), work)
}

// UsageError is a mistake on the command line.
type UsageError struct{ error }

// Usagef formats a [UsageError].
func Usagef(format string, args ...any) error {
	return UsageError{fmt.Errorf(format, args...)}
}
