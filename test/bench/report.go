package main

import (
	"fmt"
	"html"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
)

func printWays(ways []*way) error {
	out := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(out, "way\tseconds\tfastest-slowest\trecords/s\tclient CPU s\tµs a record\tpeak MiB\ttimes as long as")
	for _, w := range ways {
		fmt.Fprintf(out, "%s\t%.2f\t%.2f-%.2f\t%.0f\t%.2f\t%.2f\t%s\t", w.name, median(w.all(wall)), slices.Min(w.all(wall)), slices.Max(w.all(wall)),
			w.rate(), median(w.all(cpu)), 1e6*median(w.all(cpu))/float64(w.records), label(w.peak()))
		if w.base != nil {
			fmt.Fprintf(out, "%.2f %s", median(w.all(wall))/median(w.base.all(wall)), w.base.name)
		}
		fmt.Fprintln(out)
	}
	return out.Flush()
}

func wall(u usage) float64    { return u.Wall.Seconds() }
func cpu(u usage) float64     { return u.CPU.Seconds() }
func peakMiB(u usage) float64 { return float64(u.PeakBytes) / (1 << 20) }

func (w *way) rate() float64 { return float64(w.records) / median(w.all(wall)) }
func (w *way) peak() float64 { return slices.Max(w.all(peakMiB)) }

func (w *way) all(figure func(usage) float64) []float64 {
	figures := make([]float64, len(w.runs))
	for i, u := range w.runs {
		figures[i] = figure(u)
	}
	return figures
}

// label is blank for a figure that was not measured.
func label(figure float64) string {
	if figure == 0 {
		return ""
	}
	return fmt.Sprintf("%.0f", figure)
}

func median(figures []float64) float64 {
	sorted := slices.Sorted(slices.Values(figures))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// draw plots each way's rate and memory as bars.
func (b *bench) draw(ways []*way) error {
	if b.plot == "" {
		return nil
	}
	const rowHeight, longestBar = 26, 230
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="800" height="%d" font-family="sans-serif" font-size="13">`+
		"\n"+`<rect width="100%%" height="100%%" fill="white"/>`+"\n", (len(ways)+2)*rowHeight)
	for i, w := range ways {
		fmt.Fprintf(&svg, `<text x="170" y="%d" text-anchor="end">%s</text>`+"\n", (i+2)*rowHeight, html.EscapeString(w.name))
	}
	panel := func(left float64, title string, figure func(*way) float64) {
		fmt.Fprintf(&svg, `<text x="%g" y="%d" font-weight="bold">%s</text>`+"\n", left, rowHeight-4, title)
		var most float64
		for _, w := range ways {
			most = max(most, figure(w))
		}
		for i, w := range ways {
			colour, length, line := "#9aa4ae", longestBar*figure(w)/most, (i+2)*rowHeight
			if strings.HasPrefix(w.name, "vkconf") {
				colour = "#1f6fb2"
			}
			fmt.Fprintf(&svg, `<rect x="%g" y="%d" width="%.1f" height="18" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
				left, line-14, length, colour, left+length+6, line, label(figure(w)))
		}
	}
	panel(180, "Thousands of rows a second", func(w *way) float64 { return w.rate() / 1000 })
	panel(500, "Peak memory, MiB", (*way).peak)
	return os.WriteFile(b.plot, []byte(svg.String()+"</svg>\n"), 0o644)
}
