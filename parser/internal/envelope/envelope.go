// Package envelope turns events into rows, whichever format they come in.
//
// A format makes an outline of each event: which of the envelope's keys it has,
// and their scalar values. From that the envelope says which rows the event
// stands for, and the format then reads each from the key that holds it.
package envelope

import (
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// All is the only list of envelopes, in the order in which they are recognised.
// A new one is a file and a line here.
var All = []Envelope{
	debezium,
	connect,
}

// Events are the envelopes that any format can hold.
var Events = slices.DeleteFunc(slices.Clone(All), func(e Envelope) bool { return e.Wrapper })

// Envelope is what records come wrapped in. The zero Envelope is none.
type Envelope struct {
	// Name is the value of the parameter envelope, and Title is for messages.
	Name, Title string
	// Wrapper is true of Connect's envelope, which JSON reads itself, since it
	// holds the record's schema. Any other envelope may come inside it.
	Wrapper bool
	// Changes is true if events update and delete rows, so that a load needs a key.
	Changes bool
	// Matches reports whether a record with these outermost keys is surely such an event.
	// It is nil for a Wrapper, which is recognised by trying it.
	Matches func(keys []string) bool
	// ControlKey is a key among a row's own that is the envelope's, and not data.
	ControlKey string

	// hintKeys are enough to suggest the envelope for a record that matches no column.
	hintKeys []string
	// partOf numbers an outermost key. It runs for every key of every event, so it should be a switch.
	partOf func(key []byte) Part
	// rowKeys are the keys of the first parts, which hold rows. scalars are the parts whose values are kept.
	rowKeys []string
	scalars partSet
	// steps appends the rows that an event stands for.
	steps func(*Event, []step) ([]step, error)
	// convert, if not nil, is applied to the values of each row.
	convert func([]record.Value)
}

// HasEvents reports whether a format must outline each record, and be wrapped by [Envelope.Decode].
func (e *Envelope) HasEvents() bool { return e.steps != nil }

// Read returns the envelope that the parameter chooses among those of a format.
func Read(p *params.Reader, among []Envelope) Envelope {
	var names []string
	for _, e := range among {
		names = append(names, e.Name)
	}
	i := slices.Index(names, p.Choice("envelope", "none", append([]string{"none"}, slices.Sorted(slices.Values(names))...)...))
	if i < 0 {
		return Envelope{}
	}
	return among[i]
}

// Hint suggests an envelope for a record that matches no column, or returns "".
func Hint(keys []string, inUse *Envelope, among []Envelope) fault.Public {
	for _, e := range among {
		lacks := slices.ContainsFunc(e.hintKeys, func(key string) bool { return !slices.Contains(keys, key) })
		if !lacks && !inUse.HasEvents() && e.Name != inUse.Name {
			return fault.Public("; it looks like " + e.Title + ": give envelope='" + e.Name + "'")
		}
	}
	return ""
}
