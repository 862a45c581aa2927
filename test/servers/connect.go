package servers

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// ProductionJVM has the heap and the collector of Kafka's connect-standalone.sh.
var ProductionJVM = []string{"-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15"}

// ConnectOptions may all be left out.
type ConnectOptions struct {
	// Classpath replaces the jars of scripts/connect-pom.xml, which has Debezium's source connectors.
	Classpath string
	// Settings are added to the worker's. Both converters are JsonConverter by default.
	Settings map[string]string
	// Java replaces the JVM's options, which by default make it small and quick to start.
	Java []string
}

// Connect is a standalone Kafka Connect worker. It keeps its connectors and their
// offsets from one start to the next. Only its queries are for concurrent use.
type Connect struct {
	jvm
	address    string
	connectors map[string]map[string]string
}

// NewConnect sets up a worker, and does not start it.
func NewConnect(ctx context.Context, brokers []string, options ConnectOptions) (_ *Connect, err error) {
	if options.Classpath == "" {
		if options.Classpath, err = Classpath(ctx, "scripts/connect-pom.xml"); err != nil {
			return nil, err
		}
	}
	if options.Java == nil {
		options.Java = slices.Concat(smallJVM, []string{"-XX:TieredStopAtLevel=1"})
	}
	dir, err := os.MkdirTemp("", "vkconf-connect-")
	if err != nil {
		return nil, err
	}
	c := &Connect{
		jvm:        newJVM(dir, options.Classpath, append([]string{"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"}, options.Java...)),
		address:    "http://" + LastingAddresses(ctx, 1)[0],
		connectors: map[string]map[string]string{},
	}
	settings := map[string]string{
		"bootstrap.servers":            strings.Join(brokers, ","),
		"listeners":                    c.address,
		"offset.storage.file.filename": "offsets",
		"plugin.discovery":             "service_load", // scanning every jar takes seconds
		"key.converter":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter":              "org.apache.kafka.connect.json.JsonConverter",
	}
	maps.Copy(settings, options.Settings)
	if err := c.writeProperties("worker.properties", settings); err != nil {
		return nil, errors.Join(err, c.Remove())
	}
	return c, nil
}

// Start starts a worker that is not running, waits for it, and gives it the connectors that it had.
func (c *Connect) Start(ctx context.Context) error {
	if err := c.start("org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"); err != nil {
		return err
	}
	if err := c.await(ctx, "Kafka Connect", func() bool { return c.call(ctx, http.MethodGet, "/health", nil, nil) == nil }); err != nil {
		return err
	}
	for name, settings := range c.connectors {
		if err := c.PutConnector(ctx, name, settings); err != nil {
			return err
		}
	}
	return nil
}

// PutConnector starts a connector, or starts it again with other settings.
func (c *Connect) PutConnector(ctx context.Context, name string, settings map[string]string) error {
	c.connectors[name] = settings
	return c.call(ctx, http.MethodPut, "/connectors/"+name+"/config", settings, nil)
}

// DeleteConnector stops a connector. Its offsets stay.
func (c *Connect) DeleteConnector(ctx context.Context, name string) error {
	delete(c.connectors, name)
	return c.call(ctx, http.MethodDelete, "/connectors/"+name, nil, nil)
}

// Failure returns the stack trace of a connector or task that has failed, and nil if none has.
func (c *Connect) Failure(ctx context.Context, name string) error {
	type state struct{ State, Trace string }
	var status struct {
		Connector state
		Tasks     []state
	}
	if err := c.call(ctx, http.MethodGet, "/connectors/"+name+"/status", nil, &status); err != nil {
		return err
	}
	for _, s := range append(status.Tasks, status.Connector) {
		if s.State == "FAILED" {
			return fmt.Errorf("the connector %s failed: %s", name, s.Trace)
		}
	}
	return nil
}

// Offset decodes the offset that a source connector has committed, if it has one.
// Kafka holds every message up to there.
func (c *Connect) Offset(ctx context.Context, name string, into any) error {
	var reply struct {
		Offsets []struct{ Offset json.RawMessage }
	}
	if err := c.call(ctx, http.MethodGet, "/connectors/"+name+"/offsets", nil, &reply); err != nil || len(reply.Offsets) == 0 {
		return err
	}
	return json.Unmarshal(reply.Offsets[0].Offset, into)
}

func (c *Connect) call(ctx context.Context, method, path string, settings map[string]string, reply any) error {
	var body []byte
	if settings != nil {
		body, _ = json.Marshal(settings) // strings cannot fail
	}
	request, err := http.NewRequestWithContext(ctx, method, c.address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("Kafka Connect answered %s: %s", response.Status, text) //nolint:staticcheck // a name
	}
	if err != nil || reply == nil {
		return err
	}
	return json.Unmarshal(text, reply)
}

// Kill ends the worker as a crash would, but not while it rewrites its file of offsets:
// a standalone worker does that in place, and would start again with none.
func (c *Connect) Kill() {
	const endOfObject = "x" // in Java's serialization
	for c.exited != nil && c.server.Process.Signal(syscall.SIGSTOP) == nil {
		time.Sleep(20 * time.Millisecond) // until all of its threads have stopped
		if offsets, err := os.ReadFile(filepath.Join(c.dir, "offsets")); err != nil || bytes.HasSuffix(offsets, []byte(endOfObject)) {
			break
		}
		_ = c.server.Process.Signal(syscall.SIGCONT) // it has just taken a signal
		time.Sleep(20 * time.Millisecond)
	}
	c.jvm.Kill()
}
