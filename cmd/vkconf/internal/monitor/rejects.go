package monitor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/schema"
)

const (
	// rejectsGrouped is how many of a microbatch's newest rejects are looked at.
	rejectsGrouped = 500
	// Groups are renewed after the shorter time if a count has changed, and after
	// the longer in any case, since a replay can change a reject's cause.
	shortestGrouping, longestGrouping = 10 * time.Second, time.Minute
	// groupingBudget is the time after which a sample leaves the other microbatches to the next.
	groupingBudget = 100 * time.Millisecond
)

// grouping is a microbatch's newest rejects, by cause.
type grouping struct {
	at time.Time
	// rejected and open are the microbatch's counts at that time. An unknown open is taken as all.
	rejected, open int64
	groups         []schema.RejectGroup
	failure        error
}

// regroup renews the groupings that are most out of date. A microbatch with no open rejects has none.
func (s *Server) regroup(ctx context.Context, microbatches []microbatch, before map[string]grouping) map[string]grouping {
	began, after := time.Now(), map[string]grouping{}
	oldestFirst := func(a, b microbatch) int {
		return cmp.Or(before[a.Name].at.Compare(before[b.Name].at), cmp.Compare(b.Rejected, a.Rejected))
	}
	for _, m := range slices.SortedFunc(slices.Values(microbatches), oldestFirst) {
		open := *cmp.Or(m.OpenRejects, &m.Rejected)
		if open <= 0 {
			continue
		}
		g := before[m.Name]
		age, changed := began.Sub(g.at), g.rejected != m.Rejected || g.open != open
		if due := age > longestGrouping || age > shortestGrouping && changed; due && time.Since(began) < groupingBudget {
			g = grouping{at: began, rejected: m.Rejected, open: open}
			g.failure = readBriefly(ctx, s.DB, s.Schema, func(ctx context.Context, tx pgx.Tx) (err error) {
				g.groups, err = s.readGroups(ctx, tx, m.ID)
				return err
			})
		}
		after[m.Name] = g
	}
	return after
}

const selectTargetNames = `
SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = relation UNION SELECT conname::text FROM pg_constraint WHERE conrelid = relation)
FROM stream_microbatches m JOIN stream_targets t ON t.id = m.target, to_regclass(format('%I.%I', target_schema, target_table)) AS relation
WHERE m.id = $1`

func (s *Server) readGroups(ctx context.Context, tx pgx.Tx, microbatch int64) ([]schema.RejectGroup, error) {
	table, err := schema.FindRejectsTable(ctx, tx, microbatch)
	if table == nil {
		return nil, err
	}
	groups, err := table.RecentGroups(ctx, tx, rejectsGrouped)
	if err != nil || s.ShowMessages {
		return groups, err
	}
	var names []string
	if err := tx.QueryRow(ctx, selectTargetNames, microbatch).Scan(&names); err != nil {
		return nil, err
	}
	inCatalog := func(name string) bool { return name == "" || slices.Contains(names, name) }
	for i, g := range groups {
		if !inCatalog(g.Column) || !inCatalog(g.Constraint) { // RAISE can put a message's data there
			groups[i].Reason = g.Code.Summary()
		}
		newest := g.Examples[0]
		groups[i].Examples = []schema.RejectExample{{Topic: newest.Topic, Partition: newest.Partition, Offset: newest.Offset}}
	}
	return groups, nil
}
