package format

import (
	"bytes"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// LongestJSON bounds a binary record's nested values. As JSON they repeat every
// field's name, so they can be far larger than the message.
const LongestJSON = 96 << 20

// The reasons to reject a binary record that is over a limit.
var (
	ErrLongJSON = fault.TooLarge.Errorf("as JSON it is over the limit of %d MiB", LongestJSON>>20)
	ErrTooDeep  = fault.TooLarge.Errorf("it nests deeper than the limit of %d", record.MaxDepth)
)

// AppendKey appends the name of a JSON object's member, with its colon.
func AppendKey(buf, name []byte) []byte {
	key := record.Value{Kind: record.String, Bytes: name}
	return append(key.AppendJSON(buf), ':')
}

// Close ends a JSON object or array in which a comma follows each item.
func Close(buf []byte, bracket byte) []byte {
	return append(bytes.TrimSuffix(buf, []byte{','}), bracket)
}

// Object builds the JSON of a record whose values are flat, for the fields that take it whole.
type Object struct{ text []byte }

// Add appends a member.
func (o *Object) Add(name []byte, v *record.Value) {
	o.text = v.AppendJSON(AppendKey(append(o.text, ','), name))
}

// Finish returns the object, which lasts until the next call of either method.
func (o *Object) Finish() record.Value {
	if len(o.text) == 0 {
		o.text = append(o.text, ',')
	}
	o.text = append(o.text, '}')
	text := o.text
	text[0], o.text = '{', text[:0]
	return record.Value{Kind: record.Nested, Bytes: text}
}
