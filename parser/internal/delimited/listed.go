package delimited

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// Under header_names, the spec holds the layout from one message to the next,
// so it outlives any restart. A header that changes it halts the load.

// listPrefix opens the line that is kept with a rejected record, so that a replay knows the layout that it had.
const listPrefix = "header_names="

// headerLine is a header within a message.
type headerLine struct {
	*header
	left int // the bytes from its start to the end of the message
}

// readList reads a parameter's names. They have commas between them, whatever the delimiter, unless they use that.
func (d *namedDecoder) readList(parameter, list string) (h *header, err error) {
	if list == "" {
		return nil, nil
	}
	o := d.options.options
	if !o.delimiter.in([]byte(list)) {
		o.delimiter = ','
	}
	reader := o.newDecoder()
	reader.rest = []byte(list)
	listed, _, err := reader.readNames(0)
	if err == nil {
		h, err = d.newListedHeader(listed)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", parameter, err)
	}
	return h, nil
}

func (d *namedDecoder) newListedHeader(listed []string) (*header, error) {
	h, err := d.newHeader(listed)
	if err != nil {
		return nil, err
	}
	for place, name := range listed {
		if slot, _ := d.matcher.Match(name); slot >= 0 && d.fields[slot].Numeric {
			h.numeric = append(h.numeric, place)
		}
	}
	line, err := json.Marshal(listed)
	h.framing = &format.Affixes{Before: fmt.Appendf(nil, "%s%s\n", listPrefix, line)}
	return h, err
}

// quoteList writes names as a parameter's value.
func quoteList(listed []string) string {
	list := slices.Clone(listed)
	for i, name := range distinctNames(listed) {
		if listed[i] != "" {
			list[i] = strings.Map(withoutSeparator, name)
		}
	}
	return "'" + strings.ReplaceAll(strings.Join(list, ","), "'", "''") + "'"
}

// beginListed finds the message's headers before any of its records is loaded.
func (d *namedDecoder) beginListed() error {
	c := d.cells
	base, replayed := d.cutList()
	d.use(base)
	if d.options.noHeader {
		return nil
	}
	message, rowsFirst, last, lastLike := c.rest, false, base.listed, likely
	for start, found := c.findRecord(); found; start, found = c.findRecord() {
		if like := d.similarity(start, base); like == unlike {
			rowsFirst = rowsFirst || len(d.upcoming) == 0
		} else {
			last, lastLike = d.expect(start, base), like
		}
		c.rest = c.rest[c.skipRecord(start):]
	}
	if c.rest = message; replayed || len(d.upcoming) == 0 {
		return nil
	}
	if !base.equals(last) {
		if lastLike != likely { // it may be a row, whose values must stay out of the log
			last = nil
		}
		return newHeaderError(base.listed, last, rowsFirst)
	}
	if rowsFirst && d.previous != nil && d.refusal == nil {
		d.use(d.previous)
	}
	return nil
}

// expect adds the header at start to the upcoming ones, and returns its names.
func (d *namedDecoder) expect(start int, base *header) []string {
	listed, _, _ := d.cells.readNames(start)
	line := headerLine{base, len(d.cells.rest)}
	if !base.equals(listed) {
		var err error
		if line.header, err = d.newListedHeader(listed); err != nil {
			d.header, d.refusal = nil, fault.Errorf("%w; the whole message is rejected", err)
		}
	}
	d.upcoming = append(d.upcoming, line)
	return listed
}

// newHeaderError halts a load. Listed is nil if the new names may not be quoted.
func newHeaderError(old, listed []string, rowsFirst bool) error {
	fix := "header_names=" + quoteList(listed)
	if listed == nil {
		fix = "the line's names (vkconf consume shows the message) as header_names='a,b'"
	}
	if rowsFirst {
		fix += ",previous_header_names=" + quoteList(old)
	}
	return fmt.Errorf("%w: the fields are read as %s, so the records after this one would go to the wrong columns. "+
		"To continue, put %s in the parser's parameters (vkconf load-spec --update --parser-parameters). "+
		"That applies to every partition, so check what the others have loaded since this message was sent. "+
		"If the line is a row, and no message has a header, add header=false", record.ErrNewHeader, quoteList(old), fix)
}

// reachHeader returns the reason to reject the next record, if it is a header or its layout is ambiguous.
func (d *namedDecoder) reachHeader() error {
	d.cells.findRecord()
	switch next := d.upcoming[0]; {
	case len(d.cells.rest) > next.left && d.header == d.previous:
		return errBeforeHeader
	case len(d.cells.rest) > next.left:
		return nil
	default:
		d.use(next.header)
		d.upcoming = slices.Delete(d.upcoming, 0, 1)
		return record.ErrHeaderLine
	}
}

// cutList skips the names that were kept with a rejected record, and returns the header to read it by.
func (d *namedDecoder) cutList() (h *header, replayed bool) {
	c := d.cells
	if !bytes.HasPrefix(c.rest, []byte(listPrefix+"[")) {
		return d.given, false
	}
	line, rest, _ := bytes.Cut(c.rest[len(listPrefix):], []byte{'\n'})
	var listed []string
	if json.Unmarshal(line, &listed) != nil {
		return d.given, false
	}
	c.message, c.rest = rest, rest
	kept, err := d.newListedHeader(listed)
	start, found := c.findRecord()
	if err != nil || !found {
		return d.given, true
	}
	// If the old names do not fit the record, or only lacked columns, then the new ones are a correction.
	cells, _, _ := c.readNames(start)
	fits := len(cells) <= len(listed) && (len(cells) >= kept.named || c.trailingNulls)
	moved := len(listed) != len(d.given.listed)
	for i, key := range kept.keys {
		moved = moved || key.Wanted && kept.folded[i] != d.given.folded[i]
	}
	if fits && moved {
		return kept, true
	}
	return d.given, true
}
