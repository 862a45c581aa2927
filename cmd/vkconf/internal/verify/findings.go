package verify

import (
	"fmt"
	"slices"
)

type severity uint8

const (
	// A note takes nothing from a verdict.
	note severity = iota
	// A limit is something that could not be checked.
	limit
	// A warning is for data that the table lacks, repeats or has otherwise, perhaps on purpose.
	warning
	mismatch
)

// problem is how a row differs.
type problem string

const (
	missing problem = "missing"
	changed problem = "changed"
	doubled problem = "doubled"
	extra   problem = "extra"
)

var problems = map[problem]struct{ text, repair string }{
	missing: {"missing rows", "insert"},
	changed: {"rows with other values", "update"},
	doubled: {"doubled rows", "delete"},
	extra:   {"extra rows", "delete"},
}

func newFinding(kind string, s severity, format string, args ...any) *Finding {
	return &Finding{Kind: kind, Mismatch: s == mismatch, Warning: s == warning, Message: fmt.Sprintf(format, args...), severity: s}
}

func (a *audit) report() *Report {
	r := new(Report)
	rows := Unchecked
	for i, t := range a.tables {
		r.Tables = append(r.Tables, a.tableReport(t))
		if status := r.Tables[i].Rows.Status; i == 0 || status == Mismatch {
			rows = status
		} else if status != rows && rows != Mismatch {
			rows = Partial
		}
	}
	for _, p := range a.partitions {
		r.Partitions = append(r.Partitions, a.partitionReport(p, rows))
	}
	return r
}

func (a *audit) partitionReport(p *partition, rows Status) *PartitionReport {
	r := &PartitionReport{Topic: p.Topic, Partition: p.Number, Findings: []*Finding{}, Rows: Check{Status: rows}}
	r.Counts = Check{Status: Unchecked, Offsets: p.readable.shown(), Found: p.messages}
	find := func(applies bool, kind string, s severity, at spans, format string, args ...any) {
		if applies {
			f := newFinding(kind, s, format, args...)
			f.Offsets, r.Findings = at.shown(), append(r.Findings, f)
		}
	}
	findAt := func(kind string, s severity, at spans, text string) { find(len(at) > 0, kind, s, at, "%s", text) }
	if p.topic == nil {
		find(true, "no_topic", limit, nil, "Kafka has no such partition")
		return r
	}
	switch {
	case p.isCompacted():
		// Compaction keeps all that decides a key's row, so a keyed table that agrees lacks nothing.
		s := limit
		if !slices.ContainsFunc(a.tables, func(t *table) bool { return len(t.key) == 0 || t.unchecked != nil }) {
			s = note
		}
		find(true, "compaction", s, p.readable, "compaction may have removed some of the messages that were loaded")
	case !p.isCountable():
	case !p.countsAgree():
		r.Counts.Status = Mismatch
		find(true, "messages", mismatch, p.readable, "the totals in stream_offsets have messages: %d, bytes: %d, and Kafka has %d and %d",
			p.totals.Messages, p.totals.Bytes, p.counted.Messages, p.counted.Bytes)
	case len(p.readable) > 0:
		r.Counts.Status = OK
	}
	started := p.next()
	if len(p.loaded) > 0 {
		started = min(started, p.loaded[0].start)
	}
	find(p.otherLog || p.stored.Next >= 0 && !p.holds(p.stored.TopicID), "recreated", limit, nil,
		"some messages came from an earlier log, as after a move or when a topic is recreated or truncated, and cannot be checked")
	findAt("retention", limit, p.expired(), "these were loaded, and Kafka no longer has them")
	findAt("start", note, p.lost.gaps(span{p.bounds.Oldest, started}), "the microbatch started after these")
	findAt("data_loss", warning, p.lost, "Kafka lost these before they were loaded, and the microbatch went on")
	findAt("reset", warning, p.skipped(), "these were not loaded: an offset reset skipped them")
	findAt("rewound", limit, p.loaded.within(span{p.next(), p.validEnd}), "these were loaded before a reset, and are to be loaded again")
	if p.stored.Next >= 0 && p.holds(p.stored.TopicID) {
		findAt("lost", warning, union(span{p.next(), p.bounds.Oldest}), "Kafka lost these before they were loaded")
	}
	findAt("not_loaded_yet", note, union(span{max(p.next(), p.bounds.Oldest), p.bounds.End}), "these are still to be loaded")
	return r
}

