package protobuf

import (
	"cmp"
	"errors"
	"strconv"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// A field that the type lacks is only reported, since the writer's type may be
// newer. But any bytes at all would then pass for a record of zero values.
var errAllUnknown = fault.InvalidProtobuf.New("none of its fields is one of the type's")

func (d *decoder) reset() {
	d.reader, d.rendered = reader{stack: d.stack[:0], scratch: d.scratch[:0], unknown: d.unknown[:0]}, d.rendered[:0]
}

// fill fills values from a whole message, and returns why it is rejected, if it is.
func (d *decoder) fill(root item, values []record.Value) error {
	d.reset()
	d.matcher.Start(values)
	if !d.fields(&root, d.matcher.Root(), 0) && len(root.data) > 0 {
		d.fail(errAllUnknown)
	}
	if d.matcher.WantsWhole() {
		d.matcher.SetWhole(d.whole(root, 0))
	}
	if d.err != nil {
		return fault.Errorf("the Protobuf message does not fit the type %s: %w", fault.Public(root.message.name), d.err)
	}
	err := d.matcher.Finish()
	if err != nil && errors.Is(err, names.ErrNoMatch) {
		return d.matcher.NoMatch(root.message.members.List())
	}
	return cmp.Or(err, d.reportUnknown())
}

func (d *decoder) reportUnknown() (reason error) {
	for _, f := range d.unknown {
		start := len(d.scratch)
		d.scratch = strconv.AppendInt(append(append(d.scratch, f.of.name...), '.'), int64(f.number), 10)
		if d.matcher.Undeclared(d.scratch[start:]) && reason == nil {
			reason = fault.UnknownField.Errorf("the message has a field %d that the type %s lacks, and the table keeps every field; "+
				"give the load the newer schema, and replay the rejects", int(f.number), fault.Public(f.of.name))
		}
	}
	return reason
}

// fields gives a message's fields to those of the load, and reports whether any was set.
func (d *decoder) fields(of *item, parent *names.Key, depth int) (anySet bool) {
	items := d.open(of.message, of.data, depth)
	for i, key := range d.matcher.Children(parent, &of.message.members) {
		it := &items[i]
		if anySet = anySet || it.set; it.presence && !it.set {
			d.matcher.Unset(key)
		} else if v := d.matcher.EmptySlot(key); v == nil || it.message != nil || it.element != nil {
			d.give(*it, key, depth+1)
		} else if it.set && it.kind == protoreflect.StringKind { // the commonest, which needs no copy of a whole value
			v.Kind, v.Bytes = record.String, it.data
		} else {
			*v = d.scalar(it)
		}
	}
	d.close(items)
	return anySet
}

func (d *decoder) give(it item, key *names.Key, depth int) {
	switch {
	case d.err != nil:
	case key.Unreported:
		if v := d.whole(it, depth); d.err != nil {
			d.matcher.Sample(key, record.Value{})
		} else if v.Kind != record.Null {
			d.matcher.Sample(key, v)
		}
		d.err = nil // an error in what no field takes rejects nothing
	case key.Wanted || key.Flattened:
		isUnion := it.message != nil && it.message.meaning == asMember
		if d.unwrap(&it, depth); key.Flattened {
			d.flatten(&it, key, depth)
		}
		if isUnion && !it.isNested() {
			d.matcher.UnsetRest(key)
		}
		if key.Exploded && it.element != nil && !it.isMap {
			d.array = it
			d.matcher.Set(key, explode.Found)
		} else if key.Wanted || it.isNull {
			d.matcher.Set(key, d.whole(it, depth))
		}
	}
}

func (d *decoder) flatten(it *item, key *names.Key, depth int) {
	d.matcher.Enter(key)
	if it.isNested() {
		d.matcher.Omit(key) // an empty map leaves its columns absent, and is no reason to reject
	}
	switch {
	case it.isNull:
	case !it.isNested():
		d.matcher.Unflattened(key)
	case it.element == nil && d.flattenRecords:
		d.fields(it, key, depth)
	case it.isMap && d.flattenMaps, !it.isMap && it.element != nil && d.flattenArrays:
		all := elements{of: it.field, rest: it.data}
		for n := 0; ; n++ {
			element, found := d.nextElement(&all)
			if !found {
				d.matcher.UnsetRest(key)
				return
			}
			if it.isMap {
				name, value := d.entry(&element, depth)
				d.give(value, d.matcher.Child(key, name), depth+1)
			} else {
				d.give(element, d.matcher.Element(key, n), depth+1)
			}
		}
	default:
		d.matcher.Unflattened(key)
	}
}

// entry splits one element of a map.
func (d *decoder) entry(element *item, depth int) (name []byte, value item) {
	parts := d.open(element.message, element.data, depth)
	d.close(parts)
	key, start := d.scalar(&parts[0]), len(d.scratch)
	d.scratch = key.AppendText(d.scratch)
	return d.scratch[start:], parts[1]
}

// whole returns an item as one value.
func (d *decoder) whole(it item, depth int) record.Value {
	if d.unwrap(&it, depth); !it.isNested() {
		return d.simple(&it)
	}
	start := len(d.rendered)
	d.render(it, depth)
	return record.Value{Kind: record.Nested, Bytes: d.rendered[start:]}
}

// render appends an item as JSON, without the fields that are absent.
func (d *decoder) render(it item, depth int) {
	if len(d.rendered) > format.LongestJSON {
		d.fail(format.ErrLongJSON)
	}
	used := len(d.scratch)
	switch d.unwrap(&it, depth); {
	case d.err != nil:
	case !it.isNested():
		v := d.simple(&it)
		d.rendered = v.AppendJSON(d.rendered)
	case it.element != nil:
		d.renderElements(&it, depth)
	default:
		d.rendered = append(d.rendered, '{')
		members := d.open(it.message, it.data, depth)
		for _, member := range members {
			if member.set || !member.presence {
				d.rendered = append(d.rendered, member.quoted...)
				d.renderMember(member, depth)
			}
		}
		d.close(members)
		d.rendered = format.Close(d.rendered, '}')
	}
	d.scratch = d.scratch[:used]
}

func (d *decoder) renderElements(it *item, depth int) {
	brackets := "[]"
	if it.isMap {
		brackets = "{}"
	}
	d.rendered = append(d.rendered, brackets[0])
	all := elements{of: it.field, rest: it.data}
	for element, found := d.nextElement(&all); found; element, found = d.nextElement(&all) {
		if it.isMap {
			name, value := d.entry(&element, depth)
			d.rendered, element = format.AppendKey(d.rendered, name), value
		}
		d.renderMember(element, depth)
	}
	d.rendered = format.Close(d.rendered, brackets[1])
}

func (d *decoder) renderMember(it item, depth int) {
	d.render(it, depth+1)
	d.rendered = append(d.rendered, ',')
}
