package monitor

import (
	"io"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// lines is the status for people. A remark goes under its row, where it has room.
func (s *status) lines() (lines []string) {
	if !s.HasLeader {
		lines = append(lines, "No scheduler is running; start one with: vkconf launch", "")
	}
	rows := []row{{cells: []string{"microbatch", "state", "lag", "rows/s", "loaded", "rejected", "skipped", "last commit"}}}
	for _, m := range s.Microbatches {
		rows = append(rows, row{[]string{
			m.Name, m.State, lag(m.Lag, m.LagIsStale), rate(m.Rate), count(m.Loaded), count(m.Rejected), count(m.Skipped), s.Ago(m.LastCommit),
		}, s.Remark(m)})
	}
	switch {
	case len(s.Microbatches) > 0:
		lines = append(append(lines, align(rows)...), "", "Rates are over the last "+span(s.RateWindow)+".")
	case len(s.Exports) == 0:
		lines = append(lines, "There is no microbatch; make one with: vkconf ingest")
	}
	if slices.ContainsFunc(s.Microbatches, func(m microbatch) bool { return m.LagIsStale }) {
		lines[len(lines)-1] += " A lag of ? or N+ is not being kept up to date."
	}
	if len(s.Exports) == 0 {
		return lines
	}

	rows = []row{{cells: []string{"export", "state", "sent", "failed", "last sent"}}}
	for _, e := range s.Exports {
		rows = append(rows, row{[]string{e.Name, e.State, count(e.Sent), count(e.Failed), s.Ago(e.LastSent)}, e.Remark()})
	}
	if len(s.Microbatches) > 0 {
		lines = append(lines, "")
	}
	return append(lines, align(rows)...)
}

type row struct {
	cells  []string
	remark string
}

// align puts a name and a state to the left, and the figures after them to the right.
func align(rows []row) (lines []string) {
	cells := make([][]string, len(rows))
	for i, r := range rows {
		cells[i] = r.cells
	}
	for i, line := range output.Align(cells, func(column int) bool { return column >= 2 }) {
		if lines = append(lines, line); rows[i].remark != "" {
			lines = append(lines, "    "+oneLine(rows[i].remark))
		}
	}
	return lines
}

func oneLine(text string) string {
	return output.Escape(strings.Join(strings.Fields(text), " "))
}

// printJSON writes the status for programs: a line for each microbatch and export.
func (s *status) printJSON(out io.Writer) error {
	type microbatchLine struct {
		microbatch
		RateWindow float64   `json:"rate_window_seconds"`
		At         time.Time `json:"at"`
	}
	type exportLine struct {
		export
		At time.Time `json:"at"`
	}
	var lines []any
	for _, m := range s.Microbatches {
		lines = append(lines, microbatchLine{m, s.RateWindow.Seconds(), s.At})
	}
	for _, e := range s.Exports {
		lines = append(lines, exportLine{e, s.At})
	}
	// JSON leaves the C1 control characters unescaped, and some terminals obey them.
	return output.JSONLines(output.Escaping(out), lines...)
}
