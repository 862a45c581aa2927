package delimited

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// nameSet is a header's names, in the form in which a later header is compared with them.
type nameSet struct {
	exact, folded []string
	places        map[string]int // of each folded name that the header has
	lengths       uint64         // a bit for the length of each, to spare most look-ups
	hasNumbers    bool           // some of the names are numbers, such as years
}

func nameSetOf(listed []string) nameSet {
	v := nameSet{places: map[string]int{}}
	for place, name := range distinctNames(listed) {
		name = strings.Map(withoutSeparator, name)
		folded := string(names.AppendFolded(nil, []byte(name)))
		v.exact, v.folded = append(v.exact, name), append(v.folded, folded)
		if _, repeated := v.places[folded]; !repeated && listed[place] != "" {
			v.places[folded] = place
			v.lengths |= 1 << (len(name) % 64)
			v.hasNumbers = v.hasNumbers || isDigit(name[0])
		}
	}
	return v
}

// withoutSeparator replaces the characters that would split a name in header_names.
func withoutSeparator(r rune) rune {
	if strings.ContainsRune(`,;|"\`, r) {
		return '_'
	}
	return r
}

// equals ignores letter case, unless that is all that tells two of the names apart.
func (v *nameSet) equals(listed []string) bool {
	other := nameSetOf(listed)
	if len(slices.Compact(slices.Sorted(slices.Values(v.folded)))) < len(v.folded) {
		return slices.Equal(v.exact, other.exact)
	}
	return slices.Equal(v.folded, other.folded)
}

// similarity is how much a record looks like another version of a header.
type similarity uint8

const (
	unlike similarity = iota
	// possible is a record with a word in every field. One is the header's name for that field,
	// or two are among its names, or it has names in all of two or more numeric columns.
	possible
	// likely is a record that mostly has the header's names.
	likely
)

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

func isWord(cell []byte) bool {
	r, _ := utf8.DecodeRune(cell)
	return unicode.IsLetter(r) || strings.ContainsRune("_#@$%", r)
}

// notNames are the words that stand for a number, or for a missing one.
var notNames = regexp.MustCompile(`(?i)^(?:null|nil|none|nan|n/?a|unknown|inf(?:inity)?)$`)

func isName(cell []byte) bool {
	r, _ := utf8.DecodeRune(cell)
	return unicode.IsLetter(r) && !notNames.Match(cell)
}

// cellCounts describes a record's cells by how they compare with a header.
type cellCounts struct {
	all, filled int
	gaps        int // empty, where the header has a name
	values      int // neither a word nor one of the header's names
	known       int // among the header's names
	knownWords  int // known, and not a number
	inPlace     int // a known word, where the header has it
	misplaced   int // a name, in a numeric column
}

// similarity judges the record at i. Most rows are dismissed at their first numbers.
func (d *namedDecoder) similarity(i int, h *header) similarity {
	if len(h.places) < 2 || isDigit(d.cells.rest[i]) && !h.hasNumbers {
		return unlike
	}
	switch n := d.countCells(i, h); {
	case n.knownWords > 0 && n.known > 1 && 2*n.known > n.filled:
		return likely
	case n.values > 0 || n.gaps > 0:
		return unlike
	case n.knownWords > 0 && (n.known > 1 || n.inPlace > 0 && n.filled > 1 || n.all == 1), n.misplaced > 1 && n.misplaced == len(h.numeric):
		return possible
	default:
		return unlike
	}
}

// countCells stops early once the record at i has too many values to be a header.
func (d *namedDecoder) countCells(i int, h *header) (n cellCounts) {
	c := d.cells
	kept, firstPlace := len(c.text), -1
	var cell record.Value
	for more := true; more && n.values <= max(1, n.known); n.all++ {
		i, more, _ = c.field(i, &c.dialect, &cell)
		place, text := n.all, bytes.TrimSpace(cell.Bytes)
		if len(text) == 0 {
			if place < h.named {
				n.gaps++
			}
			continue
		}
		if n.filled++; slices.Contains(h.numeric, place) && isName(text) {
			n.misplaced++
		}
		switch at, has := d.placeOf(text, h); {
		case has && at != firstPlace:
			if n.known++; n.known == 1 {
				firstPlace = at
			}
			if !isDigit(text[0]) {
				if n.knownWords++; at == place {
					n.inPlace++
				}
			}
		case !isWord(text) && (!h.hasNumbers || !isDigit(text[0])):
			n.values++
		}
	}
	c.text = c.text[:kept]
	return n
}

func (d *namedDecoder) placeOf(name []byte, h *header) (place int, has bool) {
	if h.lengths&(1<<(len(name)%64)) == 0 {
		return 0, false
	}
	d.fold = names.AppendFolded(d.fold[:0], name)
	for i, b := range d.fold {
		d.fold[i] = byte(withoutSeparator(rune(b)))
	}
	place, has = h.places[string(d.fold)]
	return place, has
}

var (
	errHeaderOrRow = fault.InvalidHeader.New("the record may be a row or a second header, so the rest of the message is rejected with it; send each file as a message of its own")
	number         = regexp.MustCompile(`^[-+]?\d[\d.,:/ +\-TZ]*$`)
)

// followHeaders skips any further headers that come next in a message that began with one.
// Only the rows around such a line can show that it is not a row: they have numbers where it has words.
func (d *namedDecoder) followHeaders() error {
	c := d.cells
	for start, found := c.findRecord(); found; start, found = c.findRecord() {
		like := d.similarity(start, d.header)
		if like == unlike {
			break
		}
		var before []string
		for i := 0; d.hasRow && i < len(d.header.columns); i++ {
			before = append(before, string(d.row.Values[i].Bytes))
		}
		listed, end, _ := c.readNames(start)
		after := d.recordAfter(end)
		hasNumber := func(row []string) bool {
			for i := range min(len(row), len(listed)) {
				if number.MatchString(row[i]) && isWord([]byte(listed[i])) {
					return true
				}
			}
			return false
		}
		switch above, below := hasNumber(before), hasNumber(after); {
		case d.header.equals(listed) && d.given == nil:
			return record.ErrHeaderLine
		case d.header.equals(listed), above && below, like == likely && (above || below):
			h, err := d.readHeader(start)
			if err != nil {
				return fault.Errorf("%w; the rest of the message is rejected", err)
			}
			d.use(h)
		case like == likely || below:
			return errHeaderOrRow
		default:
			return nil
		}
	}
	return nil
}

// recordAfter returns the fields of the record that follows the one that ends at end.
func (d *namedDecoder) recordAfter(end int) (cells []string) {
	c := d.cells
	rest := c.rest
	c.rest = rest[end+c.terminatorAt(end):]
	if start, found := c.findRecord(); found {
		cells, _, _ = c.readNames(start)
	}
	c.rest = rest
	return cells
}
