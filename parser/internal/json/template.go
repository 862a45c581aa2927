package json

import (
	"encoding/binary"

	"github.com/vkconf/vkconf/parser/internal/names"
	"github.com/vkconf/vkconf/parser/record"
)

// template is an earlier record with its values cut out. Most records differ from the last only
// in those, so one comparison of the text between two values replaces reading the keys and brackets there.
type template struct {
	holes []hole
	tail  literal
	// missesLeft is how many records must fail to fit before another becomes the template.
	missesLeft int
}

// hole is the place of a key's value.
type hole struct {
	before literal
	key    *names.Key
	depth  int
	// opens is true of an object that only fills flattened fields. Its members have the next holes.
	opens bool
}

const (
	missesPerTemplate = 1024
	// longestTemplate bounds the record whose keys are kept.
	longestTemplate = 64 << 10
)

// rootObject is [decoder.object] for a whole record with no schema, into a row that is still empty.
func (d *decoder) rootObject(start int) (end int) {
	t, problem := &d.template, d.problem
	if len(t.holes) > 0 {
		if end = d.fillHoles(start); end != broken {
			return end
		}
		d.problem = problem
		d.matcher.Start(d.values)
	}
	end = d.object(start, d.matcher.Root(), nil, 0)
	if t.missesLeft--; t.missesLeft < 0 && end != broken && end-start <= longestTemplate {
		*t = template{missesLeft: missesPerTemplate}
		last := d.cutHoles(start, start, d.matcher.Root(), 1)
		if t.tail = newLiteral(d.message[max(last, start):end]); last == broken {
			t.holes = nil
		}
	}
	return end
}

// cutHoles adds the holes of the well-formed object at i. It takes and returns
// where the last hole ended, and returns broken for a key that the matcher does not keep.
func (d *decoder) cutHoles(i, last int, parent *names.Key, depth int) int {
	b := d.message
	var more bool
	for i, more = enter(b, i, '}'); more && last != broken; i, more = advance(b, skipValue(b, i, 0), '}') {
		quoted, escaped, value := scanKey(b, i)
		key := d.matcher.Child(parent, d.unquoteKey(quoted, escaped))
		if i = value; !key.Cached {
			return broken
		}
		opens := b[i] == '{' && key.Flattened && !key.Wanted && d.flattenMaps
		d.template.holes = append(d.template.holes, hole{newLiteral(b[last:i]), key, depth, opens})
		if opens {
			last = d.cutHoles(i, i, key, depth+1)
		} else {
			last = skipValue(b, i, 0)
		}
	}
	return last
}

// fillHoles reads the record at i. It returns broken for one that does not fit the template.
func (d *decoder) fillHoles(i int) int {
	b, holes := d.message, d.template.holes
	for n := range holes {
		h := &holes[n]
		if i = h.before.skip(b, i); uint(i) >= uint(len(b)) {
			return broken
		}
		switch v, c := d.matcher.EmptySlot(h.key), b[i]; {
		case v != nil && c == '"':
			if end, escaped := scanString(b, i); end == broken || escaped {
				i = d.scalar(i, h.key, v)
			} else {
				v.Kind, v.Bytes, i = record.String, b[i+1:end-1], end
			}
		case v != nil && c-'0' <= 9:
			end := scanNumber(b, i)
			v.Kind, v.Bytes, i = record.Number, b[i:max(i, end)], end
		case v != nil && c != '{' && c != '[' && c != 'n':
			i = d.scalar(i, h.key, v)
		case h.opens:
			d.matcher.Enter(h.key)
		default:
			i = d.value(i, h.key, nil, h.depth)
		}
	}
	return d.template.tail.skip(b, i)
}

// literal is a text that is compared a word at a time.
type literal struct {
	// head is its first bytes, and mask says how many of them it has.
	head, mask [2]uint64
	text       string
}

func newLiteral(text []byte) literal {
	l := literal{text: string(text)}
	for i, c := range text[:min(len(text), 16)] {
		l.head[i/8] |= uint64(c) << (i % 8 * 8)
		l.mask[i/8] |= 0xff << (i % 8 * 8)
	}
	return l
}

// skip returns the place after the literal if that stands at i, and else broken.
func (l *literal) skip(b []byte, i int) int {
	end := i + len(l.text)
	if i >= 0 && i <= len(b)-16 && len(l.text) <= 16 {
		words := (*[16]byte)(b[i : i+16])
		if (binary.LittleEndian.Uint64(words[:8])^l.head[0])&l.mask[0]|(binary.LittleEndian.Uint64(words[8:])^l.head[1])&l.mask[1] == 0 {
			return end
		}
	} else if i >= 0 && end <= len(b) && string(b[i:end]) == l.text {
		return end
	}
	return broken
}
