//go:build apache

package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/parser/record"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestQuotaEvictsNoMember(t *testing.T) {
	t.Parallel()
	// A node of its own, since the quota is on the client id that all tests have.
	addresses := servers.LastingAddresses(t.Context(), 2)
	node, err := servers.NewKafkaNode(t.Context(), map[string]string{
		"node.id":                          "1",
		"listeners":                        fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s", addresses[0], addresses[1]),
		"controller.quorum.voters":         "1@" + addresses[1],
		"offsets.topic.replication.factor": "1",
		"offsets.topic.num.partitions":     "1",
	}, "-XX:TieredStopAtLevel=1")
	must(t, err)
	t.Cleanup(func() { must(t, node.Remove()) })
	must(t, errors.Join(node.Start(), node.AwaitReady(t.Context())))

	w := newWriter(t, "t", kgo.SeedBrokers(addresses[0]), kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerBatchMaxBytes(64<<10))
	admin := kadm.NewClient(w.Client)
	altered, err := admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "client-id", Name: new("vkconf")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "consumer_byte_rate", Value: 200_000}},
	}})
	must(t, err)
	must(t, altered[0].Err)
	_, err = admin.CreateTopic(t.Context(), 1, 1, nil, "t") // once it is there, so is the quota
	must(t, err)
	records := make([]*kgo.Record, 4500) // over twice what the quota allows in its window
	for i := range records {
		records[i] = &kgo.Record{Value: make([]byte, 1000)}
	}
	w.write(records...)

	cluster := connect(t, addresses[:1])
	cluster.retryTimeout *= 6 // for the first group on a new node
	member := cluster.Member("g", "test")
	_, revoked, err := member.Join(testContext(t), []Partition{{"t", 0}})
	must(t, err)
	defer member.Leave(t.Context())

	var longest Throttle
	count := 0
	reader := open(t, cluster, whole(t, cluster, "t")...)
	reader.ctx = t.Context()
	reader.drain(func(run *record.Run) {
		count += len(run.Messages)
		if throttle, is := cluster.Throttled(); is && throttle.Delay > longest.Delay {
			longest = throttle
		}
	})
	select {
	case <-revoked:
		t.Error("the member lost its partitions")
	default:
	}
	must(t, member.Commit(t.Context(), map[Partition]int64{{"t", 0}: int64(count)}, ""))
	if count != len(records) || longest.Broker != addresses[0] || longest.Delay < sessionTimeout {
		t.Errorf("read %d messages, and the longest throttle was %+v", count, longest)
	}
}

// javaConsumer prepares Kafka's console consumer, on the protocol by which the broker assigns partitions.
func javaConsumer(ctx context.Context, t *testing.T, topic, group string, messages int) *exec.Cmd {
	return exec.CommandContext(ctx, "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", os.Getenv("VKCONF_KAFKA_CLASSPATH"),
		"org.apache.kafka.tools.consumer.ConsoleConsumer", "--bootstrap-server", sandboxtest.Brokers(t)[0], "--topic", topic, "--group", group,
		"--command-property", "group.protocol=consumer", "--from-beginning", "--max-messages", fmt.Sprint(messages))
}

func TestGroupOfJavaConsumersIsRefused(t *testing.T) {
	t.Parallel()
	cluster, topic, group := shared(t), sandboxtest.NewTopic(t, 2), sandboxtest.Name("group")
	java := javaConsumer(testContext(t), t, topic.Name, group, 3)
	printed, err := java.StdoutPipe()
	must(t, errors.Join(err, java.Start()))
	topic.Send(0, "a")
	_, err = io.ReadFull(printed, make([]byte, len("a\n")))
	must(t, err)

	member, partitions := cluster.Member(group, "test"), []Partition{{topic.Name, 0}, {topic.Name, 1}}
	defer member.Leave(t.Context())
	_, _, err = member.Join(testContext(t), partitions)
	expectSetup(t, err, group, "group.protocol=consumer", "another group")

	// Had Java come between the check and the join, the join would show it.
	sandboxtest.Await(t, func() error {
		if _, err := member.rebalance(testContext(t), partitions); !errors.Is(err, errBrokerAssigned) {
			return fmt.Errorf("the join gave %w", err)
		}
		return nil
	})
	member.Leave(t.Context())

	topic.Send(0, "b")
	topic.Send(1, "b")
	rest, err := io.ReadAll(printed)
	must(t, errors.Join(err, java.Wait()))
	equal(t, []string{string(rest)}, "b\nb\n")

	// The application is down, and will go on from the group's offsets.
	_, _, err = member.Join(testContext(t), partitions)
	expectSetup(t, err, group, "group.protocol=consumer")
}

func TestJavaConsumerCannotJoinOurGroup(t *testing.T) {
	t.Parallel()
	cluster, topic, group := shared(t), sandboxtest.NewTopic(t, 2), sandboxtest.Name("group")
	topic.Send(0, "a")
	topic.Send(1, "b")
	member := cluster.Member(group, "test")
	defer member.Leave(t.Context())
	_, revoked, err := member.Join(testContext(t), []Partition{{topic.Name, 0}, {topic.Name, 1}})
	must(t, err)

	said, _ := javaConsumer(testContext(t), t, topic.Name, group, 1).CombinedOutput() // its status is 0 either way
	if !strings.Contains(string(said), "custom assignor") {
		t.Errorf("Java's consumer was not refused:\n%s", said)
	}
	select {
	case <-revoked:
		t.Error("the member lost its partitions")
	default:
	}
}
