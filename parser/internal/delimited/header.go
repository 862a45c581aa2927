package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// longestHeader bounds a header, which is kept with each record that is rejected.
const longestHeader = 64 << 10

// maxHeaders bounds the headers that a decoder remembers.
const maxHeaders = 32

var (
	errLongHeader = fault.InvalidHeader.Errorf("the header is over the limit of %d KiB", longestHeader>>10)
	errNoColumn   = fault.InvalidHeader.New("the header names no column")
)

// header names a record's fields.
type header struct {
	listed  []string // as they were written
	columns []column
	keys    []*names.Key
	named   int   // how many fields there are up to the last that has a name
	numeric []int // under header_names: the places of the fields whose columns take only numbers
	framing record.Framing
	nameSet
}

// readHeader skips the record at start, which is a header.
func (d *namedDecoder) readHeader(start int) (*header, error) {
	c := d.cells
	c.text = c.text[:0]
	line := c.rest[:c.skipRecord(start)]
	if len(line) > longestHeader {
		return nil, fault.Errorf("%w%s", errLongHeader, c.breakHint(line))
	}
	h := d.known[string(line)]
	if h == nil {
		var err error
		if h, err = d.compile(start); err != nil {
			return nil, err
		}
		if len(d.known) == maxHeaders {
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
	switch hint := c.formats.Hint(c.message); {
	case hint != "":
		return nil, fault.InvalidHeader.Errorf("the header %.60q is not delimited text%s", line, hint)
	case c.breakHint(line) != "" && end+c.terminatorAt(end) == len(c.rest):
		return nil, fault.InvalidHeader.Errorf("the header never ends%s", c.breakHint(line))
	case d.given != nil && err == nil:
		return d.given.replacing(listed)
	case err == nil:
		if h, err = d.newHeader(listed); err == nil && !d.anyName && h.looksLikeRow() {
			err = fault.Errorf("%w but one, and has numbers, so it may be a row", errNoColumn)
		}
	}
	// A field that takes the whole record would take any header.
	if other := c.otherDelimiter(line, -1); other != none && (err != nil || len(listed) == 1 && !h.keys[0].Wanted) {
		return nil, fault.InvalidHeader.Errorf("the header %.60q names no column%s", line, c.delimiterHint(other))
	}
	if errors.Is(err, errNoColumn) {
		err = fault.Errorf("%w; with header=true, the first line of every message must name its fields; skip_pattern skips a title or a note above it", err)
	}
	return h, err
}

var yearOrDate = regexp.MustCompile(`^(?:19|20)\d\d(?:\D|$)|\d[-/.]\d+[-/.]\d`)

// looksLikeRow reports whether a header's only known name may well be a row's value.
func (h *header) looksLikeRow() bool {
	var known, numbers int
	for i, name := range h.listed {
		if h.keys[i].Wanted {
			known++
		} else if number.MatchString(name) && !yearOrDate.MatchString(name) {
			numbers++
		}
	}
	return known == 1 && numbers > 0 && len(h.listed) > 2
}

// readNames reads the record at i as a header.
func (d *decoder) readNames(i int) (listed []string, end int, reason error) {
	plain := d.dialect
	plain.null, plain.nullGiven = "", true
	for more := true; more; {
		var name record.Value
		var problem problem
		if i, more, problem = d.field(i, &plain, &name); problem != wellFormed && reason == nil {
			reason = fault.InvalidHeader.Errorf("in the header, %w", d.fieldError(problem, len(listed)+1, &plain))
		}
		listed = append(listed, string(bytes.TrimSpace(name.Bytes)))
	}
	return listed, i, reason
}

// replacing returns header_names in place of a message's own header, unless that has one of them in another place.
func (h *header) replacing(listed []string) (*header, error) {
	own := nameSetOf(listed)
	for place, name := range own.folded {
		if given, has := h.places[name]; has && (place >= len(h.folded) || h.folded[place] != name) {
			return nil, fault.InvalidHeader.Errorf("%.64q is field %d of the header, and field %d of header_names; "+
				"to use each message's own header, leave header_names out", listed[place], place+1, given+1)
		}
	}
	replaced := *h
	replaced.nameSet = own
	return &replaced, nil
}

// distinctNames numbers the names that are missing or repeated.
func distinctNames(listed []string) []string {
	distinct, seen, taken := slices.Clone(listed), map[string]bool{}, map[string]bool{}
	for _, name := range listed {
		taken[name] = true
	}
	for i, name := range listed {
		switch {
		case name == "", strings.ContainsFunc(name, unicode.IsControl):
			name = fmt.Sprint("c", i+1)
		case seen[name]:
			name = fmt.Sprint(name, "_", i+1)
		default:
			seen[name] = true
			continue
		}
		for taken[name] {
			name += "_"
		}
		distinct[i], taken[name] = name, true
	}
	return distinct
}

func (d *namedDecoder) keyOf(name string) *names.Key {
	return d.matcher.Child(d.matcher.Root(), []byte(name))
}

func (d *namedDecoder) newHeader(listed []string) (*header, error) {
	h, seen := &header{listed: listed, nameSet: nameSetOf(listed)}, map[string]bool{}
	// A line with numbers that names no column is more likely a row, which must not vanish.
	wanted := d.anyName || d.matcher.WantsWhole() && !h.hasNumbers
	for slot, distinct := range distinctNames(listed) {
		name, key := listed[slot], d.keyOf(distinct)
		// With no column of its own, a repeated name claims the first one's, and the matcher refuses two values.
		if own := d.keyOf(name); !key.Wanted && own.Wanted {
			distinct, key = name, own
		}
		h.columns, h.keys = append(h.columns, column{d.options.dialect, []byte(distinct), slot}), append(h.keys, key)
		if name == "" {
			continue
		}
		folded := string(names.AppendFolded(nil, []byte(name)))
		if seen[folded] && d.options.rejectDuplicates {
			return nil, fault.InvalidHeader.Errorf("the header repeats %.64q, ignoring letter case, and reject_on_duplicate is set", name)
		}
		seen[folded], h.named, wanted = true, slot+1, wanted || key.Wanted
	}
	if !wanted {
		return nil, fault.Errorf("%w: %s", errNoColumn, d.matcher.DescribeMismatch(listed))
	}
	return h, nil
}
