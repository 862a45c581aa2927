package avro

import (
	"context"

	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// BindKey returns a decoder of keys, each of which is a datum of any type behind a schema id.
func BindKey(fields []record.Field, registry record.Registry) record.Decoder {
	o := options{naming: names.Options{Separator: "."}, flattenRecords: true, flattenMaps: true, registry: unpinned{registry}, ofKeys: true}
	return o.newDecoder(fields)
}

// unpinned ignores a fixed subject and version, which are those of the values.
type unpinned struct{ record.Registry }

func (unpinned) Pinned(context.Context) (*record.Schema, error) { return nil, nil }
