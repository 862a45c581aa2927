//go:build apache

package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

func TestMoveWithMirrorMaker(t *testing.T) {
	t.Parallel()
	addresses := servers.LastingAddresses(t.Context(), 2)
	node, err := servers.NewKafkaNode(t.Context(), map[string]string{
		"node.id":                          "1",
		"listeners":                        fmt.Sprintf("PLAINTEXT://%s,CONTROLLER://%s", addresses[0], addresses[1]),
		"controller.quorum.voters":         "1@" + addresses[1],
		"offsets.topic.replication.factor": "1",
		"offsets.topic.num.partitions":     "1",
	}, "-XX:TieredStopAtLevel=1")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = node.Remove() })
	if err := errors.Join(node.Start(), node.AwaitReady(t.Context())); err != nil {
		t.Fatal(err)
	}
	followMove(t, addresses[0], func(s *shop, _ *kgo.Client) (stop func()) {
		classpath, err := servers.Classpath(t.Context(), "scripts/mirror-maker-pom.xml")
		s.must(err)
		const bytes = "org.apache.kafka.connect.converters.ByteArrayConverter"
		worker, err := servers.NewConnect(t.Context(), addresses[:1], servers.ConnectOptions{Classpath: classpath, Settings: map[string]string{
			"key.converter": bytes, "value.converter": bytes, "header.converter": bytes, "producer.enable.idempotence": "true",
		}})
		s.must(err)
		t.Cleanup(func() { _ = worker.Remove() })
		s.must(worker.Start(t.Context()))
		s.must(worker.PutConnector(t.Context(), "copy", map[string]string{
			"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector", "topics": s.topic.Name,
			"source.cluster.alias": "old", "source.cluster.bootstrap.servers": strings.Join(sandboxtest.Brokers(t), ","),
			"target.cluster.alias": "new", "target.cluster.bootstrap.servers": addresses[0],
			"consumer.isolation.level": "read_committed", "replication.factor": "1", "emit.offset-syncs.enabled": "false", "sync.topic.acls.enabled": "false",
		}))
		return worker.Kill
	})
}
