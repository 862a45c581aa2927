package envelope

import (
	"context"

	"github.com/vkconf/vkconf/parser/record"
)

// Outliner is a format's decoder whose Next only outlines an event, and fills no values.
type Outliner interface {
	record.Decoder
	record.Noticer
	record.Declarer
	// Event returns the outline of the current event.
	Event() *Event
	// Fill reads a row from one of its parts, and returns the reason to reject it, if any.
	Fill(from Part, values []record.Value) error
}

// Decode returns the decoder of the rows that the events stand for.
func (e *Envelope) Decode(events Outliner) record.Decoder {
	if !e.HasEvents() {
		return events
	}
	return &decoder{Outliner: events, envelope: e}
}

type decoder struct {
	Outliner
	envelope *Envelope
	steps    []step
	taken    int
	raw      []byte
	framing  record.Framing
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
	}
	next := d.steps[d.taken]
	d.taken++
	if next.from == nowhere {
		clear(row.Values)
	} else if err := d.Fill(next.from, row.Values); err != nil {
		return d.reject(row, err)
	}
	if d.envelope.convert != nil {
		d.envelope.convert(row.Values)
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
