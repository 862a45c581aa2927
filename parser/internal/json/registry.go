package json

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

const schemaType = "JSON"

// registered is what a registry's JSON Schema says of its records. They are not validated against it.
type registered struct {
	title  []byte
	fields []record.Declaration
	// connect is set if the values are encoded as Kafka Connect does.
	connect *schema
	// framings put the schema's id before what another framing makes.
	framings []*prefixed
}

// prefixed is the framing of a record whose message began with a schema id.
type prefixed struct {
	prefix []byte
	inner  record.Framing
}

// Wrap implements [record.Framing].
func (p *prefixed) Wrap(raw []byte) []byte {
	if p.inner != nil {
		raw = p.inner.Wrap(raw)
	}
	return slices.Concat(p.prefix, raw)
}

func newRegistered(_ context.Context, schema *record.Schema, _ string) (*registered, error) {
	if schema.Type != schemaType {
		return &registered{}, nil
	}
	return readRegistered(schema), nil
}

// registeredRows is a decoder whose rows are what a registry's schemas describe, with nothing around them.
type registeredRows struct{ *decoder }

// DeclaredBy implements [record.Declarer].
func (d registeredRows) DeclaredBy() record.SchemaRef {
	if d.registered == nil {
		return nil
	}
	return d.registered
}

// Declared implements [record.Declarer].
func (d registeredRows) Declared() iter.Seq[record.Declaration] {
	return slices.Values(cmp.Or(d.registered, &registered{}).fields)
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { d.metadata = of }

// cutPrefix sets d.first past a schema id or AWS Glue's header. It unpacks the message if that header says so.
func (d *decoder) cutPrefix() {
	if _, text, _ := format.CutSchemaID(d.message); len(text) > 0 {
		d.first = len(d.message) - len(text)
	}
	if _, found := format.GlueID(d.message); found {
		// What is not JSON stays whole, for its reject to show what it is.
		if text, err := d.glue.Data(d.message, format.MaxUnpacked); err == nil && isJSON(text[:min(len(text), 512)]) {
			d.message = text
		}
	}
}

// findRegistered asks for the message's schema. JSON can be read without one that the registry lacks.
func (d *decoder) findRegistered(ctx context.Context) (err error) {
	d.registered = nil
	if d.frame.Cut(d.message, d.metadata.Headers, d.side) == nil && d.frame.Found {
		d.registered, err = d.registry.ByID(ctx, d.frame.ID, d.metadata.Topic)
	}
	if err != nil && fault.Of(err) != fault.Record {
		d.next, d.starts, d.refusal = len(d.message), nil, nil // so that Next gives no row
		return err
	}
	return nil
}

// describe gives a row its schema's title, and keeps the schema's id with it for a replay.
func (d *decoder) describe(row *record.Row) {
	r := d.registered
	if row.Schema = nil; r == nil {
		return
	}
	row.Schema = r.title
	if d.frame.InHeader || len(row.Raw) == 0 || &row.Raw[0] == &d.message[0] {
		return
	}
	i := slices.IndexFunc(r.framings, func(p *prefixed) bool { return p.inner == row.Framing })
	if i < 0 {
		prefix := slices.Clone(d.message[:len(d.message)-len(d.frame.Data)])
		i, r.framings = len(r.framings), append(r.framings, &prefixed{prefix, row.Framing})
	}
	row.Framing = r.framings[i]
}
