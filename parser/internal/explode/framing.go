package explode

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"

	"github.com/vkconf/vkconf/parser/record"
)

// label is the first line of a rejected element. It keeps a replay from loading the record's other elements again.
type label struct {
	position int
	// isCut is true if the record has been left with only that element. Otherwise the
	// rejects of a long array would take the square of its size.
	isCut bool
}

const uncut = " of all"

func (l label) line(path string) []byte {
	if l.isCut {
		return fmt.Appendf(nil, "%s[%d]\n", path, l.position)
	}
	return fmt.Appendf(nil, "%s[%d]%s\n", path, l.position, uncut)
}

var afterPath = regexp.MustCompile(`^\[([1-9][0-9]{0,8})\](` + uncut + `)?\n`)

// cutLabel returns the zero label for a message that has none.
func cutLabel(message []byte, path string) (label, []byte) {
	rest, hasPath := bytes.CutPrefix(message, []byte(path))
	parts := afterPath.FindSubmatch(rest)
	if !hasPath || parts == nil {
		return label{}, message
	}
	position, _ := strconv.Atoi(string(parts[1]))
	return label{position, len(parts[2]) == 0}, rest[len(parts[0]):]
}

// parentFraming is what the framings of one record's elements share.
type parentFraming struct {
	Array
	path  string
	raw   []byte
	inner record.Framing
}

type framing struct {
	parent *parentFraming
	label
}

// Wrap implements [record.Framing].
func (f *framing) Wrap(raw []byte) []byte {
	p := f.parent
	if p.Cutter != nil {
		raw = p.Cutter.Cut(p.raw, p.From, p.To, raw)
	}
	if p.inner != nil {
		raw = p.inner.Wrap(raw)
	}
	return append(f.line(p.path), raw...)
}

// framings hands them out. They outlive their rows, so they are allocated many at a time.
type framings struct {
	// replayed is the label of the current message, if it has one.
	replayed    label
	current     *parentFraming
	freeParents []parentFraming
	free        []framing
}

func take[T any](free *[]T, batch int) *T {
	if len(*free) == 0 {
		*free = make([]T, batch)
	}
	taken := &(*free)[0]
	*free = (*free)[1:]
	return taken
}

// enter starts on a record's array.
func (f *framings) enter(path string, parent *record.Row, array Array) {
	f.current = take(&f.freeParents, 64)
	*f.current = parentFraming{Array: array, path: path, raw: parent.Raw, inner: parent.Framing}
}

// ofRecord returns the framing of a whole record. One that is replayed keeps its label.
func (f *framings) ofRecord(path string, parent *record.Row) record.Framing {
	if f.replayed.position == 0 {
		return parent.Framing
	}
	return &framing{&parentFraming{path: path, inner: parent.Framing}, f.replayed}
}

func (f *framings) ofElement(path string, parent *record.Row, e *Element, position int) (raw []byte, _ record.Framing) {
	if f.replayed.position > 0 {
		return parent.Raw, f.ofRecord(path, parent)
	}
	own, p := take(&f.free, 256), f.current
	if *own = (framing{p, label{position, p.Cutter != nil}}); !own.isCut {
		return p.raw, own
	}
	return p.raw[p.From+e.From : p.From+e.To], own
}
