package delimited

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// longestHeader bounds a header, which is kept with each record that is rejected.
const longestHeader = 64 << 10

// mostHeaders bounds the headers that a decoder remembers.
const mostHeaders = 32

var (
	errLongHeader = fmt.Errorf("the header is over the limit of %d KiB", longestHeader>>10)
	errNoColumn   = errors.New("the header names no column")
)

// header names a record's fields.
type header struct {
	columns []column
	keys    []*names.Key
	named   int // how many fields there are up to the last that has a name
	framing record.Framing
}

// namedDecoder matches fields to columns by the names in a header.
type namedDecoder struct {
	options flexOptions
	cells   *flexDecoder // splits a record into the header's columns
	matcher *names.Matcher
	anyName bool    // no field is wanted, so any header will do
	given   *header // by header_names
	known   map[string]*header

	header  *header
	refusal error // why the whole message is rejected
	row     record.Row
}

// OnUnmatched implements [record.Noticer].
func (d *namedDecoder) OnUnmatched(notify func(string, *record.Value)) { d.matcher.OnUnmatched(notify) }

func (d *namedDecoder) Begin(ctx context.Context, message []byte) error {
	c := d.cells
	err := c.Begin(ctx, message)
	d.header, d.refusal = d.given, nil
	if start, found := c.skipEmptyRecords(); found && d.options.hasHeader {
		if d.header, d.refusal = d.readHeader(start); d.refusal != nil {
			d.refusal = fmt.Errorf("%w; the whole message is rejected", d.refusal)
		}
	}
	if h := d.header; h != nil {
		c.columns, c.fewest, c.whole = h.columns, h.named, c.whole[:0]
		if d.matcher.WantsWhole() {
			c.whole = append(c.whole, len(h.columns))
		}
		d.row.Values = slices.Grow(d.row.Values[:0], len(h.columns)+1)[:len(h.columns)+1]
	}
	return err
}

// readHeader passes the message's first record, which starts at start.
func (d *namedDecoder) readHeader(start int) (*header, error) {
	c := d.cells
	c.text = c.text[:0]
	var name record.Value
	end := start
	for more := true; more; {
		end, more, _ = c.field(end, &c.dialect, &name)
	}
	line := c.rest[:end+c.terminatorAt(end)]
	if len(line) > longestHeader {
		return nil, fmt.Errorf("%w%s", errLongHeader, c.breakMend(line))
	}
	h := d.known[string(line)]
	if h == nil {
		var err error
		if h, err = d.compile(start); err != nil {
			return nil, err
		}
		if len(d.known) == mostHeaders {
			clear(d.known)
		}
		h.framing, d.known[string(line)] = &format.Affixes{Before: bytes.Clone(line)}, h
	}
	c.rest = c.rest[len(line):]
	return h, nil
}

func (d *namedDecoder) compile(start int) (h *header, err error) {
	c := d.cells
	listed, end, err := c.readNames(start)
	line := c.rest[start:end]
	switch look := format.LookOf(c.message); {
	case look != format.Unknown:
		return nil, fmt.Errorf("the header %.60q is not delimited text%s", line, look.Mend())
	case c.breakMend(line) != "" && end+c.terminatorAt(end) == len(c.rest):
		return nil, fmt.Errorf("the header never ends%s", c.breakMend(line))
	case d.given != nil && err == nil:
		copied := *d.given
		return &copied, nil
	case err == nil:
		h, err = d.newHeader(listed)
	}
	// A field that takes the whole record would take any header.
	if other := c.otherDelimiter(line, -1); other != none && (err != nil || len(listed) == 1 && !h.keys[0].Wanted) {
		return nil, fmt.Errorf("the header %.60q names no column%s", line, c.delimiterMend(other))
	}
	if errors.Is(err, errNoColumn) {
		err = fmt.Errorf("%w; with header=true, the first line of every message must name its fields, with no title or note above it", err)
	}
	return h, err
}

// readNames reads the record at i as a header.
func (d *decoder) readNames(i int) (listed []string, end int, reason error) {
	plain := d.dialect
	plain.null = ""
	for more := true; more; {
		var name record.Value
		var flaw flaw
		if i, more, flaw = d.field(i, &plain, &name); flaw != sound && reason == nil {
			reason = fmt.Errorf("in the header, %w", d.flawed(flaw, len(listed)+1, &plain))
		}
		listed = append(listed, string(bytes.TrimSpace(name.Bytes)))
	}
	return listed, i, reason
}

func (d *namedDecoder) newHeader(listed []string) (*header, error) {
	h, seen := &header{}, map[string]bool{}
	wanted := d.anyName || d.matcher.WantsWhole()
	for slot, name := range listed {
		key := d.matcher.Child(d.matcher.Root(), []byte(name))
		h.columns, h.keys = append(h.columns, column{d.options.dialect, []byte(name), slot}), append(h.keys, key)
		if name == "" {
			continue
		}
		folded := string(names.AppendFolded(nil, []byte(name)))
		if seen[folded] && d.options.rejectDuplicates {
			return nil, fmt.Errorf("the header repeats %.64q, ignoring letter case, and reject_on_duplicate is set", name)
		}
		seen[folded], h.named, wanted = true, slot+1, wanted || key.Wanted
	}
	if !wanted {
		return nil, fmt.Errorf("%w: %s", errNoColumn, d.matcher.Contrast(listed))
	}
	return h, nil
}

func (d *namedDecoder) Next(row *record.Row) bool {
	if d.refusal != nil {
		format.Settle(row, d.cells.message, nil, d.refusal)
		d.refusal = nil
		return true
	}
	if d.header == nil || !d.cells.Next(&d.row) {
		return false
	}
	reason := d.row.Err
	if reason == nil {
		reason = d.fill(row.Values)
	}
	format.Settle(row, d.row.Raw, d.header.framing, reason)
	return true
}

func (d *namedDecoder) fill(values []record.Value) error {
	d.matcher.Start(values)
	for i, key := range d.header.keys {
		cell := &d.row.Values[i]
		if v := d.matcher.Vacant(key); v != nil {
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
