package loader

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// A start of -3 resumes from a position, which has one of two owners.
//
// With no group_id it belongs to the target table, and is stored in the offsets
// table. A COPY from another start does not create that table. It leaves the
// position in the default consumer group, with a note that names the target.
//
// With a group_id it belongs to the group, so that Kafka's tools can move it. The
// offsets table then serializes COPYs, and holds the position until the group has it.

// ownNote is the note (offset metadata) in the default group. An offset with no note was set
// with Kafka's tools, or by an earlier vkconf in which all tables shared that group.
func (c *copier) ownNote() string {
	return fmt.Sprintf("vkconf: the position of table %d, %s", c.target.oid, c.target.Table)
}

// claimPositions locks the partitions and finds their positions, if the COPY starts at -3.
func (c *copier) claimPositions(ctx context.Context) (err error) {
	resumes := c.params.resumes()
	if c.params.Group == "" || !c.params.namesGroup && c.target.temporary {
		return nil
	}
	// Loading an old range again must not make the next -3 repeat what follows it, unless the table was emptied.
	if bounded := c.params.stream[0].End != source.NoEnd || !c.params.endTime.IsZero(); bounded && !resumes && !c.params.namesGroup {
		if c.result.commit.forwardOnly, err = c.target.hasRows(ctx, c.tx); err != nil {
			return err
		}
	}
	table := &offsetsTable{tx: c.tx, target: c.target.oid}
	if c.params.namesGroup {
		table.target, table.group = 0, c.params.Group
	}
	usable, err := table.open(ctx, c.target, resumes)
	if err != nil || !usable {
		return err
	}
	c.offsets = table
	if table.clusterID, err = c.cluster.ID(ctx); err != nil || !resumes {
		return err
	}
	if c.params.namesGroup {
		return c.resumeGroup(ctx)
	}
	return c.resumeTable(ctx)
}

// readGroup returns the group's offsets as they will be if the open transaction commits.
func (c *copier) readGroup(ctx context.Context) (_ map[source.Partition]source.Commit, err error) {
	if c.commits, err = c.cluster.GroupCommits(ctx, c.params.Group, c.extent.partitions()); err != nil {
		return nil, err
	}
	commits := maps.Clone(c.commits)
	for _, earlier := range c.options.Earlier {
		for p, offset := range earlier.commit.offsets {
			if earlier.Group == c.params.Group && earlier.commit.topicIDs[p.Topic] == c.extent.topicIDs[p.Topic] && !earlier.commit.rewinds(p, commits[p]) {
				commits[p] = source.Commit{Offset: offset, Note: earlier.commit.note}
			}
		}
	}
	return commits, nil
}

func (c *copier) committed(p source.Partition) int64 {
	if commit, found := c.commits[p]; found {
		return commit.Offset
	}
	return noOffset
}

func (c *copier) resumeGroup(ctx context.Context) (err error) {
	if c.starts, err = c.offsets.claim(ctx, c.extent.partitions()); err != nil {
		return err
	}
	commits, err := c.readGroup(ctx)
	for p, commit := range commits {
		stored, isStored := c.starts[p]
		isUnmoved := isStored && stored.unmoved != nil && *stored.unmoved == c.committed(p)
		if !isUnmoved && (!isStored || stored.next != commit.Offset || stored.topicID != c.extent.topicIDs[p.Topic]) {
			c.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1}
		}
	}
	for p, stored := range c.starts {
		if _, committed := commits[p]; !committed && err == nil {
			c.notice("consumer group %s has no offset in %s, so -3 resumes from offset %d, where its last COPY ended; "+
				"start at -2 to load all messages again", c.params.Group, p, stored.next)
		}
	}
	return err
}

func (c *copier) resumeTable(ctx context.Context) (err error) {
	if err := c.offsets.moveFromOldSchema(ctx, c.target); err != nil {
		return err
	}
	if c.starts, err = c.offsets.claim(ctx, c.extent.partitions()); err != nil {
		return err
	}
	var missing []source.Partition
	for _, r := range c.extent.ranges {
		if _, stored := c.starts[r.Partition]; !stored && r.Start == fromPosition {
			missing = append(missing, r.Partition)
		}
	}
	c.compareWithGroup(ctx)
	if len(missing) > 0 {
		if err := c.adoptPositions(ctx, missing); err != nil {
			return err
		}
	}
	return c.offsets.detachDropped(ctx)
}

