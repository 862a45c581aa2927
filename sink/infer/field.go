// Package infer chooses the type of a field's column, for ingest, --evolve and flex tables.
//
// A [Field] gathers what schemas declare and what values show. A schema beats
// the values. Without one, the type is the narrowest that holds them all as they were meant.
package infer

import (
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/parser/record/sqltype"
	"github.com/vkconf/vkconf/sink/column"
)

// Options are what a type depends on, besides the field.
type Options struct {
	// Rules are those by which the values will be read.
	Rules record.Rules
	// Extensions are the types of extensions that the database has.
	Extensions []sqltype.Type
	// Exact takes a declared type as it is, and not the widest of its kind.
	Exact bool
	// FirstValue is for a column that is made for the first value. One value says too little
	// of the next, so its spelling does not count: any number is numeric, and any string text.
	FirstValue bool
}

// Field gathers the evidence for one column. It keeps no values, so it can take any number.
type Field struct {
	Name string
	Options

	declared, sampled sqltype.Type
	encoders          map[sqltype.Type]column.Encoder
	encoding

	values, texts int
	firstText     string
	// These are true if any value was so.
	date, timestamp, noOffset, quoted bool
}

// Declare adds a type that a schema gives the field. An unknown one says nothing.
func (f *Field) Declare(t sqltype.Type) {
	switch {
	case f.Exact:
	case t.IsArray() && f.Rules.Debezium.Events: // in jsonb, its elements would stay as Debezium encodes them
		t = widest(t.Element()).Array()
	default:
		t = widest(t)
	}
	f.declared = wider(f.declared, f.available(t))
}

// available replaces the type of a missing extension by one that takes the same values.
func (f *Field) available(t sqltype.Type) sqltype.Type {
	switch base := t.Element().Unsized(); {
	case !t.IsExtension() || slices.Contains(f.Extensions, base):
		return t
	case t.IsArray(), base != sqltype.Citext && base != sqltype.Ltree:
		return sqltype.JSONB
	default:
		return sqltype.Text
	}
}

// Add adds a value. It skips a null, and text whose record will be rejected whatever the type.
func (f *Field) Add(v *record.Value) {
	isString := v.Kind == record.Text || v.Kind == record.String
	if v.Kind == record.Time && f.declared.Unsized() == sqltype.Time && !f.fits(sqltype.Time, v) {
		f.declared = sqltype.Interval // MySQL's TIME is declared as a time of day, and may be 838 hours
	}
	if v.Kind == record.Absent || v.Kind == record.Null || isString && !IsText(v.Bytes) || f.declared.Known() {
		return
	}
	t := widest(v.Kind.Type())
	if !f.FirstValue {
		t = f.typeOfSpelling(v)
	}
	f.values, f.sampled = f.values+1, wider(f.sampled, t)
	f.noteEncoding(f.Name, v)
	switch t {
	case sqltype.Text:
		if f.texts++; f.texts == 1 {
			f.firstText = fmt.Sprintf("%.30q", v.AppendText(nil))
		}
	case sqltype.Date:
		f.date = true
	case sqltype.Timestamptz:
		f.timestamp, f.noOffset = true, f.noOffset || isString && !hasOffset.Match(v.Bytes)
	case sqltype.Bigint, sqltype.Numeric, sqltype.Boolean:
		f.quoted = f.quoted || v.Kind == record.String
	}
}

// Declared returns the type for all that the schemas declare. It is unknown if they declare none.
func (f *Field) Declared() sqltype.Type { return f.declared }

// Type returns the column's type.
func (f *Field) Type() sqltype.Type {
	switch {
	case f.declared.Known():
		return f.declared
	case f.sampled.Known():
		return f.sampled
	default:
		return sqltype.Text
	}
}

// Reason explains a type that may surprise the user. It is empty for any other.
func (f *Field) Reason() string {
	switch t := f.Type(); {
	case f.declared.Known():
		return ""
	case f.values == 0:
		return "always null so far"
	case t == sqltype.Timestamptz && f.noOffset:
		return fmt.Sprintf("a time with no offset is read in timezone='%s'", f.Rules.Zone)
	case t != sqltype.Text && t != sqltype.JSONB && f.quoted:
		return "sent in strings; make it text if they are codes"
	case t != sqltype.Text:
		return ""
	case f.texts == 0 && f.date && f.timestamp:
		return "dates, of which only some have a time of day"
	case f.texts > 0 && 2*f.texts <= f.values:
		return "because of values such as " + f.firstText
	default:
		return ""
	}
}
