package infer

import (
	"encoding/base64"
	"regexp"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/sink/column"
)

// capitalBase64 matches how small decimals look in base64, and words such as PAID too.
// It takes minWords values, all of them readable, to show that a field holds words.
var capitalBase64 = regexp.MustCompile(`^[A-Z][A-Za-z\d]{3}(?:[A-Za-z\d]{4})?$`)

const minWords = 5

// encoding is what the values of change events with no schema show of how they were written.
type encoding struct {
	// suspect is the kind of a value that may stand for another.
	suspect record.Kind
	capital bool
	// plain is true once a value is neither a count of time nor base64.
	plain bool
}

func (e *encoding) noteEncoding(name string, v *record.Value) {
	if !v.Untyped || e.plain {
		return
	}
	if e.suspect == record.Absent && column.MayBeEncoded(name, v) {
		e.suspect = v.Kind
	}
	if v.Kind == record.String {
		_, err := base64.StdEncoding.DecodeString(string(v.Bytes))
		e.plain, e.capital = err != nil, e.capital || capitalBase64.Match(v.Bytes)
	} else {
		e.plain = v.Kind == record.Number && !whole.Match(v.Bytes)
	}
}

// Doubt says what else the values may stand for, if they are of change events
// with no schema. Unless it is empty, the field must not be given a column.
func (f *Field) Doubt() string {
	switch {
	case f.plain || f.declared.Known():
		return ""
	case f.suspect == record.Number:
		return "may be a date or a time, as a number"
	case f.suspect == record.String, f.capital && f.values < minWords && !f.FirstValue:
		return "may be a decimal or bytes, in base64"
	case f.suspect != record.Absent:
		return "may hold encoded decimals, dates or times"
	default:
		return ""
	}
}
