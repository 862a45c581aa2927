package monitor

import (
	"io"
	"strings"
	"time"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// lines is the status for people. A remark goes under its row, where it has room.
func (s *status) lines() (lines []string) {
	if !s.HasLeader {
		lines = append(lines, "No scheduler is running; start one with: vkconf launch", "")
	}
	rows := []row{{cells: []string{"microbatch", "state", "health", "lag", "age", "rows/s", "loaded", "rejected", "skipped", "last commit"}}}
	for _, m := range s.Microbatches {
		rows = append(rows, row{[]string{
			m.Name, m.State, string(m.Health), lag(m.Lag), age(m.LagSeconds), rate(m.Rate), count(m.Loaded), count(m.Rejected), count(m.Skipped), s.Ago(m.LastCommit),
		}, s.Remark(m)})
	}
	switch {
	case len(s.Microbatches) > 0:
		lines = append(append(lines, align(rows, 3)...), "",
			"Age is that of the oldest message not yet loaded, and ? is unknown. Rates are over the last "+span(s.RateWindow)+".")
	case len(s.Exports) == 0:
		lines = append(lines, "There is no microbatch; make one with: vkconf ingest")
	}
	if len(s.Partitions) > 0 {
		lines = append(append(lines, ""), align(s.partitionRows(), 1)...)
	}
	if len(s.Exports) == 0 {
		return lines
	}

	rows = []row{{cells: []string{"export", "state", "health", "lag", "age", "sent", "failed", "last sent"}}}
	for _, e := range s.Exports {
		rows = append(rows, row{[]string{e.Name, e.State, string(e.Health), lag(e.Lag), age(e.LagSeconds), count(e.Sent), count(e.Failed), s.Ago(e.LastSent)}, e.Remark()})
	}
	if len(s.Microbatches) > 0 {
		lines = append(lines, "")
	}
	return append(lines, align(rows, 3)...)
}

func (s *status) partitionRows() []row {
	rows := []row{{cells: []string{"topic", "partition", "next offset", "end offset", "lag", "age", "loaded through"}}}
	for _, p := range s.Partitions {
		through, remark := "?", ""
		if p.LoadedThrough != nil {
			through = p.LoadedThrough.Format(time.RFC3339)
		}
		if p.OpenTransactionSince != nil {
			remark = "an open Kafka transaction, first seen " + s.Ago(p.OpenTransactionSince) + ", holds back its messages"
		}
		rows = append(rows, row{[]string{p.Topic, count(int64(p.Partition)), lag(p.NextOffset), lag(p.EndOffset), lag(p.Lag), age(p.LagSeconds), through}, remark})
	}
	return rows
}

type row struct {
	cells  []string
	remark string
}

// align puts some columns of words to the left, and the figures after them to the right.
func align(rows []row, words int) (lines []string) {
	cells := make([][]string, len(rows))
	for i, r := range rows {
		cells[i] = r.cells
	}
	for i, line := range output.Align(cells, func(column int) bool { return column >= words }) {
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
		RateWindow float64     `json:"rate_window_seconds"`
		At         time.Time   `json:"at"`
		Partitions []partition `json:"partitions,omitempty"`
	}
	type exportLine struct {
		export
		At time.Time `json:"at"`
	}
	var lines []any
	for _, m := range s.Microbatches {
		lines = append(lines, microbatchLine{m, s.RateWindow.Seconds(), s.At, s.Partitions})
	}
	for _, e := range s.Exports {
		lines = append(lines, exportLine{e, s.At})
	}
	// JSON leaves the C1 control characters unescaped, and some terminals obey them.
	return output.JSONLines(output.Escaping(out), lines...)
}
