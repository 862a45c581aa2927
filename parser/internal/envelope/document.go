package envelope

import (
	"bytes"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// value is a well-formed JSON value. It is nil if there is none.
type value []byte

func (v value) kind() jsontext.Kind { return jsontext.Value(v).Kind() }

func (v value) isObject() bool { return v.kind() == '{' }
func (v value) isArray() bool  { return v.kind() == '[' }
func (v value) isString() bool { return v.kind() == '"' }

func isNumber(text []byte) bool { return value(text).kind() == '0' && jsontext.Value(text).IsValid() }

// given reports whether there is a value other than null.
func (v value) given() bool { return v != nil && v.kind() != 'n' }

// word returns a string's text with any escapes left in, which is enough to compare it with a name.
func (v value) word() []byte {
	if !v.isString() {
		return nil
	}
	return v[1 : len(v)-1]
}

// member is a member of an object, or an element of an array.
type member struct {
	key   []byte // as [value.word] gives it
	value value
}

type members []member

// get returns the last value of a key.
func (ms members) get(key string) (v value) {
	for i := range ms {
		if string(ms[i].key) == key {
			v = ms[i].value
		}
	}
	return v
}

// document is one event as JSON text, and what it stands for. All that its
// methods return lasts until the next is opened, and their memory is then reused.
type document struct {
	members // the outermost ones
	*settings
	text value

	// These are set by an envelope.
	changes []change
	table   []byte
	wanted  bool // source_table lets the table through
	// committed is when the source made the changes, in so many units of a second or as a string.
	committed          value
	committedPerSecond int64
	// types, if not nil, is an object that names each column's type at the source.
	types value

	reader  jsontext.Decoder
	input   bytes.Buffer
	parts   []member
	scratch []byte
}

func (d *document) open(text value) {
	d.parts, d.scratch, d.changes = d.parts[:0], d.scratch[:0], d.changes[:0]
	d.table, d.wanted, d.committed, d.types = nil, false, nil, nil
	d.text, d.members = text, d.split(text)
}

// split returns the members of an object or the elements of an array. Anything else has none, and nor has broken JSON.
func (d *document) split(v value) members {
	if !v.isObject() && !v.isArray() {
		return nil
	}
	d.input = *bytes.NewBuffer(v)
	d.reader.Reset(&d.input, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	start := len(d.parts)
	_, err := d.reader.ReadToken()
	next := func() value {
		var read jsontext.Value
		read, err = d.reader.ReadValue()
		end := int(d.reader.InputOffset())
		return v[end-len(read) : end]
	}
	for err == nil && d.reader.PeekKind() != '}' && d.reader.PeekKind() != ']' {
		var m member
		if v.isObject() {
			m.key = next().word()
		}
		m.value = next()
		d.parts = append(d.parts, m)
	}
	if err != nil {
		return nil
	}
	return d.parts[start:]
}

// unquote returns a string's text, or nil if v is no string or is not Unicode.
func (d *document) unquote(v value) []byte {
	if bytes.IndexByte(v, '\\') < 0 || !v.isString() {
		return v.word()
	}
	start := len(d.scratch)
	var err error
	if d.scratch, err = jsontext.AppendUnquote(d.scratch, v); err != nil {
		return nil
	}
	return d.scratch[start:]
}

// names returns the strings of an array.
func (d *document) names(array value) (names []string) {
	for _, m := range d.split(array) {
		names = append(names, string(d.unquote(m.value)))
	}
	return names
}

// write adds text to the scratch space, for [document.since] to return.
func (d *document) write(pieces ...string) {
	for _, piece := range pieces {
		d.scratch = append(d.scratch, piece...)
	}
}

func (d *document) since(start int) value { return d.scratch[start:] }

// beginObject starts an object in the scratch space. Nothing else may be written there until it ends.
func (d *document) beginObject() (start int) {
	d.write("{")
	return len(d.scratch) - 1
}

func (d *document) addMember(prefix string, key []byte, v value) {
	if d.scratch[len(d.scratch)-1] != '{' {
		d.write(",")
	}
	d.write(`"`, prefix)
	d.scratch = append(append(append(d.scratch, key...), `":`...), v...)
}

func (d *document) endObject(start int) value {
	d.write("}")
	return d.since(start)
}

// commitTime returns [document.committed] in microseconds. A time with no offset is taken to be in UTC.
func (d *document) commitTime() (micros int64, ok bool) {
	if !d.committed.isString() {
		n, err := strconv.ParseInt(string(d.committed), 10, 64)
		if err != nil || d.committedPerSecond == 0 {
			return 0, false
		}
		return n * (1e6 / d.committedPerSecond), true
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, "2006-01-02T15:04:05"} {
		if t, err := time.Parse(layout, string(d.committed.word())); err == nil {
			return t.UnixMicro(), true
		}
	}
	return 0, false
}
