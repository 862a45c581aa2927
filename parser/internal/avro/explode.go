package avro

import (
	"slices"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/record"
)

// array is one that is to be exploded.
type array struct {
	items *node
	start cursor
	end   int
}

// noteArray skips the array at the cursor, which checks where each of its elements ends.
func (d *decoder) noteArray(n *node, v *record.Value, depth int) {
	d.array = array{items: n.items, start: d.cursor}
	d.skip(n, depth)
	d.array.end, *v = d.at, explode.Found
}

// bindExploded implements [explode.Formats].
func (o options) bindExploded(ofParent, ofElement []record.Field) (envelope.Rows, explode.Elements, error) {
	parent, err := o.bindRows(ofParent)
	if err != nil {
		return nil, nil, err
	}
	// Only change events, which cannot be exploded, would have wrapped it.
	return parent, &elements{decoder: o.newDecoder(ofElement), parent: parent.(*decoder)}, nil
}

// elements is a decoder whose cursor is in an array.
type elements struct {
	*decoder
	parent *decoder
	left   int64
}

// Open implements [explode.Elements].
func (e *elements) Open(raw []byte, _ *record.Value) (explode.Array, error) {
	e.array, e.left = e.parent.array, 0
	e.cursor = e.array.start
	return explode.Locate(raw, e.data[e.at:e.array.end], cutter{}), nil
}

// NextElement implements [explode.Elements].
func (e *elements) NextElement(values []record.Value, element *explode.Element) bool {
	// The whole array has been skipped within this budget, so it cannot end early.
	if e.budget = e.array.start.budget; !e.more(&e.left) {
		return false
	}
	start := e.cursor
	if n := e.resolve(e.array.items); n.layout == asRecord || n.layout == asMap {
		element.Err = e.fill(n, values)
	} else {
		clear(values)
		e.filled, e.failedAt, e.scratch, e.rendered = nil, nil, e.scratch[:0], e.rendered[:0]
		e.whole(n, &element.Value, 0)
	}
	if e.err != nil {
		element.Err, e.cursor = e.mismatch(e.parent.plan), start
		e.skip(e.array.items, 0)
	}
	element.From, element.To = start.at-e.array.start.at, e.at-e.array.start.at
	return true
}

type cutter struct{}

// Cut implements [explode.Cutter].
func (cutter) Cut(raw []byte, from, to int, element []byte) []byte {
	const one, none = 2, 0 // the counts of two blocks
	return slices.Concat(raw[:from], []byte{one}, element, []byte{none}, raw[to:])
}
