//go:build apache

package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestCompactionRaisesNoAlarm(t *testing.T) {
	r := newRig(t)
	topic := sandboxtest.NewTopic(t, 1, "cleanup.policy=compact", "segment.ms=100", "min.cleanable.dirty.ratio=0")
	r.pipelineFrom(topic.Name, "t")
	next := 0
	send := func(keys ...string) {
		for _, key := range keys {
			topic.SendRecords(&kgo.Record{Key: []byte(key), Value: fmt.Append(nil, next)})
			next++
		}
	}
	send("a", "b")
	must(t, r.loadToEnd())

	// The stored offset, 2, is among those that go.
	send("a", "a", "c", "b", "b", "a", "a", "b")
	sandboxtest.Await(t, func() error {
		send(fmt.Sprint(next)) // the newest segment is never cleaned, and only a write begins another
		if left := valuesBefore(r.timely(), t, topic.Name, 10); !slices.Equal(left, []string{"4", "8", "9"}) {
			return fmt.Errorf("the log still holds %v", left)
		}
		return nil
	})
	must(t, r.loadToEnd())
	r.awaitIDs("0 1 4 8 9 " + strings.Join(numbers(10, next), " "))
	r.Expect("SELECT next_offset, log_end_offset - next_offset FROM stream_lag", fmt.Sprint(next, "|0"))
	r.Expect("SELECT message FROM stream_events WHERE log_level <> 'INFO'")
}

func valuesBefore(ctx context.Context, t *testing.T, topic string, end int64) (values []string) {
	t.Helper()
	client := sandboxtest.Client(t, kgo.ConsumeTopics(topic))
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		must(t, fetches.Err())
		for _, record := range fetches.Records() {
			if record.Offset >= end {
				return values
			}
			values = append(values, string(record.Value))
		}
	}
}

// The log loses its tail, as in a power cut, and has outgrown the stored offset
// again by the time that the scheduler looks. Only the leader's epoch tells.
func TestATruncatedLogThatHasGrownAgainIsNoticed(t *testing.T) {
	r := newRig(t)
	data := t.TempDir()
	node, address := startNode(t, data)
	client := sandboxtest.Client(t, kgo.SeedBrokers(address), kgo.DisableIdempotentWrite())
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, "log")
	must(t, err)
	send := func(values ...string) {
		for _, value := range values {
			must(t, client.ProduceSync(r.timely(), &kgo.Record{Topic: "log", Value: []byte(value)}).FirstErr())
		}
	}
	r.Exec(fmt.Sprintf("SELECT create_pipeline('t', '%s', 'log', 't', 'DELIMITED')", address))

	segment := filepath.Join(data, "log-0", "00000000000000000000.log")
	send("0", "1")
	kept, err := os.Stat(segment)
	must(t, err)
	send("2", "3")
	must(t, r.loadToEnd())
	node.Kill()
	must(t, errors.Join(os.Truncate(segment, kept.Size()), node.Start(), node.AwaitReady(t.Context())))
	send("12", "13", "14")

	r.launch(scheduler.Config{})
	r.awaitStatus("t", "halted", "offsets 2 to 3 are lost: the log was truncated")
	r.awaitIDs("0 1 2 3")
	r.Exec("UPDATE stream_microbatches SET on_data_loss = 'continue'")
	r.awaitIDs("0 1 2 3 12 13 14")
}

func startNode(t *testing.T, data string) (_ *servers.KafkaNode, address string) {
	t.Helper()
	addresses := servers.LastingAddresses(t.Context(), 2)
	node, err := servers.NewKafkaNode(t.Context(), map[string]string{
		"node.id":                          "1",
		"log.dirs":                         data,
		"listeners":                        fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s", addresses[0], addresses[1]),
		"controller.quorum.voters":         "1@" + addresses[1],
		"offsets.topic.replication.factor": "1",
		"offsets.topic.num.partitions":     "1",
		"broker.heartbeat.interval.ms":     "500",
		"broker.session.timeout.ms":        "3000",
	}, "-XX:TieredStopAtLevel=1")
	must(t, err)
	t.Cleanup(func() { must(t, node.Remove()) })
	must(t, errors.Join(node.Start(), node.AwaitReady(t.Context())))
	return node, addresses[0]
}
