package debezium

import (
	"context"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Events is a format's decoder whose Next only outlines an event, and fills no values.
type Events interface {
	record.Decoder
	record.Noticer
	record.Declarer
	// Event returns the outline of the event in hand.
	Event() *Event
	// Fill reads one of its images, and returns why that is rejected, if it is.
	Fill(image Part, values []record.Value) error
}

// Decode returns the decoder of the rows that events stand for.
func Decode(events Events) record.Decoder {
	return &decoder{Events: events}
}

type decoder struct {
	Events
	steps   []step
	taken   int
	raw     []byte
	framing record.Framing
}

func (d *decoder) Begin(ctx context.Context, message []byte) error {
	d.taken = len(d.steps)
	return d.Events.Begin(ctx, message)
}

func (d *decoder) Next(row *record.Row) bool {
	for d.taken == len(d.steps) {
		if !d.Events.Next(row) {
			return false
		}
		if row.Err != nil {
			return true
		}
		d.raw, d.framing, d.taken = row.Raw, row.Framing, 0
		var err error
		if d.steps, err = d.Event().appendSteps(d.steps[:0]); err != nil {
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
	for i := range row.Values {
		undoStandIn(&row.Values[i])
	}
	format.Settle(row, d.raw, d.framing, nil)
	row.Op = next.op
	return true
}

// reject ends the event, so that it is rejected only once.
func (d *decoder) reject(row *record.Row, reason error) bool {
	d.taken = len(d.steps)
	format.Settle(row, d.raw, d.framing, reason)
	return true
}
