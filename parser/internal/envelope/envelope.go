// Package envelope turns events into rows, whichever format they come in.
//
// Most envelopes are a function that reads one event as JSON text, and lists
// the changes that it stands for: see translate.go.
//
// Debezium's is read in place, for speed and to keep its schema's types. A format
// makes an outline of each event: which of the envelope's keys it has, and their
// scalar values. From that the envelope says which rows the event stands for,
// and the format then reads each from the key that holds it: see decoder.go.
package envelope

import (
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
)

// All is the only list of envelopes, in the order in which they are recognised.
// A new one is a file and a line here.
var All = []Envelope{
	mongodb,
	debezium,
	debeziumCloudEvents,
	cloudEvents,
	canal,
	maxwell,
	goldenGate,
	dms,
	connect,
}

// Events are the envelopes that any format can hold.
var Events = slices.DeleteFunc(slices.Clone(All), func(e Envelope) bool { return !e.anyFormat })

// Envelope is what records come wrapped in. The zero Envelope is none.
type Envelope struct {
	// Name is the value of the parameter envelope, and Title is for messages.
	Name, Title string
	// Declined is true of no envelope where the user said so.
	Declined bool
	// Wrapper is true of Connect's envelope, which JSON reads itself, since it
	// holds the record's schema. Any other envelope may come inside it.
	Wrapper bool
	// Changes is true if events update and delete rows, so that a load needs a key.
	Changes bool
	// ControlKey is a key among a row's own that is the envelope's, and not data.
	ControlKey string
	// Unwrap is the value of the parameter unwrap for its rows and keys, if any.
	Unwrap string
	// Producer says how its rows spell their values.
	Producer record.Producer

	// anyFormat is false if it only comes in JSON.
	anyFormat bool
	// matches reports whether a record is surely such an event. A Wrapper is recognised by trying it.
	matches func(*document) bool
	// isFlat, if not nil, reports whether such an event has its row's columns among its own keys.
	isFlat func(*document) bool
	// signs are quick tests, of which each such event passes one.
	signs []sign
	// ownKeys are the outermost keys that a table of rows is unlikely to have. A load that takes them wants the raw events.
	// One that ends in a dot counts only if a field is flattened from it.
	ownKeys []string
	// hintKeys are enough to suggest the envelope for a record that matches no column.
	hintKeys []string

	// Of an envelope that is read as JSON text:

	// translate adds an event's changes to it.
	translate func(*document) error
	// skips, if not nil, recognises the producer's other messages, such as heartbeats.
	skips func(*document) bool
	// mismatchHint ends the reason to reject any other record.
	mismatchHint fault.Public
	// convertValue and declare are for events that name their columns' types. The first reads a string as one.
	convertValue func(d *document, v *record.Value, sourceType []byte) error
	declare      func(sourceType []byte) sqltype.Type
	// inner is the envelope of those changes' rows, if they have one.
	inner *Envelope
	// configure reads the envelope's own parameters, if it has any.
	configure func(*params.Reader, *settings)
	settings  settings
	// describe finds the source table's key in an event that has been translated, or in its message's key.
	describe func(event *document, messageKey value) (key []string)
	// translateKey, if not nil, returns a message's key as an object with the rows' names.
	translateKey func(*document) (value, error)
	// keyField is the one that an update may leave to the message's key.
	keyField string

	// Of an envelope that is read from an outline:

	// partOf numbers an outermost key. It runs for every key of every event, so it should be a switch.
	partOf func(key []byte) Part
	// rowKeys are the keys of the first parts, which hold rows. scalars are the parts whose values are kept.
	rowKeys []string
	scalars partSet
	// steps appends the rows that an event stands for.
	steps func(*Event, []step) ([]step, error)
	// sourcePart holds an object that says when the change was made.
	sourcePart Part
}

// HasEvents reports whether a format must outline each record, and be wrapped by [Envelope.Decode].
func (e *Envelope) HasEvents() bool { return e.steps != nil }

// Translates reports whether a format must give each record whole to [Envelope.Translate].
func (e *Envelope) Translates() bool { return e.translate != nil }

// Read returns the envelope that the parameter chooses among those of a format, with its own parameters.
func Read(p *params.Reader, among []Envelope) Envelope {
	var names []string
	for _, e := range among {
		names = append(names, e.Name)
	}
	name := p.Choice("envelope", "", append([]string{"none"}, slices.Sorted(slices.Values(names))...)...)
	i := slices.Index(names, name)
	if i < 0 {
		return Envelope{Declined: name != ""}
	}
	e := among[i]
	if e.configure != nil {
		e.configure(p, &e.settings)
	}
	return e
}

// Hint suggests an envelope for a record that matches no column, or returns "".
func Hint(keys []string, inUse *Envelope, among []Envelope) fault.Public {
	for _, e := range among {
		lacks := slices.ContainsFunc(e.hintKeys, func(key string) bool { return !slices.Contains(keys, key) })
		if len(e.hintKeys) > 0 && !lacks && !inUse.HasEvents() && e.Name != inUse.Name {
			return "; it looks like " + e.advice()
		}
	}
	return ""
}

func (e *Envelope) advice() fault.Public {
	return fault.Public(e.Title + ": give envelope='" + e.Name + "'")
}

// Recognize returns the envelope that a record, as well-formed JSON, is surely in, or nil.
func Recognize(text []byte, among []Envelope) *Envelope {
	var d document
	d.open(text)
	return d.recognize(among)
}

func (d *document) recognize(among []Envelope) *Envelope {
	for i := range among {
		if e := &among[i]; e.matches != nil && e.matches(d) {
			return e
		}
	}
	return nil
}
