package json

import (
	"cmp"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// Rows returns the means to read the JSON inside the events or keys of another format.
func Rows(naming names.Options, flattenMaps, flattenArrays bool) envelope.BindRows {
	return options{naming: naming, flattenMaps: flattenMaps, flattenArrays: flattenArrays}.bindRows
}

// bindRows implements [envelope.BindRows].
func (o options) bindRows(fields []record.Field, inner envelope.Envelope, unwrap string) envelope.Rows {
	o.envelope, o.naming.Control, o.unwrapping = inner, inner.ControlKey, cmp.Or(unwrap, o.unwrapping)
	o.terminator, o.startPoint = nil, ""
	return o.decode(fields)
}

// decode returns a decoder that applies the envelope.
func (o options) decode(fields []record.Field) envelope.Rows {
	if o.envelope.Translates() {
		events := options{envelope: o.envelope, formats: o.formats, terminator: o.terminator, naming: o.naming}
		return o.envelope.Translate(events.newDecoder(envelope.WholeEvent), fields, o.bindRows)
	}
	d := o.newDecoder(fields)
	if o.startPoint == "" {
		d.guard = envelope.NewGuard(&o.envelope, envelope.All, fields, o.naming.Separator, o.bindRows)
	}
	if o.envelope.HasEvents() {
		return o.envelope.Decode(d)
	}
	if d.registry != nil && !o.envelope.Wrapper && o.startPoint == "" {
		return registeredRows{d}
	}
	return d
}

// wholeEvent reads an event that is to be translated, with or without Connect's wrapper.
func (d *decoder) wholeEvent(start int) (tombstone bool, end int) {
	if _, s, _ := d.unwrap(start); s != nil {
		return d.payload(start)
	}
	return false, d.body(start, nil)
}
