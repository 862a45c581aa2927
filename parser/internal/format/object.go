package format

import "github.com/vkconf/vkconf/parser/record"

// Object builds the JSON of a record whose values are flat, for the fields that take it whole.
type Object struct{ text []byte }

// Add appends a member.
func (o *Object) Add(name []byte, v *record.Value) {
	key := record.Value{Kind: record.String, Bytes: name}
	o.text = v.AppendJSON(append(key.AppendJSON(append(o.text, ',')), ':'))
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
