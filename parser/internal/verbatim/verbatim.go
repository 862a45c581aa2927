// Package verbatim is KafkaParser, which loads each message as one value.
package verbatim

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Definition is the format's entry in the table of formats.
var Definition = format.Definition{Name: "KafkaParser", Configure: configure, Traits: format.Traits{Verbatim: true}}

func configure(*params.Reader, format.Env) (format.Format, error) {
	return format.Format{Positional: true, Width: 1, Bind: bind}, nil
}

func bind(fields []record.Field) (record.Decoder, error) {
	if len(fields) > 1 {
		return nil, fmt.Errorf("each message goes whole into one column besides the kafka_* ones, "+
			"but the load has %d; name that one in a column list, or use another parser", len(fields))
	}
	return &decoder{}, nil
}

type decoder struct {
	message []byte
}

func (d *decoder) Begin(_ context.Context, message []byte) error {
	d.message = message
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	if len(d.message) == 0 {
		return false
	}
	if len(row.Values) > 0 {
		row.Values[0] = record.Value{Kind: record.Bytes, Bytes: d.message}
	}
	row.Set(d.message, nil, nil)
	d.message = nil
	return true
}
