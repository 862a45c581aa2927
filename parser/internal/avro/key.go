package avro

import (
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

func hasSchemaID(key []byte) bool {
	_, _, found := format.CutSchemaID(key)
	return found
}

// bindKey returns a decoder of keys, each of which is a datum of any type behind a schema id.
func bindKey(fields []record.Field, values format.Format, formats format.Table) record.Decoder {
	o := options{naming: names.Options{Separator: "."}, flattenRecords: true, flattenMaps: true, registry: values.Registry, ofKeys: true}
	o.formats = formats
	return o.newDecoder(fields)
}
