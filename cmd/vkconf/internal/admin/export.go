package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/flagvalue"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/schema"
)

// Export is an outbox table that the scheduler drains into a cluster.
func Export() *Object {
	return &Object{
		Tool:    "export",
		Summary: "Have the scheduler drain an outbox table into Kafka",
		Example: `vkconf export --create --conf kafka.props --export replies --cluster main --table public.outbox`,
		table:   schema.Exports,
		Fields: []Field{
			{Flag: "export", Help: "the export's `NAME`, in any letter case",
				On: anyAction, needed: write | Delete, key: true, column: "export", filter: anyCase("e.export")},
			{Flag: "new-export", Help: "its new `NAME`", On: Update, column: "export", allowed: "a name"},
			{Flag: "cluster", Help: "the `CLUSTER` to write to", On: write, needed: Create, column: "cluster", refers: schema.Clusters, filter: anyCase("c.cluster")},
			{Flag: "table", Help: "the outbox: a `TABLE` with id, topic and value, and optionally key, partition and headers",
				On: write, needed: Create, parse: tableName, checked: true, filter: isOutbox},
			{Flag: "compression", Help: "`none|gzip|snappy|lz4|zstd`: how to compress what it sends (default none)",
				On: write, column: "compression", parse: flagvalue.OneOf("none", "gzip", "snappy", "lz4", "zstd")},
			{Flag: "delivery", Help: "`exactly-once|at-least-once`: the second needs no Kafka transactions (default exactly-once)",
				On: write, column: "delivery", parse: flagvalue.OneOf("exactly-once", "at-least-once")},
			{Flag: "enabled", Help: "`TRUE|FALSE`: whether it runs (default TRUE)",
				On: write, column: "enabled", parse: flagvalue.Boolean, filter: compared("e.enabled", "=", flagvalue.Boolean)},
		},
		listing: listing{
			columns: "e.export, c.cluster, e.table_schema, e.table_name, e.compression, e.enabled, e.delivery, e.transactional_id",
			from:    "stream_exports e JOIN stream_clusters c ON c.id = e.cluster",
			order:   "e.export",
		},
		prepare: placeOutbox,
		check:   checkOutbox,
	}
}

func tableName(text string) (string, error) {
	_, err := loadspec.ParseTable(text)
	return text, err
}

func isOutbox(text string) (string, error) {
	table, err := loadspec.ParseTable(text)
	if err != nil {
		return anyCase("e.table_name")(text)
	}
	condition := like("e.table_name", "ILIKE", table.Name)
	if table.Schema != "" {
		condition += " AND " + like("e.table_schema", "ILIKE", table.Schema)
	}
	return condition, nil
}

// placeOutbox finds the schema of a table that names none, as SQL would.
func placeOutbox(ctx context.Context, e *edit) error {
	text, given := e.values["table"]
	if !given {
		return nil
	}
	table, err := loadspec.ParseTable(text)
	if err == nil && table.Schema == "" {
		table.Schema, err = e.schemaOf(ctx, table.Name)
	}
	e.set("table_schema", table.Schema)
	e.set("table_name", table.Name)
	return err
}

func checkOutbox(ctx context.Context, tx pgx.Tx, e *edit) error {
	if _, given := e.values["table"]; !given {
		return nil
	}
	schema, table := *e.columns["table_schema"], *e.columns["table_name"]
	var other string
	err := tx.QueryRow(ctx, "SELECT export FROM stream_exports WHERE (table_schema, table_name) = ($1, $2) AND lower(export) <> lower($3)",
		schema, table, e.values["export"]).Scan(&other)
	if err == nil {
		return fmt.Errorf("export %s already drains table %s, and a row can go to only one", other, e.values["table"])
	} else if !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	return e.validate(ctx, func() error { return export.Check(ctx, tx, schema, table) })
}
