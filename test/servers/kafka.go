// Package servers starts the servers that only tests need: Apache Kafka, a KDC and PgBouncer.
package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/magiconair/properties"
)

// clusterID is the same for every node, so that any of them can form a cluster.
const clusterID = "dmtjb25mLXRlc3Qta2Fma2"

// KafkaNode is one Apache Kafka server. It keeps its data from one start to
// the next. Its methods are not for concurrent use.
type KafkaNode struct {
	dir    string
	java   []string // the options of the JVM
	server *exec.Cmd
	exited chan struct{} // nil until the first start
}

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
	small := []string{"-Xms64m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Djava.io.tmpdir=" + dir, "-cp", classpath}
	n := &KafkaNode{dir: dir, java: append(small, javaOptions...)}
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
	var text bytes.Buffer
	if _, err := properties.LoadMap(all).Write(&text, properties.ISO_8859_1); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(n.dir, "server.properties"), text.Bytes(), 0o600); err != nil {
		return err
	}
	tool := n.command(ctx, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", "server.properties")
	if output, err := tool.CombinedOutput(); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
	}
	return nil
}

func (n *KafkaNode) command(ctx context.Context, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, "java", slices.Concat(n.java, args)...)
	command.Dir, command.SysProcAttr = n.dir, javaChild()
	return command
}

// Start starts a node that is not running. It does not wait, since the node is
// not ready until most of its quorum has started too.
func (n *KafkaNode) Start() error {
	log, err := os.Create(filepath.Join(n.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	server, exited := n.command(context.Background(), "kafka.Kafka", "server.properties"), make(chan struct{})
	server.Stdout, server.Stderr = log, log
	if err := server.Start(); err != nil {
		return err
	}
	n.server, n.exited = server, exited
	go func() {
		_ = server.Wait() // its log says more than its exit status
		close(exited)
	}()
	return nil
}

// AwaitReady waits until a started node serves clients.
func (n *KafkaNode) AwaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	defer cancel()
	for !bytes.Contains(n.Log(), []byte("Kafka Server started")) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return fmt.Errorf("waiting for Kafka: %w\n%s", ctx.Err(), n.Log())
		case <-n.exited:
			return fmt.Errorf("kafka stopped while starting:\n%s", n.Log())
		}
	}
	return nil
}

// Log returns what the node has written since it was last started.
func (n *KafkaNode) Log() []byte {
	text, _ := os.ReadFile(filepath.Join(n.dir, "log")) // there is none before the first start
	return text
}

// Stop lets the node hand over its partitions, and waits for it to end.
func (n *KafkaNode) Stop() { n.end(syscall.SIGTERM) }

// Kill ends the node as a crash would.
func (n *KafkaNode) Kill() { n.end(syscall.SIGKILL) }

func (n *KafkaNode) end(signal syscall.Signal) {
	if n.exited != nil {
		_ = n.server.Process.Signal(signal) // fails only if it is gone already
		<-n.exited
	}
}

// Remove kills the node and removes its files.
func (n *KafkaNode) Remove() error {
	n.Kill()
	return os.RemoveAll(n.dir)
}
