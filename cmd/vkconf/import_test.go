//go:build apache

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

const jsonConverter = "org.apache.kafka.connect.json.JsonConverter"

// sinkCase is a connector, and the messages before and after the cut-over.
type sinkCase struct {
	// settings are lines of key=value.
	name, settings string
	// columns are empty if the sink makes the table.
	columns, table string
	before, after  []message
}

// message has no value if it is a tombstone.
type message struct {
	key, value string
	partition  int32
}

// TestImportBesideTheSink copies each table at the cut-over, lets vkconf finish the copy and the sink the original, and compares them.
func TestImportBesideTheSink(t *testing.T) {
	t.Parallel()
	classpath, err := servers.Classpath(t.Context(), "test/bench/peer/pom.xml")
	if err != nil {
		t.Fatal(err)
	}
	worker := startWorker(t, classpath)
	t.Run("tables", func(t *testing.T) {
		t.Parallel()
		compareWithSink(t, worker, debeziumSink, sinkCases)
	})
	t.Run("page", func(t *testing.T) {
		t.Parallel()
		s := &sinkRun{t: t, worker: worker, db: sandboxtest.NewDatabase(t), common: debeziumSink}
		c := sinkCase{name: "orders-sink", table: "orders", columns: "id integer PRIMARY KEY, name text", settings: upsertByKey + "\ndelete.enabled=true"}
		topic := s.prepare(&c)
		s.send(topic, []message{{key: idKey(1), value: named(1, "a")}, {key: idKey(2), value: named(2, "b")}})
		s.start(c, topic)
		s.await(c, topic)
		follow(t, "../../docs/connect.md", s.db, "$CONNECT", worker.URL(), "cat vkconf.yaml", "sed s/"+topic.Name+"/orders/ vkconf.yaml",
			"vkconf apply", fmt.Sprintf(`echo '%s|%s' | vkconf produce --brokers "$BROKERS" --topic %s --partition 0 --property parse.key=true --property 'key.separator=|'; vkconf apply`,
				idKey(2), named(2, "c"), topic.Name), "--http 8080", "--stop-on-eof")
		s.db.Expect("SELECT * FROM orders ORDER BY id", "1|a", "2|c")
		s.db.Expect("SELECT sum(messages) FROM stream_config.stream_offsets", "1")
	})
}

var debeziumSink = map[string]string{
	"connector.class":          "io.debezium.connector.jdbc.JdbcSinkConnector",
	"connection.pool.min_size": "1", "connection.pool.max_size": "2", "connection.pool.acquire_increment": "1",
}

