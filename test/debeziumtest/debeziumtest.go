// Package debeziumtest runs Debezium's real connectors for tests, on Kafka Connect
// and the broker of [sandboxtest.Brokers]. Such tests carry the build tag apache.
package debeziumtest

import (
	"fmt"
	"maps"
	"testing"
	"time"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

// Worker is a Kafka Connect worker that ends with its test.
type Worker struct {
	*servers.Connect
	t testing.TB
	// replicas counts the connectors that need an id as a replica of MariaDB.
	replicas int
}

// StartWorker starts a worker. It is a JVM, so let one run all of a test's connectors.
func StartWorker(t testing.TB) *Worker {
	t.Helper()
	connect, err := servers.NewConnect(t.Context(), sandboxtest.Brokers(t), servers.ConnectOptions{Settings: map[string]string{"offset.flush.interval.ms": "250"}})
	must(t, err)
	t.Cleanup(func() { must(t, connect.Remove()) })
	must(t, connect.Start(t.Context()))
	return &Worker{Connect: connect, t: t}
}

// Connector is a running source connector.
type Connector struct {
	// Name is also the prefix of its topics, and the name of its replication slot.
	Name string

	worker *Worker
	// mark returns a test of whether all that the source has committed so far is in Kafka.
	mark func() (reached func() bool)
}

// CommonSettings are those of every connector. It makes its topics, with one
// partition, and sends heartbeats, so that its offset moves past what it skips.
func CommonSettings(name string) map[string]string {
	return map[string]string{
		"topic.prefix": name,
		"topic.creation.default.replication.factor": "1",
		"topic.creation.default.partitions":         "1",
		"heartbeat.interval.ms":                     "250",
		"poll.interval.ms":                          "50",
	}
}

func (w *Worker) add(name string, base, settings map[string]string) *Connector {
	w.t.Helper()
	maps.Copy(base, settings)
	must(w.t, w.PutConnector(w.t.Context(), name, base))
	return &Connector{Name: name, worker: w}
}

// CatchUp waits until the snapshot, and all that the source has committed since, is in Kafka.
func (c *Connector) CatchUp() {
	c.worker.t.Helper()
	c.await(c.mark())
}

// CatchUp is [Connector.CatchUp] for many at once.
func CatchUp(connectors ...*Connector) {
	var marks []func() bool
	for _, c := range connectors {
		marks = append(marks, c.mark())
	}
	for i, c := range connectors {
		c.await(marks[i])
	}
}

func (c *Connector) await(done func() bool) {
	t := c.worker.t
	t.Helper()
	for deadline := time.Now().Add(5 * time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		must(t, c.worker.Failure(t.Context(), c.Name))
		if time.Now().After(deadline) {
			must(t, fmt.Errorf("the connector %s did not catch up:\n%s", c.Name, c.worker.Log()))
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
