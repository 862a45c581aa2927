package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/test/faultproxy"
	"github.com/vkconf/vkconf/test/servers"
)

const (
	brokers    = 3
	partitions = 3

	groupsTopic, transactionsTopic = "__consumer_offsets", "__transaction_state"
)

// cluster is Apache Kafka. vkconf reaches each broker through a proxy; the
// brokers, the producer and the checker use the direct addresses.
type cluster struct {
	brokers [brokers]broker // by node id
	direct  []string
	client  *kgo.Client
	admin   *kadm.Client
	// topicIDs are the bytes by which a fetch names each topic.
	topicIDs map[string]string
}

type broker struct {
	*servers.KafkaNode
	id    int32
	proxy *faultproxy.Proxy
}

// start does not wait for the brokers.
func (c *cluster) start(ctx context.Context) error {
	addresses := servers.LastingAddresses(ctx, 3*brokers)
	controllers, behindProxy := addresses[:brokers], addresses[brokers:2*brokers]
	c.direct, c.topicIDs = addresses[2*brokers:], map[string]string{}
	var voters []string
	for id, address := range controllers {
		voters = append(voters, fmt.Sprint(id, "@", address))
	}

	var starting errgroup.Group
	for id := range c.brokers {
		starting.Go(func() (err error) {
			b := &c.brokers[id]
			b.id = int32(id)
			if b.proxy, err = faultproxy.Start(ctx, behindProxy[id]); err != nil {
				return err
			}
			b.KafkaNode, err = servers.NewKafkaNode(ctx, map[string]string{
				"node.id":                        strconv.Itoa(id),
				"controller.quorum.voters":       strings.Join(voters, ","),
				"listeners":                      fmt.Sprintf("DIRECT://%s,PROXIED://%s,CONTROLLER://%s", c.direct[id], behindProxy[id], controllers[id]),
				"advertised.listeners":           fmt.Sprintf("DIRECT://%s,PROXIED://%s", c.direct[id], b.proxy.Address),
				"listener.security.protocol.map": "DIRECT:PLAINTEXT,PROXIED:PLAINTEXT,CONTROLLER:PLAINTEXT",
				"inter.broker.listener.name":     "DIRECT",

				"min.insync.replicas":                  "2",
				"offsets.topic.num.partitions":         "1",
				"transaction.state.log.num.partitions": "1",
				"num.network.threads":                  "1",
				"num.io.threads":                       "3",
				"broker.heartbeat.interval.ms":         "500",
				"broker.session.timeout.ms":            "4000",
			}, "-Xmx384m", "-XX:TieredStopAtLevel=1")
			if err != nil {
				return err
			}
			return b.Start()
		})
	}
	if err := starting.Wait(); err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(c.direct...), kgo.MetadataMinAge(20*time.Millisecond))
	if err == nil {
		c.client, c.admin = client, kadm.NewClient(client)
	}
	return err
}

func (c *cluster) close() {
	if c.admin != nil {
		c.admin.Close()
	}
	for _, b := range c.brokers {
		if b.proxy != nil {
			b.proxy.Close()
		}
		if b.KafkaNode != nil {
			warn(b.Remove())
		}
	}
}

// connect returns a client of franz-go, which vkconf does not read with.
func (c *cluster) connect(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(c.direct...), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }))...)
}

// proxied lists the addresses for vkconf.
func (c *cluster) proxied() string {
	var addresses []string
	for _, b := range c.brokers {
		addresses = append(addresses, b.proxy.Address)
	}
	return strings.Join(addresses, ",")
}

func (c *cluster) createTopic(ctx context.Context, name string, partitions int32) error {
	if err := c.awaitWhole(ctx); err != nil {
		return err
	}
	created, err := c.admin.CreateTopic(ctx, partitions, brokers, nil, name)
	c.topicIDs[name] = string(created.ID[:])
	return err
}

// awaitWhole waits until the cluster can lose a broker.
func (c *cluster) awaitWhole(ctx context.Context) error {
	for _, b := range c.brokers {
		if err := b.AwaitReady(ctx); err != nil {
			return err
		}
	}
	return await(ctx, "all replicas to be in sync", func(ctx context.Context) error {
		metadata, err := c.admin.Metadata(ctx)
		if err == nil && len(metadata.Brokers) < brokers {
			err = errors.New("a broker is missing")
		}
		metadata.Topics.EachPartition(func(p kadm.PartitionDetail) {
			if len(p.ISR) < brokers {
				err = fmt.Errorf("%s/%d has only %v", p.Topic, p.Partition, p.ISR)
			}
		})
		return err
	})
}

func (c *cluster) awaitMembers(ctx context.Context, names []string, count int) error {
	return await(ctx, "the instances to share the partitions", func(ctx context.Context) error {
		for _, name := range names {
			groups, err := c.admin.DescribeGroups(ctx, name)
			if group := groups[name]; err != nil || group.State != "Stable" || len(group.Members) != count {
				return errors.Join(err, fmt.Errorf("group %s is %s, with %d members", name, group.State, len(group.Members)))
			}
		}
		return nil
	})
}

// expelMembers ends their sessions, as a timeout would. Each joins again once its batches have ended.
func (c *cluster) expelMembers(ctx context.Context, group string) error {
	return await(ctx, "a group's members to leave", func(ctx context.Context) error {
		groups, err := c.admin.DescribeGroups(ctx, group)
		if err = errors.Join(err, groups[group].Err); err != nil {
			return err
		}
		request := kmsg.LeaveGroupRequest{Group: group}
		for _, member := range groups[group].Members {
			request.Members = append(request.Members, kmsg.LeaveGroupRequestMember{MemberID: member.MemberID})
		}
		response, err := request.RequestWith(ctx, c.client)
		if err != nil {
			return err
		}
		return kerr.ErrorForCode(response.ErrorCode)
	})
}

// moveLeader takes one of a topic's partitions from a broker: it makes another replica the preferred one, and calls an election.
func (c *cluster) moveLeader(ctx context.Context, topic string, from *broker) error {
	partition := int32(-1)
	err := await(ctx, "a leader to move", func(ctx context.Context) error {
		metadata, err := c.admin.Metadata(ctx, topic)
		if err != nil {
			return err
		}
		details := metadata.Topics[topic].Partitions
		for _, p := range details {
			if partition < 0 && p.Leader == from.id {
				partition = p.Partition
			}
		}
		if partition < 0 || details[partition].Leader != from.id {
			return nil
		}
		next := (from.id + 1) % brokers
		if !slices.Contains(details[partition].ISR, next) {
			next = (next + 1) % brokers
		}
		var order kadm.AlterPartitionAssignmentsReq
		order.Assign(topic, partition, []int32{next, (next + 1) % brokers, (next + 2) % brokers})
		if _, err := c.admin.AlterPartitionAssignments(ctx, order); err != nil {
			return err
		}
		elected, err := c.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		return errors.Join(err, elected[topic][partition].Err, errors.New("it has not moved yet"))
	})
	if err == nil && partition < 0 {
		return errMissed
	}
	return err
}

func (c *cluster) ends(ctx context.Context, topic string) (ends offsets, _ error) {
	listed, err := c.admin.ListEndOffsets(ctx, topic)
	listed.Each(func(o kadm.ListedOffset) {
		if err = errors.Join(err, o.Err); o.Err == nil {
			ends[o.Partition] = o.Offset
		}
	})
	return ends, err
}
