package json

import (
	"context"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

func isObject(key []byte) bool {
	_, text, _ := format.CutSchemaID(key)
	return at(text, 0) == '{'
}

// bindKey returns a decoder of keys, each of which is one JSON value of any kind.
// With an envelope, a key may come in Connect's wrapper.
func bindKey(fields []record.Field, values format.Format, _ format.Table) record.Decoder {
	o := options{naming: names.Options{Separator: "."}, flattenMaps: true, envelope: values.Envelope}
	return &keyDecoder{decoder: o.newDecoder(fields)}
}

type keyDecoder struct {
	*decoder
	pending bool
}

func (d *keyDecoder) Begin(ctx context.Context, key []byte) error {
	d.pending = true
	return d.decoder.Begin(ctx, key)
}

func (d *keyDecoder) Next(row *record.Row) bool {
	if !d.pending {
		return false
	}
	d.pending = false
	row.Set(d.message, nil, d.read(row.Values))
	return true
}

func (d *keyDecoder) read(values []record.Value) error {
	b, start := d.message, d.first
	end := skipValue(b, start, 0)
	if end == broken || skipSpace(b, end) < len(b) {
		return syntaxError(b[start:])
	}
	d.startRow(values)
	declared := &noSchema
	if d.envelope.Name != "" {
		if payload, s, _ := d.unwrap(start); s != nil {
			start, declared = payload, s
		}
	}
	if declared.err != nil {
		return declared.err
	}

	if s := declared.shape; b[start] != '{' || s != nil && s.means.Kind != record.Absent {
		d.fail(format.SetOnly(values, d.whole(start, d.matcher.Root(), s)))
	} else if body, _ := d.body(start, s); d.problem == nil {
		d.problem = d.check(body)
	}
	if d.envelope.Changes && !declared.given() {
		markUntyped(values)
	}
	return d.problem
}
