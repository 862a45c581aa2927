package envelope

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/params"
	"github.com/vkconf/vkconf/parser/record"
)

// change is what an event does to one row.
type change struct {
	op      record.Op
	creates bool
	// row is an object. A truncate has none, and nor has a deletion that leaves it to the message's key.
	row value
	// extra is an object, not empty, whose members count as the row's.
	extra value
	// before has some or all of the columns as they were. If the key is among them, and differs, that row is deleted.
	before value
	// cleared has columns that are NULL unless the row has them.
	cleared value
	omitted omission
	// partial is true if the row cannot stand for the whole record, as in __raw__.
	partial bool
	// doubt is the reason to reject it for omittedInDoubt or partial.
	doubt error

	// raw and framing are set if the event has other changes too, and make this one an event of its own.
	raw     []byte
	framing record.Framing
}

// omission says what it means that a row lacks a column.
type omission uint8

const (
	omittedIsAbsent    omission = iota // as in any record
	omittedIsUnchanged                 // it has its value in before, or else the stored one
	omittedIsNull
	omittedInDoubt
)

// settings are the parameters that some envelopes take.
type settings struct {
	sourceTable    string
	omittedColumns omission
	// beforePrefix is nil if it is not given.
	beforePrefix *string
	// These are Debezium's.
	skipsDeletes, skipsTruncates, softDeletes bool
}

func readSourceTable(p *params.Reader, s *settings) {
	s.sourceTable = p.String("source_table", "")
}

// CheckSourceTable refuses a load that would apply every table's changes without having said so.
// [Envelope.Sources] needs no such parameter, since it is how one is found.
func (e *Envelope) CheckSourceTable() error {
	if e.describe == nil || e.settings.sourceTable != "" {
		return nil
	}
	return fmt.Errorf("envelope='%s' needs source_table, since a topic may have the changes of several tables; "+
		"give one such as source_table='shop.orders', or '*' to apply them all", e.Name)
}

// from notes the event's table, and reports whether the load wants it.
func (d *document) from(schema, table value) bool {
	qualifier, name := d.unquote(schema), d.unquote(table)
	start := len(d.scratch)
	if d.scratch = append(d.scratch, qualifier...); len(qualifier) > 0 {
		d.write(".")
	}
	d.scratch = append(d.scratch, name...)
	d.table = d.since(start)
	d.wanted = d.sourceTable == ""
	for rest, more := d.table, true; more && !d.wanted; _, rest, more = bytes.Cut(rest, []byte(".")) {
		d.wanted = fitsPattern(rest, d.sourceTable)
	}
	return d.wanted
}

// fitsPattern reports whether a name fits a pattern, in which * stands for any text.
func fitsPattern(name []byte, pattern string) bool {
	n, p, retryName, retryPattern := 0, 0, -1, 0
	for n < len(name) || p < len(pattern) {
		switch {
		case p < len(pattern) && pattern[p] == '*':
			p++
			retryName, retryPattern = n+1, p
		case p < len(pattern) && n < len(name) && pattern[p] == name[n]:
			n, p = n+1, p+1
		case retryName >= 0 && retryName <= len(name):
			n, p = retryName, retryPattern
			retryName++
		default:
			return false
		}
	}
	return true
}

// add adds a change, whose row must be under the key.
func (d *document) add(c change, key fault.Public) error {
	if !c.row.isObject() {
		return fault.InvalidEnvelope.Errorf("the event has no row under %q", key)
	}
	d.changes = append(d.changes, c)
	return nil
}

// maxGrowth bounds an event's size if each row had a copy of its other members, as a rejected row has.
const maxGrowth = 500

// addEach adds a change like c for each row of the array under the key "data",
// and gives it the element in the same place of the array under "old", if any.
func (d *document) addEach(c change, rows, olds members) error {
	for i := range rows {
		if c.row = rows[i].value; i < len(olds) {
			c.before = olds[i].value
		}
		d.changes = append(d.changes, c)
	}
	if len(rows) < 2 {
		return nil
	}
	// A row may be rejected long after the document has been reused, so all of this is copied.
	own := make([]byte, 0, len(d.text))
	keep := func(text []byte) []byte {
		own = append(own, text...)
		return own[len(own)-len(text):]
	}
	start := d.beginObject()
	for _, m := range d.members {
		if string(m.key) != "data" && string(m.key) != "data_base64" && (string(m.key) != "old" || olds == nil) {
			d.addMember("", m.key, m.value)
		}
	}
	head := keep(d.since(start))
	if len(head) > maxGrowth*len(d.text)/len(rows) {
		return fault.TooLarge.Errorf("the event's %d rows each repeat its other %d bytes, which is over the limit of %d times its size", len(rows), len(head), maxGrowth)
	}
	framings := make([]oneRow, len(rows))
	for i := range d.changes {
		c := &d.changes[i]
		framings[i] = oneRow{head, keep(c.before)}
		c.raw, c.framing = keep(c.row), &framings[i]
	}
	return nil
}

// oneRow is the framing of one of an event's rows. Head is the event's other members, with no closing brace.
type oneRow struct{ head, old []byte }

// Wrap implements [record.Framing].
func (f *oneRow) Wrap(row []byte) []byte {
	if len(f.old) == 0 {
		return slices.Concat(f.head, []byte(`,"data":[`), row, []byte("]}"))
	}
	return slices.Concat(f.head, []byte(`,"data":[`), row, []byte(`],"old":[`), f.old, []byte("]}"))
}

func errOperation(key fault.Public, op value, known fault.Public) error {
	return fault.InvalidEnvelope.Errorf("the change event has %s %.40s, and not %s", key, []byte(op), known)
}
