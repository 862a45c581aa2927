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
	// smoothing is how many samples a plotted rate spans: batches commit in lumps.
	smoothing = 5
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
type point struct {
	loaded    int64
	rate, lag float64
}

func (t trail) extend(now time.Time, microbatches []microbatch) trail {
	points, sum := map[string]point{}, point{rate: math.NaN(), lag: math.NaN()}
	for _, m := range microbatches {
		p := point{loaded: m.Loaded, rate: math.NaN(), lag: math.NaN()}
		if m.Lag != nil {
			p.lag = float64(*m.Lag)
		}
		for _, earlier := range t[max(0, len(t)-smoothing):] {
			if from, ok := earlier.points[m.Name]; ok && from.loaded <= m.Loaded && now.Sub(earlier.at) >= time.Second {
				p.rate = float64(m.Loaded-from.loaded) / now.Sub(earlier.at).Seconds()
				break
			}
		}
		points[m.Name], sum.rate, sum.lag = p, addKnown(sum.rate, p.rate), addKnown(sum.lag, p.lag)
	}
	points[total] = sum
	kept := slices.DeleteFunc(slices.Clone(t), func(m moment) bool { return now.Sub(m.at) > longestPlot })
	return append(kept, moment{now, points})
}

func addKnown(a, b float64) float64 {
	switch {
	case math.IsNaN(a):
		return b
	case math.IsNaN(b):
		return a
	}
	return a + b
}

// plot is SVG path data, in a box 1000 wide and 100 high.
type plot struct {
	Line, Area string
	// Top is the value at the top, and Span the time across.
	Top  int64
	Span time.Duration
}

// plot draws one figure of a microbatch in at most so many steps, with gaps where it is unknown.
func (t trail) plot(name string, steps int, figure func(point) float64) plot {
	now := time.Now()
	var times []time.Time
	var values []float64
	p, highest := plot{Span: shortestPlot}, 1.0
	for step := range slices.Chunk(t, len(t)/steps+1) {
		value := math.NaN()
		for _, m := range step {
			if point, ok := m.points[name]; ok && (math.IsNaN(value) || figure(point) > value) {
				value = figure(point) // a step shows its peak
			}
		}
		if value > highest {
			highest = value
		}
		times, values = append(times, step[len(step)-1].at), append(values, value)
		p.Span = max(p.Span, now.Sub(times[0]))
	}
	unit := math.Pow(10, math.Floor(math.Log10(highest)))
	p.Top = int64(math.Ceil(highest/unit) * unit)

	var line, area strings.Builder
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		x, y := 1000-1000*now.Sub(times[i]).Seconds()/p.Span.Seconds(), 100-100*value/float64(p.Top)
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
