package export

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/pg"
)

// outbox has SQL for each part of the row o of a table.
type outbox struct {
	table                                     string
	id, topic, partition, key, value, headers string
}

type column struct {
	Name string
	// Type is identified by its output function, which a domain shares with its base type.
	Type  string
	IsKey bool
}

func (c column) is(types ...string) bool { return slices.Contains(types, c.Type) }
func (c column) isInteger() bool         { return c.is("int2out", "int4out", "int8out") }
func (c column) sql() string             { return "o." + pg.Name(c.Name) }

// bytes is a bytea as it is, and any other value as its text.
func (c column) bytes() string {
	switch {
	case c.Name == "":
		return "NULL::bytea"
	case c.is("byteaout"):
		return c.sql() + "::bytea"
	}
	return "convert_to(" + c.sql() + "::text, 'UTF8')"
}

const listColumns = `
SELECT attname::text, (SELECT proname::text FROM pg_proc WHERE oid = typoutput),
       attnotnull AND EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisunique AND indisvalid
                              AND indpred IS NULL AND indnkeyatts = 1 AND indkey[0] = attnum)
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
WHERE nspname = $1::text AND relname = $2::text AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped
ORDER BY attname::text = lower(attname)`

const wantedShape = `CREATE TABLE %s (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    topic text NOT NULL,
    value text,        -- or bytea, json, jsonb
    key text,          -- optional; or bytea, json, jsonb
    partition integer, -- optional
    headers jsonb      -- optional
);`

// Check says why a table cannot be an outbox, and shows one that can. It needs no rights on the table.
func Check(ctx context.Context, tx pgx.Tx, schema, table string) error {
	_, err := describe(ctx, tx, schema, table)
	return err
}

func describe(ctx context.Context, tx pgx.Tx, schema, table string) (*outbox, error) {
	rows, _ := tx.Query(ctx, listColumns, schema, table)
	listed, err := pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	if err != nil {
		return nil, err
	}
	columns := map[string]column{}
	for _, c := range listed { // of two that differ only in case, the one in lower case comes last
		columns[strings.ToLower(c.Name)] = c
	}
	if problem := shapeProblem(columns); problem != "" {
		var name string
		if err := tx.QueryRow(ctx, "SELECT format('%I.%I', $1::text, $2::text)", schema, table).Scan(&name); err != nil {
			return nil, err
		}
		return nil, fault.InvalidOutbox.Wrap(fmt.Errorf("table %s %s; an outbox looks like this:\n"+wantedShape, name, problem, name))
	}

	o := &outbox{
		table: pg.Name(schema, table), id: columns["id"].sql(), topic: "coalesce(" + columns["topic"].sql() + `::text, '') COLLATE "default"`,
		partition: "NULL::bigint", key: columns["key"].bytes(), value: columns["value"].bytes(), headers: columns["headers"].bytes(),
	}
	if c, present := columns["partition"]; present {
		o.partition = c.sql() + "::bigint"
	}
	return o, nil
}

func shapeProblem(columns map[string]column) string {
	if len(columns) == 0 {
		return "does not exist, or is not an ordinary table"
	}
	for _, name := range []string{"id", "topic", "value"} {
		if _, present := columns[name]; !present {
			return "has no column " + name
		}
	}
	partition, hasPartition := columns["partition"]
	headers, hasHeaders := columns["headers"]
	switch id := columns["id"]; {
	case !id.isInteger():
		return "has an id that is not an integer, and so gives no order"
	case !id.IsKey:
		return "needs id, alone, as its primary key"
	case !columns["topic"].is("textout", "varcharout", "bpcharout", "nameout", "enum_out"):
		return "has a topic that is not text"
	case hasPartition && !partition.isInteger():
		return "has a partition that is not an integer"
	case hasHeaders && !headers.is("json_out", "jsonb_out", "textout", "varcharout"):
		return "has headers that are not JSON"
	}
	return ""
}
