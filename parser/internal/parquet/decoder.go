package parquet

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// decoder gives the assembled rows of a file to the fields.
type decoder struct {
	options
	record.Noticer // the matcher
	matcher        *names.Matcher
	codecs         codecs

	message []byte
	refusal error // why the whole file is rejected
	schema  *schema
	blocks  [][]byte // of the rows that come after the cursor's

	// Of the current row:
	cursor
	err      error
	scratch  []byte // scalars that had to be converted
	rendered []byte // nested values
}

// Begin reads all of the file, so that no row is loaded from one that turns out to be damaged.
func (d *decoder) Begin(_ context.Context, message []byte) error {
	d.message, d.refusal, d.blocks, d.cursor = message, nil, nil, nil
	switch {
	case len(message) == 0:
	case !hasMagic(message):
		d.refusal = fault.InvalidParquet.Errorf("the message does not begin with PAR1, as a Parquet file does%s", d.formats.Hint(message))
	default:
		var err error
		if d.schema, d.blocks, err = readFile(message, &d.codecs); err != nil {
			d.refusal = fault.InvalidParquet.Default(fault.Errorf("the Parquet file cannot be read: %w", err))
		}
	}
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	if d.refusal != nil {
		row.Set(d.message, nil, d.refusal)
		d.refusal = nil
		return true
	}
	if len(d.cursor) == 0 {
		if len(d.blocks) == 0 {
			d.cursor = nil
			return false
		}
		d.cursor, d.blocks[0], d.blocks = d.blocks[0], nil, d.blocks[1:]
	}
	start := d.cursor
	reason := d.fill(row.Values)
	row.Set(start[:len(start)-len(d.cursor)], d.schema, reason)
	return true
}

var _ record.Declarer = (*decoder)(nil)

// DeclaredBy implements [record.Declarer].
func (d *decoder) DeclaredBy() record.SchemaRef { return d.schema }

// Declared implements [record.Declarer].
func (d *decoder) Declared() iter.Seq[record.Declaration] {
	return func(yield func(record.Declaration) bool) {
		for i, f := range d.schema.root.fields {
			if !yield(record.Declaration{Name: string(d.schema.root.members.Names[i]), Type: f.declaredType(), Required: !f.optional}) {
				return
			}
		}
	}
}

func (d *decoder) fill(values []record.Value) error {
	d.scratch, d.rendered, d.err = d.scratch[:0], d.rendered[:0], nil
	root, start := d.schema.root, d.cursor
	d.matcher.Start(values)
	d.fillStruct(root, d.matcher.Root())
	if d.matcher.WantsWhole() {
		var whole record.Value
		d.cursor = start
		d.whole(root, &whole)
		d.matcher.SetWhole(whole)
	}
	if d.err != nil {
		return d.err
	}
	err := d.matcher.Finish()
	if err != nil && errors.Is(err, names.ErrNoMatch) {
		return d.matcher.NoMatch(root.members.List())
	}
	return err
}

func (d *decoder) fillStruct(n *node, parent *names.Key) {
	for i, key := range d.matcher.Children(parent, &n.members) {
		d.value(n.fields[i], key)
	}
}

func (d *decoder) value(n *node, key *names.Key) {
	if key.Flattened {
		d.matcher.Enter(key)
	}
	if !d.present(n) {
		d.matcher.Set(key, record.Value{Kind: record.Null})
		return
	}
	start := d.cursor
	switch {
	case key.Unreported:
		d.sample(n, key)
	case key.Flattened:
		d.flatten(n, key)
	}
	if d.cursor = start; key.Wanted {
		if v := d.matcher.Slot(key); v != nil {
			d.whole(n, v)
			return
		}
	}
	d.skip(n)
}

// sample shows a value that no field takes. One that cannot be read rejects nothing.
func (d *decoder) sample(n *node, key *names.Key) {
	var v record.Value
	earlier := d.err
	if d.whole(n, &v); d.err != nil {
		v = record.Value{}
	}
	d.err = earlier
	d.matcher.Sample(key, v)
}

// flatten gives a value's parts to the fields that are flattened from it.
func (d *decoder) flatten(n *node, key *names.Key) {
	switch {
	case n.shape == structShape && d.flattenRecords:
		d.fillStruct(n, key)
	case n.shape == mapShape && d.flattenMaps:
		for d.flag() {
			d.value(n.item.fields[1], d.matcher.Child(key, d.mapKey(n)))
		}
		d.matcher.UnsetRest(key)
	case n.shape == listShape && d.flattenArrays:
		for i := 0; d.flag(); i++ {
			d.value(n.item, d.matcher.Element(key, i))
		}
		d.matcher.UnsetRest(key)
	default:
		d.matcher.Unflattened(key)
	}
}

var (
	errNullKey = fault.InvalidParquet.New("a map has a null key")
	errVariant = fault.InvalidParquet.New("a value has the type VARIANT, which is not supported; write it as JSON, or leave its column out")
)

// mapKey reads the key of a map's entry as text.
func (d *decoder) mapKey(n *node) []byte {
	var v record.Value
	if key := n.item.fields[0]; d.present(key) {
		used := len(d.rendered)
		d.whole(key, &v)
		d.rendered = d.rendered[:used]
	} else {
		d.err = errNullKey
	}
	start := len(d.scratch)
	d.scratch = v.AppendText(d.scratch)
	return d.scratch[start:]
}

// whole reads a value that is not null into v.
func (d *decoder) whole(n *node, v *record.Value) {
	if n.shape == scalarShape {
		d.scalar(n, v)
		return
	}
	start := len(d.rendered)
	d.render(n)
	*v = record.Value{Kind: record.Nested, Bytes: d.rendered[start:]}
}

// render appends a value that is not null as JSON.
func (d *decoder) render(n *node) {
	switch {
	case n.variant:
		d.err = cmp.Or(d.err, errVariant)
		d.skip(n)
	case n.shape == scalarShape:
		var v record.Value
		used := len(d.scratch)
		d.scalar(n, &v)
		d.rendered, d.scratch = envelope.AppendInner(d.rendered, &v), d.scratch[:used]
	case n.shape == structShape:
		d.rendered = append(d.rendered, '{')
		for i, f := range n.fields {
			d.renderMember(n.members.Names[i], f)
		}
		d.rendered = format.Close(d.rendered, '}')
	case n.shape == mapShape:
		d.rendered = append(d.rendered, '{')
		for d.flag() {
			d.renderMember(d.mapKey(n), n.item.fields[1])
		}
		d.rendered = format.Close(d.rendered, '}')
	default:
		d.rendered = append(d.rendered, '[')
		for d.flag() {
			d.renderItem(n.item)
		}
		d.rendered = format.Close(d.rendered, ']')
	}
}

func (d *decoder) renderMember(name []byte, n *node) {
	if len(d.rendered) <= format.LongestJSON {
		d.rendered = format.AppendKey(d.rendered, name)
	}
	d.renderItem(n)
}

func (d *decoder) renderItem(n *node) {
	switch present := d.present(n); {
	case len(d.rendered) > format.LongestJSON:
		if d.err = format.ErrLongJSON; present {
			d.skip(n)
		}
	case present:
		d.render(n)
		d.rendered = append(d.rendered, ',')
	default:
		d.rendered = append(d.rendered, "null,"...)
	}
}
