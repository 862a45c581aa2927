package column

import (
	"cmp"
	"errors"
	"regexp"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/record"
)

// maxDimensions is PostgreSQL's limit.
const maxDimensions = 6

// arrayBounds matches the start of a literal such as [0:1]={a,b}.
var arrayBounds = regexp.MustCompile(`^(\[[+-]?[0-9]+(:[+-]?[0-9]+)?\]\s*)+=\s*`)

// The ways in which an array's own form can be wrong.
var (
	errNotArray = fault.New(`write an array as {1,2,3} or [1,2,3], with double quotes round an element that holds a comma, bracket or quote`)
	errRagged   = fault.New("the arrays inside an array must all have one length and depth; a jsonb column takes any shape")
	errTooDeep  = fault.Errorf("an array has at most %d dimensions", maxDimensions)
)

type array struct {
	element   *item
	delimiter byte
	// flat says that an array inside a JSON array is one element, and no further dimension.
	flat   bool
	reader jsonReader

	// These describe the current value.
	out      literal
	lengths  [maxDimensions]int // of each dimension, plus one; 0 until it is known
	depth    int                // at which the elements stand; 0 until it is known
	elements int
	unquoted []byte
}

func newArray(t *Type, rules record.Rules, format string, leftOut keyReporter) (Encoder, error) {
	element, err := newItem(t.Element, rules, format, leftOut)
	if err != nil {
		return nil, err
	}
	a := &array{element: element, delimiter: cmp.Or(t.Delimiter, ','), flat: element.takesJSON || t.Element.Element != nil}
	general := viaText(rules, a.encodeText)
	return func(buf []byte, v *record.Value) ([]byte, Outcome, error) {
		element.value.Untyped = v.Untyped
		return general(buf, v)
	}, nil
}

func (a *array) encodeText(buf, text []byte, kind record.Kind) ([]byte, Outcome, error) {
	a.out, a.lengths, a.depth, a.elements = literal{text: buf}, [maxDimensions]int{}, 0, 0
	err := a.write(trimSpace(text), kind)
	if errors.Is(err, errNotArray) || errors.Is(err, errRagged) || errors.Is(err, errTooDeep) {
		err = invalidBecause("array", text, err)
	}
	return a.out.finish(buf, err)
}

func (a *array) write(c cursor, kind record.Kind) error {
	bracketed := len(c) > 0 && c[0] == '['
	switch {
	case bracketed && (kind == record.Nested || a.reader.check(c) == nil):
		a.reader.start(c)
		return a.writeJSON(1)
	case !isFreeText(kind):
		return errNotArray
	}
	marks := brackets{'{', a.delimiter, '}'}
	if bracketed {
		bounds := arrayBounds.Find(c)
		if a.out.text, c = append(a.out.text, bounds...), c[len(bounds):]; bounds == nil {
			marks = brackets{'[', ',', ']'}
		}
	}
	if err := a.writeLiteral(&c, marks, 1); err != nil || len(c) == 0 {
		return err
	}
	return errNotArray
}

// writeJSON appends the JSON array that the reader reads next.
func (a *array) writeJSON(depth int) error {
	if depth > maxDimensions {
		return errTooDeep
	}
	if _, err := a.reader.ReadToken(); err != nil {
		return errNotArray
	}
	a.out.put('{')
	n := 0
	for ; a.reader.PeekKind() != ']'; n++ {
		if n > 0 {
			a.out.put(a.delimiter)
		}
		if err := a.writeJSONElement(depth); err != nil {
			return err
		}
	}
	if _, err := a.reader.ReadToken(); err != nil {
		return errNotArray
	}
	return a.endDimension(depth, n)
}

func (a *array) writeJSONElement(depth int) error {
	if a.reader.PeekKind() == '[' && !a.flat {
		return a.writeJSON(depth + 1)
	}
	raw, err := a.reader.ReadValue()
	if err != nil {
		return errNotArray
	}
	if raw.Kind() == 'n' {
		a.out.text = append(a.out.text, "NULL"...)
		return a.endElement(depth, nil)
	}
	return a.endElement(depth, a.element.writeJSON(&a.out, raw))
}

// brackets are the punctuation of an array: PostgreSQL's or Vertica's.
type brackets struct{ opener, delimiter, closer byte }

func (a *array) writeLiteral(c *cursor, marks brackets, depth int) error {
	if depth > maxDimensions {
		return errTooDeep
	}
	if !c.take(marks.opener) {
		return errNotArray
	}
	a.out.put('{')
	for n := 0; ; n++ {
		if *c = skipSpace(*c); c.take(marks.closer) {
			return a.endDimension(depth, n)
		}
		if n > 0 {
			if !c.take(marks.delimiter) {
				return errNotArray
			}
			a.out.put(a.delimiter)
		}
		if err := a.writeLiteralElement(c, marks, depth); err != nil {
			return err
		}
	}
}

func (a *array) writeLiteralElement(c *cursor, marks brackets, depth int) error {
	if *c = skipSpace(*c); len(*c) > 0 && (*c)[0] == marks.opener {
		return a.writeLiteral(c, marks, depth+1)
	}
	written := *c
	if !a.unquote(c, marks) {
		return errNotArray
	}
	if isWord(trimSpace(written[:len(written)-len(*c)]), "null") {
		a.out.text = append(a.out.text, "NULL"...)
		return a.endElement(depth, nil)
	}
	return a.endElement(depth, a.element.write(&a.out, record.Text, a.unquoted))
}

// unquote reads one element, quoted or bare, into a.unquoted.
func (a *array) unquote(c *cursor, marks brackets) bool {
	quoted := c.take('"')
	a.unquoted = a.unquoted[:0]
	text, kept := *c, 0 // spaces at the end of a bare element are not kept
	for i := 0; i < len(text); i++ {
		b := text[i]
		switch {
		case b == '\\' && i+1 < len(text):
			i++
		case b == '"':
			*c = text[i+1:]
			return quoted
		case !quoted && (b == marks.delimiter || b == marks.closer || b == marks.opener):
			*c, a.unquoted = text[i:], a.unquoted[:kept]
			return kept > 0
		}
		if a.unquoted = append(a.unquoted, text[i]); !isSpace(b) {
			kept = len(a.unquoted)
		}
	}
	return false
}

// endElement counts an element, and names it in the error of writing it.
func (a *array) endElement(depth int, err error) error {
	if a.elements++; err != nil {
		return fault.Errorf("element %d: %w", a.elements, err)
	}
	if a.depth = cmp.Or(a.depth, depth); a.depth != depth {
		return errRagged
	}
	return nil
}

// endDimension checks the shape here, since servers before 17 misread some ragged arrays.
func (a *array) endDimension(depth, length int) error {
	a.out.put('}')
	if length == 0 {
		a.depth = cmp.Or(a.depth, depth)
	}
	known := &a.lengths[depth-1]
	if *known = cmp.Or(*known, length+1); *known != length+1 || depth > a.depth {
		return errRagged
	}
	return nil
}
