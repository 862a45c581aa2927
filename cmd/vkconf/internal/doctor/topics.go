package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/vkconf/vkconf/pipeline"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

type topic struct {
	name    string
	readers []*microbatch
}

func (c *cluster) topic(name string, readers ...*microbatch) {
	i := slices.IndexFunc(c.topics, func(t *topic) bool { return t.name == name })
	if i < 0 {
		i, c.topics = len(c.topics), append(c.topics, &topic{name: name})
	}
	c.topics[i].readers = slices.Compact(append(c.topics[i].readers, readers...))
}

func (d *doctor) checkTopics(ctx context.Context, c *cluster) (found []Finding) {
	var all []source.Topic
	var listErr error
	if slices.ContainsFunc(c.readers, func(r *microbatch) bool { return r.input.HasPattern() }) {
		listErr = d.withTimeout(ctx, func(ctx context.Context) (err error) {
			all, err = c.Topics(ctx)
			return err
		})
		if listErr != nil {
			found = affecting(c.users, failed(c.subject("topics"), listErr.Error()))
		}
	}
	for _, r := range c.readers {
		wanted := r.input.HasPattern() && listErr != nil
		for _, s := range r.Sources {
			if s.Pattern == "" {
				c.topic(s.Name, r)
				wanted = true
			}
		}
		for _, t := range all {
			if !t.Internal && r.input.Matches(t.Name) {
				c.topic(t.Name, r)
				wanted = true
			}
		}
		if !wanted {
			found = append(found, warned(r.user.Subject, "it reads no topic: its sources are disabled, or their patterns match none that may be read"))
		}
	}
	return append(found, slices.Concat(inParallel(c.topics, func(t *topic) []Finding { return d.checkTopic(ctx, c, t) })...)...)
}

func (d *doctor) checkTopic(ctx context.Context, c *cluster, t *topic) []Finding {
	subject, users := c.subject("topic "+t.name), usersOf(t.readers)
	var described source.Topic
	var served, leaderless []int32
	err := d.withTimeout(ctx, func(ctx context.Context) error {
		topics, err := c.Topics(ctx, t.name)
		if err != nil {
			return err
		}
		described = topics[0]
		for _, p := range described.Partitions {
			if p.Leader < 0 {
				leaderless = append(leaderless, p.Number)
			} else if address, answers := c.addresses[p.Leader]; answers {
				if served = append(served, p.Number); len(served) == 1 {
					err = c.CheckReadable(ctx, address, described, p.Number)
				}
			}
		}
		return err
	})

	var found []Finding
	if leaderless != nil {
		found = append(found, failed(subject, "these partitions have no leader: "+listFirst(leaderless)).advise("start the brokers that hold their replicas"))
	}
	switch hosts := strings.Join(c.brokers, ","); {
	case errors.Is(err, source.ErrNoTopic):
		return affecting(users, failed(subject, "it does not exist").withCommand("if the name is right, run",
			d.command([]string{"vkconf", "topic", "--create", "--brokers", hosts, "--topic", t.name}, d.KafkaFlags)))
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return affecting(users, append(found, failed(subject, "this login may not read it").withCommand("as Kafka's administrator, with the login's name for NAME, run",
			d.command([]string{"kafka-acls.sh", "--bootstrap-server", hosts, "--add", "--allow-principal", "User:NAME", "--operation", "Read", "--topic", t.name})))...)
	case err != nil:
		return affecting(users, append(found, failed(subject, err.Error()))...)
	case len(served)+len(leaderless) < len(described.Partitions):
		found = append(found, skipped(subject, "the partitions whose leaders do not answer are not checked"))
	case found == nil:
		found = append(found, passed(subject, fmt.Sprintf("it can be read; partitions: %d", len(served))))
	}
	found = affecting(users, found...)
	for _, m := range t.readers {
		found = append(found, affecting([]*user{m.user}, d.checkPositions(ctx, c, m, described, served)...)...)
	}
	return found
}

// checkPositions looks for stored offsets that are no longer in the log.
func (d *doctor) checkPositions(ctx context.Context, c *cluster, m *microbatch, t source.Topic, served []int32) (found []Finding) {
	subject := m.user.Subject + ", topic " + t.Name
	if slices.ContainsFunc(m.Sources, func(s schema.Source) bool {
		return s.Name == t.Name && s.Pattern == "" && s.Partitions < len(t.Partitions)
	}) && !m.AutoSync {
		found = append(found, warned(subject, "it has new partitions, which are not loaded as auto_sync is off").withCommand("run", d.tool("sync")))
	}
	var ranges []source.Range
	for _, p := range m.positions {
		if p.Topic == t.Name && p.Next >= 0 && slices.Contains(served, p.Partition) {
			ranges = append(ranges, pipeline.RangeFrom(p, 0))
		}
	}
	var losses []*source.LostError
	err := d.withTimeout(ctx, func(ctx context.Context) (err error) {
		losses, err = c.Losses(ctx, ranges)
		return err
	})
	switch {
	case err != nil:
		return append(found, failed(subject, err.Error()))
	case len(ranges) == 0:
		return found
	case losses == nil:
		return append(found, passed(subject, "its stored offsets are within the log"))
	}
	slices.SortFunc(losses, func(a, b *source.LostError) int { return int(a.Partition.Number - b.Partition.Number) })
	var details, partitions, offsets []string
	for _, lost := range losses {
		details, partitions, offsets = append(details, lost.Error()), append(partitions, fmt.Sprint(lost.Partition.Number)), append(offsets, fmt.Sprint(lost.Resume))
	}
	if m.ContinueOnDataLoss {
		return append(found, warned(subject, strings.Join(details, "\n")+"\nIt will continue without them, as --on-data-loss says."))
	}
	return append(found, failed(subject, strings.Join(details, "\n")).withCommand("to continue without them, run", d.tool("microbatch", "--update", "--microbatch", m.Name,
		"--source", t.Name, "--partition", strings.Join(partitions, ","), "--offset", strings.Join(offsets, ","))))
}
