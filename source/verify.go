package source

import (
	"context"
	"fmt"

	"github.com/vkconf/vkconf/internal/fault"
)

// Check returns a [LostError] for a range that cannot be read from its Start,
// whatever its End. A [Reader] does the same for each range that is not empty.
func (c *Cluster) Check(ctx context.Context, ranges []Range) error {
	if err := validate(ranges); err != nil || len(ranges) == 0 {
		return err
	}
	partitions := make([]Partition, len(ranges))
	wanted := make(map[Partition]Range, len(ranges))
	for i, r := range ranges {
		partitions[i], wanted[r.Partition] = r.Partition, r
	}
	var described error
	err := c.retry(ctx, func() error {
		described = nil
		leaders, err := c.leaders(ctx, partitions)
		if err != nil {
			return err
		}
		for _, leads := range leaders {
			cursors := make([]*cursor, len(leads))
			for i, l := range leads {
				cursors[i] = newCursor(wanted[l.Partition])
				cursors[i].lead, cursors[i].outOfRange = l, true
			}
			for i, err := range c.verify(ctx, cursors) {
				if err != nil {
					described = cursors[i].describeError(err)
					return err
				}
			}
		}
		return nil
	})
	if described != nil && ctx.Err() == nil {
		return described
	}
	return err
}

// logState is what a leader says of a log. An offset is -1 if it was not asked for, or is unknown.
type logState struct {
	oldest   int64
	end      int64 // of the whole log, committed or not
	epochEnd int64 // of the cursor's epoch
	err      error
}

// verify asks one leader whether its logs still lead up to the cursors, and
// returns each one's error. In the usual case there is nothing to ask.
func (c *Cluster) verify(ctx context.Context, cursors []*cursor) []error {
	found := make([]logState, len(cursors))
	for i := range found {
		found[i] = logState{oldest: -1, end: -1, epochEnd: -1}
	}
	// ask puts one question about the cursors that need it, and keeps the greatest offset for each.
	ask := func(needed func(*cursor, *logState) bool, question func([]lead) map[Partition]answer, field func(*logState) *int64) {
		var leads []lead
		for i, cur := range cursors {
			if found[i].err == nil && needed(cur, &found[i]) {
				leads = append(leads, cur.lead)
			}
		}
		if len(leads) == 0 {
			return
		}
		answers := question(leads)
		for i, cur := range cursors {
			if a, asked := answers[cur.Partition]; asked {
				offset := field(&found[i])
				*offset, found[i].err = max(*offset, a.offset), a.err
			}
		}
	}
	read, current := map[Partition]int32{}, map[Partition]int32{}
	for _, cur := range cursors {
		read[cur.Partition], current[cur.Partition] = cur.LeaderEpoch, cur.lead.epoch
	}

	ask(func(cur *cursor, _ *logState) bool { return cur.sawElection() },
		func(leads []lead) map[Partition]answer { return c.epochEnds(ctx, leads, read) },
		func(e *logState) *int64 { return &e.epochEnd })
	ask(func(cur *cursor, e *logState) bool {
		return cur.outOfRange || cur.recreated() || cur.leaderIsBehind() || e.epochEnd >= 0 && e.epochEnd < cur.Start
	},
		func(leads []lead) map[Partition]answer { return c.listOffsets(ctx, leads, earliest, readUncommitted) },
		func(e *logState) *int64 { return &e.oldest })
	ask(func(cur *cursor, _ *logState) bool { return cur.outOfRange },
		func(leads []lead) map[Partition]answer { return c.listOffsets(ctx, leads, latest, readUncommitted) },
		func(e *logState) *int64 { return &e.end })
	// A new leader's high watermark may lag, but its own epoch ends where its log does.
	ask(func(cur *cursor, e *logState) bool { return cur.outOfRange && e.end < cur.Start && cur.lead.epoch >= 0 },
		func(leads []lead) map[Partition]answer { return c.epochEnds(ctx, leads, current) },
		func(e *logState) *int64 { return &e.end })

	errs := make([]error, len(cursors))
	for i, cur := range cursors {
		if errs[i] = cur.check(found[i]); errs[i] == nil {
			cur.TopicID, cur.outOfRange = cur.lead.topicID, false
		}
	}
	return errs
}

func (c *cursor) knowsTopic() bool { return c.TopicID != [16]byte{} && c.lead.topicID != [16]byte{} }

func (c *cursor) recreated() bool { return c.knowsTopic() && c.TopicID != c.lead.topicID }

// sawElection is true if another leader has come since the cursor's last batch was written.
func (c *cursor) sawElection() bool {
	return !c.recreated() && c.LeaderEpoch >= 0 && c.lead.epoch > c.LeaderEpoch
}

// leaderIsBehind is true if the leader's epoch is older than one that was read.
func (c *cursor) leaderIsBehind() bool { return c.lead.epoch >= 0 && c.lead.epoch < c.LeaderEpoch }

func (c *cursor) check(e logState) error {
	lost := func(cause LossCause, from, to, resume int64) error {
		return &LostError{Partition: c.Partition, Cause: cause, From: from, To: to, Resume: resume, TopicID: c.lead.topicID}
	}
	diverged := max(e.epochEnd, e.oldest)
	switch {
	case e.err != nil:
		return e.err
	case c.recreated():
		return lost(Recreated, c.Start, max(c.Start, c.stable)-1, e.oldest)
	case c.leaderIsBehind() && c.knowsTopic():
		return fault.KafkaUnavailable.Wrap(fmt.Errorf("broker %s leads it in epoch %d, but epoch %d has been read: the broker is out of date",
			c.lead.address, c.lead.epoch, c.LeaderEpoch))
	case c.leaderIsBehind():
		// Without topic ids, epochs that start again are the only sign of a new topic.
		// It counts only if it lasts, since stale metadata looks the same.
		return fault.KafkaUnavailable.Wrap(lost(Recreated, c.Start, max(c.Start, c.stable)-1, e.oldest))
	case c.Start < e.oldest:
		to := e.oldest - 1
		if c.End > c.Start {
			to = min(to, c.End-1)
		}
		return lost(Expired, c.Start, to, e.oldest)
	case e.epochEnd >= 0 && diverged < c.Start:
		return lost(Truncated, diverged, c.Start-1, diverged)
	case e.end >= 0 && e.end < c.Start:
		return lost(Truncated, e.end, c.Start-1, e.end)
	}
	return nil
}
