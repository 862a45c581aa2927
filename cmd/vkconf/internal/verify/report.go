package verify

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
)

// Status is the outcome of one of a partition's two checks.
type Status string

// The statuses. OK covers all that is in Kafka, up to the stored offset.
const (
	OK        Status = "ok"
	Partial   Status = "partial"
	Unchecked Status = "unchecked"
	Mismatch  Status = "mismatch"
)

// Report is what was found in one partition.
type Report struct {
	Topic     string `json:"topic"`
	Partition int64  `json:"partition"`
	// Counts is the check of history and totals, and Rows that of the target.
	Counts   Check      `json:"counts"`
	Rows     Check      `json:"rows"`
	Findings []*Finding `json:"findings"`

	// due is how many offsets there were to check.
	due int64
	// logGone is true if the log that its stored offset belongs to is gone, perhaps with messages that were never read.
	logGone bool
}

// Check is a status, with the offsets that it covers and the messages or rows at them.
type Check struct {
	Status Status `json:"verdict"`
	Offsets
	Found int64 `json:"found"`
}

func (c *Check) add(from, to, found int64) {
	c.Offsets.add(from, to)
	c.Found += found
}

// Finding is a mismatch, or the reason why something was not checked.
type Finding struct {
	Kind     string `json:"kind"`
	Mismatch bool   `json:"mismatch"`
	// Warning marks data that the table lacks or repeats, perhaps on purpose.
	Warning bool   `json:"doubt"`
	Message string `json:"message"`
	// Count is of the rows or messages that are at fault, if any.
	Count int64 `json:"count,omitempty"`
	Offsets

	kind    *kind
	details []any
}

// find adds to the report's one finding of that kind.
func (r *Report) find(k *kind, at Offsets, count int64, details ...any) {
	i := slices.IndexFunc(r.Findings, func(f *Finding) bool { return f.kind == k })
	if i < 0 {
		i, r.Findings = len(r.Findings), append(r.Findings, &Finding{Kind: k.name, Mismatch: k.severity >= countsMismatch, Warning: k.severity == warning, kind: k, details: details})
	}
	r.Findings[i].Count += count
	r.Findings[i].join(at)
}

// findIn is find for a range, unless it is empty.
func (r *Report) findIn(k *kind, from, to int64) {
	if from < to {
		r.find(k, between(from, to), 0)
	}
}

func (r *Report) setStatus(due int64) {
	r.due = due
	for part, c := range map[severity]*Check{countsMismatch: &r.Counts, rowsMismatch: &r.Rows} {
		switch {
		case slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.kind.severity == part }):
			c.Status = Mismatch
		case c.Size == 0:
			c.Status = Unchecked
		case c.Size == due:
			c.Status = OK
		default:
			c.Status = Partial
		}
	}
	for _, f := range r.Findings {
		f.Message = fmt.Sprintf(strings.ReplaceAll(f.kind.text, "{n}", fmt.Sprint(f.Count)), f.details...)
	}
}

// Mismatched reports whether either check failed.
func (r *Report) Mismatched() bool { return r.Counts.Status == Mismatch || r.Rows.Status == Mismatch }

// Print writes reports for people, or as JSON lines.
func Print(out io.Writer, reports []*Report, asJSON bool) error {
	if asJSON {
		return output.JSONLines(out, reports...)
	}
	var text strings.Builder
	printTable(&text, reports)
	printFindings(&text, reports, "Mismatches:", countsMismatch, rowsMismatch)
	printFindings(&text, reports, "Warnings:", warning)
	printFindings(&text, reports, "Limits of the check:", notChecked)
	last, _ := Conclusion(reports)
	fmt.Fprintf(&text, "\n%s\n", last)
	_, err := io.WriteString(out, text.String())
	return err
}

// Conclusion returns the last line of a report, and whether everything was checked and found right.
func Conclusion(reports []*Report) (text string, verified bool) {
	hasWarning := func(r *Report) bool {
		return slices.ContainsFunc(r.Findings, func(f *Finding) bool { return f.Warning })
	}
	hasGap := func(r *Report) bool {
		return r.logGone || r.due > 0 && (r.Counts.Status != OK || r.Rows.Status != OK)
	}
	switch {
	case slices.ContainsFunc(reports, (*Report).Mismatched):
		return "Not verified: there is a mismatch.", false
	case slices.ContainsFunc(reports, hasWarning):
		return "Not verified: the table may lack or repeat rows. See the warnings above.", false
	case !slices.ContainsFunc(reports, func(r *Report) bool { return r.Counts.Size+r.Rows.Size > 0 }):
		return "Not verified: nothing could be checked.", false
	case slices.ContainsFunc(reports, hasGap):
		return "Verified only in part: what could be checked has no mismatch.", false
	}
	return "Verified: every message in Kafka, up to the stored offsets, is accounted for.", true
}

func (r *Report) name() string { return output.Escape(fmt.Sprint(r.Topic, "|", r.Partition)) }

func printTable(text *strings.Builder, reports []*Report) {
	rows := [][]string{{"PARTITION", "COUNTS", "MESSAGES", "AT OFFSETS", "TARGET", "ROWS", "AT OFFSETS"}}
	for _, r := range reports {
		row := []string{r.name()}
		for _, c := range []Check{r.Counts, r.Rows} {
			found := ""
			if c.Size > 0 {
				found = fmt.Sprint(c.Found)
			}
			row = append(row, string(c.Status), found, fmt.Sprint(c.Offsets))
		}
		rows = append(rows, row)
	}
	_ = output.Table(text, rows) // into memory
}

// printFindings prints a finding once if several partitions have it.
func printFindings(text *strings.Builder, reports []*Report, title string, severities ...severity) {
	var lines []string
	places := map[string][]string{}
	for _, r := range reports {
		for _, f := range r.Findings {
			if !slices.Contains(severities, f.kind.severity) {
				continue
			}
			line := ": " + output.Escape(f.Message)
			if f.Size > 0 {
				line = fmt.Sprint(" at ", f.Offsets, line)
			}
			if places[line] == nil {
				lines = append(lines, line)
			}
			places[line] = append(places[line], r.name())
		}
	}
	if len(lines) > 0 {
		fmt.Fprintf(text, "\n%s\n", title)
	}
	for _, line := range lines {
		var all string
		if len(places[line]) == len(reports) && len(reports) > 1 {
			all = "every partition"
		}
		fmt.Fprintf(text, "  %s%s\n", cmp.Or(all, strings.Join(places[line], ", ")), line)
	}
}
