package main

import (
	"context"
	"fmt"
	"slices"
)

// createParents makes the tables that the workloads' foreign keys refer to.
func (b *bench) createParents(ctx context.Context) error {
	return b.exec(ctx, "CREATE TABLE statuses (name text PRIMARY KEY)", "INSERT INTO statuses VALUES ('open'), ('frozen'), ('closed')",
		"CREATE TABLE sites (id int PRIMARY KEY)", fmt.Sprintf("INSERT INTO sites SELECT generate_series(0, %d)", sites-1), "ANALYZE statuses, sites")
}

// accounts has two rows to start with for every three changes.
func (b *bench) accounts() accounts { return accounts{rows: b.changes * 2 / 3, changes: b.changes} }

func (b *bench) plainAccounts() workload { return b.accounts().workload("accounts") }

func (b *bench) changesWays() []*way {
	sources := map[string]*publisher{}
	pair := func(name string, w workload, constraints ...string) []*way {
		if sources[w.name] == nil {
			sources[w.name] = &publisher{bench: b, workload: w}
		}
		return against(sources[w.name].way("logical replication, "+name, constraints), b.capturing("vkconf, "+name, w, constraints...))
	}
	w := b.plainAccounts()
	return slices.Concat(pair("plain", w), pair("check", w, accountRules.check), pair("unique", w, accountRules.unique),
		pair("devices", devices(b.accounts().rows, b.changes), deviceRule))
}

func (b *bench) refusedWays() []*way {
	spoilt := b.accounts()
	spoilt.spoilt = true
	pair := func(name, rule string) []*way {
		return against(b.capturing(name+", clean", b.plainAccounts(), rule), b.capturing(name+", 1% refused", spoilt.workload("spoilt_accounts"), rule))
	}
	return slices.Concat(pair("check", accountRules.check), pair("unique", accountRules.unique), pair("foreign key", accountRules.foreignKey))
}

func (b *bench) partialWays() []*way {
	partial, hot := b.accounts(), b.accounts()
	partial.partial, hot.hot = true, true
	return against(b.capturing("plain", b.plainAccounts()),
		b.capturing("partial updates", partial.workload("partial_accounts")), b.capturing("one hot key", hot.workload("hot_accounts")))
}

// tenfoldWays has two large loads. In the first, deletes grow rare as the rows run
// out; the second keeps the mix, but its table outgrows the server's buffers.
func (b *bench) tenfoldWays() []*way {
	a := b.accounts()
	return against(b.capturing("the changes", b.plainAccounts()),
		b.capturing("ten times the changes", accounts{rows: a.rows, changes: 10 * a.changes}.workload("busy_accounts")),
		b.capturing("ten times the changes and rows", accounts{rows: 10 * a.rows, changes: 10 * a.changes}.workload("many_accounts")))
}