func startWorker(t *testing.T, classpath string) *servers.Connect {
	t.Helper()
	worker, err := servers.NewConnect(t.Context(), sandboxtest.Brokers(t), servers.ConnectOptions{Classpath: classpath, Settings: map[string]string{
		"plugin.discovery": "only_scan", "offset.flush.interval.ms": "200", "task.shutdown.graceful.timeout.ms": "60000",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = worker.Remove() })
	if err := worker.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return worker
}

func compareWithSink(t *testing.T, worker *servers.Connect, common map[string]string, cases []sinkCase) {
	t.Helper()
	s := &sinkRun{t: t, worker: worker, db: sandboxtest.NewDatabase(t, "CREATE SCHEMA copy"), common: common}
	topics := make([]*sandboxtest.Topic, len(cases))
	for i := range cases {
		topics[i] = s.prepare(&cases[i])
		s.send(topics[i], cases[i].before)
		s.start(cases[i], topics[i])
	}
	files := make([]string, len(cases))
	for i, c := range cases {
		s.await(c, topics[i])
		s.db.Exec(fmt.Sprintf("CREATE TABLE copy.%[1]s (LIKE %[1]s INCLUDING ALL); INSERT INTO copy.%[1]s TABLE %[1]s", c.table))
		files[i] = s.translate(c, topics[i])
	}
	if out, err := s.vkconf("apply", "-f", files[0]); err == nil || !strings.Contains(out, "is still consuming") {
		t.Errorf("beside a running connector, apply gives %v: %s", err, out)
	}
	for _, c := range cases {
		s.must(worker.DeleteConnector(t.Context(), c.name))
	}
	for i, c := range cases {
		s.send(topics[i], c.after)
		sandboxtest.Await(t, func() error { // until the connector has left its group
			_, err := s.vkconf("apply", "-f", files[i])
			return err
		})
	}
	_, err := s.vkconf("launch", "--stop-on-eof")
	s.must(err)
	s.db.Expect("SELECT microbatch, rejected_reason FROM stream_config.stream_rejects")

	for i, c := range cases {
		// The sink would find a table of its name in any schema.
		s.db.Exec(fmt.Sprintf("ALTER TABLE copy.%s RENAME TO loaded_%d", c.table, i))
		s.start(c, topics[i])
	}
	for i, c := range cases {
		s.await(c, topics[i])
		s.db.Expect("SELECT sum(messages) FROM stream_config.stream_offsets WHERE source_name = '"+topics[i].Name+"'", fmt.Sprint(len(c.after)))
		const rows = "SELECT to_jsonb(t)::text FROM %s t ORDER BY 1"
		if want, got := s.db.Query(fmt.Sprintf(rows, c.table)), s.db.Query(fmt.Sprintf(rows, fmt.Sprint("copy.loaded_", i))); got != want || want == "" {
			file, _ := os.ReadFile(files[i]) // it is only shown
			t.Errorf("%s: the sink has\n%s\nand vkconf\n%s\nfrom\n%s", c.name, want, got, file)
		}
	}
}

type sinkRun struct {
	t      *testing.T
	worker *servers.Connect
	db     *sandboxtest.Database
	common map[string]string
}

func (s *sinkRun) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// prepare makes a case's topic and table.
func (s *sinkRun) prepare(c *sinkCase) *sandboxtest.Topic {
	if c.table == "" {
		c.table = c.name
	}
	if c.columns != "" {
		s.db.Exec(fmt.Sprintf("CREATE TABLE %s (%s)", c.table, c.columns))
	}
	return sandboxtest.NewNamedTopic(s.t, sandboxtest.Name("sink")+"."+c.name, 2)
}

func (s *sinkRun) send(topic *sandboxtest.Topic, messages []message) {
	for _, m := range messages {
		topic.SendRecords(&kgo.Record{Partition: m.partition, Key: append([]byte(nil), m.key...), Value: append([]byte(nil), m.value...)})
	}
}

func (s *sinkRun) config(c sinkCase, topic *sandboxtest.Topic) map[string]string {
	db := s.db.Conn.Config()
	config := map[string]string{
		"name": c.name, "topics": topic.Name, "table.name.format": c.table, "key.converter": jsonConverter, "value.converter": jsonConverter,
		"connection.url": fmt.Sprintf("jdbc:postgresql://%s:%d/%s", db.Host, db.Port, db.Database), "connection.password": db.Password,
		"connection.username": db.User, "connection.user": db.User,
	}
	maps.Copy(config, s.common)
	for line := range strings.Lines(strings.ReplaceAll(c.settings, "SMT.", "org.apache.kafka.connect.transforms.")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		config[key] = value
	}
	return config
}

func (s *sinkRun) start(c sinkCase, topic *sandboxtest.Topic) {
	s.must(s.worker.PutConnector(s.t.Context(), c.name, s.config(c, topic)))
}

// await returns once the connector has committed the end of its topic.
func (s *sinkRun) await(c sinkCase, topic *sandboxtest.Topic) {
	s.t.Helper()
	ends, err := topic.Admin.ListEndOffsets(s.t.Context(), topic.Name)
	s.must(errors.Join(err, ends.Error()))
	sandboxtest.Await(s.t, func() error {
		committed, err := topic.Admin.FetchOffsets(s.t.Context(), "connect-"+c.name)
		for number, end := range ends[topic.Name] {
			if at, _ := committed.Lookup(topic.Name, number); at.At < end.Offset {
				return errors.Join(fmt.Errorf("%s is at %d of %d", c.name, at.At, end.Offset), err, s.worker.Failure(s.t.Context(), c.name))
			}
		}
		return nil
	})
}

// translate returns the path of a connector's YAML file.
func (s *sinkRun) translate(c sinkCase, topic *sandboxtest.Topic) string {
	path := filepath.Join(s.t.TempDir(), c.name)
	config, err := json.Marshal(s.config(c, topic))
	s.must(errors.Join(err, os.WriteFile(path+".json", config, 0o600)))
	command := s.command("import", "--brokers", sandboxtest.Brokers(s.t)[0], path+".json")
	file, err := command.Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		s.t.Fatalf("%s: %s", c.name, failed.Stderr)
	}
	s.must(errors.Join(err, os.WriteFile(path+".yaml", file, 0o600)))
	return path + ".yaml"
}

// command finds the copies of the tables by its search path.
func (s *sinkRun) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(s.t.Context(), "vkconf", args...)
	command.Env = append(os.Environ(), "DATABASE_URL="+s.db.URL+"&search_path=copy", "GORACE=atexit_sleep_ms=0")
	return command
}

func (s *sinkRun) vkconf(args ...string) (string, error) {
	out, err := s.command(args...).CombinedOutput()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, out)
	}
	return string(out), err
}
