package json

import (
	"bytes"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/internal/explode"
	"github.com/vkconf/vkconf/parser/record"
)

// bindExploded implements [explode.Formats].
func (o options) bindExploded(ofParent, ofElement []record.Field) (envelope.Rows, explode.Elements, error) {
	// What concerns a whole record has been done by the time that its elements are read.
	plain := options{naming: o.naming, flattenMaps: o.flattenMaps, flattenArrays: o.flattenArrays, omitEmpty: o.omitEmpty}
	if o.unwrapping != "" {
		plain.unwrapping = unwrapNone
	}
	rows, e := o.decode(ofParent), &elements{decoder: plain.newDecoder(ofElement)}
	switch parent := rows.(type) {
	case *decoder:
		e.parent = parent
	case registeredRows:
		e.parent = parent.decoder
	}
	return rows, e, nil
}

// elements is a decoder whose message is an array.
type elements struct {
	*decoder
	parent *decoder // nil if an envelope has copied the record out of its event
	shape  *shape
	index  int
}

// Open implements [explode.Elements].
func (e *elements) Open(raw []byte, field *record.Value) (explode.Array, error) {
	e.message, e.index = field.Bytes, 0
	e.next, e.within = enter(e.message, 0, ']')
	if e.parent != nil {
		e.shape = e.parent.explodedShape
	} else if from := bytes.Index(raw, e.message); from >= 0 && !bytes.Contains(raw[from+1:], e.message) {
		return explode.Locate(raw, raw[from:from+len(e.message)], cutter{}), nil
	}
	return explode.Locate(raw, e.message, cutter{}), nil
}

// NextElement implements [explode.Elements].
func (e *elements) NextElement(values []record.Value, element *explode.Element) bool {
	if !e.within {
		return false
	}
	e.startRow(values)
	s := e.shape.element(e.index)
	if element.From = e.next; e.message[e.next] == '{' && (s == nil || s.means.Kind == record.Absent) {
		element.To = e.plainBody(e.next, s)
	} else {
		element.Value, element.To = e.whole(e.next, e.matcher.Root(), s), skipValue(e.message, e.next, 0)
	}
	element.Err = e.problem
	e.next, e.within = advance(e.message, element.To, ']')
	e.index++
	return true
}

type cutter struct{}

// Cut implements [explode.Cutter].
func (cutter) Cut(raw []byte, from, to int, element []byte) []byte {
	return slices.Concat(raw[:from+1], element, raw[to-1:])
}
