package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// rejects are a partition's records that the load rejected. The replay leaves out those that are still in the
// rejects table, since a scratch table has no foreign key, trigger or second unique index to refuse them again.
type rejects struct {
	open []reject
	// cleared counts the others, which were replayed or deleted. They lay somewhere within clearedAt.
	cleared   int64
	clearedAt spans
}

// reject is a record's place. An ordinal below 1 stands for a whole message.
type reject struct {
	offset  int64
	ordinal int32
}

// maxRejects bounds the memory. Any more count as cleared.
const maxRejects = 1_000_000

const selectRejects = `
SELECT kafka_topic, kafka_partition, kafka_offset, coalesce(record_ordinal, 1), count(*)
FROM %s JOIN unnest($1::text[], $2::integer[], $3::bigint[], $4::timestamptz[]) AS wanted (vkconf_topic, vkconf_partition, vkconf_oldest, vkconf_since)
     ON (kafka_topic, kafka_partition) = (vkconf_topic, vkconf_partition) AND kafka_offset >= vkconf_oldest AND rejected_at >= vkconf_since
WHERE %s GROUP BY 1, 2, 3, 4 ORDER BY 3, 4 LIMIT %d`

// Each row of history has the number of its rejects, and so has a range for its history that was pruned.
const selectRejected = `
SELECT source_name, source_partition, start_offset, history_offset, rows_rejected FROM stream_stints
WHERE microbatch = $1 AND rows_rejected > 0 AND ended_by IS DISTINCT FROM 'move'
UNION ALL
SELECT source_name, source_partition, start_offset, end_offset + 1, rows_rejected FROM stream_microbatch_history
WHERE microbatch_id = $1 AND rows_rejected > 0 AND stint IN (SELECT id FROM stream_stints WHERE microbatch = $1 AND ended_by IS DISTINCT FROM 'move')`

func (a *audit) readRejects(ctx context.Context, tx pgx.Tx) error {
	for _, p := range a.partitions {
		p.rejects = rejects{open: p.open[:0]}
	}
	if a.pipeline.IsMirror() {
		return nil
	}
	if err := a.readOpenRejects(ctx, tx); err != nil {
		return err
	}
	var key source.Partition
	var at span
	var rejected int64
	rows, _ := tx.Query(ctx, selectRejected, a.pipeline.ID)
	_, err := pgx.ForEachRow(rows, []any{&key.Topic, &key.Number, &at.start, &at.end, &rejected}, func() error {
		p := a.byKey[key]
		if cleared := rejected - int64(p.firstReject(at.end)-p.firstReject(at.start)); cleared > 0 && len(p.readable.within(at)) > 0 {
			p.cleared, p.clearedAt = p.cleared+cleared, append(p.clearedAt, at)
		}
		return nil
	})
	for _, p := range a.partitions {
		p.clearedAt = union(p.clearedAt...)
	}
	return err
}

// readOpenRejects reads none from a table that the role may not read, or that would run another role's SQL.
func (a *audit) readOpenRejects(ctx context.Context, tx pgx.Tx) error {
	table, err := schema.FindRejectsTable(ctx, tx, a.pipeline.ID)
	if table == nil {
		return err
	}
	foreign, err := a.Schema.ForeignSQL(ctx, tx, a.pipeline.Microbatch)
	if err != nil || !foreign.TrustedBy(a.TrustSQL) {
		return err
	}
	if described, err := describe(ctx, tx, a.pipeline.Stored.Rejects); err != nil || !described.Readable {
		return err
	}
	var topics []string
	var numbers []int32
	var oldest []int64
	var since []time.Time
	for _, p := range a.partitions {
		topics, numbers, oldest, since = append(topics, p.Topic), append(numbers, p.Number), append(oldest, p.bounds.Oldest), append(since, p.since)
	}
	var key source.Partition
	var r reject
	var times int
	rows, _ := tx.Query(ctx, fmt.Sprintf(selectRejects, table.Name, table.Own, maxRejects), topics, numbers, oldest, since)
	_, err = pgx.ForEachRow(rows, []any{&key.Topic, &key.Number, &r.offset, &r.ordinal, &times}, func() error {
		// After a reset, a record may have loaded once and been rejected once.
		if p := a.byKey[key]; times >= p.timesLoaded(r.offset) {
			p.open = append(p.open, r)
		}
		return nil
	})
	return err
}

func (p *partition) timesLoaded(offset int64) (times int) {
	for _, r := range p.current {
		if r.has(offset) {
			times++
		}
	}
	return times
}

// firstReject returns the place of the first that is at an offset, or after it.
func (r *rejects) firstReject(offset int64) int {
	i, _ := slices.BinarySearchFunc(r.open, offset, func(r reject, offset int64) int { return cmp.Compare(r.offset, offset) })
	return i
}

// wasRejected returns the loader's test of a record.
func (a *audit) wasRejected() func(*record.Run, int64, int32) bool {
	var p *partition
	return func(run *record.Run, offset int64, ordinal int32) bool {
		if key := (source.Partition{Topic: run.Topic, Number: run.Partition}); p == nil || p.Partition != key {
			p = a.byKey[key]
		}
		i := p.firstReject(offset)
		if i == len(p.open) || p.open[i].offset != offset {
			return false
		}
		_, found := slices.BinarySearchFunc(p.open[i:], reject{offset, ordinal}, func(a, b reject) int {
			return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.ordinal, b.ordinal))
		})
		return found || p.open[i].ordinal < 1
	}
}

// unsettled counts the records that only one of the load and the replay is known to have rejected.
func (p *partition) unsettled() int64 {
	return max(p.cleared-p.replayed.Rejected, p.replayed.Rejected-p.cleared)
}

func (p *partition) unsettledAt() spans {
	switch {
	case p.replayed.Rejected > p.cleared:
		return p.readable
	case p.replayed.Rejected < p.cleared:
		return p.clearedAt
	}
	return nil
}
