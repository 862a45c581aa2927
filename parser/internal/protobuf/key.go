package protobuf

import (
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// bindKey returns a decoder of keys, each of which is a message with a schema id.
func bindKey(fields []record.Field, values format.Format, formats format.Table) record.Decoder {
	o := options{naming: names.Options{Separator: ".", LastKeyWins: true}, flattenRecords: true, flattenMaps: true, registry: values.Registry}
	o.formats, o.side = formats, format.OfKey
	return o.newDecoder(fields)
}

// fillKey lets a key that stands for one scalar, such as a StringValue, fill the one field whatever its name.
func (d *decoder) fillKey(root item, values []record.Value) error {
	err := d.fill(root, values)
	if root.message.meaning == asObject || d.err != nil {
		return err
	}
	if v := d.whole(root, 0); v.Kind != record.Nested && d.err == nil {
		return format.SetOnly(values, v)
	}
	return err
}
