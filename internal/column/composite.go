package column

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vkconf/vkconf/parser/record"
)

// match is how well a key of an object fits a field.
type match uint8

const (
	unmatched match = iota
	folded          // but for letter case
	ambiguous       // two keys fit it but for letter case
	exact
)

type compositeField struct {
	name []byte
	item *item

	// These describe the object in hand.
	match match
	value jsontext.Value
}

type composite struct {
	t      *Type
	fields []compositeField
	byName map[string]*compositeField
	reader jsonReader
	key    []byte
	out    literal
}

func newComposite(t *Type, rules record.Rules) (Encoder, error) {
	e := &composite{t: t, fields: make([]compositeField, len(t.Fields)), byName: map[string]*compositeField{}}
	for i, attribute := range t.Fields {
		it, err := newItem(attribute.Type, rules, "")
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
			return fmt.Errorf("field %s: %w", e.fields[i].name, err)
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
	return invalid(e.t.Name, text, "it takes an object with any of these keys, or a literal with all of these fields: ("+strings.Join(names, ",")+")")
}

// writeObject treats keys as a table does: one that names no field is passed
// over, but an object in which none does is refused.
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
			return invalid(e.t.Name, text, fmt.Sprintf("only letter case tells which key is for the field %s; spell one key exactly so", f.name))
		case f.match != unmatched && f.value.Kind() != 'n':
			if err := f.item.writeJSON(&e.out, f.value); err != nil {
				return fmt.Errorf("field %s: %w", f.name, err)
			}
		}
	}
	return nil
}

func (e *composite) matchKeys(text []byte) (keys, matched int, err error) {
	for i := range e.fields {
		e.fields[i].match = unmatched
	}
	e.reader.start(text)
	if _, err := e.reader.ReadToken(); err != nil {
		return 0, 0, err
	}
	for ; e.reader.PeekKind() != '}'; keys++ {
		key, err := e.reader.ReadValue()
		if err != nil {
			return 0, 0, err
		}
		e.key, _ = jsontext.AppendUnquote(e.key[:0], key) // a key with a lone surrogate names no field
		value, err := e.reader.ReadValue()
		if err != nil {
			return 0, 0, err
		}
		end := int(e.reader.InputOffset())
		matched += e.assign(text[end-len(value) : end])
	}
	return keys, matched, nil
}

// assign gives a value to the field that e.key names, and returns how many it could name.
func (e *composite) assign(value []byte) (named int) {
	if f := e.byName[string(e.key)]; f != nil {
		f.match, f.value = exact, value
		return 1
	}
	for i := range e.fields {
		if bytes.EqualFold(e.fields[i].name, e.key) {
			named++
		}
	}
	for i := 0; named > 0 && i < len(e.fields); i++ {
		switch f := &e.fields[i]; {
		case f.match == exact || !bytes.EqualFold(f.name, e.key):
		case f.match == unmatched && named == 1:
			f.match, f.value = folded, value
		default:
			f.match = ambiguous
		}
	}
	return named
}
