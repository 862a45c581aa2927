package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"
)

type report struct {
	kinds     []*kind
	injected  map[*kind][modes]int
	takeovers map[*kind][modes][]time.Duration
	// takeover is that of the fault in progress, if it led to one.
	takeover time.Duration
	// longestStall is the longest that any one partition went without a batch.
	longestStall time.Duration
	// undone counts the messages whose commits were lost in a promotion.
	undone int64
	tally  tally
}

func newReport(kinds []*kind) *report {
	return &report{kinds: kinds, injected: map[*kind][modes]int{}, takeovers: map[*kind][modes][]time.Duration{}}
}

func (r *report) noteFault(k *kind, m mode) {
	injected, takeovers := r.injected[k], r.takeovers[k]
	if injected[m]++; r.takeover > 0 {
		takeovers[m] = append(takeovers[m], r.takeover)
	}
	r.injected[k], r.takeovers[k], r.takeover = injected, takeovers, 0
}

func (r *report) print(to io.Writer) error {
	table := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nfault\tstandby\tscale-out\tstandby's takeover, s\tscale-out's takeover, s")
	faults := 0
	for _, k := range r.kinds {
		injected, takeovers := r.injected[k], r.takeovers[k]
		faults += injected[standby] + injected[scaleOut]
		fmt.Fprintf(table, "%s\t%d\t%d\t%s\t%s\n", k.name, injected[standby], injected[scaleOut], spread(takeovers[standby]), spread(takeovers[scaleOut]))
	}
	t := r.tally
	fmt.Fprintf(table, "\nfaults injected\t%d\n", faults)
	fmt.Fprintf(table, "messages checked\t%d, of which %d are rejects\n", t.checked, t.rejects)
	fmt.Fprintf(table, "undone by promotions\t%d\n", r.undone)
	fmt.Fprintf(table, "lost\t%d\ndoubled\t%d\nwrong contents or fate\t%d\naborted or unknown, yet stored\t%d\n", t.lost, t.doubled, t.wrong, t.stray)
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
	return fmt.Sprintf("%.1f (%.1f-%.1f)", median.Seconds(), times[0].Seconds(), times[last].Seconds())
}

func (r *report) result() error {
	for _, k := range r.kinds {
		if r.injected[k] == [modes]int{} {
			return fmt.Errorf("no %s was injected", k.name)
		}
	}
	if r.tally.mismatches() > 0 {
		return errors.New("the tables do not match the topics")
	}
	return nil
}
