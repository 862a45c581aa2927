package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox/orders"
	"github.com/vkconf/vkconf/test/servers"
)

// peerSource holds the peer's pom.xml and converter.
const peerSource = "test/bench/peer"

// tuning is what makes the peer fastest here. docs/performance.md repeats it.
var tuning = map[string]string{
	"tasks.max":                              "2",
	"batch.size":                             "4000",
	"consumer.override.max.poll.records":     "4000",
	"consumer.override.fetch.min.bytes":      "1000000",
	"consumer.override.fetch.max.wait.ms":    "50",
	"dialect.postgres.unnest.insert.enabled": "true",
}

// peer is a Kafka Connect worker with Debezium's JDBC sink.
type peer struct {
	*bench
	worker *servers.Connect
}

func (b *bench) peerWays() []*way {
	ways, p := b.ordersWays(), &peer{bench: b}
	for _, format := range orders.Formats {
		ours := ways[slices.IndexFunc(ways, func(w *way) bool { return w.name == "vkconf, "+format.Name })]
		ways = append(ways, &way{name: "Kafka Connect, " + format.Name, table: plain, records: b.rows, base: ours, ready: func(ctx context.Context, table string) (runner, error) {
			if err := p.start(ctx); err != nil {
				return nil, err
			}
			_, err := p.load(ctx, format, table, 0.1) // so that the JVM has compiled this format's path
			return func(ctx context.Context) (usage, error) { return p.load(ctx, format, table, 1) }, errors.Join(err, b.exec(ctx, "TRUNCATE "+table))
		}})
	}
	return ways
}

func (p *peer) start(ctx context.Context) error {
	if p.worker != nil {
		return nil
	}
	classpath, err := servers.Classpath(ctx, peerSource+"/pom.xml")
	if err != nil {
		return err
	}
	javac := exec.CommandContext(ctx, "javac", "-proc:none", "-cp", classpath, "-d", p.dir, peerSource+"/OrderConverter.java")
	if output, err := javac.CombinedOutput(); err != nil {
		return fmt.Errorf("javac: %w\n%s", err, output)
	}
	p.worker, err = servers.NewConnect(ctx, p.brokers, servers.ConnectOptions{
		Classpath: p.dir + ":" + classpath,
		Settings:  map[string]string{"key.converter": "org.apache.kafka.connect.storage.StringConverter", "plugin.discovery": "only_scan"},
		Java:      append([]string{"-Dorg.jboss.logging.provider=slf4j"}, servers.ProductionJVM...),
	})
	if err != nil {
		return err
	}
	p.cleanUps = append(p.cleanUps, p.worker.Remove)
	return p.worker.Start(ctx)
}

// connect starts a connector from a topic to a table.
func (p *peer) connect(ctx context.Context, topic, table string, settings map[string]string) (stop func() error, err error) {
	c, name := p.conn.Config(), p.newName("sink")
	config := map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": topic, "collection.name.format": table,
		"connection.url":      fmt.Sprintf("jdbc:postgresql://%s:%d/%s?reWriteBatchedInserts=true", c.Host, c.Port, c.Database),
		"connection.username": c.User, "connection.password": c.Password,
	}
	maps.Copy(config, tuning)
	maps.Copy(config, settings)
	return func() error { return p.worker.DeleteConnector(ctx, name) }, p.worker.PutConnector(ctx, name, config)
}

// load runs a connector until the table has a share of the orders. The time
// counts from its first rows, so the start of its tasks is left out too.
func (p *peer) load(ctx context.Context, format orders.Format, table string, share float64) (u usage, err error) {
	stop, err := p.connect(ctx, format.Name, table, map[string]string{
		"value.converter": "OrderConverter", "value.converter.format": format.Name, "value.converter.avro.schema": orders.AvroSchema,
	})
	if err != nil {
		return u, err
	}
	defer func() { err = errors.Join(err, stop()) }()

	if err := until(ctx, 10*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT pg_relation_size('%s') > 0", table))); err != nil {
		return u, err
	}
	began := time.Now()
	before, err := usageSoFar(p.worker.Pid())
	// Counting rows would take CPU from the peer, so the table's size stands in until the very end.
	err = cmp.Or(err, until(ctx, 50*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT pg_relation_size('%s') > %g * pg_relation_size('reference')", table, 0.99*share))))
	if err != nil || share < 1 {
		return u, err
	}
	if err := until(ctx, 100*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT count(*) >= %d FROM %s", p.rows, table))); err != nil {
		return u, err
	}
	u, err = usageSoFar(p.worker.Pid())
	u.Wall, u.CPU = time.Since(began), u.CPU-before.CPU
	return u, err
}

// until polls for up to ten minutes.
func until(ctx context.Context, interval time.Duration, holds func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(interval) {
		if done, err := holds(); done || err != nil {
			return err
		}
	}
	return ctx.Err()
}
