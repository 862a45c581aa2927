package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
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
	var unlisted error
	if slices.ContainsFunc(c.readers, func(r reader) bool { return r.input.HasPattern() }) {
		unlisted = d.timely(ctx, func(ctx context.Context) (err error) {
			all, err = c.Topics(ctx)
			return err
		})
		if unlisted != nil {
			found = concerning(c.users, failed(c.subject("topics"), unlisted.Error()))
		}
	}
	for _, r := range c.readers {
		wanted := r.input.HasPattern() && unlisted != nil
		for _, s := range r.Sources {
			if s.Pattern == "" {
				c.topic(s.Name, r.microbatch)
				wanted = true
			}
		}
		for _, t := range all {
			if !t.Internal && r.input.Matches(t.Name) {
				c.topic(t.Name, r.microbatch)
				wanted = true
			}
		}
		if !wanted {
			found = append(found, warned(r.user.Subject, "it reads no topic: its sources are disabled, or their patterns match none that may be read"))
		}
	}
	return append(found, slices.Concat(eachAtOnce(c.topics, func(t *topic) []Finding { return d.checkTopic(ctx, c, t) })...)...)
}

func (d *doctor) checkTopic(ctx context.Context, c *cluster, t *topic) []Finding {
	subject := c.subject("topic " + t.name)
	var users []*user
	for _, m := range t.readers {
		users = append(users, m.user)
	}
	var described source.Topic
	var served, leaderless []int32
	err := d.timely(ctx, func(ctx context.Context) error {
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
					err = tryFetch(ctx, c, address, described, p.Number)
				}
			}
		}
		return err
	})

	var found []Finding
	if leaderless != nil {
		found = append(found, failed(subject, "these partitions have no leader: "+some(leaderless)).advise("start the brokers that hold their replicas"))
	}
	switch hosts := strings.Join(c.brokers, ","); {
	case errors.Is(err, source.ErrNoTopic):
		return concerning(users, failed(subject, "it does not exist").withCommand("if the name is right, run",
			d.command([]string{"vkconf", "topic", "--create", "--brokers", hosts, "--topic", t.name}, d.KafkaFlags)))
	case errors.Is(err, kerr.TopicAuthorizationFailed):
		return concerning(users, append(found, failed(subject, "this login may not read it").withCommand("as Kafka's administrator, with the login's name for NAME, run",
			d.command([]string{"kafka-acls.sh", "--bootstrap-server", hosts, "--add", "--allow-principal", "User:NAME", "--operation", "Read", "--topic", t.name})))...)
	case err != nil:
		return concerning(users, append(found, failed(subject, err.Error()))...)
	case len(served)+len(leaderless) < len(described.Partitions):
		found = append(found, skipped(subject, "the partitions whose leaders do not answer are not checked"))
	case found == nil:
		found = append(found, passed(subject, fmt.Sprintf("it can be read; partitions: %d", len(served))))
	}
	found = concerning(users, found...)
	for _, m := range t.readers {
		found = append(found, concerning([]*user{m.user}, d.checkPositions(ctx, c, m, described, served)...)...)
	}
	return found
}

// tryFetch asks for next to nothing. Only a fetch shows the right to read, and it does so even at an offset that is gone.
func tryFetch(ctx context.Context, c *cluster, address string, t source.Topic, partition int32) error {
	request, wanted := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.PartitionMaxBytes, request.MaxBytes = partition, 1, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: t.Name, TopicID: t.ID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := kafka.Borrow(c.Cluster).Send(ctx, address, request)
	if err != nil {
		return err
	}
	fetched := response.(*kmsg.FetchResponse)
	for _, topic := range fetched.Topics {
		for _, p := range topic.Partitions {
			if err := kafka.Code(p.ErrorCode); err != nil && !errors.Is(err, kerr.OffsetOutOfRange) && !errors.Is(err, kerr.NotLeaderForPartition) {
				return err
			}
		}
	}
	return kafka.Code(fetched.ErrorCode)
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
			ranges = append(ranges, source.Range{Partition: source.Partition{Topic: p.Topic, Number: p.Partition}, Start: p.Next, TopicID: p.TopicID, LeaderEpoch: p.LeaderEpoch, EpochKnown: true})
		}
	}
	var losses []*source.LostError
	err := d.timely(ctx, func(ctx context.Context) (err error) {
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
		return append(found, warned(subject, strings.Join(details, "\n")+"\nIt will go on without them, as --on-data-loss says."))
	}
	return append(found, failed(subject, strings.Join(details, "\n")).withCommand("to go on without them, run", d.tool("microbatch", "--update", "--microbatch", m.Name,
		"--source", t.Name, "--partition", strings.Join(partitions, ","), "--offset", strings.Join(offsets, ","))))
}
