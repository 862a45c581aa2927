package verify

import (
	"fmt"
	"strings"
)

// maxRanges keeps a report short, and its memory bounded.
const maxRanges = 20

// Offsets is a set of offsets that are added in rising order.
type Offsets struct {
	// Ranges are the first few, each as its first and its last offset.
	Ranges [][2]int64 `json:"ranges,omitempty"`
	// Size counts all the offsets, listed or not.
	Size int64 `json:"offsets"`

	end int64
}

func between(from, to int64) (o Offsets) {
	o.add(from, to)
	return o
}

func (o *Offsets) add(from, to int64) {
	if from = max(from, o.end); from >= to {
		return
	}
	switch last := len(o.Ranges) - 1; {
	case last >= 0 && o.Ranges[last][1]+1 == from:
		o.Ranges[last][1] = to - 1
	case len(o.Ranges) < maxRanges:
		o.Ranges = append(o.Ranges, [2]int64{from, to - 1})
	}
	o.Size, o.end = o.Size+to-from, to
}

func (o *Offsets) join(later Offsets) {
	for _, r := range later.Ranges {
		o.add(r[0], r[1]+1)
	}
	o.Size += later.unlisted()
}

func (o Offsets) unlisted() int64 {
	n := o.Size
	for _, r := range o.Ranges {
		n -= r[1] + 1 - r[0]
	}
	return n
}

func (o Offsets) String() string {
	parts := make([]string, len(o.Ranges))
	for i, r := range o.Ranges {
		if parts[i] = fmt.Sprint(r[0]); r[1] > r[0] {
			parts[i] += fmt.Sprint("-", r[1])
		}
	}
	text := strings.Join(parts, ", ")
	if more := o.unlisted(); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
