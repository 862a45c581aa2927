// Package explode makes a row of each element of an array in a record, for any format.
//
// A format makes two decoders. One reads the record and notes where the array is,
// and the other reads its elements. A row is what both have found, so the record
// is read once however many elements it has.
package explode

import (
	"strings"

	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/internal/envelope"
	"github.com/vkconf/vkconf/parser/record"
)

// The values of the parameter explode_empty.
const (
	skipEmpty = "skip"
	keepEmpty = "keep"
)

// Options are a format's parameters explode and explode_empty.
type Options struct {
	// Path is the array's name as a field, or "" if nothing is exploded.
	Path string
	// prefix begins the names that can only be an element's.
	prefix string
	empty  string
}

// Read reads the parameters.
func Read(p *params.Reader, separator string, inUse *envelope.Envelope) Options {
	o := Options{Path: strings.ReplaceAll(p.String("explode", ""), ".", separator), empty: p.Choice("explode_empty", "", skipEmpty, keepEmpty)}
	switch o.prefix = o.Path + separator; {
	case o.Path == "" && o.empty != "":
		p.Refuse("explode_empty", "needs explode")
	case o.Path != "" && inUse.Changes:
		p.Refuse("explode", "cannot be used with change events, whose updates and deletions do not say which elements are gone; "+
			"load the array into a jsonb column, and expand it in a view")
	}
	return o
}

// Found is what a binary format gives the field that is [record.Field.Exploded], in place of the array.
var Found = record.Value{Kind: record.Nested, Bytes: []byte("[]")}

// Elements reads the array that a format's other decoder has just found.
type Elements interface {
	record.Noticer
	record.Declarer
	// Open starts on the array of a record, given the record's [record.Row.Raw] and the array's field.
	Open(raw []byte, field *record.Value) (Array, error)
	// NextElement fills values from the next element, and reports whether there was one.
	NextElement(values []record.Value, element *Element) bool
}

// Array is where an array lies in its record.
type Array struct {
	From, To int
	// Cutter is nil if the record does not hold the array as it stands, as when it is compressed.
	Cutter Cutter
}

// Cutter shortens a record to what one element needs. It never changes.
type Cutter interface {
	// Cut returns a copy of a record, whose array at raw[from:to] has just the one element.
	Cut(raw []byte, from, to int, element []byte) []byte
}

// Element is one of an array.
type Element struct {
	// From and To are counted from the start of the array.
	From, To int
	// Value is absent if the element has fields.
	Value record.Value
	Err   error
}

// Locate returns the place of an array whose bytes may be a slice of raw.
func Locate(raw, array []byte, cutter Cutter) Array {
	from, ok := offsetOf(raw, array)
	if !ok {
		return Array{}
	}
	return Array{from, from + len(array), cutter}
}

func offsetOf(whole, part []byte) (offset int, isWithin bool) {
	offset = cap(whole) - cap(part)
	return offset, len(part) > 0 && offset >= 0 && offset+len(part) <= len(whole) && &whole[offset] == &part[0]
}

// source is where a field's value comes from.
type source struct {
	kind kind
	// parent and element are slots of the two decoders, or -1.
	parent, element int
}

type kind uint8

const (
	named        kind = iota
	wholeElement      // it has the array's own name
	wholeRecord
	position
)

// Formats makes a format's two decoders.
type Formats func(ofParent, ofElement []record.Field) (envelope.Rows, Elements, error)

// Bind returns a decoder of the exploded rows. It finds the array within a whole record through bindJSON.
func (o Options) Bind(fields []record.Field, bind Formats, bindJSON envelope.BindRows) (record.Decoder, error) {
	d := &decoder{Options: o, fields: fields, ofParent: map[string]bool{}, whole: -1}
	// A name that is given with the array's path is, without it, the parent's.
	qualified := map[string]bool{}
	for _, f := range fields {
		if name, ok := o.cutPrefix(f.Name); ok {
			qualified[strings.ToLower(name)] = true
		}
	}
	array := record.Field{Name: o.Path, Exploded: true}
	var ofParent, ofElement []record.Field
	add := func(to *[]record.Field, f record.Field) int {
		*to = append(*to, f)
		return len(*to) - 1
	}
	for _, f := range fields {
		s := source{parent: -1, element: -1}
		array.UnsetIsNull = f.UnsetIsNull
		switch name, isQualified := o.cutPrefix(f.Name); {
		case f.Whole:
			s.kind, s.parent, d.takesRecord = wholeRecord, add(&ofParent, f), true
		case strings.EqualFold(f.Name, record.PositionField):
			s.kind = position
		case strings.EqualFold(f.Name, o.Path):
			s.kind, d.takesElement = wholeElement, true
		case isQualified:
			f.Name = name
			s.element = add(&ofElement, f)
		case qualified[strings.ToLower(f.Name)]:
			s.parent = add(&ofParent, f)
		default:
			s.parent, s.element = add(&ofParent, f), add(&ofElement, f)
		}
		d.sources = append(d.sources, s)
	}
	if d.takesRecord || d.takesElement {
		d.whole = add(&ofElement, record.Field{Whole: true})
	}
	if d.takesRecord {
		d.unwinder.finder = bindJSON([]record.Field{array}, envelope.Envelope{Declined: true}, "none")
	}
	d.array = add(&ofParent, array)
	d.row.Values, d.values = make([]record.Value, len(ofParent)), make([]record.Value, len(ofElement))
	var err error
	d.parent, d.elements, err = bind(ofParent, ofElement)
	return d, err
}

func (o Options) cutPrefix(name string) (rest string, found bool) {
	if len(name) <= len(o.prefix) || !strings.EqualFold(name[:len(o.prefix)], o.prefix) {
		return name, false
	}
	return name[len(o.prefix):], true
}
