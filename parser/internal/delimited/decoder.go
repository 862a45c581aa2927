package delimited

import (
	"bytes"
	"context"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

type decoder struct {
	options
	columns []column
	fewest  int // how many of the columns a record must have
	whole   []int
	lines   bool // the terminator is LF, so a CR before it is part of it
	uniform bool // no column has options of its own

	message []byte
	rest    []byte // from the current record to the end of the message
	text    []byte // the current record's fields, where escapes had to be undone
	ends    []int  // of the current record's fields, if it is plain
	json    []byte // the current record, for the whole fields, if no column takes a field
	object  format.Object
	after   char // what last followed a closing quote unexpectedly
}

func (d *decoder) Begin(_ context.Context, message []byte) error {
	d.message, d.rest = message, message
	return nil
}

func (d *decoder) Next(row *record.Row) bool {
	start, found := d.findRecord()
	if !found {
		return false
	}
	var reason error
	end, ok := d.splitPlain(start, row.Values)
	if !ok {
		end, reason = d.split(start, row.Values)
	}
	if len(d.whole) > 0 && reason == nil {
		d.fillWhole(row.Values)
	}
	next := end + d.terminatorAt(end)
	if end > 0 && (d.rest[end-1] == '\r' || d.rest[end-1] == '\n') {
		end = next // alone, the record's last byte would pass for its terminator
	}
	row.Set(d.rest[:end], nil, reason)
	d.rest = d.rest[next:]
	return true
}

// findRecord moves on to a record that is neither empty nor skipped, and returns where its first field starts.
func (d *decoder) findRecord() (start int, found bool) {
	for len(d.rest) > 0 {
		start = 0
		if bytes.HasPrefix(d.rest, []byte(format.BOM)) {
			start = len(format.BOM)
		}
		end := start
		for d.flex && d.isFiller(end) { // a spreadsheet saves an empty row so
			end++
		}
		n := d.terminatorAt(end)
		if n == 0 {
			if tail := string(d.rest[end:min(end+3, len(d.rest))]); tail != "" && tail != "\n" && tail != "\r\n" {
				if n = d.skippedUntil(start); n == 0 {
					return start, true
				}
				d.rest = d.rest[n:]
				continue
			}
			n = len(d.rest) - end // an editor's last line break is no record, whatever the terminator
		}
		d.rest = d.rest[end+n:]
	}
	return 0, false
}

// skippedUntil returns the place after the record at start if skip_pattern matches it, and otherwise 0.
func (d *decoder) skippedUntil(start int) int {
	if d.skipped == nil {
		return 0
	}
	return d.matchRecord(start)
}

func (d *decoder) matchRecord(start int) int {
	next := d.skipRecord(start)
	text := bytes.TrimRight(bytes.TrimSuffix(d.rest[start:next], d.terminator), "\r\n")
	// A stray quote in a comment takes in the rows after it, which must be rejected and not skipped.
	if !d.skipped.Match(text) || bytes.Contains(text, d.terminator) && !d.isWellFormed(start) {
		return 0
	}
	return next
}

func (d *decoder) isWellFormed(i int) bool {
	kept, found := len(d.text), wellFormed
	var v record.Value
	for more := true; more && found == wellFormed; {
		i, more, found = d.field(i, &d.dialect, &v)
	}
	d.text = d.text[:kept]
	return found == wellFormed
}

func (d *decoder) isFiller(i int) bool {
	return i < len(d.rest) && (char(d.rest[i]) == d.delimiter || char(d.rest[i]) == d.trim) && d.terminatorAt(i) == 0
}

// terminatorAt returns the length of the terminator at i, or 0 if there is none.
func (d *decoder) terminatorAt(i int) int {
	switch rest := d.rest[i:]; {
	case len(rest) == 0:
		return 0
	case rest[0] == d.terminator[0] && bytes.HasPrefix(rest, d.terminator):
		return len(d.terminator)
	case rest[0] == '\r' && d.lines && (len(rest) == 1 || rest[1] == '\n'):
		return min(len(rest), 2)
	case rest[0] == '\n' && len(rest) == 1 && string(d.terminator) == "\r\n":
		return 1
	default:
		return 0
	}
}

func (c char) in(text []byte) bool {
	return c != none && bytes.IndexByte(text, byte(c)) >= 0
}

// off returns text without the character at either end.
func (c char) off(text []byte) []byte {
	for len(text) > 0 && char(text[0]) == c {
		text = text[1:]
	}
	for len(text) > 0 && char(text[len(text)-1]) == c {
		text = text[:len(text)-1]
	}
	return text
}

// setBare sets v to a field as it is written, unless that is the null string.
func (d *dialect) setBare(v *record.Value, field []byte) {
	if len(field) == len(d.null) && bytes.EqualFold(field, []byte(d.null)) {
		v.Kind, v.Bytes = record.Null, nil
	} else {
		v.Kind, v.Bytes = record.Text, field
	}
	v.Unit, v.Scale, v.Int = record.NoUnit, 0, 0
}

// split reads any record, and returns where it ends even if it is rejected.
func (d *decoder) split(start int, values []record.Value) (end int, reason error) {
	d.text = d.text[:0]
	if len(d.columns) == 0 {
		return d.splitUnnamed(start)
	}
	i, more, found := start, true, 0
	for n := range d.columns {
		c := &d.columns[n]
		if !more {
			values[c.slot] = record.Value{Kind: record.Null}
			continue
		}
		var problem problem
		i, more, problem = d.field(i, &c.dialect, &values[c.slot])
		if found++; problem != wellFormed && reason == nil {
			reason = d.fieldError(problem, found, &c.dialect)
		}
	}
	// To DELIMITED, one delimiter after the last field is no further field.
	for more && (d.flex || !d.endsAt(i)) {
		var surplus record.Value
		i, more, _ = d.field(i, &d.dialect, &surplus)
		found++
	}
	if reason == nil && (found > len(d.columns) || found < d.fewest && !d.trailingNulls) {
		reason = d.countError(found, d.rest[start:i])
	} else if reason == nil && found < d.fewest && d.implied && d.delimiter.count(d.rest[start:i]) >= found && d.escapesDelimiter(d.rest[start:i]) {
		reason = fault.WrongFieldCount.Errorf("the record lacks a field, and has a backslash before a delimiter%s", d.escapeHint())
	}
	return i, reason
}

func (d *decoder) escapesDelimiter(raw []byte) bool {
	return bytes.Contains(raw, []byte{byte(d.escape), byte(d.delimiter)})
}

// skipRecord returns the place after the terminator of the record whose first field is at i.
func (d *decoder) skipRecord(i int) int {
	if line, _, _ := bytes.Cut(d.rest[i:], []byte{'\n'}); d.lines && !d.quote.in(line) && (d.escape == d.quote || !d.escape.in(line)) {
		return min(i+len(line)+1, len(d.rest))
	}
	kept := len(d.text)
	var v record.Value
	for more := true; more; {
		i, more, _ = d.field(i, &d.dialect, &v)
	}
	d.text = d.text[:kept]
	return i + d.terminatorAt(i)
}

func (d *decoder) endsAt(i int) bool {
	return i == len(d.rest) || d.terminatorAt(i) > 0
}

// splitUnnamed serves a load in which no column takes a field. With no names
// to give them, the whole record is an array of its fields.
func (d *decoder) splitUnnamed(i int) (end int, reason error) {
	d.json = append(d.json[:0], '[')
	for more, found := true, 1; more; found++ {
		var value record.Value
		var problem problem
		if i, more, problem = d.field(i, &d.dialect, &value); problem != wellFormed && reason == nil {
			reason = d.fieldError(problem, found, &d.dialect)
		}
		d.json = append(value.AppendJSON(d.json), ',')
	}
	d.json[len(d.json)-1] = ']'
	return i, reason
}

func (d *decoder) fillWhole(values []record.Value) {
	whole := record.Value{Kind: record.Nested, Bytes: d.json}
	if len(d.columns) > 0 {
		for n := range d.columns {
			if v := &values[d.columns[n].slot]; v.Kind != record.Absent {
				d.object.Add(d.columns[n].name, v)
			}
		}
		whole = d.object.Finish()
	}
	for _, slot := range d.whole {
		values[slot] = whole
	}
}