// compareWithGroup looks for what has moved the default group since the table's
// position was stored. The position does not need the group, so errors are ignored.
func (c *copier) compareWithGroup(ctx context.Context) {
	commits, _ := c.readGroup(ctx)
	for p, commit := range commits {
		switch stored, isStored := c.starts[p]; {
		case !isStored || commit.Offset == stored.next:
		case commit.Note == c.ownNote() && commit.Offset > stored.next: // loaded by a role that may not write the offsets table
			stored.next, stored.epoch = commit.Offset, -1
			c.starts[p] = stored
		case commit.Note == "":
			c.notice("consumer group %s is at offset %d of %s, but -3 resumes from the position of table %s, which is %d; "+
				"to move that, run one COPY from the offset that you want", c.params.Group, commit.Offset, p, c.target.Table, stored.next)
		}
	}
}

// adoptPositions looks elsewhere for the positions that the offsets table lacks.
// It refuses to guess, since a wrong guess would lose or duplicate messages.
func (c *copier) adoptPositions(ctx context.Context, missing []source.Partition) error {
	commits, err := c.readGroup(ctx)
	if err != nil {
		return err
	}
	hasRows, err := c.target.hasRows(ctx, c.tx)
	if err != nil {
		return err
	}
	tracked, err := c.offsets.hasAny(ctx)
	if err != nil {
		return err
	}
	replaced, err := c.offsets.ofReplacedTables(ctx, c.target.Table)
	if err != nil {
		return err
	}
	ambiguous, owner := map[source.Partition]int64{}, "consumer group "+c.params.Group+", which any COPY may have moved,"
	for _, p := range missing {
		commit, committed := commits[p]
		old, replaces := replaced[p]
		switch {
		case committed && commit.Note == c.ownNote():
			c.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1}
		case replaces && !tracked:
			ambiguous[p], owner = old.next, "an earlier table of that name"
		case committed && !tracked && strings.HasSuffix(commit.Note, ", "+c.target.String()):
			ambiguous[p], owner = commit.Offset, "an earlier table of that name"
		case !committed:
		case commit.Note == "" && hasRows:
			c.starts[p] = position{Partition: p, next: commit.Offset, epoch: -1}
			c.notice("%s has no position in %s yet, so it resumes from consumer group %s, at offset %d", c.target.Table, p, c.params.Group, commit.Offset)
		case commit.Note == "" || hasRows && !tracked:
			ambiguous[p] = commit.Offset
		}
	}
	if len(ambiguous) > 0 {
		return fmt.Errorf("KafkaSource: %s has no position for -3 to resume from, and it is unclear whether to use that of %s. "+
			"Run the COPY once from -2 to load all messages, or from stream='%s' to resume there. "+
			"A script that replaces its table needs a group, such as group_id='%s'", c.target.Table, owner, streamFrom(ambiguous), c.params.Group)
	}
	if hasRows && !tracked && len(c.starts) == 0 {
		return fmt.Errorf("KafkaSource: %s has rows but no position for -3 to resume from, so its messages could be loaded twice. "+
			"Run the COPY once from -2 to load all messages, from -1 to load only new ones, or from the offsets where the last load ended", c.target.Table)
	}
	return nil
}

// owner names the owner of the positions, for an error.
func (c *copier) owner() string {
	if c.params.namesGroup {
		return "consumer group " + c.params.Group + "'s"
	}
	return "table " + c.target.String() + "'s"
}

// hasPositionIn reports whether any partition of a topic has a position.
func (c *copier) hasPositionIn(topic string) bool {
	for p := range c.starts {
		if p.Topic == topic {
			return true
		}
	}
	return false
}

// savePositions stores where the COPY ended, and prepares the group's commit, which must wait for that of the rows.
func (c *copier) savePositions(ctx context.Context) error {
	commit := &c.result.commit
	commit.offsets, commit.topicIDs = map[source.Partition]int64{}, c.extent.topicIDs
	switch {
	case c.params.namesGroup && c.params.resumes():
		commit.table = c.offsets
	case c.params.namesGroup:
	case c.offsets != nil:
		commit.note = kafka.TableCopyNote
	default:
		commit.note = c.ownNote()
	}
	var positions []position
	for _, p := range c.result.Partitions {
		reached := position{Partition: p.Partition, next: p.Next, epoch: p.epoch, topicID: c.extent.topicIDs[p.Topic]}
		if commit.table != nil {
			reached.unmoved = new(c.committed(p.Partition))
		}
		commit.offsets[p.Partition], positions = p.Next, append(positions, reached)
	}
	err := c.tx.QueryRow(ctx, "SELECT pg_current_xact_id()::text").Scan(&commit.transaction)
	if err != nil || c.offsets == nil {
		return err
	}
	return c.offsets.save(ctx, c.target.Table, positions, commit.forwardOnly)
}
