package envelope

import (
	"context"

	"github.com/vkconf/vkconf/parser/record"
)

// Outliner is a format's decoder whose Next only outlines an event, and fills no values.
type Outliner interface {
	Rows
	// Event returns the outline of the current event.
	Event() *Event
	// Fill reads a row from one of its parts, and returns the reason to reject it, if any.
	Fill(from Part, values []record.Value) error
	// JSONOf returns a part that holds an object, as JSON.
	JSONOf(part Part) []byte
}

// Decode returns the decoder of the rows that the events stand for.
func (e *Envelope) Decode(events Outliner) Rows {
	return &decoder{Outliner: events, envelope: e}
}

type decoder struct {
	Outliner
	envelope *Envelope
	steps    []step
	taken    int
	raw      []byte
	framing  record.Framing
	source   document // only for CommitTime
}

// SetMetadata implements [record.MetadataReader].
func (d *decoder) SetMetadata(of record.Metadata) { setMetadata(d.Outliner, of) }

// CommitTime implements [record.CommitTimer].
func (d *decoder) CommitTime() (micros int64, ok bool) {
	if !d.Event().objects.has(d.envelope.sourcePart) {
		return 0, false
	}
	d.source.open(nil)
	d.source.noteDebeziumTime(d.JSONOf(d.envelope.sourcePart))
	return d.source.commitTime()
}

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.taken = len(d.steps)
	return d.Outliner.Begin(ctx, message)
}

func (d *decoder) Next(row *record.Row) bool {
	for d.taken == len(d.steps) {
		if !d.Outliner.Next(row) {
			return false
		}
		if row.Err != nil {
			return true
		}
		d.raw, d.framing, d.taken = row.Raw, row.Framing, 0
		var err error
		if event := d.Event(); event.Tombstone {
			d.steps = append(d.steps[:0], step{record.Delete, nowhere})
		} else if d.steps, err = d.envelope.steps(event, d.steps[:0]); err != nil {
			return d.reject(row, err)
		}
		d.steps = d.envelope.settings.applied(d.steps)
	}
	next := d.steps[d.taken]
	d.taken++
	if next.from == nowhere {
		clear(row.Values)
	} else if err := d.Fill(next.from, row.Values); err != nil {
		return d.reject(row, err)
	}
	row.Set(d.raw, d.framing, nil)
	row.Op, row.Creates = next.op, d.Event().creates
	return true
}

// reject ends the event, so that it is rejected only once.
func (d *decoder) reject(row *record.Row, reason error) bool {
	d.taken = len(d.steps)
	row.Set(d.raw, d.framing, reason)
	return true
}
