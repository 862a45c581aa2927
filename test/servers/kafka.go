// Package servers starts the servers that only tests need: Apache Kafka,
// Kafka Connect, MariaDB, a KDC and PgBouncer.
package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// clusterID is the same for every node, so that any of them can form a cluster.
const clusterID = "dmtjb25mLXRlc3Qta2Fma2"

// KafkaNode is one Apache Kafka server. It keeps its data from one start to
// the next. Its methods are not for concurrent use.
type KafkaNode struct{ jvm }

// NewKafkaNode formats a node's storage, and does not start it. The settings are
// those of server.properties, and must give the node's id, listeners and quorum.
// Kafka's jars are found in VKCONF_KAFKA_CLASSPATH.
func NewKafkaNode(ctx context.Context, settings map[string]string, javaOptions ...string) (*KafkaNode, error) {
	classpath := os.Getenv("VKCONF_KAFKA_CLASSPATH")
	if classpath == "" {
		return nil, errors.New("VKCONF_KAFKA_CLASSPATH is not set: run this under scripts/with-kafka")
	}
	dir, err := os.MkdirTemp("", "vkconf-kafka-")
	if err != nil {
		return nil, err
	}
	n := &KafkaNode{newJVM(dir, classpath, slices.Concat(smallJVM, javaOptions))}
	if err := n.format(ctx, settings); err != nil {
		return nil, errors.Join(err, n.Remove())
	}
	return n, nil
}

func (n *KafkaNode) format(ctx context.Context, settings map[string]string) error {
	all := map[string]string{
		"process.roles":                    "broker,controller",
		"controller.listener.names":        "CONTROLLER",
		"log.dirs":                         filepath.Join(n.dir, "data"),
		"auto.create.topics.enable":        "false",
		"group.initial.rebalance.delay.ms": "0",
		"log.cleaner.dedupe.buffer.size":   "8388608",
	}
	maps.Copy(all, settings)
	if err := n.writeProperties("server.properties", all); err != nil {
		return err
	}
	tool := n.command(ctx, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", "server.properties")
	if output, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
	}
	return nil
}

// Start starts a node that is not running. It does not wait, since the node is
// not ready until most of its quorum has started too.
func (n *KafkaNode) Start() error { return n.start("kafka.Kafka", "server.properties") }

// AwaitReady waits until a started node serves clients.
func (n *KafkaNode) AwaitReady(ctx context.Context) error {
	return n.await(ctx, "Kafka", func() bool { return bytes.Contains(n.Log(), []byte("Kafka Server started")) })
}
