package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/fault"
)

// namesShown is how many jobs may have the same problem before they share one entry, as when Kafka is down.
const namesShown = 3

// problem is an entry at the top of the page: what is wrong, and what to do.
type problem struct {
	condition
	Code fault.Code
	Jobs list[job]
	// Facts are figures that bear on it.
	Facts []string
}

// job is a microbatch or an export.
type job struct {
	Name     string
	IsExport bool
}

// Key is unique among microbatches and exports.
func (j job) Key() string { return fmt.Sprint(j.IsExport, j.Name) }

func (h health) isTrouble() bool { return h.rank() <= unknown.rank() }

// Label is the state, unless that would hide trouble, as "running" would.
func (c condition) Label() string {
	if c.Health.isTrouble() && slices.Contains([]string{"running", "scheduled", "finished", "starting"}, c.State) {
		return string(c.Health)
	}
	return c.State
}

func (p *page) listProblems(microbatches []microbatch, exports []export) {
	type kind struct {
		health health
		label  string
		code   fault.Code
	}
	var kinds []kind
	alike := map[kind][]problem{}
	add := func(c condition, j job, facts []string) {
		k := kind{health: c.Health, label: c.Label()}
		if c.HealthCode != nil {
			k.code = *c.HealthCode
		}
		if alike[k] == nil {
			kinds = append(kinds, k)
		}
		alike[k] = append(alike[k], problem{c, k.code, list[job]{Items: []job{j}}, facts})
	}
	for _, m := range microbatches {
		if m.Health.isTrouble() {
			add(m.condition, job{Name: m.Name}, p.factsOf(m))
		}
	}
	for _, e := range exports {
		if e.Health.isTrouble() {
			add(e.condition, job{e.Name, true}, factsOfExport(e))
		}
	}
	slices.SortStableFunc(kinds, func(a, b kind) int { return cmp.Compare(a.health.rank(), b.health.rank()) })

	var problems []problem
	for _, k := range kinds {
		if len(alike[k]) <= namesShown {
			problems = append(problems, alike[k]...)
		} else {
			problems = append(problems, merge(alike[k]))
		}
	}
	p.Problems, p.explained = firstOf(problems, problemsShown, p.All), map[string]bool{}
	for _, shown := range p.Problems.Items {
		p.explained[shown.Jobs.Items[0].Key()] = shown.Jobs.Total() == 1
	}
}

func merge(alike []problem) problem {
	var jobs []job
	for _, one := range alike {
		jobs = append(jobs, one.Jobs.Items...)
	}
	merged := problem{condition: alike[0].condition, Code: alike[0].Code, Jobs: firstOf(jobs, namesShown, false)}
	merged.HealthReason = new(summarize(merged.HealthCode, "see vkconf status for the reason"))
	return merged
}

// IsExplained is true if the top of the page gives a job's reason, so that its row need not.
func (p *page) IsExplained(name string, isExport bool) bool {
	return p.explained[job{name, isExport}.Key()]
}

func (p *page) factsOf(m microbatch) (facts []string) {
	if m.Lag != nil && *m.Lag > 0 {
		behind := "lag " + lag(m.Lag)
		if own := p.partitionsOf(m.Name); m.PartitionCount > 1 && len(own) > 0 {
			behind += fmt.Sprintf(" (%s in partition %d)", lag(own[0].Lag), own[0].Partition)
		}
		facts = append(facts, behind, "oldest waiting "+age(m.LagSeconds))
	}
	if m.RejectsInARow > 1 {
		facts = append(facts, count(m.RejectsInARow)+" rejected in a row")
	}
	if causes := p.sample.rejects[m.Name].groups; len(causes) > 0 && (m.RejectsInARow > 0 || m.RejectsRising) {
		facts = append(facts, "most often: "+causes[0].Reason)
	}
	if len(m.VanishedFields) > 0 {
		facts = append(facts, "vanished: "+strings.Join(m.VanishedFields, ", "))
	}
	if m.WaitEvent != nil {
		facts = append(facts, "waits for "+*m.WaitEvent)
	}
	if m.NextRun != nil && m.NextRun.Sub(p.Status.At) >= 5*time.Second {
		facts = append(facts, "next run in "+span(m.NextRun.Sub(p.Status.At)))
	}
	return facts
}

func factsOfExport(e export) (facts []string) {
	if e.Lag != nil && *e.Lag > 0 {
		facts = append(facts, lag(e.Lag)+" in the outbox", "oldest waiting "+age(e.LagSeconds))
	}
	if e.WaitEvent != nil {
		facts = append(facts, "waits for "+*e.WaitEvent)
	}
	return facts
}

// verdict is the line of overall health.
type verdict struct {
	Health         health
	Headline, Rest string
}

// Verdict puts the trouble in the headline, and the other counts after it.
func (p *page) Verdict() verdict {
	counts := p.Summary.Counts
	tally := func(healths ...health) string {
		words := map[health]string{failing: "failing", warning: "with a warning", unknown: "unknown", paused: "paused", healthy: "healthy"}
		var parts []string
		for _, h := range healths {
			if counts[h] > 0 {
				parts = append(parts, count(int64(counts[h]))+" "+words[h])
			}
		}
		return strings.Join(parts, ", ")
	}
	trouble, rest := tally(failing, warning, unknown), tally(healthy, paused)
	switch {
	case p.Only != total && p.Rows.Total() == 0:
		return verdict{unknown, "No microbatch has that name", ""}
	case p.Only != total:
		headlines := map[health]string{failing: "Failing", warning: "Needs attention", unknown: "Health unknown", paused: "Paused", healthy: "Healthy"}
		return verdict{p.Summary.Health, headlines[p.Summary.Health], ""}
	case trouble != "":
		return verdict{p.Summary.Health, trouble, rest}
	case counts[healthy] > 0:
		return verdict{healthy, "No problems", rest}
	case counts[paused] > 0:
		return verdict{paused, "Everything is paused", ""}
	}
	return verdict{paused, "Nothing is configured yet", ""}
}
