package admin

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
)

const loadSpecColumns = "l.load_spec, l.filters, l.parser, l.parser_parameters, l.load_method, l.message_max_bytes, l.uds_kv_parameters"

// LoadSpec says how messages become rows.
func LoadSpec() *Object {
	return &Object{
		Tool:    "load-spec",
		Summary: "Define how messages become rows",
		Example: `vkconf load-spec --create --conf kafka.props --load-spec json --parser KafkaJSONParser
vkconf load-spec --create --conf kafka.props --load-spec commas --parser DELIMITED --parser-parameters "DELIMITER ','"`,
		table: schema.LoadSpecs,
		Fields: slices.Concat([]Field{
			{Flag: "load-spec", Help: "the spec's `NAME`",
				On: anyAction, needed: write | Delete, key: true, column: "load_spec", filter: anyCase("load_spec")},
		}, OptionFields(func(o pipeline.Option) bool { return o.InLoadSpec }), []Field{
			{Flag: "new-load-spec", Help: "its new `NAME`", On: Update, column: "load_spec", allowed: "a name"},
		}),
		listing: listing{columns: withOptions(loadSpecColumns, schema.LoadSpecs), from: "stream_load_specs l", order: "load_spec"},
		finish:  validateLoadSpec,
	}
}

func validateLoadSpec(ctx context.Context, tx pgx.Tx, e *edit) error {
	config, err := schema.ReadConfig(ctx, tx)
	if err != nil {
		return err
	}
	invalid := e.editor().CheckLoadSpec(*config.LoadSpec(e.name()))
	if invalid != nil { // each of its microbatches would only report the same error
		return e.validate(ctx, func() error { return invalid })
	}
	return validateUsers(ctx, tx, e)
}
