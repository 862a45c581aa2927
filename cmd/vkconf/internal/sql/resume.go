package sql

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/source"
)

// tracker finds where -3 goes on from, and records where a load ends.
//
// With no group_id the position is the table's, and the offsets table is the
// truth. A load that does not start at -3 makes no such table; it then leaves
// the position in the default group, with a note that says whose it is.
//
// With a group_id the group is the truth, so that Kafka's tools can move it. The
// offsets table makes loads take turns, and stands in until the group has moved.
type tracker struct {
	*session
	k       *kafkaSource
	tx      pgx.Tx
	cluster *source.Cluster
	into    *destination
	extent  *extent

	table *offsetsTable // nil if the load records nothing in the database
	// starts are the positions that -3 goes on from.
	starts map[source.Partition]position
	// commits are the group's offsets as Kafka has them, if they were needed.
	commits map[source.Partition]source.Commit
}

// The notes on the default group's offsets. One with no note is from a time
// when every table shared that group, or was set with Kafka's tools.
const (
	noteOfCopy     = "vkconf: a copy, from " + offsetsName
	noteOfPosition = "vkconf: the position of table %d, %s"
)

func (t *tracker) ownNote() string { return fmt.Sprintf(noteOfPosition, t.into.oid, t.into.Table) }

// begin claims the partitions and finds their positions, if the load starts at -3.
func (t *tracker) begin(ctx context.Context) error {
	resumes := t.k.resumes()
	if t.k.group == "" || !t.k.namesGroup && t.into.temporary {
		return nil
	}
	table := &offsetsTable{conn: t.conn, target: t.into.oid}
	if t.k.namesGroup {
		table.target, table.group = 0, t.k.group
	}
	usable, err := table.open(ctx, t.into, resumes)
	if err != nil || !usable {
		return err
	}
	t.table = table
	if table.clusterID, err = t.cluster.ID(ctx); err != nil || !resumes {
		return err
	}
	if t.k.namesGroup {
		return t.resumeGroup(ctx)
	}
	return t.resumeTable(ctx)
}

// readGroup returns the group's offsets as they will be if the open transaction commits.
func (t *tracker) readGroup(ctx context.Context) (_ map[source.Partition]source.Commit, err error) {
	if t.commits, err = t.cluster.GroupCommits(ctx, t.k.group, t.extent.partitions()); err != nil {
		return nil, err
	}
	commits := maps.Clone(t.commits)
	t.held.overlay(commits, t.k.group, t.extent.topicIDs)
	return commits, nil
}

func (t *tracker) committed(p source.Partition) int64 {
	if commit, found := t.commits[p]; found {
		return commit.Offset
	}
	return noOffset
}

func (t *tracker) resumeGroup(ctx context.Context) (err error) {
	if t.starts, err = t.table.claim(ctx, t.extent.partitions()); err != nil {
		return err
	}
	commits, err := t.readGroup(ctx)
	for p, commit := range commits {
		stored, isStored := t.starts[p]
		isUnmoved := isStored && stored.unmoved != nil && *stored.unmoved == t.committed(p)
		if !isUnmoved && (!isStored || stored.next != commit.Offset || stored.topicID != t.extent.topicIDs[p.Topic]) {
			t.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1}
		}
	}
	return err
}

func (t *tracker) resumeTable(ctx context.Context) (err error) {
	if err := t.table.follow(ctx, t.into); err != nil {
		return err
	}
	if t.starts, err = t.table.claim(ctx, t.extent.partitions()); err != nil {
		return err
	}
	var missing []source.Partition
	for _, r := range t.extent.ranges {
		if _, stored := t.starts[r.Partition]; !stored && r.Start == fromPosition {
			missing = append(missing, r.Partition)
		}
	}
	if len(missing) > 0 {
		if err := t.takeOver(ctx, missing); err != nil {
			return err
		}
	}
	return t.table.prune(ctx)
}

// takeOver looks elsewhere for the positions that the offsets table lacks. It
// refuses to guess where either guess could lose or double messages.
func (t *tracker) takeOver(ctx context.Context, missing []source.Partition) error {
	commits, err := t.readGroup(ctx)
	if err != nil {
		return err
	}
	hasRows, err := t.into.hasRows(ctx, t.tx)
	if err != nil {
		return err
	}
	tracked, err := t.table.hasAny(ctx)
	if err != nil {
		return err
	}
	namesakes, err := t.table.ofNamesakes(ctx, t.into.Table)
	if err != nil {
		return err
	}
	doubtful, whose := map[source.Partition]int64{}, "consumer group "+t.k.group+", which any COPY may have moved,"
	for _, p := range missing {
		commit, committed := commits[p]
		namesake, replaces := namesakes[p]
		switch {
		case committed && commit.Note == t.ownNote():
			t.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1}
		case replaces && !tracked && (hasRows || namesake.fromDefaultGroup):
			doubtful[p], whose = namesake.next, "an earlier table of that name"
		case !committed:
		case commit.Note == "" && hasRows:
			t.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1, fromDefaultGroup: true}
			t.notice("%s has no position in %s yet, and goes on from consumer group %s, at offset %d", t.into.Table, p, t.k.group, commit.Offset)
		case commit.Note == "" || hasRows && !tracked:
			doubtful[p] = commit.Offset
		}
	}
	if len(doubtful) > 0 {
		return fmt.Errorf("KafkaSource: %s has no position for -3 to go on from, and it is unclear whether that of %s is meant. "+
			"Run the COPY once from -2 to load all messages, or from stream='%s' to go on from there. "+
			"A script that replaces its table needs a group, such as group_id='%s'", t.into.Table, whose, streamFrom(doubtful), t.k.group)
	}
	return nil
}

// whose names the owner of the positions, for an error.
func (t *tracker) whose() string {
	if t.k.namesGroup {
		return "consumer group " + t.k.group + "'s"
	}
	return "table " + t.into.String() + "'s"
}

// knows reports whether any partition of a topic has a position.
func (t *tracker) knows(topic string) bool {
	for p := range t.starts {
		if p.Topic == topic {
			return true
		}
	}
	return false
}

// finish records the load's end in its transaction, and returns the group's move, which must wait for the commit.
func (t *tracker) finish(ctx context.Context, partitions []partitionReport) (groupMove, error) {
	move := groupMove{cluster: t.cluster, group: t.k.group, offsets: map[source.Partition]int64{}, topicIDs: t.extent.topicIDs}
	switch {
	case t.k.namesGroup && t.k.resumes():
		move.table = t.table
	case t.k.namesGroup:
	case t.table != nil:
		move.note = noteOfCopy
	default:
		move.note = t.ownNote()
	}
	var positions []position
	for _, p := range partitions {
		reached := position{
			Partition: p.Partition, next: p.next, epoch: p.epoch, topicID: t.extent.topicIDs[p.Topic],
			fromDefaultGroup: t.starts[p.Partition].fromDefaultGroup,
		}
		if move.table != nil {
			reached.unmoved = new(t.committed(p.Partition))
		}
		move.offsets[p.Partition], positions = p.next, append(positions, reached)
	}
	if t.table == nil {
		return move, nil
	}
	return move, t.table.save(ctx, t.into.Table, positions)
}
