// Package key reads a message's key as one row.
package key

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/avro"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/json"
	"github.com/vkconf/vkconf/parser/record"
)

// Format is how a load's keys are written.
type Format struct {
	name     string // empty if key_format is not given
	envelope format.Envelope
	registry record.Registry // of Avro keys
}

// number is how one of Java's serializers writes a number: big-endian, in so many bytes.
type number struct {
	size int
	kind record.Kind
}

var numbers = map[string]number{
	"java_short": {2, record.Int}, "java_int": {4, record.Int}, "java_long": {8, record.Int},
	"java_float": {4, record.Float32}, "java_double": {8, record.Float64},
}

// Configure reads key_format, for a load whose values have that format.
func Configure(p *params.Reader, open format.OpenRegistry, values format.Format) (Format, error) {
	f := Format{
		name: p.Choice("key_format", "", "text", "json", "avro",
			"java_short", "java_int", "java_long", "java_float", "java_double"),
		envelope: values.Envelope,
		registry: values.AvroRegistry,
	}
	if f.name != "avro" || f.registry != nil {
		return f, nil
	}
	var err error
	if f.registry, err = format.ReadRegistry(p, open); f.registry == nil && err == nil {
		p.Refuse("key_format", "'avro' needs schema_registry_url")
	}
	return f, err
}

// Bind returns a decoder that gives exactly one row for each key.
func (f Format) Bind(fields []record.Field) record.Decoder {
	d := &decoder{name: f.name, number: numbers[f.name]}
	if f.name == "" && len(fields) == 1 && fields[0].Whole {
		d.name = "text"
	}
	if d.name == "" || d.name == "json" {
		d.json = json.BindKey(fields, f.envelope)
	}
	if f.registry != nil && (d.name == "" || d.name == "avro") {
		d.avro = avro.BindKey(fields, f.registry)
	}
	return d
}

type decoder struct {
	name       string
	number     number
	json, avro record.Decoder // nil if no key is read so

	key     []byte
	pending bool
	inner   record.Decoder // reads the key in hand, unless that is text or a number
}

func (d *decoder) Begin(ctx context.Context, key []byte) error {
	d.key, d.pending = key, false
	if d.inner = d.choose(key); d.inner != nil {
		if err := d.inner.Begin(ctx, key); err != nil {
			return fault.Errorf("the message's key: %w", err)
		}
	}
	d.pending = true
	return nil
}

func (d *decoder) choose(key []byte) record.Decoder {
	switch _, data, prefixed := format.CutSchemaID(key); {
	case len(key) == 0:
		return nil
	case d.name == "avro", d.avro != nil && prefixed:
		return d.avro
	case d.name == "json", d.json != nil && bytes.HasPrefix(data, []byte("{")):
		return d.json
	default:
		return nil
	}
}

func (d *decoder) Next(row *record.Row) bool {
	if !d.pending {
		return false
	}
	d.pending = false
	var reason error
	if d.inner != nil && d.inner.Next(row) {
		reason = row.Err
	} else {
		reason = d.scalar(row.Values)
	}
	if reason != nil {
		reason = fault.Errorf("the message's key cannot be read: %w", reason)
	}
	format.Settle(row, d.key, nil, reason)
	return true
}

func (d *decoder) scalar(values []record.Value) error {
	switch {
	case d.key == nil:
		return fault.New("it is null")
	case d.name == "" || d.name == "text":
		return format.SetOnly(values, record.Value{Kind: record.Bytes, Bytes: d.key})
	case len(d.key) == 0:
		return fault.Errorf("it is empty, and key_format is '%s'", fault.Public(d.name))
	case len(d.key) != d.number.size:
		return fault.Errorf("%.40q has %d bytes, and key_format='%s' takes %d; a key that is written in digits is 'text'",
			d.key, len(d.key), fault.Public(d.name), d.number.size)
	default:
		return format.SetOnly(values, d.number.read(d.key))
	}
}

func (n number) read(key []byte) record.Value {
	if n.kind == record.Float32 {
		return record.FloatValue(n.kind, float64(math.Float32frombits(binary.BigEndian.Uint32(key))))
	}
	bits := int64(int8(key[0]))
	for _, b := range key[1:] {
		bits = bits<<8 | int64(b)
	}
	return record.Value{Kind: n.kind, Int: bits}
}
