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

// RegistryDecoder turns keys and values of any format that a registry knows
// into the JSON that a load puts in __raw__. It serves one goroutine.
type RegistryDecoder struct {
	registry record.Registry
	byParser map[string]record.Decoder
}

// NewRegistryDecoder returns a decoder of the registry's schemas.
func NewRegistryDecoder(registry record.Registry) *RegistryDecoder {
	return &RegistryDecoder{registry, map[string]record.Decoder{}}
}

// JSON returns nil if data has no schema id. An error in the data itself is a [fault.Record].
func (d *RegistryDecoder) JSON(ctx context.Context, data []byte) ([]byte, error) {
	name, err := ForSchemaID(ctx, d.registry, data)
	if name == "" {
		return nil, err
	}
	if !TraitsOf(name).NeedsSchema() { // it is JSON already
		var compact bytes.Buffer
		id, text, _ := format.CutSchemaID(data)
		if err := json.Compact(&compact, text); err != nil {
			return nil, fault.InvalidJSON.Errorf("schema id %d is a JSON schema, and this is not JSON: %w", int(id), err)
		}
		return compact.Bytes(), nil
	}
	decoder, err := d.decoder(name)
	if err != nil {
		return nil, err
	}
	if err := decoder.Begin(ctx, data); err != nil {
		return nil, err
	}
	row := record.Row{Values: make([]record.Value, 1)}
	if !decoder.Next(&row) || row.Err != nil {
		return nil, row.Err
	}
	return row.Values[0].AppendJSON(nil), nil
}

func (d *RegistryDecoder) decoder(name string) (record.Decoder, error) {
	if d.byParser[name] != nil {
		return d.byParser[name], nil
	}
	call := loadspec.Call{Name: name, Params: []loadspec.Param{{Name: format.RegistryURL, Value: "already open"}}}
	p, err := New(call, func(map[string]string) (record.Registry, error) { return d.registry, nil })
	if err == nil {
		d.byParser[name], err = p.Bind([]record.Field{{Name: "__raw__", Whole: true}})
	}
	return d.byParser[name], err
}
