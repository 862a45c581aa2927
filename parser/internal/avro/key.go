package avro

import (
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// bindKey returns a decoder of keys, each of which is a datum of any type behind a schema id.
func bindKey(fields []record.Field, values format.Format, formats format.Table) record.Decoder {
	o := options{naming: names.Options{Separator: "."}, flattenRecords: true, flattenMaps: true, registry: values.Registry, side: format.OfKey}
	o.formats, o.bytesLength = formats, values.BytesLength
	return o.newDecoder(fields)
}
