package verify

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// Status is the outcome of a check.
type Status string

// The statuses. OK covers all that was loaded, up to the stored offsets.
const (
	OK        Status = "ok"
	Partial   Status = "partial"
	Unchecked Status = "unchecked"
	Mismatch  Status = "mismatch"
)

// Report is what a run has found.
type Report struct {
	Partitions []*PartitionReport
	Tables     []*TableReport
}

// PartitionReport says which messages were read.
type PartitionReport struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Counts is the check of the running totals against Kafka. Rows has the status of all the tables together.
	Counts   Check      `json:"counts"`
	Rows     Check      `json:"rows"`
	Findings []*Finding `json:"findings"`
}

// TableReport compares a table with what the messages give, which is Expected rows.
type TableReport struct {
	Table    string     `json:"table"`
	Rows     Check      `json:"rows"`
	Expected int64      `json:"expected"`
	Findings []*Finding `json:"findings"`
	Repaired *Repairs   `json:"repaired,omitempty"`
}

// Check is a status, with the number of messages or rows that were found, and the offsets of the messages.
type Check struct {
	Status Status `json:"verdict"`
	Offsets
	Found int64 `json:"found,omitempty"`
}

// Finding is a difference, or the reason why something was not checked.
type Finding struct {
	Kind     string `json:"kind"`
	Mismatch bool   `json:"mismatch"`
	// Warning marks a difference that may be intended.
	Warning bool   `json:"doubt"`
	Message string `json:"message"`
	Offsets
	// Problem is how Count rows differ, of which Rows are the first.
	Problem string   `json:"problem,omitempty"`
	Count   int64    `json:"count,omitempty"`
	Rows    []Row    `json:"rows,omitempty"`
	Columns []string `json:"columns,omitempty"`
	// A mismatch in a run that may repair has one of these: the statement that would mend it, or why none will.
	Repair      string `json:"repair,omitempty"`
	NotRepaired string `json:"not_repaired,omitempty"`

	severity severity
	group    *group
}

// Row names one by its key or its message, or else by its place in the table. It has no other value.
type Row struct {
	Key       map[string]json.RawMessage `json:"key,omitempty"`
	Topic     string                     `json:"topic,omitempty"`
	Partition *int64                     `json:"partition,omitempty"`
	Offset    *int64                     `json:"offset,omitempty"`
	CTID      string                     `json:"ctid,omitempty"`
	// Columns are those that differ.
	Columns []string `json:"columns,omitempty"`
}

func (r Row) String() string {
	var parts []string
	for name, value := range r.Key {
		parts = append(parts, name+"="+string(value))
	}
	slices.Sort(parts)
	if r.Partition != nil && r.Offset != nil {
		parts = append(parts, fmt.Sprintf("%s|%d at %d", r.Topic, *r.Partition, *r.Offset))
	}
	if r.CTID != "" {
		parts = append(parts, "ctid="+r.CTID)
	}
	if len(parts) == 0 {
		parts = []string{"a row with no key or offset"}
	}
	if len(r.Columns) > 0 {
		return strings.Join(parts, " ") + ": " + list(r.Columns)
	}
	return strings.Join(parts, " ")
}

func (r *Report) findings() (all []*Finding) {
	for _, p := range r.Partitions {
		all = append(all, p.Findings...)
	}
	for _, t := range r.Tables {
		all = append(all, t.Findings...)
	}
	return all
}

func (r *Report) repairable() (rows int64) {
	for _, f := range r.findings() {
		if f.Repair != "" {
			rows += f.Count
		}
	}
	return rows
}

// Mismatched reports whether any check failed.
func (r *Report) Mismatched() bool { return worstOf(r.findings()) == mismatch }

// Conclusion returns the last line of a report, and whether everything was checked and found right.
func (r *Report) Conclusion() (text string, verified bool) {
	switch worst := worstOf(r.findings()); {
	case worst == mismatch:
		return "Not verified: there is a mismatch.", false
	case worst == warning:
		return "Not verified: the table may lack rows, or have others. See the warnings above.", false
	case !slices.ContainsFunc(r.Partitions, func(p *PartitionReport) bool { return p.Counts.Size > 0 }):
		return "Not verified: nothing could be checked.", false
	case worst == limit:
		return "Verified only in part: what could be checked has no mismatch.", false
	}
	return "Verified: the rows are those that the messages give, up to the stored offsets.", true
}
