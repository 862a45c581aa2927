package monitor

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mattn/go-runewidth"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
)

// lines is the status for people. A remark goes under its row, where it has room.
func (s *status) lines() (lines []string) {
	if !s.Led {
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
	widths := make([]int, len(rows[0].cells))
	for _, r := range rows {
		for i, cell := range r.cells {
			r.cells[i] = rejects.Harmless(cell)
			widths[i] = max(widths[i], runewidth.StringWidth(r.cells[i]))
		}
	}
	for _, r := range rows {
		for i, cell := range r.cells {
			if r.cells[i] = runewidth.FillLeft(cell, widths[i]); i < 2 {
				r.cells[i] = runewidth.FillRight(cell, widths[i])
			}
		}
		if lines = append(lines, strings.Join(r.cells, "  ")); r.remark != "" {
			lines = append(lines, "    "+oneLine(r.remark))
		}
	}
	return lines
}

func oneLine(text string) string {
	return rejects.Harmless(strings.Join(strings.Fields(text), " "))
}

// jsonLines is the status for programs: a line for each microbatch and export.
func (s *status) jsonLines() (string, error) {
	type microbatchLine struct {
		microbatch
		RateWindow float64   `json:"rate_window_seconds"`
		At         time.Time `json:"at"`
	}
	type exportLine struct {
		export
		At time.Time `json:"at"`
	}
	var text, escaped strings.Builder
	encoder := json.NewEncoder(&text)
	for _, m := range s.Microbatches {
		if err := encoder.Encode(microbatchLine{m, s.RateWindow.Seconds(), s.At}); err != nil {
			return "", err
		}
	}
	for _, e := range s.Exports {
		if err := encoder.Encode(exportLine{e, s.At}); err != nil {
			return "", err
		}
	}
	// JSON lets the upper control characters stand, and some terminals obey them.
	for _, char := range text.String() {
		if char != '\n' && unicode.IsControl(char) {
			fmt.Fprintf(&escaped, `\u%04x`, char)
		} else {
			escaped.WriteRune(char)
		}
	}
	return escaped.String(), nil
}
