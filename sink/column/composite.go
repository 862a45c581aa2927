package column

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// match is how well a key of an object fits a field.
type match uint8

const (
	unmatched match = iota
	folded          // ignoring letter case
	ambiguous       // two keys fit it if letter case is ignored
	exact
)

type compositeField struct {
	name []byte
	item *item

	// These describe the current object.
	match match
	member
	conflict bool // its key came twice, with two values
}

// member is a key of an object, still in quotes, with its value.
type member struct{ key, value jsontext.Value }

// keyReporter receives the path of a key that no field takes. It may be nil.
type keyReporter func(path string)

func (notify keyReporter) within(name string) keyReporter {
	if notify == nil {
		return nil
	}
	return func(path string) { notify(name + "." + path) }
}

// maxReportedKeys bounds the keys that are reported, for objects that use data as keys.
const maxReportedKeys = 1000

type composite struct {
	t       *Type
	rules   record.Rules
	fields  []compositeField
	byName  map[string]*compositeField
	notify  keyReporter
	noticed map[string]bool

	reader  jsonReader
	inexact []member // those whose key is not exactly a field's name
	key     []byte
	out     literal
}

func newComposite(t *Type, rules record.Rules, leftOut keyReporter) (Encoder, error) {
	e := &composite{
		t: t, rules: rules, fields: make([]compositeField, len(t.Fields)), byName: map[string]*compositeField{},
		notify: leftOut, noticed: map[string]bool{},
	}
	for i, attribute := range t.Fields {
		it, err := newItem(attribute.Type, rules, "", leftOut.within(attribute.Name))
		if err != nil {
			return nil, err
		}
		e.fields[i] = compositeField{name: []byte(attribute.Name), item: it}
		e.byName[attribute.Name] = &e.fields[i]
	}
	return viaText(rules, e.encodeText), nil
}

func (e *composite) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	e.out = literal{text: append(buf, '(')}
	write := e.writeLiteral
	if text = trimSpace(text); len(text) > 0 && text[0] == '{' && (kind == record.Nested || e.reader.check(text) == nil) {
		write = e.writeObject
	}
	err := write(text)
	e.out.put(')')
	return e.out.finish(buf, err)
}

func (e *composite) writeLiteral(text []byte) error {
	c := cursor(text)
	ok := c.take('(')
	for i := 0; ok && i < len(e.fields); i++ {
		if i > 0 {
			if !c.take(',') {
				return e.malformed(text)
			}
			e.out.put(',')
		}
		var err error
		if ok, err = e.fields[i].item.writeField(&e.out, &c, ")"); err != nil {
			return fault.Errorf("field %s: %w", fault.Public(e.fields[i].name), err)
		}
	}
	if !ok || string(c) != ")" {
		return e.malformed(text)
	}
	return nil
}

func (e *composite) malformed(text []byte) error {
	names := make([]string, len(e.fields))
	for i, f := range e.fields {
		names[i] = string(f.name)
	}
	return invalid(fault.Public(e.t.Name), text, "it takes an object with any of these keys, or a literal with all of these fields: ("+fault.Public(strings.Join(names, ","))+")")
}

// writeObject treats keys as a table does: one that names no field is reported,
// and an object in which none does is refused.
func (e *composite) writeObject(text []byte) error {
	if keys, matched, err := e.matchKeys(text); err != nil || keys > 0 && matched == 0 {
		return e.malformed(text)
	}
	for i := range e.fields {
		if i > 0 {
			e.out.put(',')
		}
		switch f := &e.fields[i]; {
		case f.match == ambiguous:
			return invalid(fault.Public(e.t.Name), text, "only letter case tells which key is for the field "+fault.Public(f.name)+"; spell one key exactly so")
		case f.conflict && !e.rules.LastKeyWins:
			return refusef(fault.DuplicateField, "the key of field %s comes twice in %s, with two values; reject_on_duplicate=false takes the last", fault.Public(f.name), show(text))
		case f.match != unmatched && f.value.Kind() != 'n':
			if err := f.item.writeJSON(&e.out, f.value); err != nil {
				return fault.Errorf("field %s: %w", fault.Public(f.name), err)
			}
		}
	}
	return e.reportLeftOut()
}

func (e *composite) reportLeftOut() (err error) {
	for _, m := range e.inexact {
		taken := slices.ContainsFunc(e.fields, func(f compositeField) bool { return f.match == folded && bytes.Equal(f.key, m.key) })
		if taken || m.value.Kind() == 'n' {
			continue
		}
		e.unquote(m.key)
		if e.notify != nil && len(e.noticed) < maxReportedKeys && !e.noticed[string(e.key)] {
			e.noticed[string(e.key)] = true
			e.notify(string(e.key))
		}
		if e.rules.RejectLeftOut && err == nil {
			err = refusef(fault.UnknownField, "type %s has no field for the key %s; add one, and replay the rejects", fault.Public(e.t.Name), show(e.key))
		}
	}
	return err
}

// unquote sets e.key. A key with a lone surrogate names no field.
func (e *composite) unquote(key []byte) { e.key, _ = jsontext.AppendUnquote(e.key[:0], key) }

func (e *composite) matchKeys(text []byte) (keys, matched int, err error) {
	for i := range e.fields {
		e.fields[i].match, e.fields[i].conflict = unmatched, false
	}
	e.inexact = e.inexact[:0]
	e.reader.start(text)
	if _, err := e.reader.ReadToken(); err != nil {
		return 0, 0, err
	}
	for ; e.reader.PeekKind() != '}'; keys++ {
		var parts [2][]byte
		for i := range parts {
			part, err := e.reader.ReadValue()
			if err != nil {
				return 0, 0, err
			}
			end := int(e.reader.InputOffset())
			parts[i] = text[end-len(part) : end]
		}
		matched += e.assign(member{parts[0], parts[1]})
	}
	return keys, matched, nil
}

// assign gives a member to the field that it names, and returns how many it could name.
func (e *composite) assign(m member) (named int) {
	e.unquote(m.key)
	if f := e.byName[string(e.key)]; f != nil {
		f.take(m, exact)
		return 1
	}
	e.inexact = append(e.inexact, m)
	for i := range e.fields {
		if bytes.EqualFold(e.fields[i].name, e.key) {
			named++
		}
	}
	for i := 0; named > 0 && i < len(e.fields); i++ {
		switch f := &e.fields[i]; {
		case f.match == exact || !bytes.EqualFold(f.name, e.key):
		case named == 1 && (f.match == unmatched || f.match == folded && bytes.Equal(f.key, m.key)):
			f.take(m, folded)
		default:
			f.match = ambiguous
		}
	}
	return named
}

func (f *compositeField) take(m member, how match) {
	f.conflict = f.match == how && (f.conflict || !bytes.Equal(f.value, m.value))
	f.match, f.member = how, m
}
