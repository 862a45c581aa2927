package monitor

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rejects"
)

const (
	// rejectsGrouped is how many of a microbatch's newest rejects are looked at.
	rejectsGrouped = 500
	// Groups are renewed after the shorter time if there are new rejects, and
	// after the longer in any case, since some may have been replayed or deleted.
	shortestGrouping, longestGrouping = 10 * time.Second, time.Minute
	// groupingBudget is the time after which a sample leaves the other microbatches to the next.
	groupingBudget = 100 * time.Millisecond
)

// grouping is a microbatch's newest rejects, by reason.
type grouping struct {
	at       time.Time
	rejected int64
	groups   []rejects.Group
	failure  error
}

// regroup renews the groupings that are most out of date.
func (s *Server) regroup(ctx context.Context, microbatches []microbatch, before map[string]grouping) map[string]grouping {
	began, after := time.Now(), map[string]grouping{}
	oldestFirst := func(a, b microbatch) int {
		return cmp.Or(before[a.Name].at.Compare(before[b.Name].at), cmp.Compare(b.Rejected, a.Rejected))
	}
	for _, m := range slices.SortedFunc(slices.Values(microbatches), oldestFirst) {
		if m.Rejected == 0 {
			continue
		}
		g := before[m.Name]
		age := began.Sub(g.at)
		if due := age > longestGrouping || age > shortestGrouping && g.rejected != m.Rejected; due && time.Since(began) < groupingBudget {
			g = grouping{at: began, rejected: m.Rejected}
			g.failure = look(ctx, s.DB, s.Schema, func(ctx context.Context, tx pgx.Tx) (err error) {
				g.groups, err = s.readGroups(ctx, tx, m.Name)
				return err
			})
		}
		after[m.Name] = g
	}
	return after
}

const selectRejectsTable = `
SELECT _rejects_table(m)::text, _own_rejects(m.id),
       ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = relation AND attnum > 0),
       ARRAY(SELECT conname::text FROM pg_constraint WHERE conrelid = relation)
FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target,
     to_regclass(format('%I.%I', target_schema, target_table)) AS relation
WHERE microbatch = $1`

func (s *Server) readGroups(ctx context.Context, tx pgx.Tx, microbatch string) ([]rejects.Group, error) {
	var table *string
	var own string
	var columns, constraints []string
	if err := tx.QueryRow(ctx, selectRejectsTable, microbatch).Scan(&table, &own, &columns, &constraints); err != nil || table == nil {
		return nil, err
	}
	groups, err := rejects.TailGroups(ctx, tx, microbatch, *table, own, rejectsGrouped)
	if err != nil || s.ShowMessages {
		return groups, err
	}
	merged := map[string]rejects.Group{}
	for _, g := range groups {
		reason := gistOfReason(g.Reason, columns, constraints)
		sum := merged[reason]
		if g.Last.After(sum.Last) {
			newest := g.Examples[0]
			sum.Last, sum.Examples = g.Last, []rejects.Example{{Topic: newest.Topic, Partition: newest.Partition, Offset: newest.Offset}}
		}
		sum.Microbatch, sum.Reason, sum.Count = microbatch, reason, sum.Count+g.Count
		merged[reason] = sum
	}
	return slices.Collect(maps.Values(merged)), nil
}

func commonestFirst(a, b rejects.Group) int {
	return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Microbatch, b.Microbatch), cmp.Compare(a.Reason, b.Reason))
}
