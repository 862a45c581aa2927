package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// span is some offsets, without its end.
type span struct{ start, end int64 }

func (s span) has(offset int64) bool { return s.start <= offset && offset < s.end }

func (s span) within(bounds span) span {
	return span{max(s.start, bounds.start), min(s.end, bounds.end)}
}

// spans are a set of offsets: in order, and none empty or touching another.
type spans []span

func union(parts ...span) (set spans) {
	for _, s := range slices.SortedFunc(slices.Values(parts), func(a, b span) int { return cmp.Compare(a.start, b.start) }) {
		switch last := len(set) - 1; {
		case s.start >= s.end:
		case last >= 0 && s.start <= set[last].end:
			set[last].end = max(set[last].end, s.end)
		default:
			set = append(set, s)
		}
	}
	return set
}

func (set spans) has(offset int64) bool {
	return slices.ContainsFunc(set, func(s span) bool { return s.has(offset) })
}

func (set spans) within(bounds span) spans {
	parts := make([]span, len(set))
	for i, s := range set {
		parts[i] = s.within(bounds)
	}
	return union(parts...)
}

// gaps returns the offsets within some bounds that the set lacks.
func (set spans) gaps(bounds span) spans {
	var parts []span
	for _, s := range set.within(bounds) {
		parts, bounds.start = append(parts, span{bounds.start, s.start}), s.end
	}
	return union(append(parts, bounds)...)
}

func (set spans) sql() string {
	parts := make([]string, len(set))
	for i, s := range set {
		parts[i] = fmt.Sprintf("[%d,%d)", s.start, s.end)
	}
	return "'{" + strings.Join(parts, ",") + "}'::int8multirange"
}

// maxRanges keeps a report short.
const maxRanges = 20

// Offsets is a set of offsets, as a report shows it.
type Offsets struct {
	// Ranges are the first few, each as its first and its last offset.
	Ranges [][2]int64 `json:"ranges,omitempty"`
	// Size counts all the offsets, listed or not.
	Size int64 `json:"offsets,omitempty"`
}

func (set spans) shown() (o Offsets) {
	for i, s := range set {
		if o.Size += s.end - s.start; i < maxRanges {
			o.Ranges = append(o.Ranges, [2]int64{s.start, s.end - 1})
		}
	}
	return o
}

func (o Offsets) String() string {
	parts, more := make([]string, len(o.Ranges)), o.Size
	for i, r := range o.Ranges {
		if parts[i], more = fmt.Sprint(r[0]), more-(r[1]+1-r[0]); r[1] > r[0] {
			parts[i] += fmt.Sprint("-", r[1])
		}
	}
	text := strings.Join(parts, ", ")
	if more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
