package explode

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"

	"github.com/vkconf/vkconf/parser/record"
)

// label says which element a reject is of, and so keeps a replay from loading the record's others again.
// The position comes last, so that a message's rejects begin alike and can share their bytes.
type label struct {
	position int
	// isCut is true if the record has been left with only that element. Otherwise
	// replaying a long array would take the square of its size.
	isCut bool
}

const (
	opening = "explode="
	closing = "\nelement="
	uncut   = " of all"
)

func (l label) wrap(path string, message []byte) []byte {
	wrapped := fmt.Appendf(nil, "%s%s\n%s%s%d", opening, path, message, closing, l.position)
	if !l.isCut {
		wrapped = append(wrapped, uncut...)
	}
	return wrapped
}

// PathOf returns the array that a reject is an element of, or "" if it is none.
func PathOf(reject []byte) string {
	line, _, _ := bytes.Cut(reject, []byte("\n"))
	path, opens := bytes.CutPrefix(line, []byte(opening))
	if !opens {
		return ""
	}
	if found, _ := cutLabel(reject, string(path)); found.position == 0 {
		return ""
	}
	return string(path)
}

// cutLabel returns the zero label for a message that has none.
func cutLabel(message []byte, path string) (label, []byte) {
	rest, hasPath := bytes.CutPrefix(message, []byte(opening+path+"\n"))
	end := bytes.LastIndex(rest, []byte(closing))
	if !hasPath || end < 0 {
		return label{}, message
	}
	digits, isWhole := strings.CutSuffix(string(rest[end+len(closing):]), uncut)
	position, err := strconv.Atoi(digits)
	if err != nil || position < 1 {
		return label{}, message
	}
	return label{position, !isWhole}, rest[:end]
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
	} else {
		raw = p.raw
	}
	if p.inner != nil {
		raw = p.inner.Wrap(raw)
	}
	return f.wrap(p.path, raw)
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

// ofRecord is for a whole record. One that is replayed keeps its label.
func (f *framings) ofRecord(path string, parent *record.Row) (raw []byte, _ record.Framing) {
	if f.replayed.position == 0 {
		return parent.Raw, parent.Framing
	}
	return excerpt(parent.Raw), &framing{&parentFraming{path: path, raw: parent.Raw, inner: parent.Framing}, f.replayed}
}

// excerpt stands for a record that its framing holds whole, since each element's reject shows its own copy.
func excerpt(raw []byte) []byte { return raw[:min(len(raw), 1<<10)] }

func (f *framings) ofElement(path string, parent *record.Row, e *Element, position int) (raw []byte, _ record.Framing) {
	if f.replayed.position > 0 {
		return f.ofRecord(path, parent)
	}
	own, p := take(&f.free, 256), f.current
	if *own = (framing{p, label{position, p.Cutter != nil}}); !own.isCut {
		return excerpt(p.raw), own
	}
	return p.raw[p.From+e.From : p.From+e.To], own
}
