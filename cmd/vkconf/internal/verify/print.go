package verify

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// Print writes the report for people, or as a line of JSON for each partition and each table.
func (r *Report) Print(out io.Writer, asJSON bool) error {
	if asJSON {
		return errors.Join(output.JSONLines(out, r.Partitions...), output.JSONLines(out, r.Tables...))
	}
	var text strings.Builder
	r.printVerdicts(&text)
	r.printFindings(&text, "Mismatches:", func(f *Finding) bool { return f.severity == mismatch })
	r.printFindings(&text, "Warnings:", func(f *Finding) bool { return f.severity == warning })
	r.printFindings(&text, "Limits of the check:", func(f *Finding) bool { return f.severity <= limit })
	text.WriteString("\n")
	for _, t := range r.Tables {
		if n := t.Repaired; n != nil {
			fmt.Fprintf(&text, "Repaired %s: %d inserted, %d updated, %d deleted.\n", output.Escape(t.Table), n.Inserted, n.Updated, n.Deleted)
		}
	}
	last, _ := r.Conclusion()
	_, err := fmt.Fprintln(out, text.String()+last)
	return err
}

// PrintRepairs writes what a repair would change.
func (r *Report) PrintRepairs(out io.Writer) error {
	var text strings.Builder
	for _, statement := range []string{"delete", "update", "insert"} {
		r.printFindings(&text, "A repair would "+statement+":", func(f *Finding) bool { return f.Repair == statement })
	}
	_, err := io.WriteString(out, strings.TrimPrefix(text.String(), "\n"))
	return err
}

func (r *PartitionReport) name() string { return fmt.Sprint(r.Topic, "|", r.Partition) }

func (r *Report) printVerdicts(text *strings.Builder) {
	rows := [][]string{{"PARTITION", "COUNTS", "MESSAGES", "AT OFFSETS"}}
	for _, p := range r.Partitions {
		rows = append(rows, []string{p.name(), string(p.Counts.Status), fmt.Sprint(p.Counts.Found), p.Counts.String()})
	}
	_ = output.Table(text, rows) // into memory
	rows = [][]string{{"TABLE", "TARGET", "ROWS", "EXPECTED"}}
	for _, t := range r.Tables {
		row := []string{t.Table, string(t.Rows.Status), fmt.Sprint(t.Rows.Found), fmt.Sprint(t.Expected)}
		if rows = append(rows, row); t.Rows.Status == Unchecked {
			row[2], row[3] = "", ""
		}
	}
	text.WriteString("\n")
	_ = output.Table(text, rows)
}

// printFindings prints a finding once if several partitions have it.
func (r *Report) printFindings(text *strings.Builder, title string, wanted func(*Finding) bool) {
	var lines, shared []string
	for _, t := range r.Tables {
		for _, f := range t.Findings {
			if wanted(f) {
				lines = append(lines, f.lines(t.Table)...)
			}
		}
	}
	places := map[string][]string{}
	for _, p := range r.Partitions {
		for _, f := range p.Findings {
			line := f.lines("")[0]
			if !wanted(f) {
				continue
			}
			if places[line] = append(places[line], p.name()); !slices.Contains(shared, line) {
				shared = append(shared, line)
			}
		}
	}
	for _, line := range shared {
		if len(places[line]) == len(r.Partitions) && len(r.Partitions) > 1 {
			places[line] = []string{"every partition"}
		}
		lines = append(lines, list(places[line])+line)
	}
	if len(lines) > 0 {
		fmt.Fprintf(text, "\n%s\n", title)
	}
	for _, line := range lines {
		fmt.Fprintf(text, "  %s\n", output.Escape(line))
	}
}

func (f *Finding) lines(place string) []string {
	if f.Size > 0 {
		place += " at " + f.String()
	}
	lines := strings.Split(place+": "+f.Message, "\n")
	for _, row := range f.Rows {
		lines = append(lines, "  "+row.String())
	}
	if more := f.Count - int64(len(f.Rows)); len(f.Rows) > 0 && more > 0 {
		lines = append(lines, fmt.Sprintf("  and %d more", more))
	}
	if f.NotRepaired != "" {
		lines = append(lines, "  Not repaired: "+f.NotRepaired+".")
	}
	return lines
}
