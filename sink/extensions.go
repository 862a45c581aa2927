package sink

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// hypertable is what TimescaleDB says of a table.
type hypertable struct {
	// compressed is true if its chunks may be. An UPDATE or a DELETE with a join would
	// decompress all of them, where one that names a key takes only what may hold it.
	compressed bool
}

const selectCompression = "SELECT compression_enabled FROM timescaledb_information.hypertables WHERE (hypertable_schema, hypertable_name) = ($1, $2)"

// findExtensions notes whether the database has Citus, and whether the table is a hypertable.
func (l *Layout) findExtensions(ctx context.Context, tx pgx.Tx) error {
	var found bool
	err := tx.QueryRow(ctx, "SELECT bool_or(extname = 'citus') IS TRUE, bool_or(extname = 'timescaledb') IS TRUE FROM pg_catalog.pg_extension").Scan(&l.hasCitus, &found)
	if err == nil && found {
		err = tx.QueryRow(ctx, "SELECT EXISTS ("+selectCompression+")", l.table.schema, l.table.name.Name).Scan(&found)
	}
	if found {
		l.hypertable = new(hypertable)
	}
	return err
}

func (h *hypertable) queueCompression(batch *pgx.Batch, t *Table) {
	if h != nil {
		batch.Queue(selectCompression, t.schema, t.name.Name).QueryRow(func(row pgx.Row) error { return row.Scan(&h.compressed) })
	}
}

func (h *hypertable) isCompressed() bool { return h != nil && h.compressed }
