package monitor

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const (
	shortestPlot, longestPlot = time.Minute, 10 * time.Minute
	// total is a trail's key for all microbatches. None has an empty name.
	total = ""
)

// trail is the recent samples' figures, oldest first.
type trail []moment

type moment struct {
	at     time.Time
	points map[string]point
}

// point has NaN for what is unknown.
type point struct{ rate, lag, age float64 }

func orNaN[T int64 | float64](figure *T) float64 {
	if figure == nil {
		return math.NaN()
	}
	return float64(*figure)
}

// extend adds a moment, which is a gap if there are no microbatches.
func (t trail) extend(now time.Time, microbatches []microbatch) trail {
	points := make(map[string]point, len(microbatches)+1)
	for _, m := range microbatches {
		points[m.Name] = point{m.Rate, orNaN(m.Lag), orNaN(m.LagSeconds)}
	}
	if sum := summarizeAll(microbatches, nil); len(microbatches) > 0 {
		points[total] = point{sum.Rate, orNaN(sum.Lag), orNaN(sum.LagSeconds)}
	}
	kept := slices.DeleteFunc(slices.Clone(t), func(m moment) bool { return now.Sub(m.at) > longestPlot })
	return append(kept, moment{now, points})
}

// plot is SVG path data, in a box 1000 wide and 100 high.
type plot struct {
	Line, Area string
	// Peak is the highest value, and Span the time across.
	Peak float64
	Span time.Duration
}

// PeakAge is the peak of a plot of seconds.
func (p plot) PeakAge() string { return age(&p.Peak) }

// plot draws one figure of a microbatch in at most so many steps, with gaps where it is unknown.
func (t trail) plot(name string, steps int, figure func(point) float64) plot {
	now := t[len(t)-1].at
	var times []time.Time
	var values []float64
	p := plot{Span: shortestPlot}
	for step := range slices.Chunk(t, len(t)/steps+1) {
		value := math.NaN()
		for _, m := range step {
			if point, ok := m.points[name]; ok && (math.IsNaN(value) || figure(point) > value) {
				value = figure(point) // a step shows its peak
			}
		}
		if value > p.Peak {
			p.Peak = value
		}
		times, values = append(times, step[len(step)-1].at), append(values, value)
		p.Span = max(p.Span, now.Sub(times[0]))
	}

	var line, area strings.Builder
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		x, y := 1000-1000*now.Sub(times[i]).Seconds()/p.Span.Seconds(), 100-100*value/max(p.Peak, 1)
		if i == 0 || math.IsNaN(values[i-1]) {
			line.WriteString("M")
			fmt.Fprintf(&area, "M%.0f 100 ", x)
		}
		position := fmt.Sprintf("%.0f %.1f ", x, y)
		line.WriteString(position)
		area.WriteString(position)
		if i == len(values)-1 || math.IsNaN(values[i+1]) {
			area.WriteString("V100Z")
		}
	}
	p.Line, p.Area = line.String(), area.String()
	return p
}
