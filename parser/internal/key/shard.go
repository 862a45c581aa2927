package key

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

const shardPrefix = "__dbz__"

// ShardFields are the default names of the field that Debezium adds to the keys of tables that it
// routes to one topic: ByLogicalTableRouter's, and ToLogicalTopicRouter's.
var ShardFields = []string{shardPrefix + "physicalTableIdentifier", shardPrefix + "sourceIdentifier"}

// ShardReader finds [ShardFields] in keys. It decodes only a key whose bytes or schema have such a name.
type ShardReader struct {
	decoder record.Decoder
	row     record.Row
	// named says whether a schema has such a name. It is nil unless keys may need a schema.
	named *format.Schemas[bool]
}

// BindShards returns a new reader, which serves one goroutine.
func (f Format) BindShards() *ShardReader {
	var fields []record.Field
	for _, name := range ShardFields {
		fields = append(fields, record.Field{Name: name})
	}
	s := &ShardReader{decoder: f.Bind(fields), row: record.Row{Values: make([]record.Value, len(fields))}}
	if len(f.candidates) > 0 && f.values.Registry != nil {
		s.named = format.NewSchemas(f.values.Registry, format.OfKey, func(_ context.Context, schema *record.Schema, _ string) (*bool, error) {
			return new(namesShard(schema.Text)), nil
		})
	}
	return s
}

// Read returns a value for each of [ShardFields], or nil if the key has none. They last until the next call.
func (s *ShardReader) Read(ctx context.Context, key []byte, of record.Metadata) ([]record.Value, error) {
	if !bytes.Contains(key, []byte(shardPrefix)) || !namesShard(string(key)) {
		if named, err := s.schemaNamesShard(ctx, key, of); !named {
			return nil, err
		}
	}
	if err := record.Begin(ctx, s.decoder, key, of); err != nil {
		return nil, err
	}
	switch s.decoder.Next(&s.row); {
	case s.row.Err == nil:
		return s.row.Values, nil
	case errors.Is(s.row.Err, names.ErrNoMatch): // the name was in a value
		return nil, nil
	default:
		return nil, fault.InvalidKey.Errorf("the key names a shard, which can only be read from JSON or Avro; check key_format and the connector's key.converter: %w", s.row.Err)
	}
}

func (s *ShardReader) schemaNamesShard(ctx context.Context, key []byte, of record.Metadata) (bool, error) {
	var f format.Frame
	if s.named != nil && key != nil {
		_ = f.Cut(key, of.Headers, format.OfKey) // a bad header names no schema
	}
	if !f.Found {
		return false, nil
	}
	named, err := s.named.ByID(ctx, f.ID, of.Topic)
	if fault.Of(err) == fault.Record { // a binary key that only looks like a schema id
		return false, nil
	} else if err != nil {
		return false, fault.Errorf("the message's key: %w", err)
	}
	return *named, nil
}

func namesShard(text string) bool {
	return slices.ContainsFunc(ShardFields, func(name string) bool { return strings.Contains(text, name) })
}
