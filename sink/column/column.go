// Package column turns a value into a column's binary COPY form. It needs no connection.
//
// An [Encoder] knows the usual spellings of the usual types. What it does not
// know it leaves to the server as text, once the value rules have been applied.
// Of the server's settings, only array_nulls changes what that text means.
package column

import "github.com/vkconf/vkconf/parser/record"

// Type describes a column's type, with any domain replaced by what it is based on.
type Type struct {
	OID      uint32
	Modifier int32  // the catalog's atttypmod, or -1
	Name     string // as format_type spells it, with the modifier

	Element   *Type       // of an array; it carries the array's modifier
	Delimiter byte        // between an array's elements
	Fields    []Attribute // of a composite
	Bound     *Type       // of a range or multirange
}

// Attribute is one field of a composite type.
type Attribute struct {
	Name string
	Type *Type
}

// Outcome says what an encoder did with a value: one of Binary, ForServer and
// Null, to which Altered may be added.
type Outcome uint8

const (
	// Binary means that the type's binary form was appended.
	Binary Outcome = 0
	// ForServer means that text for the type's input function was appended.
	// It is valid UTF-8 without NUL.
	ForServer Outcome = 1
	// Null means that nothing was appended, and the column is NULL.
	Null Outcome = 2
	// Altered means that the type rounded or cut the value, or that a rule cut it,
	// stripped it or made it NULL.
	Altered Outcome = 4
)

// Encoder appends one value to buf, without a length, or refuses it with an
// error that shows the value and the fix; the caller names the column. The
// value is neither absent nor null. An Encoder is for one goroutine.
type Encoder func(buf []byte, v *record.Value) ([]byte, Outcome, error)
