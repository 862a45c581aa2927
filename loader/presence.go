package loader

import "github.com/vkconf/vkconf/parser/record"

// Presence says which of a series of records had a field. A gap is a run of records that lacked it.
type Presence struct {
	Field  string
	Filled int64
	// FirstGap comes before the first that had it, and LastGap after the last. If none had it, all are in LastGap.
	FirstGap, LongestGap, LastGap int64
}

func (p *Presence) fill(records int64) {
	switch {
	case records == 0:
		return
	case p.Filled == 0:
		p.FirstGap = p.LastGap
	default:
		p.LongestGap = max(p.LongestGap, p.LastGap)
	}
	p.Filled, p.LastGap = p.Filled+records, 0
}

// Presences has the presence of each of a plan's fields, or is nil if there was no record.
type Presences []Presence

// Then adds the records that came next, under the same spec. It takes over later.
func (ps Presences) Then(later Presences) Presences {
	if len(later) > 0 && len(ps) != len(later) {
		return later
	}
	for i, next := range later {
		p := &ps[i]
		p.LastGap += next.FirstGap
		p.fill(next.Filled)
		p.LongestGap, p.LastGap = max(p.LongestGap, next.LongestGap), p.LastGap+next.LastGap
	}
	return ps
}

// presenceCounter counts a chunk's records. A field that is present costs it only a comparison.
type presenceCounter struct {
	seen    Presences
	records int64
	// counted is how many of the records each field's presence has been told of.
	counted []int64
}

func (c *presenceCounter) count(fields []record.Field, values []record.Value) {
	if c.records == 0 {
		c.seen, c.counted = make(Presences, len(fields)), make([]int64, len(fields))
	}
	for i := range values[:len(fields)] {
		if v := &values[i]; v.Kind == record.Absent && !v.Unavailable {
			c.seen[i].fill(c.records - c.counted[i])
			c.seen[i].LastGap++
			c.counted[i] = c.records + 1
		}
	}
	c.records++
}

// take returns what has been counted, and starts afresh.
func (c *presenceCounter) take(fields []record.Field) Presences {
	seen := c.seen
	for i := range seen {
		seen[i].Field = fields[i].Name
		seen[i].fill(c.records - c.counted[i])
	}
	*c = presenceCounter{}
	return seen
}
