package main

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

type report struct {
	injected  []fault
	takeovers map[*kind][deployments][]time.Duration
	tallies   map[*mode]tally
	// longestStall is the longest that any one partition was seen without a batch.
	longestStall time.Duration
	// undone counts the messages whose commits were lost in a failover.
	undone              int64
	swaps, mirrorStates int64
}

func newReport() *report {
	return &report{takeovers: map[*kind][deployments][]time.Duration{}, tallies: map[*mode]tally{}}
}

func (r *report) noteTakeover(k *kind, d deployment, took time.Duration) {
	times := r.takeovers[k]
	times[d] = append(times[d], took)
	r.takeovers[k] = times
}

func (r *report) print(to io.Writer, kinds []*kind, modes []*mode) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	line := func(title string, figure func(*mode) int64) {
		fmt.Fprint(table, title)
		var all int64
		for _, m := range modes {
			all += figure(m)
			fmt.Fprint(table, "\t", figure(m))
		}
		fmt.Fprint(table, "\t", all, "\n")
	}
	faults := func(title string, counts func(fault) bool) {
		line(title, func(m *mode) int64 {
			return int64(len(slices.DeleteFunc(slices.Clone(r.injected), func(f fault) bool { return f.mode != m || !counts(f) })))
		})
	}
	heading := func(title string) {
		fmt.Fprint(table, "\n", title)
		for _, m := range modes {
			fmt.Fprint(table, "\t", m.name)
		}
		fmt.Fprint(table, "\tall\n")
	}

	heading("fault")
	for _, k := range kinds {
		faults(k.name, func(f fault) bool { return f.kind == k })
	}
	heading("moment")
	for _, at := range allMoments {
		faults(string(at), func(f fault) bool { return f.moment == at })
	}
	heading("result")
	faults("faults", func(fault) bool { return true })
	line("messages checked", func(m *mode) int64 { return r.tallies[m].messages })
	line("lost", func(m *mode) int64 { return r.tallies[m].lost })
	line("doubled", func(m *mode) int64 { return r.tallies[m].doubled })
	line("changed", func(m *mode) int64 { return r.tallies[m].changed })
	line("aborted or unknown, yet stored", func(m *mode) int64 { return r.tallies[m].stray })

	fmt.Fprintln(table, "\ntakeover, s\tstandby\tscale-out")
	for _, k := range kinds {
		if times, has := r.takeovers[k]; has {
			fmt.Fprintf(table, "%s\t%s\t%s\n", k.name, spread(times[standby]), spread(times[scaleOut]))
		}
	}
	fmt.Fprintf(table, "\nmessages undone by failovers\t%d\nrebuilds, each checked\t%d\nstates that the mirror's reader saw\t%d\n", r.undone, r.swaps, r.mirrorStates)
	fmt.Fprintf(table, "longest stall of a partition\t%.1f s\n", r.longestStall.Seconds())
	return table.Flush()
}

// spread gives the median and the range.
func spread(times []time.Duration) string {
	if len(times) == 0 {
		return ""
	}
	slices.Sort(times)
	last := len(times) - 1
	median := (times[last/2] + times[len(times)/2]) / 2
	return fmt.Sprintf("%.1f (%.1f-%.1f, of %d)", median.Seconds(), times[0].Seconds(), times[last].Seconds(), len(times))
}
