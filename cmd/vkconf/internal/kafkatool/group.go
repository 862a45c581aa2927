package kafkatool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/vkconf/vkconf/internal/kafka"
	"github.com/vkconf/vkconf/source"
)

// dead is the state of a group that does not exist.
const dead = "Dead"

// schedulerGroup is a microbatch's default group: vkconf-<database>-<schema>-<microbatch>.
var schedulerGroup = regexp.MustCompile(`^vkconf-.+-.+-.+$`)

// Group is what its coordinator says about a consumer group.
type Group struct {
	Name, State string
	// BrokerAssigned is true if its consumers run, or ran, with group.protocol=consumer.
	BrokerAssigned bool
	Members        []Member
	Offsets        map[source.Partition]int64
	// Microbatch is whose offsets these are a copy of, if their metadata says so.
	Microbatch string
	// TableCopies are the partitions whose offsets are copies of a COPY's position in the database.
	TableCopies []source.Partition
}

// Member is a live member of a group.
type Member struct {
	Consumer
	Assignment kadm.TopicsSet
}

// Consumer identifies a member.
type Consumer struct {
	ID     string `json:"consumer_id,omitempty"`
	Host   string `json:"host,omitempty"`
	Client string `json:"client_id,omitempty"`
}

// Exists reports whether the coordinator knows the group.
func (g *Group) Exists() bool { return g.State != dead || len(g.Offsets) > 0 }

// IsCopy reports whether the group only mirrors a microbatch's offsets.
func (g *Group) IsCopy() bool { return g.Microbatch != "" || schedulerGroup.MatchString(g.Name) }

// ReadGroup describes a group, which need not exist.
func (e *Env) ReadGroup(ctx context.Context, name string) (*Group, error) {
	admin, err := e.Admin(ctx)
	if err != nil {
		return nil, err
	}
	g := &Group{Name: name, State: dead, Offsets: map[source.Partition]int64{}}
	// Kafka 4 has two kinds of group, and neither request knows about the other kind.
	for _, read := range []func(context.Context, *kadm.Client, *Group) error{readClassic, e.readBrokerAssigned, readOffsets} {
		if err := read(ctx, admin, g); err != nil && !errors.Is(err, kerr.GroupIDNotFound) && !errors.Is(err, kerr.UnsupportedVersion) {
			return nil, fmt.Errorf("group %q: %w", name, kafka.Classify(err))
		}
	}
	slices.SortFunc(g.Members, func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
	return g, nil
}

func readClassic(ctx context.Context, admin *kadm.Client, g *Group) error {
	groups, err := admin.DescribeGroups(ctx, g.Name)
	if err = cmp.Or(err, groups.Error()); err != nil {
		return err
	}
	g.State = groups[g.Name].State
	for _, m := range groups[g.Name].Members {
		var assignment kadm.TopicsSet
		if assigned, isConsumer := m.Assigned.AsConsumer(); isConsumer {
			for _, topic := range assigned.Topics {
				assignment.Add(topic.Topic, topic.Partitions...)
			}
		}
		g.Members = append(g.Members, Member{Consumer{m.MemberID, m.ClientHost, m.ClientID}, assignment})
	}
	return nil
}

func (e *Env) readBrokerAssigned(ctx context.Context, admin *kadm.Client, g *Group) error {
	// kgo's error for a request that the broker lacks is not exported, so ask first.
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, e.client)
	if err != nil || !kversion.FromApiVersionsResponse(versions).HasKey(kmsg.ConsumerGroupDescribe.Int16()) {
		return err
	}
	groups, err := admin.DescribeConsumerGroups(ctx, g.Name)
	if err = cmp.Or(err, groups[g.Name].Err); err != nil {
		return err
	}
	g.State, g.BrokerAssigned, g.Members = groups[g.Name].State, true, nil
	for _, m := range groups[g.Name].Members {
		g.Members = append(g.Members, Member{Consumer{m.MemberID, m.ClientHost, m.ClientID}, m.Assignment})
	}
	return nil
}

func readOffsets(ctx context.Context, admin *kadm.Client, g *Group) error {
	offsets, err := admin.FetchOffsets(ctx, g.Name)
	offsets.Each(func(o kadm.OffsetResponse) {
		p := source.Partition{Topic: o.Topic, Number: o.Partition}
		if o.At >= 0 {
			g.Offsets[p] = o.At
		}
		if o.Metadata == kafka.TableCopyNote {
			g.TableCopies = append(g.TableCopies, p)
		}
		if name, isCopy := strings.CutPrefix(o.Metadata, kafka.CopyNote); isCopy {
			g.Microbatch = name
		}
	})
	return cmp.Or(err, offsets.Error())
}
