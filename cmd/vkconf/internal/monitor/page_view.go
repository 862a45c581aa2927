package monitor

import (
	"slices"
	"strings"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/schema"
)

// The lengths at which the page cuts its lists, unless it is asked for all.
const (
	rowsShown, problemsShown, rejectingShown, causesShown, partitionsShown = 25, 6, 8, 3, 50
	plotSteps, sparkSteps                                                  = 300, 40
)

// page is what the template shows: everything, or what concerns one microbatch.
// It chooses from a sample and puts it in order; every figure and verdict is the sample's.
type page struct {
	*Server
	Role string
	// Only is the name of the microbatch chosen, if any. All lifts the limits on lists.
	Only string
	All  bool
	// Failure, unless nil, is why Status is stale, or nil.
	Failure error

	Status     *status
	Summary    summary
	Problems   list[problem]
	Rows       list[microbatch]
	Exports    list[export]
	Partitions list[partition]
	Rejecting  list[rejectsOf]
	Events     []event

	sample *sample
	// explained holds the keys of the jobs that have a problem of their own on the page.
	explained map[string]bool
}

// list is the first of some items, and the number of the rest.
type list[T any] struct {
	Items []T
	More  int
}

func firstOf[T any](items []T, limit int, all bool) list[T] {
	if all || len(items) <= limit {
		return list[T]{Items: items}
	}
	return list[T]{items[:limit], len(items) - limit}
}

// Total counts those shown and the rest.
func (l list[T]) Total() int { return len(l.Items) + l.More }

func (p *page) show(s *sample) {
	p.sample, p.Status = s, s.status
	microbatches, exports := s.status.Microbatches, s.status.Exports
	if p.Only != total {
		microbatches, exports = named(microbatches, p.Only), nil
		if len(microbatches) == 0 {
			return
		}
		p.Only = microbatches[0].Name
		p.Partitions = firstOf(p.partitionsOf(p.Only), partitionsShown, p.All)
		p.Partitions.More = max(p.Partitions.More, int(microbatches[0].PartitionCount)-len(p.Partitions.Items))
	}
	p.Summary = summarizeAll(microbatches, exports)
	p.Rows, p.Exports = firstOf(microbatches, rowsShown, p.All), firstOf(exports, rowsShown, p.All)
	p.listProblems(microbatches, exports)
	p.listRejects(microbatches)
	for _, e := range s.events {
		if len(p.Events) < eventsKept && (p.Only == total || e.Microbatch == p.Only) {
			p.Events = append(p.Events, e)
		}
	}
}

func named(microbatches []microbatch, name string) []microbatch {
	i := slices.IndexFunc(microbatches, func(m microbatch) bool { return m.Name == name })
	if i < 0 {
		i = slices.IndexFunc(microbatches, func(m microbatch) bool { return strings.EqualFold(m.Name, name) })
	}
	if i < 0 {
		return nil
	}
	return microbatches[i : i+1]
}

// partitionsOf gives those that the sample has, the worst first.
func (p *page) partitionsOf(name string) (own []partition) {
	for _, candidate := range p.sample.partitions {
		if candidate.Microbatch == name {
			own = append(own, candidate)
		}
	}
	return own
}

// rejectsOf is a microbatch that has open rejects, and their causes.
type rejectsOf struct {
	microbatch
	Causes list[schema.RejectGroup]
	// Grouped counts the rejects in all of the causes. IsCut says that there may be others.
	Grouped       int64
	IsCut, Unread bool
	// Replay is "" for a mirror, which cannot replay.
	Read, Replay string
}

func (p *page) listRejects(microbatches []microbatch) {
	var all []rejectsOf
	for _, m := range microbatches {
		g, hasSome := p.sample.rejects[m.Name]
		if !hasSome {
			continue
		}
		r := rejectsOf{
			microbatch: m, Causes: firstOf(g.groups, causesShown, p.All || p.Only != total), Unread: g.failure != nil,
			Read: p.Command("rejects --read", m.Name),
		}
		for _, cause := range g.groups {
			r.Grouped += cause.Count
		}
		r.IsCut = g.open > r.Grouped
		if !slices.ContainsFunc(p.sample.mirrors, func(other mirror) bool { return other.Name == m.Name }) {
			r.Replay = p.Command("rejects --replay", m.Name)
		}
		all = append(all, r)
	}
	p.Rejecting = firstOf(all, rejectingShown, p.All)
}

// Command is for the reader to paste. With no microbatch it is about them all.
func (p *page) Command(tool, microbatch string) string {
	command := "vkconf " + tool
	if microbatch != "" {
		command += " --microbatch " + output.ShellWord(microbatch)
	}
	if p.Schema != schema.Default {
		command += " --config-schema " + output.ShellWord(string(p.Schema))
	}
	return command
}

func rateOf(p point) float64 { return p.rate }
func lagOf(p point) float64  { return p.lag }
func ageOf(p point) float64  { return p.age }

func (p *page) RatePlot() plot             { return p.sample.trail.plot(p.Only, plotSteps, rateOf) }
func (p *page) LagPlot() plot              { return p.sample.trail.plot(p.Only, plotSteps, lagOf) }
func (p *page) AgePlot() plot              { return p.sample.trail.plot(p.Only, plotSteps, ageOf) }
func (p *page) RateSpark(name string) plot { return p.sample.trail.plot(name, sparkSteps, rateOf) }
func (p *page) LagSpark(name string) plot  { return p.sample.trail.plot(name, sparkSteps, lagOf) }
