package kafkatool

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser"
	"github.com/vkconf/vkconf/parser/record"
)

// prefixBytes is the size of Confluent's framing: a zero byte and a schema id.
const prefixBytes = 5

// schemaDecoder turns what is behind a schema id into the JSON that a load puts in __raw__.
type schemaDecoder struct {
	registry record.Registry
	byType   map[string]record.Decoder
	row      record.Row
}

func newSchemaDecoder(registry record.Registry) (*schemaDecoder, error) {
	d := &schemaDecoder{registry: registry, byType: map[string]record.Decoder{}, row: record.Row{Values: make([]record.Value, 1)}}
	for schemaType, name := range map[string]string{"AVRO": "KafkaAvroParser", "PROTOBUF": "KafkaProtobufParser"} {
		call := loadspec.Call{Name: name, Params: []loadspec.Param{{Name: "schema_registry_url", Value: "already open"}}}
		p, err := parser.New(call, func(map[string]string) (record.Registry, error) { return registry, nil })
		if err != nil {
			return nil, err
		}
		if d.byType[schemaType], err = p.Bind([]record.Field{{Name: "__raw__", Whole: true}}); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// decode returns nil if data has no schema id. An error that is the data's own is a [fault.Record].
func (d *schemaDecoder) decode(ctx context.Context, data []byte) (json.RawMessage, error) {
	if len(data) < prefixBytes || data[0] != 0 {
		return nil, nil
	}
	schema, err := d.registry.ByID(ctx, int32(binary.BigEndian.Uint32(data[1:])))
	if err != nil {
		return nil, err
	}
	if schema.Type == "JSON" {
		var compact bytes.Buffer
		if err := json.Compact(&compact, data[prefixBytes:]); err != nil {
			return nil, fault.Mark(fault.Record, fmt.Errorf("schema id %d is a JSON schema, and this is not JSON: %w", schema.ID, err))
		}
		return compact.Bytes(), nil
	}
	decoder := cmp.Or(d.byType[schema.Type], d.byType["AVRO"])
	if err := decoder.Begin(ctx, data); err != nil {
		return nil, err
	}
	var decoded json.RawMessage
	for decoder.Next(&d.row) {
		if d.row.Err != nil {
			return nil, d.row.Err
		}
		decoded = d.row.Values[0].AppendJSON(nil)
	}
	return decoded, nil
}
