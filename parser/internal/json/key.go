package json

import (
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

func isObject(key []byte, _ record.Metadata) bool {
	text, _ := format.Opening(key)
	return at(text, 0) == '{'
}

// bindKey returns a decoder of keys, each of which is one JSON value of any kind.
// With an envelope, a key may come in Connect's wrapper.
func bindKey(fields []record.Field, values format.Format, _ format.Table) record.Decoder {
	o := options{naming: names.Options{Separator: "."}, flattenMaps: true, envelope: values.Envelope, unwrapping: values.Envelope.Unwrap}
	o.schemaRegistry, o.side = values.Registry, format.OfKey
	return keyDecoder{o.newDecoder(fields)}
}

// keyDecoder relies on its caller to ask for only one row of each key.
type keyDecoder struct{ *decoder }

func (d keyDecoder) Next(row *record.Row) bool {
	key := d.message
	row.Set(key, nil, d.read(row.Values))
	return true
}

// DeclaredBy implements [record.Declarer].
func (d keyDecoder) DeclaredBy() record.SchemaRef { return d.event.schema.ref() }

func (d keyDecoder) read(values []record.Value) error {
	b, start := d.message, d.first
	end := skipValue(b, start, 0)
	if end == broken || skipSpace(b, end) < len(b) {
		return syntaxError(b[start:])
	}
	d.startRow(values)
	if d.unwraps { // the key may be one wrapped value
		d.plain, _ = appendPlain(d.plain[:0], b, start, d.unwrapping)
		d.message, b, start = d.plain, d.plain, 0
	}
	declared := d.converted()
	if d.envelope.Name != "" {
		if payload, s, _ := d.unwrap(start); s != nil {
			start, declared = payload, s
		}
	}
	if d.event.schema, d.event.filled = declared, envelope.Whole; declared.err != nil {
		return declared.err
	}

	if s := declared.shape; b[start] != '{' || s != nil && s.means.Kind != record.Absent {
		d.fail(format.SetOnly(values, d.whole(start, d.matcher.Root(), s)))
	} else {
		d.plainBody(start, s)
	}
	d.markUntyped(values, declared)
	return d.problem
}
