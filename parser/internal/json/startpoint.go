package json

import (
	"bytes"
	"slices"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/parser/internal/format"
	"github.com/vkconf/vkconf/parser/record"
)

// startPointFraming puts a record under the start point again, after as many
// empty occurrences as are skipped.
func (o options) startPointFraming() *format.Affixes {
	opening := append(format.AppendKey([]byte("{"), []byte(o.startPoint)), '[')
	skipped := bytes.Repeat(slices.Concat(opening, []byte("]}")), o.startOccurrence)
	return &format.Affixes{Before: slices.Concat(skipped, opening), After: []byte("]}")}
}

// findStarts notes the records under each occurrence of the start point.
// Since they may lie anywhere, the whole message must be well formed.
func (d *decoder) findStarts() error {
	d.starts, d.started = d.starts[:0], 0
	occurrences := 0
	for i := d.first; i < len(d.message); i = d.skipGap(i) {
		start := i
		if i = d.search(i, 0, &occurrences); i == broken {
			return d.brokenRecord(start, len(d.message))
		}
	}
	switch {
	case d.first == len(d.message) || occurrences > d.startOccurrence:
		return nil
	case occurrences == 0:
		return fault.InvalidEnvelope.Errorf("the message has no key %q, which is the start_point", fault.Public(d.startPoint))
	default:
		return fault.InvalidEnvelope.Errorf("start_point_occurrence skips %d of key %q, and the message has only %d",
			d.startOccurrence, fault.Public(d.startPoint), occurrences)
	}
}

func (d *decoder) search(i, depth int, occurrences *int) int {
	b, opening := d.message, at(d.message, i)
	if opening != '{' && opening != '[' || depth >= record.MaxDepth {
		return skipValue(b, i, depth)
	}
	closing := opening + ']' - '['
	var more bool
	for i, more = enter(b, i, closing); more; i, more = advance(b, i, closing) {
		found := false
		if opening == '{' {
			quoted, escaped, value := scanKey(b, i)
			i, found = value, value != broken && string(d.unquoteKey(quoted, escaped)) == d.startPoint
		}
		if !found {
			i = d.search(i, depth+1, occurrences)
		} else if *occurrences++; *occurrences > d.startOccurrence {
			i = d.noteStarts(i)
		} else {
			i = skipValue(b, i, depth+1)
		}
	}
	return i
}

// noteStarts notes the value at i as a record or, if it is an array, each element.
func (d *decoder) noteStarts(i int) int {
	if at(d.message, i) != '[' {
		d.starts = append(d.starts, i)
		return skipValue(d.message, i, 0)
	}
	var more bool
	for i, more = enter(d.message, i, ']'); more; i, more = advance(d.message, i, ']') {
		d.starts = append(d.starts, i)
		i = skipValue(d.message, i, 0)
	}
	return i
}

func (d *decoder) nextAtStartPoint(row *record.Row) bool {
	switch {
	case d.refusal != nil:
		row.Set(d.message, nil, d.refusal)
		d.refusal, d.started = nil, len(d.starts)
	case d.started < len(d.starts):
		d.record(d.starts[d.started], d.atStartPoint, row)
		d.started++
	default:
		return false
	}
	return true
}
