package avro

import (
	"github.com/vkconf/vkconf/parser/internal/debezium"
	"github.com/vkconf/vkconf/parser/record"
)

// event is the change event in hand.
type event struct {
	outline debezium.Event
	images  [debezium.Images]image
}

type image struct {
	node  *node
	start cursor
}

// outline passes over a datum, and notes its parts.
func (d *decoder) outline(root *node) error {
	n, e := d.resolve(root), &d.event
	d.scratch, d.failedAt = d.scratch[:0], nil
	e.outline, e.images[debezium.Whole] = debezium.Event{}, image{n, d.cursor}
	if n.layout != asRecord {
		d.skip(n, 0)
		return d.err
	}
	for i, ok := 0, d.enter(n, 0); ok && i < len(n.fields); i, ok = i+1, d.err == nil {
		inner := d.resolve(n.fields[i].node)
		part := debezium.PartOf(n.fields[i].name)
		switch e.outline.Note(part, inner.layout == asRecord, inner.layout == asNull); {
		case part < debezium.Images:
			e.images[part] = image{inner, d.cursor}
		case part == debezium.Op:
			d.whole(inner, &e.outline.Op, 1)
			continue
		case part == debezium.Deleted:
			d.whole(inner, &e.outline.Deleted, 1)
			continue
		}
		d.skip(inner, 1)
	}
	return d.err
}

// Event implements [debezium.Events].
func (d *decoder) Event() *debezium.Event { return &d.event.outline }

// Fill implements [debezium.Events].
func (d *decoder) Fill(part debezium.Part, values []record.Value) error {
	from, end := d.event.images[part], d.cursor
	d.cursor = from.start
	reason := d.fill(from.node, values)
	if d.err != nil {
		reason = d.misfit(d.plan)
	}
	d.cursor = end
	return reason
}
