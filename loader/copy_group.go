package loader

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/source"
)

// DB is a *pgxpool.Pool, or a *pgx.Conn with no open transaction.
type DB interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// ErrNotCommitted is returned by [CopyResult.CommitGroup] if the COPY's transaction is open or was rolled back.
var ErrNotCommitted = errors.New("the COPY's transaction has not committed, so its consumer group was not moved")

// groupCommit is what a COPY commits to its consumer group once its rows are committed.
type groupCommit struct {
	connect     func() (*source.Cluster, error)
	transaction string // the xid8 of the rows
	offsets     map[source.Partition]int64
	// topicIDs tell the topics from those of the same name on other clusters.
	topicIDs map[string][16]byte
	note     string
	// forwardOnly is true if the COPY must not move its table's position back.
	forwardOnly bool
	// table, unless nil, holds the offsets until the group has them.
	table *offsetsTable
}

// CommitGroup copies the offsets to the Kafka consumer group, where lag tools
// read them. Call it after the COPY's transaction has committed, but not for a
// COPY that was rolled back to a savepoint. An error leaves the rows committed.
func (r *CopyResult) CommitGroup(ctx context.Context, db DB) error {
	if r.Group == "" {
		return nil
	}
	var committed bool
	err := db.QueryRow(ctx, "SELECT pg_xact_status($1::text::xid8) IS NOT DISTINCT FROM 'committed'", r.commit.transaction).Scan(&committed)
	if err == nil && !committed {
		return ErrNotCommitted
	} else if err == nil {
		err = r.commit.send(ctx, db, r.Group)
	}
	if err != nil {
		return fmt.Errorf("consumer group %s did not move to stream='%s': %w", r.Group, streamFrom(r.commit.offsets), err)
	}
	return nil
}

// send moves a group that COPYs resume from under the lock on its rows in the
// offsets table, so that a slow commit cannot overwrite that of a later COPY.
func (g *groupCommit) send(ctx context.Context, db DB, group string) error {
	cluster, err := g.connect()
	if err != nil {
		return err
	}
	defer cluster.Close()
	if g.table == nil {
		offsets := maps.Clone(g.offsets)
		if g.forwardOnly {
			commits, err := cluster.GroupCommits(ctx, group, slices.Collect(maps.Keys(offsets)))
			if err != nil {
				return err
			}
			maps.DeleteFunc(offsets, func(p source.Partition, _ int64) bool { return g.rewinds(p, commits[p]) })
		}
		return cluster.CommitGroup(ctx, group, offsets, g.note)
	}
	return pg.Transact(ctx, db, pgx.ReadCommitted, func(tx pgx.Tx) error {
		table := *g.table
		table.tx = tx
		positions, err := table.takeUnmoved(ctx, slices.Collect(maps.Keys(g.offsets)))
		if err != nil {
			return err
		}
		offsets := map[source.Partition]int64{}
		for partition, p := range positions {
			offsets[partition] = p.next
		}
		return cluster.CommitGroup(ctx, group, offsets, g.note)
	})
}

// rewinds reports whether the group's present offset is to stay, because the COPY ended before it.
func (g *groupCommit) rewinds(p source.Partition, present source.Commit) bool {
	return g.forwardOnly && present.Note == g.note && present.Offset > g.offsets[p]
}

// streamFrom spells offsets as KafkaSource's stream parameter.
func streamFrom(offsets map[source.Partition]int64) string {
	var items []string
	for partition, offset := range offsets {
		items = append(items, fmt.Sprintf("%s|%d", partition, offset))
	}
	slices.Sort(items)
	return strings.Join(items, ",")
}
