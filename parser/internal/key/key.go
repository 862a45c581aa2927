// Package key reads a message's key as one row.
package key

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/loadspec"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Format is how a load's keys are written.
type Format struct {
	// Fields are the names in key_fields.
	Fields []string

	name       string        // empty if key_format is not given
	candidates []*format.Key // the formats that a key may be in, besides text and numbers
	values     format.Format
	formats    format.Table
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

// Configure reads key_format and key_fields, for a load whose values have that definition and format.
//
// Without it a key may be in the values' own format, or in any that needs no schema.
func Configure(p *params.Reader, env format.Env, own format.Definition, values format.Format) (f Format, err error) {
	keyed := slices.DeleteFunc(slices.Clone(env.Formats), func(d format.Definition) bool { return d.Key == nil })
	choices := []string{"text"}
	for _, d := range keyed {
		choices = append(choices, d.Key.Name)
	}
	choices = append(choices, "java_short", "java_int", "java_long", "java_float", "java_double")
	f = Format{name: p.Choice("key_format", "", choices...), values: values, formats: env.Formats}
	if f.Fields, err = loadspec.ParseColumns(p.String("key_fields", "")); err != nil {
		p.Refuse("key_fields", "must be a list of columns, as in 'id,region'")
	}
	for _, d := range keyed {
		switch ready := !d.NeedsSchema() || d.Key == own.Key && values.Registry != nil; {
		case f.name == "" && ready && d.Key == own.Key:
			f.candidates = slices.Insert(f.candidates, 0, d.Key)
		case f.name == "" && ready, f.name == d.Key.Name && ready:
			f.candidates = append(f.candidates, d.Key)
		case f.name == d.Key.Name:
			f.candidates = append(f.candidates, d.Key)
			if f.values.Registry, err = env.ReadRegistry(p); f.values.Registry == nil && err == nil {
				p.Refuse("key_format", "'"+f.name+"' needs "+format.RegistryURL)
			}
		}
	}
	if f.values.Registry != nil {
		f.values.BytesLength = format.ReadBytesLength(p)
	}
	return f, err
}

// IsGiven reports whether key_format is.
func (f Format) IsGiven() bool { return f.name != "" }

// Bind returns a decoder that gives exactly one row for each key.
func (f Format) Bind(fields []record.Field) record.Decoder {
	d := &decoder{name: f.name, number: numbers[f.name]}
	if f.name == "" && len(fields) == 1 && fields[0].Whole {
		return d
	}
	for _, k := range f.candidates {
		d.candidates = append(d.candidates, candidate{k.Matches, k.Bind(fields, f.values, f.formats)})
	}
	return d
}

type candidate struct {
	matches func(key []byte, of record.Metadata) bool
	decoder record.Decoder
}

type decoder struct {
	name       string
	number     number
	candidates []candidate

	key      []byte
	metadata record.Metadata
	pending  bool
	inner    record.Decoder // reads the current key, unless that is text or a number
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { d.metadata = of }

func (d *decoder) Begin(ctx context.Context, key []byte) error {
	d.key, d.pending = key, false
	if d.inner = d.choose(key); d.inner != nil {
		if err := record.Begin(ctx, d.inner, key, d.metadata); err != nil {
			return fault.Errorf("the message's key: %w", err)
		}
	}
	d.pending = true
	return nil
}

func (d *decoder) choose(key []byte) record.Decoder {
	// With its schema id in a header, a key of zero values may have no bytes.
	if len(key) == 0 && (key == nil || d.metadata.Headers.Last(format.OfKey.Header()) == nil) {
		return nil
	}
	for _, c := range d.candidates {
		if d.name != "" || c.matches(key, d.metadata) {
			return c.decoder
		}
	}
	return nil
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
		reason = fault.InvalidKey.Errorf("the message's key cannot be read: %w", reason)
	}
	row.Set(d.key, nil, reason)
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
