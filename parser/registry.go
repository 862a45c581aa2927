package parser

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Side says whether some data is a message's value or its key.
type Side = format.Side

// The sides of a message.
const (
	OfValue = format.OfValue
	OfKey   = format.OfKey
)

// HasSchemaID reports whether a value names its schema, in a header or a prefix.
func HasSchemaID(value []byte, of record.Metadata) bool {
	return format.LooksPrefixed(value) || of.Headers.Last(OfValue.Header()) != nil
}

// SchemaOf returns the schema that a key or a value names, or nil if it names none.
func SchemaOf(ctx context.Context, registry record.Registry, side Side, data []byte, of record.Metadata) (*record.Schema, error) {
	var f format.Frame
	if err := f.Cut(data, of.Headers, side); err != nil || data == nil || !f.InHeader && !format.LooksPrefixed(data) {
		return nil, err
	}
	return registry.ByID(ctx, f.ID, side.Subject(of.Topic))
}

// ForSchema returns the parser and the key_format that read a registry's schema, or "" if there is none.
func ForSchema(schema *record.Schema) (name, keyFormat string) {
	if d := formats.ForSchema(schema); d.Key != nil {
		return d.Name, d.Key.Name
	}
	return "", ""
}

// ExternalID returns the id in a Kafka header or in AWS Glue's, as external_schema_id takes it, or "" if the value has none.
func ExternalID(value []byte, of record.Metadata) string {
	var f format.Frame
	if f.Cut(value, of.Headers, OfValue) == nil && f.InHeader {
		return f.ID.String()
	}
	if id, found := format.GlueID(value); found {
		return id.String()
	}
	return ""
}

// RegistryDecoder turns keys and values of any format that a registry knows
// into the JSON that a load puts in __raw__. It serves one goroutine.
type RegistryDecoder struct {
	registry record.Registry
	decoders map[decoderName]record.Decoder
	glue     format.Glue
}

type decoderName struct {
	parser string
	side   Side
}

// NewRegistryDecoder returns a decoder of the registry's schemas. With no registry, it reads only JSON behind AWS Glue's header.
func NewRegistryDecoder(registry record.Registry) *RegistryDecoder {
	return &RegistryDecoder{registry: registry, decoders: map[decoderName]record.Decoder{}}
}

// JSON returns nil if data has no schema id. An error in the data itself is a [fault.Record].
func (d *RegistryDecoder) JSON(ctx context.Context, side Side, data []byte, of record.Metadata) ([]byte, error) {
	var schema *record.Schema
	var err error
	if d.registry != nil {
		if schema, err = SchemaOf(ctx, d.registry, side, data, of); err != nil {
			return nil, err
		}
	}
	var compact bytes.Buffer
	if schema == nil {
		if _, found := format.GlueID(data); found {
			if text, err := d.glue.Data(data, format.MaxUnpacked); err == nil && json.Compact(&compact, text) == nil {
				return compact.Bytes(), nil
			}
		}
		return nil, nil
	}
	name, keyFormat := ForSchema(schema)
	if !TraitsOf(name).NeedsSchema() { // it is JSON already
		_, text, _ := format.CutSchemaID(data)
		if err := json.Compact(&compact, text); err != nil {
			return nil, fault.InvalidJSON.Errorf("%s is a JSON schema, and this is not JSON: %w", schema.ID.Describe(), err)
		}
		return compact.Bytes(), nil
	}
	decoder, err := d.decoder(decoderName{name, side}, keyFormat)
	if err != nil {
		return nil, err
	}
	if err := record.Begin(ctx, decoder, data, of); err != nil {
		return nil, err
	}
	row := record.Row{Values: make([]record.Value, 1)}
	if !decoder.Next(&row) || row.Err != nil {
		return nil, row.Err
	}
	return row.Values[0].AppendJSON(nil), nil
}

func (d *RegistryDecoder) decoder(name decoderName, keyFormat string) (record.Decoder, error) {
	if d.decoders[name] != nil {
		return d.decoders[name], nil
	}
	call := loadspec.Call{Name: name.parser, Params: []loadspec.Param{{Name: format.RegistryURL, Value: "already open"}, {Name: "key_format", Value: keyFormat}}}
	p, err := New(call, func(map[string]string) (record.Registry, error) { return d.registry, nil })
	if err != nil {
		return nil, err
	}
	bind := p.Bind
	if name.side == OfKey {
		bind = p.BindKey
	}
	d.decoders[name], err = bind([]record.Field{{Name: "__raw__", Whole: true}})
	return d.decoders[name], err
}
