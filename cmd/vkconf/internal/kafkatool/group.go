package kafkatool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// dead is the state of a group that does not exist.
const dead = "Dead"

// schedulerGroup is a microbatch's default group: vkconf-<database>-<schema>-<microbatch>.
var schedulerGroup = regexp.MustCompile(`^vkconf-.+-.+-.+$`)

// group is what its coordinator says of a consumer group.
type group struct {
	name, state string
	members     []member
	offsets     map[source.Partition]int64
	// microbatch is whose offsets these are a copy of, if they say so.
	microbatch string
}

type member struct {
	consumer
	share []source.Partition
}

// consumer is who a member is.
type consumer struct {
	ID     string `json:"consumer_id,omitempty"`
	Host   string `json:"host,omitempty"`
	Client string `json:"client_id,omitempty"`
}

func (m *member) take(topic string, numbers []int32) {
	for _, number := range numbers {
		m.share = append(m.share, source.Partition{Topic: topic, Number: number})
	}
}

func (g *group) exists() bool { return g.state != dead || len(g.offsets) > 0 }

// isCopy reports whether the group only mirrors a microbatch's offsets.
func (g *group) isCopy() bool { return g.microbatch != "" || schedulerGroup.MatchString(g.name) }

func (g *group) checkEmpty() error {
	if len(g.members) == 0 {
		return nil
	}
	return fmt.Errorf("group %q has %s, which --describe --members lists; stop them first", g.name, counted(int64(len(g.members)), "live member"))
}

func (k *Kafka) readGroup(ctx context.Context, name string) (*group, error) {
	g := &group{name: name, state: dead, offsets: map[source.Partition]int64{}}
	// Kafka 4 has two kinds of group, and neither request knows of the other's.
	err := askCoordinator(ctx, k, name, &kmsg.ConsumerGroupDescribeRequest{Groups: []string{name}}, g.readModern)
	if err == nil && g.state == dead || errors.Is(err, kafka.ErrUnsupported) || errors.Is(err, kerr.UnsupportedVersion) {
		err = askCoordinator(ctx, k, name, &kmsg.DescribeGroupsRequest{Groups: []string{name}}, g.readClassic)
	}
	if err == nil {
		err = askCoordinator(ctx, k, name, &kmsg.OffsetFetchRequest{Group: name}, g.readOffsets)
	}
	if err != nil {
		return nil, fmt.Errorf("group %q: %w", name, err)
	}
	slices.SortFunc(g.members, func(a, b member) int { return cmp.Compare(a.ID, b.ID) })
	return g, nil
}

func (g *group) readClassic(response *kmsg.DescribeGroupsResponse) error {
	for _, described := range response.Groups {
		if described.ErrorCode != 0 {
			return unlessMissing(described.ErrorCode)
		}
		g.state = described.State
		for _, each := range described.Members {
			m := member{consumer: consumer{each.MemberID, each.ClientHost, each.ClientID}}
			var assignment kmsg.ConsumerMemberAssignment
			if described.ProtocolType == "consumer" && assignment.ReadFrom(each.MemberAssignment) == nil {
				for _, topic := range assignment.Topics {
					m.take(topic.Topic, topic.Partitions)
				}
			}
			g.members = append(g.members, m)
		}
	}
	return nil
}

func (g *group) readModern(response *kmsg.ConsumerGroupDescribeResponse) error {
	for _, described := range response.Groups {
		if described.ErrorCode != 0 {
			return unlessMissing(described.ErrorCode)
		}
		g.state = described.State
		for _, each := range described.Members {
			m := member{consumer: consumer{each.MemberID, each.ClientHost, each.ClientID}}
			for _, topic := range each.Assignment.TopicPartitions {
				m.take(topic.Topic, topic.Partitions)
			}
			g.members = append(g.members, m)
		}
	}
	return nil
}

func (g *group) readOffsets(response *kmsg.OffsetFetchResponse) error {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			if err := kafka.Code(p.ErrorCode); err != nil {
				return err
			}
			if p.Offset >= 0 {
				g.offsets[source.Partition{Topic: topic.Topic, Number: p.Partition}] = p.Offset
			}
			if p.Metadata != nil && strings.HasPrefix(*p.Metadata, kafka.CopyNote) {
				g.microbatch = strings.TrimPrefix(*p.Metadata, kafka.CopyNote)
			}
		}
	}
	return unlessMissing(response.ErrorCode)
}

func unlessMissing(code int16) error {
	if code == kerr.GroupIDNotFound.Code {
		return nil
	}
	return kafka.Code(code)
}

// DeleteGroups deletes groups and their offsets, or none if one of them is missing or in use.
func (k *Kafka) DeleteGroups(ctx context.Context, names []string) error {
	groups, err := k.readGroups(ctx, names, false)
	if err != nil {
		return err
	}
	for _, g := range groups {
		if err := g.checkEmpty(); err != nil {
			return err
		}
	}
	for _, g := range groups {
		err := askCoordinator(ctx, k, g.name, &kmsg.DeleteGroupsRequest{Groups: []string{g.name}}, func(response *kmsg.DeleteGroupsResponse) (err error) {
			for _, answer := range response.Groups {
				err = unlessMissing(answer.ErrorCode)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("deleting group %q: %w", g.name, err)
		}
		k.Note(fmt.Sprintf("Deleted group %s.", harmless(g.name)))
		if g.isCopy() {
			k.Note("It held only a copy of a microbatch's offsets. That has not moved, and makes the group again if it runs.")
		}
	}
	return nil
}

// readGroups refuses a group that does not exist, or else leaves it out.
func (k *Kafka) readGroups(ctx context.Context, names []string, ifExists bool) (groups []*group, _ error) {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		g, err := k.readGroup(ctx, name)
		if err != nil {
			return nil, err
		}
		if g.exists() {
			groups = append(groups, g)
		} else if !ifExists {
			return nil, fmt.Errorf("there is no group %q; --list shows those that there are", name)
		}
	}
	return groups, nil
}
