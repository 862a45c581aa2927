package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/internal/sandbox/orders"
)

// peerSource holds the peer's pom.xml and converter. Its jars are kept in peerJars.
const peerSource, peerJars = "test/bench/peer", ".cache/peer"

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
	address string
	worker  *exec.Cmd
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
	jars, err := filepath.Abs(peerJars)
	if err != nil {
		return err
	}
	for _, command := range [][]string{
		{"mvn", "--batch-mode", "--quiet", "--file", peerSource + "/pom.xml", "dependency:copy-dependencies", "-DoutputDirectory=" + jars},
		{"javac", "-proc:none", "-cp", jars + "/*", "-d", p.dir, peerSource + "/OrderConverter.java"},
	} {
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", command[0], err, output)
		}
	}
	port, err := sandbox.FreePort(ctx)
	if err != nil {
		return err
	}
	p.address = fmt.Sprint("http://127.0.0.1:", port)
	settings := filepath.Join(p.dir, "worker.properties")
	err = os.WriteFile(settings, fmt.Appendf(nil, `bootstrap.servers=%s
listeners=%s
offset.storage.file.filename=%s
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
`, strings.Join(p.brokers, ","), p.address, filepath.Join(p.dir, "offsets")), 0o600)
	if err != nil {
		return err
	}

	// The heap and the collector are those of Kafka's connect-standalone.sh.
	p.worker = exec.CommandContext(ctx, "java", "-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-XX:MaxInlineLevel=15", "-Dorg.jboss.logging.provider=slf4j", "-Dorg.slf4j.simpleLogger.defaultLogLevel=error", "-cp", p.dir+":"+jars+"/*", "org.apache.kafka.connect.cli.ConnectStandalone", settings)
	p.worker.Stderr = os.Stderr
	if err := p.worker.Start(); err != nil {
		return err
	}
	p.cleanUps = append(p.cleanUps, func() error {
		defer func() { _ = p.worker.Wait() }()
		return p.worker.Process.Kill()
	})
	return until(ctx, 500*time.Millisecond, func() (bool, error) { return p.call(ctx, http.MethodGet, "/health", nil) == nil, nil })
}

// connect starts a connector from a topic to a table.
func (p *peer) connect(ctx context.Context, topic, table string, settings map[string]string) (stop func() error, err error) {
	c, path := p.conn.Config(), "/connectors/"+p.newName("sink")
	config := map[string]string{
		"connector.class": "io.debezium.connector.jdbc.JdbcSinkConnector", "topics": topic, "collection.name.format": table,
		"connection.url":      fmt.Sprintf("jdbc:postgresql://%s:%d/%s?reWriteBatchedInserts=true", c.Host, c.Port, c.Database),
		"connection.username": c.User, "connection.password": c.Password,
	}
	maps.Copy(config, tuning)
	maps.Copy(config, settings)
	return func() error { return p.call(ctx, http.MethodDelete, path, nil) }, p.call(ctx, http.MethodPut, path+"/config", config)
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
	before, err := usageSoFar(p.worker.Process.Pid)
	// Counting rows would take CPU from the peer, so the table's size stands in until the very end.
	err = cmp.Or(err, until(ctx, 50*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT pg_relation_size('%s') > %g * pg_relation_size('reference')", table, 0.99*share))))
	if err != nil || share < 1 {
		return u, err
	}
	if err := until(ctx, 100*time.Millisecond, p.holds(ctx, fmt.Sprintf("SELECT count(*) >= %d FROM %s", p.rows, table))); err != nil {
		return u, err
	}
	u, err = usageSoFar(p.worker.Process.Pid)
	u.Wall, u.CPU = time.Since(began), u.CPU-before.CPU
	return u, err
}

func (p *peer) call(ctx context.Context, method, path string, config map[string]string) error {
	body, _ := json.Marshal(config) // strings cannot fail
	request, err := http.NewRequestWithContext(ctx, method, p.address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		reply, _ := io.ReadAll(response.Body)
		return fmt.Errorf("Kafka Connect answered %s: %s", response.Status, reply) //nolint:staticcheck // a name
	}
	return nil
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
