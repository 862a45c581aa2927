package avro

import (
	"cmp"
	"errors"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// datum fills values from the datum at the cursor. It returns why that is
// rejected, which the cursor holds too if the datum does not fit its schema.
func (d *decoder) datum(root *node, values []record.Value) error {
	if d.envelope.HasEvents() {
		return d.outline(root)
	}
	return d.fill(root, values)
}

func (d *decoder) fill(root *node, values []record.Value) error {
	d.scratch, d.rendered, d.failedAt = d.scratch[:0], d.rendered[:0], nil
	d.matcher.Start(values)
	n := d.resolve(root)
	start := d.cursor
	d.filled = n
	switch n.layout {
	case asRecord:
		d.record(n, d.matcher.Root(), 0)
	case asMap:
		d.items(n, d.matcher.Root(), 0)
	default:
		if d.side == format.OfKey {
			var only record.Value
			d.whole(n, &only, 0)
			return cmp.Or(d.err, format.SetOnly(values, only))
		}
		d.skip(n, 0)
	}
	if d.matcher.WantsWhole() && d.err == nil {
		d.cursor = start
		var whole record.Value
		d.whole(n, &whole, 0)
		d.matcher.SetWhole(whole)
	}
	if d.err != nil {
		return d.err
	}
	if d.guard.Alert || d.noted != n {
		if err := d.checkRow(n, start, values); err != nil {
			return err
		}
	}
	err := d.matcher.Finish()
	envelope.DropPlaceholders(values)
	if err != nil && errors.Is(err, names.ErrNoMatch) {
		return d.noMatch(n, start)
	}
	return err
}

func (d *decoder) record(n *node, parent *names.Key, depth int) {
	if !d.enter(n, depth) {
		return
	}
	keys := d.matcher.Children(parent, &n.members)
	for i := 0; i < len(keys); i++ {
		if i += d.usualFields(n.fields[i:], keys[i:]); i == len(keys) {
			return
		}
		key, inner := keys[i], d.resolve(n.fields[i].node)
		if v := d.matcher.EmptySlot(key); v != nil && inner.layout != asNull && inner.layout < asRecord {
			d.scalar(inner, v)
		} else {
			d.value(inner, key, depth+1)
		}
		if key.Flattened && n.fields[i].node.hasAlternatives() {
			d.matcher.UnsetRest(key)
		}
		if d.err != nil {
			if d.failedAt == nil {
				d.failedAt = n.fields[i].name
			}
			return
		}
	}
}

// items gives an array's or a map's items to the fields that are flattened from it.
func (d *decoder) items(n *node, parent *names.Key, depth int) {
	var left int64
	for i, ok := 0, d.enter(n, depth); ok && d.more(&left); i++ {
		if n.layout == asMap {
			d.value(n.items, d.matcher.Child(parent, d.bytes()), depth+1)
		} else {
			d.value(n.items, d.matcher.Element(parent, i), depth+1)
		}
	}
}

func (d *decoder) value(n *node, key *names.Key, depth int) {
	if key.Flattened {
		d.matcher.Enter(key)
	}
	switch n = d.resolve(n); {
	case n.layout == asNull:
		d.matcher.Set(key, n.means)
		return
	case key.Unreported:
		d.sample(n, key, depth)
	case n.layout >= asRecord && key.Flattened:
		start := d.cursor
		if d.flatten(n, key, depth); !key.Wanted || d.err != nil {
			return
		}
		d.cursor = start
	case key.Flattened:
		d.matcher.Unflattened(key)
	}
	if key.Wanted {
		if v := d.matcher.Slot(key); v != nil && n.layout < asRecord {
			d.scalar(n, v)
			return
		} else if v != nil && key.Exploded && n.layout == asArray {
			d.noteArray(n, v, depth)
			return
		} else if v != nil {
			d.whole(n, v, depth)
			return
		}
	}
	d.skip(n, depth)
}

// sample shows a value that no field takes, and leaves the cursor before it.
func (d *decoder) sample(n *node, key *names.Key, depth int) {
	var v record.Value
	start := d.cursor
	if d.whole(n, &v, depth); d.err != nil {
		v = record.Value{}
	}
	d.matcher.Sample(key, v)
	d.cursor = start
}

func (d *decoder) flatten(n *node, key *names.Key, depth int) {
	switch {
	case n.layout == asRecord && d.flattenRecords:
		d.record(n, key, depth)
	case n.layout == asMap && d.flattenMaps, n.layout == asArray && d.flattenArrays:
		d.items(n, key, depth)
		d.matcher.UnsetRest(key)
	default:
		d.matcher.Unflattened(key)
		d.skip(n, depth)
	}
}

// whole reads anything but a union into v.
func (d *decoder) whole(n *node, v *record.Value, depth int) {
	if n.layout < asRecord {
		d.scalar(n, v)
		return
	}
	start := len(d.rendered)
	d.render(n, depth)
	*v = record.Value{Kind: record.Nested, Bytes: d.rendered[start:]}
}

// render appends a value as JSON. A union is just its branch, with no wrapper.
func (d *decoder) render(n *node, depth int) {
	if len(d.rendered) > format.LongestJSON {
		d.fail(format.ErrLongJSON)
	}
	switch n = d.resolve(n); {
	case n.layout < asRecord:
		var v record.Value
		used := len(d.scratch)
		d.scalar(n, &v)
		d.rendered, d.scratch = envelope.AppendInner(d.rendered, &v), d.scratch[:used]
	case !d.enter(n, depth):
	case n.layout == asRecord:
		d.rendered = append(d.rendered, '{')
		for i := 0; i < len(n.fields) && d.err == nil; i++ {
			d.rendered = append(d.rendered, n.fields[i].quoted...)
			d.renderMember(n.fields[i].node, depth)
		}
		d.rendered = format.Close(d.rendered, '}')
	case n.layout == asMap:
		d.rendered = append(d.rendered, '{')
		for left := int64(0); d.more(&left); {
			d.rendered = format.AppendKey(d.rendered, d.bytes())
			d.renderMember(n.items, depth)
		}
		d.rendered = format.Close(d.rendered, '}')
	default:
		d.rendered = append(d.rendered, '[')
		for left := int64(0); d.more(&left); {
			d.renderMember(n.items, depth)
		}
		d.rendered = format.Close(d.rendered, ']')
	}
}

func (d *decoder) renderMember(n *node, depth int) {
	d.render(n, depth+1)
	d.rendered = append(d.rendered, ',')
}

// noMatch explains the rejection of the datum at start, which filled no field.
func (d *decoder) noMatch(n *node, start cursor) error {
	var keys []string
	switch n.layout {
	case asRecord:
		keys = n.members.List()
	case asMap:
		for left := int64(0); len(keys) <= names.Shown && start.more(&left); start.skip(n.items, 1) {
			keys = append(keys, string(start.bytes()))
		}
	default:
		return fault.Errorf("%w: it is not an Avro record or map, so only a column named __raw__ can take it", names.ErrNoMatch)
	}
	return fault.Errorf("%w%s", d.matcher.NoMatch(keys), envelope.Hint(keys, &d.envelope, envelope.Events))
}