func (a *audit) tableReport(t *table) *TableReport {
	r := &TableReport{Table: t.name.String(), Findings: []*Finding{}, Rows: Check{Status: Unchecked}}
	if t.unchecked != nil {
		r.Findings = append(r.Findings, newFinding("rows_untraceable", limit, "rows not checked: %v", t.unchecked))
		return r
	}
	r.Findings = append(a.differenceFindings(t), a.limitFindings(t)...)
	if r.Rows.Found, r.Expected = t.storedRows, t.expectedRows; t.repaired != (Repairs{}) {
		r.Repaired = &t.repaired
	}
	switch worst := worstOf(r.Findings); {
	case worst == mismatch:
		r.Rows.Status = Mismatch
	case worst > note || a.anyPartition(func(p *partition) bool { return p.isCut() || p.isCompacted() && len(t.key) == 0 }):
		r.Rows.Status = Partial
	default:
		r.Rows.Status = OK
	}
	return r
}

// limitFindings say what the comparison leaves out.
func (a *audit) limitFindings(t *table) (findings []*Finding) {
	var ignored []string
	for _, c := range t.columns {
		if c.ignored {
			ignored = append(ignored, c.Name)
		}
	}
	if len(t.varying) > 0 {
		f := newFinding("varying_columns", limit, "columns not checked, since a default or an expression may give them another value each time: %s; see --ignore-columns", list(t.varying))
		f.Columns, findings = t.varying, append(findings, f)
	}
	if len(ignored) > 0 {
		f := newFinding("ignored_columns", note, "columns left out by --ignore-columns: %s", list(ignored))
		f.Columns, findings = ignored, append(findings, f)
	}
	if t.mirrored != nil && a.mirror.HasGaps {
		findings = append(findings, newFinding("gaps", warning, "the mirror has skipped or lost changes; once they are made by hand, call mark_mirror_repaired()"))
	}
	if t.keptSince != nil {
		findings = append(findings, newFinding("partition_retention", note, "rows not compared: those that are older than --partition-retention"))
	}
	if t.write.History && len(t.key) > 0 {
		findings = append(findings, newFinding("history", note, "its history table is not compared"))
	}
	return findings
}

// differenceFindings gives a finding for each group of rows.
func (a *audit) differenceFindings(t *table) []*Finding {
	findings, known := []*Finding{}, map[string]explanation{}
	for _, e := range a.explanations(t) {
		known[e.name] = e
	}
	fitting := map[string]int64{}
	var standIns int64
	for _, g := range t.groups {
		if fitting[g.Explanation] += g.Count; known[g.Explanation].standsIn && g.Problem != changed {
			standIns += g.Count
		}
	}
	for i := range t.groups {
		g := &t.groups[i]
		e, isExplained := known[g.Explanation]
		rows := fitting[g.Explanation]
		if !isExplained && g.Problem == missing && standIns > 0 {
			e, rows, isExplained = explanation{name: "replaced", severity: warning, text: "the extra rows may stand for them"}, g.Count, true
		}
		if g.Problem == missing && (e.atMost > 0 || e.name == "replaced") {
			e.atMost += standIns
		}
		what := fmt.Sprintf("%s: %d", problems[g.Problem].text, g.Count)
		f := newFinding(string(g.Problem), mismatch, "%s", what)
		switch {
		case isExplained && (e.atMost == 0 || rows <= e.atMost):
			f = newFinding(e.name, e.severity, "%s; %s", what, e.text)
		case a.Repair == nil:
		case isExplained:
			f.NotRepaired = fmt.Sprintf("for up to %d, and it is not known which, %s", e.atMost, e.text)
		default:
			if f.NotRepaired = a.whyNotRepaired(t, g); f.NotRepaired == "" {
				f.Repair = problems[g.Problem].repair
			}
		}
		if f.Problem, f.Count, f.group = string(g.Problem), g.Count, g; f.severity >= warning {
			f.Rows = g.Rows
		}
		findings = append(findings, f)
	}
	return findings
}

func worstOf(findings []*Finding) (worst severity) {
	for _, f := range findings {
		worst = max(worst, f.severity)
	}
	return worst
}
