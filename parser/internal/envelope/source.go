package envelope

import (
	"context"
	"iter"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
)

// Source is what an event says of the table that it is from.
type Source struct {
	// Table is as source_table takes it.
	Table string
	// HasRows is false of an event that only changes the schema, or the like.
	HasRows bool
	// Key names the columns of the primary key, if the event or its message's key does.
	Key []string
}

// Sources yields the source of each event in a message of JSON that source_table
// lets through. It yields nothing for an envelope with no such parameter.
func (e *Envelope) Sources(message, key []byte, bind BindRows) iter.Seq[Source] {
	return func(yield func(Source) bool) {
		if e.describe == nil {
			return
		}
		events, event := bind(WholeEvent, Envelope{Declined: true}, ""), record.Row{Values: make([]record.Value, 1)}
		_ = events.Begin(context.Background(), message) // JSON needs nothing from outside
		for d := (document{settings: &e.settings}); events.Next(&event); {
			d.open(nil)
			if _, d.members = d.unwrapConnect(event.Values[0].Bytes); !e.matches(&d) {
				continue
			}
			err := e.translate(&d)
			hasRows := err != nil || slices.ContainsFunc(d.changes, func(c change) bool { return c.op != record.Truncate })
			if d.wanted && !yield(Source{string(d.table), hasRows, e.describe(&d, key)}) {
				return
			}
		}
	}
}
