package delimited

import (
	"bytes"

	"github.com/vkconf/vkconf/parser/record"
)

// field reads the field at i into v. If a delimiter ends it, more is true and
// next is past that delimiter. Otherwise next is the end of the record.
func (d *decoder) field(i int, f *dialect, v *record.Value) (next int, more bool, problem problem) {
	for f.trim != none && d.padding(i, f, f.trim) {
		i++
	}
	open := i
	if f.quote != none {
		open = d.skipBlanks(i, f)
	}
	if open < len(d.rest) && char(d.rest[open]) == f.quote && !d.endsAt(open) {
		i, problem = d.enclosed(open+1, f, v)
	} else {
		i, problem = d.bare(i, f, v)
	}
	if d.endsAt(i) {
		return i, false, problem
	}
	return i + 1, true, problem
}

// padding reports whether c stands at i, within the field.
func (d *decoder) padding(i int, f *dialect, c char) bool {
	return i < len(d.rest) && char(d.rest[i]) == c && c != f.delimiter && d.terminatorAt(i) == 0
}

// skipBlanks skips what people put between a delimiter and a quote.
func (d *decoder) skipBlanks(i int, f *dialect) int {
	for f.quote != ' ' && d.padding(i, f, ' ') || d.padding(i, f, f.trim) {
		i++
	}
	return i
}

// bare reads a field with no quotes, up to its delimiter or terminator.
func (d *decoder) bare(start int, f *dialect, v *record.Value) (end int, problem problem) {
	escape := f.escape
	if escape == f.quote {
		escape = none
	}
	end, literal, plain := d.scan(start, f, f.delimiter, escape, false)
	last := end
	for last > max(start, literal) && char(d.rest[last-1]) == f.trim {
		last--
	}
	f.setBare(v, d.rest[start:last])
	switch {
	case escape == '\\' && !f.nullGiven && string(v.Bytes) == `\N`:
		return end, undeclaredNull
	case literal == 0 || v.Kind != record.Text:
		return end, wellFormed
	case f.implied && literal == len(d.rest) && d.rest[literal-1] == '\n':
		return end, lastBreak
	}
	v.Bytes = d.unescape(d.rest[start:last], literal-start, escape, plain)
	return end, wellFormed
}

// enclosed reads from after an opening quote up to the field's delimiter or terminator.
func (d *decoder) enclosed(start int, f *dialect, v *record.Value) (end int, problem problem) {
	closing, literal, plain := d.scan(start, f, f.quote, f.escape, d.flex)
	if d.endsAt(closing) {
		return closing, unclosed
	}
	*v = record.Value{Kind: record.Text, Bytes: d.rest[start:closing]}
	if literal > 0 {
		v.Bytes = d.unescape(v.Bytes, literal-start, f.escape, plain)
	}
	end = d.skipBlanks(closing+1, f)
	switch {
	case d.endsAt(end) || char(d.rest[end]) == f.delimiter:
		return end, wellFormed
	case char(d.rest[closing+1]) == f.quote:
		problem = doubled
	default:
		problem, d.after = overrun, char(d.rest[end])
	}
	end, _ = d.bare(end, f, v)
	return end, problem
}

// scan returns the place of the first stop or terminator that is not escaped,
// and the place after the last escaped character, or 0 if there is none.
// An escape that ends the message has nothing to escape, and is itself data.
//
// An implied escape before an ordinary character shows that the field's writer
// does not escape backslashes. Then plain is true, and the later ones are data too.
func (d *decoder) scan(i int, f *dialect, stop, escape char, pastTerminators bool) (end, literal int, plain bool) {
	for rest, first := d.rest, char(d.terminator[0]); i < len(rest); i++ {
		switch c := char(rest[i]); {
		case c == escape && i+1 < len(rest) && (escape != stop || char(rest[i+1]) == stop):
			if f.implied && !d.hasMeaning(i+1, f) {
				escape, plain = none, true
				continue
			}
			i += max(1, d.escapedTerminator(i+1))
			literal = i + 1
		case c == stop, (c == first || c == '\r' || c == '\n') && !pastTerminators && d.terminatorAt(i) > 0:
			return i, literal, plain
		}
	}
	return len(d.rest), literal, plain
}

// hasMeaning reports whether the character at i would need an escape to be data.
// A CR before the LF does not: a backslash there ends a line from Windows.
func (d *decoder) hasMeaning(i int, f *dialect) bool {
	c := char(d.rest[i])
	return c == f.escape || c == f.delimiter || c == f.quote || c == f.trim && !d.flex || d.escapedTerminator(i) > 0 ||
		c == '\r' && d.terminatorAt(i) == 0
}

// escapedTerminator returns the length of the terminator at i, all of which an
// escape makes data. Only the declared one counts: an escaped CR is just a CR.
func (d *decoder) escapedTerminator(i int) int {
	if bytes.HasPrefix(d.rest[i:], d.terminator) {
		return len(d.terminator)
	}
	return 0
}

// unescape undoes the escapes in the field's first n bytes. In a plain field,
// as in \\server\share, two backslashes are two.
func (d *decoder) unescape(field []byte, n int, escape char, plain bool) []byte {
	start := len(d.text)
	for i := 0; i < n; i++ {
		if char(field[i]) == escape && i+1 < n {
			if i++; plain && char(field[i]) == escape {
				d.text = append(d.text, field[i])
			}
		}
		d.text = append(d.text, field[i])
	}
	d.text = append(d.text, field[n:]...)
	return d.text[start:]
}
