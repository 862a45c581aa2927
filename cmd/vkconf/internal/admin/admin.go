// Package admin does the work of the tools that configure a scheduler.
//
// Each kind of config object is a table of [Field], which maps flags to columns;
// a pipeline's options come from [pipeline.Options]. The schema's constraints and
// triggers hold the rules, and this package words their errors for the command line.
package admin

import (
	"context"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/schema"
)

// Admin works on one config schema.
type Admin struct {
	DB     *pgxpool.Pool
	Schema schema.Schema
	Kafka  *kafkaconn.Connector
	// Out takes data. Note and Warn take everything else.
	Out        io.Writer
	Note, Warn func(message string)
}

func (a *Admin) transact(ctx context.Context, work func(pgx.Tx) error) error {
	return a.Schema.Transact(ctx, a.DB, work)
}
