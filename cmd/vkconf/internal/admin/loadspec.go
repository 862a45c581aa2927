package admin

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

const loadSpecColumns = "l.load_spec, l.filters, l.parser, l.parser_parameters, l.load_method, l.message_max_bytes, l.uds_kv_parameters"

// LoadSpec says how messages become rows.
func LoadSpec() *Object {
	loadMethod := oneOf("AUTO", "TRICKLE", "DIRECT")
	return &Object{
		Tool:  "load-spec",
		table: "stream_load_specs",
		Fields: []Field{
			{Flag: "load-spec", Help: "the spec's `NAME`",
				On: anyAction, needed: write | Delete, key: true, column: "load_spec", filter: anyCase("load_spec")},
			{Flag: "parser", Help: "the parser's `NAME`; '' is DELIMITED (default KafkaParser)",
				On: write, column: "parser", checked: true, filter: anyCase("parser")},
			{Flag: "parser-parameters", Help: "the parser's `NAME=VALUE` list or, for DELIMITED, COPY options",
				On: write, column: "parser_parameters", optional: true, checked: true, filter: likeText("parser_parameters")},
			{Flag: "filters", Help: "COPY's FILTER `CLAUSES`, which COPY options may follow",
				On: write, column: "filters", optional: true, checked: true, filter: likeText("filters")},
			{Flag: "message-max-bytes", Help: "reject a message of more than `N` bytes (default: the scheduler's limit)",
				On: write, column: "message_max_bytes", form: integer(32), optional: true, allowed: messageSizeRange,
				filter: among("message_max_bytes", integer(32))},
			{Flag: "uds-kv-parameters", Help: "a `NAME=VALUE` list for KafkaSource, or a JSON object of Kafka settings",
				On: write, column: "uds_kv_parameters", optional: true, checked: true, filter: likeText("uds_kv_parameters")},
			{Flag: "load-method", Help: "`AUTO|TRICKLE|DIRECT`; stored, with no effect",
				On: write, column: "load_method", form: loadMethod, filter: anyCase("load_method")},
			{Flag: "new-load-spec", Help: "its new `NAME`", On: Update, column: "load_spec", allowed: "a name"},
		},
		listing: listing{columns: loadSpecColumns, from: "stream_load_specs l", order: "load_spec"},
		find: func(ctx context.Context, tx pgx.Tx, e *edit) (int64, error) {
			return findLoadSpec(ctx, tx, e.values["load-spec"])
		},
		finish: validateLoadSpec,
	}
}

func validateLoadSpec(ctx context.Context, tx pgx.Tx, e *edit) error {
	var m schema.Microbatch
	err := tx.QueryRow(ctx, `
		SELECT coalesce(filters, ''), coalesce(parser, ''), coalesce(parser_parameters, ''), coalesce(uds_kv_parameters, '')
		FROM stream_load_specs WHERE id = $1`, e.id).Scan(&m.Stored.Filters, &m.Stored.Parser, &m.Stored.ParserParameters, &m.Stored.SourceParameters)
	if err != nil {
		return err
	}
	p, invalid := pipeline.Parse(&m)
	if invalid == nil {
		for _, warning := range p.Warnings() {
			e.Warn(warning)
		}
	}
	sound := true
	err = e.validate(ctx, func() error {
		err := invalid
		if sound = err == nil; !sound {
			return fmt.Errorf("load spec %s: %w", e.name(), err)
		}
		return nil
	})
	if !sound { // each of its microbatches would only say the same
		return err
	}
	return validateUsers(ctx, tx, e)
}
