package delimited

import (
	"context"
	"errors"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// namedDecoder matches fields to columns by the names in a header.
type namedDecoder struct {
	record.Noticer // the matcher
	options        flexOptions
	cells          *flexDecoder // splits a record into the header's columns
	matcher        *names.Matcher
	fields         []record.Field
	// anyName is true if no field is wanted by name, so that any header will do.
	anyName bool
	// These are by header_names and previous_header_names.
	given, previous *header
	known           map[string]*header

	header  *header
	refusal error // why the whole message is rejected
	// upcoming are the headers that Begin found in a message under header_names.
	upcoming []headerLine
	row      record.Row
	hasRow   bool // row is the last record under the header
	fold     []byte
}

func (o flexOptions) bindByName(fields []record.Field) (record.Decoder, error) {
	d := &namedDecoder{
		cells: o.newFlexDecoder(""), options: o, fields: fields,
		matcher: names.New(fields, names.Options{LastKeyWins: o.lastKeyWins}), anyName: len(fields) == len(format.WholeSlots(fields)), known: map[string]*header{},
	}
	d.Noticer = d.matcher
	var err error
	if d.given, err = d.readList("header_names", o.headerNames); err != nil {
		return nil, err
	}
	if d.previous, err = d.readList("previous_header_names", o.previousNames); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *namedDecoder) Begin(_ context.Context, message []byte) error {
	d.cells.message, d.cells.rest = message, message
	d.header, d.refusal, d.upcoming = nil, nil, d.upcoming[:0]
	if !d.options.hasHeader {
		return d.beginListed()
	}
	if start, found := d.cells.findRecord(); found {
		if h, err := d.readHeader(start); err != nil {
			d.refusal = fault.Errorf("%w; the whole message is rejected", err)
		} else {
			d.use(h)
		}
	}
	return nil
}

func (d *namedDecoder) use(h *header) {
	c := d.cells
	d.header, d.hasRow = h, false
	c.columns, c.fewest, c.whole = h.columns, h.named, c.whole[:0]
	if d.matcher.WantsWhole() {
		c.whole = append(c.whole, len(h.columns))
	}
	d.row.Values = slices.Grow(d.row.Values[:0], len(h.columns)+1)[:len(h.columns)+1]
}

var errBeforeHeader = fault.InvalidHeader.New("the record comes before a header in its message, so it may have either layout; a replay reads it by previous_header_names")

func (d *namedDecoder) Next(row *record.Row) bool {
	c := d.cells
	if d.refusal != nil {
		row.Set(c.message, nil, d.refusal)
		d.refusal = nil
		return true
	}
	if d.header == nil {
		return false
	}
	var reason error
	switch {
	case d.options.hasHeader:
		if reason = d.followHeaders(); reason != nil && !errors.Is(reason, record.ErrHeaderLine) {
			row.Set(c.rest, d.header.framing, reason)
			c.rest = nil
			return true
		}
	case len(d.upcoming) > 0:
		reason = d.reachHeader()
	}
	if !c.Next(&d.row) {
		return false
	}
	if d.hasRow = true; reason == nil {
		reason = d.row.Err
	}
	if reason == nil {
		reason = d.fill(row.Values)
	}
	row.Set(d.row.Raw, d.header.framing, reason)
	return true
}

func (d *namedDecoder) fill(values []record.Value) error {
	d.matcher.Start(values)
	for i, key := range d.header.keys {
		cell := &d.row.Values[i]
		if v := d.matcher.EmptySlot(key); v != nil {
			*v = *cell
		} else if cell.Kind == record.Absent {
			d.matcher.Omit(key)
		} else {
			d.matcher.Set(key, *cell)
		}
	}
	d.matcher.SetWhole(d.row.Values[len(d.header.keys)])
	return d.matcher.Finish()
}
