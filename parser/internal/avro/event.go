package avro

import (
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// event is the current event.
type event struct {
	outline envelope.Event
	images  [envelope.Parts]image
}

type image struct {
	node  *node
	start cursor
}

// outline skips a datum, and notes its parts.
func (d *decoder) outline(root *node) error {
	n, e := d.resolve(root), &d.event
	d.scratch, d.failedAt = d.scratch[:0], nil
	e.outline.Reset()
	e.images[envelope.Whole] = image{n, d.cursor}
	if n.layout != asRecord {
		d.skip(n, 0)
		return d.err
	}
	for i, ok := 0, d.enter(n, 0); ok && i < len(n.fields); i, ok = i+1, d.err == nil {
		inner := d.resolve(n.fields[i].node)
		part, role := d.envelope.PartOf(n.fields[i].name)
		switch e.outline.Note(part, inner.layout == asRecord, inner.layout == asNull); role {
		case envelope.Row:
			e.images[part] = image{inner, d.cursor}
		case envelope.Scalar:
			d.whole(inner, e.outline.Scalar(part), 1)
			continue
		case envelope.Marker:
		}
		d.skip(inner, 1)
	}
	return d.err
}

// Event implements [envelope.Outliner].
func (d *decoder) Event() *envelope.Event { return &d.event.outline }

// Fill implements [envelope.Outliner].
func (d *decoder) Fill(part envelope.Part, values []record.Value) error {
	from, end := d.event.images[part], d.cursor
	d.cursor = from.start
	reason := d.fill(from.node, values)
	if d.err != nil {
		reason = d.mismatch(d.plan)
	}
	d.cursor = end
	return reason
}

// JSONOf implements [envelope.Outliner].
func (d *decoder) JSONOf(part envelope.Part) []byte {
	from, end := d.event.images[part], d.cursor
	var v record.Value
	d.cursor = from.start
	d.whole(from.node, &v, 1)
	d.cursor = end
	return v.Bytes
}
