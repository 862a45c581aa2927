//go:build apache

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// shop is a database with a running scheduler, and a topic of orders. Order n is in partition n % 3.
type shop struct {
	*sandboxtest.Database
	t     *testing.T
	topic *sandboxtest.Topic
	sent  int
}

// newShop runs SQL in which %[1]s stands for the arguments of create_pipeline that name the brokers and the topic.
func newShop(t *testing.T, sql string) *shop {
	t.Helper()
	s := &shop{Database: sandboxtest.NewDatabase(t), t: t, topic: sandboxtest.NewTopic(t, 3)}
	s.must(schema.Default.Create(t.Context(), s.Conn, nil))
	s.Exec("SET search_path = public, stream_config; " + fmt.Sprintf(sql, fmt.Sprintf("'%s', '%s'", strings.Join(sandboxtest.Brokers(t), ","), s.topic.Name)))
	return s
}

func (s *shop) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *shop) command(arguments ...string) *exec.Cmd {
	command := exec.CommandContext(s.t.Context(), "vkconf", arguments...)
	command.Env = append(os.Environ(), "DATABASE_URL="+s.URL, "GORACE=atexit_sleep_ms=0")
	return command
}

func (s *shop) launch() {
	s.t.Helper()
	command := s.command("launch")
	s.must(command.Start())
	s.t.Cleanup(func() { _ = command.Wait() }) // the test's end kills it
}

func (s *shop) expect(status int, part string, arguments ...string) {
	s.t.Helper()
	command := s.command(arguments...)
	if output, _ := command.CombinedOutput(); command.ProcessState.ExitCode() != status || !strings.Contains(string(output), part) {
		s.t.Errorf("%q: got %s, want status %d and %q:\n%s", arguments, command.ProcessState, status, part, output)
	}
}

func (s *shop) produce(client *kgo.Client, topic string, count int, at time.Time) error {
	records := make([]*kgo.Record, count)
	for i := range records {
		s.sent++
		records[i] = &kgo.Record{Topic: topic, Partition: int32(s.sent % 3), Timestamp: at, Value: fmt.Appendf(nil, `{"id":%d,"country":"c%d"}`, s.sent, s.sent)}
	}
	return client.ProduceSync(s.t.Context(), records...).FirstErr()
}

// repeat does some work in the background until the function that it returns is called.
func (s *shop) repeat(work func() error) (stop func()) {
	running, end := context.WithCancel(s.t.Context())
	var group errgroup.Group
	group.Go(func() error { return repeatUntil(running, work) })
	return sync.OnceFunc(func() {
		if end(); group.Wait() != nil {
			s.t.Error(group.Wait())
		}
	})
}

func (s *shop) keepProducing() (stop func()) {
	client := sandboxtest.Client(s.t)
	return s.repeat(func() error { return s.produce(client, s.topic.Name, 3, time.Now()) })
}

// keepReading checks that each partition's orders are there once, and with no gap.
func (s *shop) keepReading() (stop func()) {
	conn := s.Connect()
	return s.repeat(func() error {
		var wrong *string
		err := conn.QueryRow(s.t.Context(), `SELECT min(format('%s rows with %s ids up to %s', rows, ids, last))
			FROM (SELECT count(*), count(DISTINCT id), max(id) FROM orders GROUP BY id % 3) AS p (rows, ids, last) WHERE rows <> ids OR ids <> (last + 2) / 3`).Scan(&wrong)
		if wrong != nil {
			return errors.New("a reader saw " + *wrong)
		}
		return err
	})
}

// removeBefore has a partition's first message to come get this offset.
func (s *shop) removeBefore(client *kgo.Client, topic string, partition int32, offset int64) {
	s.t.Helper()
	var filler []*kgo.Record
	for range offset {
		filler = append(filler, &kgo.Record{Topic: topic, Partition: partition})
	}
	s.must(client.ProduceSync(s.t.Context(), filler...).FirstErr())
	deleted, err := kadm.NewClient(client).DeleteRecords(s.t.Context(), kadm.Offsets{topic: {partition: {Topic: topic, Partition: partition, At: offset}}})
	s.must(errors.Join(err, deleted.Error()))
}

func TestRewindBesideAProducerAndAReader(t *testing.T) {
	t.Parallel()
	s := newShop(t, `CREATE TABLE orders (id int, country text, kafka_partition int, kafka_offset bigint); CREATE TABLE stock (id int PRIMARY KEY, country text);
		SELECT create_pipeline('orders', %[1]s, 'orders', options => '{"dedupe_by": "id"}'), create_pipeline('stock', %[1]s, 'stock', write_mode => 'upsert')`)
	client := sandboxtest.Client(t)
	s.must(errors.Join(s.produce(client, s.topic.Name, 30, time.Now().Add(-3*time.Hour)), s.produce(client, s.topic.Name, 60, time.Now().Add(-time.Hour))))
	s.expect(1, "it has not started", "rewind", "--microbatch", "orders", "--to", "2 hours")
	s.launch()
	s.Await("SELECT (SELECT count(*) FROM orders), count(*) FROM stock", "90|90")
	s.Exec("UPDATE orders SET country = NULL; UPDATE stock SET country = NULL")

	const plan = "SELECT source_partition, next_offset, rewind_offset, loaded_twice, risks FROM rewind('orders', now() - interval '2 hours')"
	s.Expect(plan, "0|30|10|20|{doubled-rows}", "1|30|10|20|{doubled-rows}", "2|30|10|20|{doubled-rows}")
	s.expect(1, "give --execute --allow doubled-rows", "rewind", "--microbatch", "orders", "--to", "2 hours", "--execute")
	s.expect(1, "To go on, allow doubled-rows", "sql", "-c", "SELECT stream_config.rewind('orders', '-infinity', dry_run => false)")
	s.expect(1, "must lie in the past", "rewind", "--microbatch", "orders", "--to", "2999-01-01")
	s.Expect("SELECT count(*) FROM stream_microbatch_history WHERE end_reason = 'RESET_OFFSET'", "0")

	stopProducing, stopReading := s.keepProducing(), s.keepReading()
	defer stopProducing()
	defer stopReading()
	follow(t, sectionOf(t, "../../docs/changing.md", "Rewinding to a time"), s.Database)
	stopProducing()
	for _, table := range []string{"orders", "stock"} {
		s.Await("SELECT count(*), count(DISTINCT id), count(country), min(id) FILTER (WHERE country = 'c' || id) FROM "+table, fmt.Sprintf("%d|%[1]d|%d|31", s.sent, s.sent-30))
	}
	stopReading()
	s.Expect("SELECT count(*) FROM stream_events WHERE error_code = 'rewound'", "2")

	// The history shows that what is removed is older than the moment that has just passed, and no more.
	_, err := s.topic.Admin.DeleteRecords(t.Context(), kadm.Offsets{s.topic.Name: {0: {Topic: s.topic.Name, At: int64(s.sent / 3)}}})
	s.must(err)
	s.expect(1, "--allow missing-messages", "rewind", "--microbatch", "stock", "--to", "2 hours", "--execute")
	s.expect(0, `"loaded_twice":0,"effect":"nothing is read again","risks":[]}`+"\n{", "rewind", "--microbatch", "stock", "--to", "0 seconds", "--execute", "--json")
	s.Exec("TRUNCATE orders")
	s.expect(0, "the table is empty", "rewind", "--microbatch", "orders", "--to", "2 hours", "--execute", "--allow", "missing-messages")
	s.Await("SELECT count(*) FROM orders", fmt.Sprint(2*(s.sent/3-10)))
}

func TestMoveBesideAProducerAndAReader(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.ClusterID("new"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	followMove(t, cluster.ListenAddrs()[0], func(s *shop, to *kgo.Client) (stop func()) {
		from := sandboxtest.Client(t, kgo.ConsumeTopics(s.topic.Name), kgo.FetchMaxWait(50*time.Millisecond))
		return s.repeat(func() error {
			var copies []*kgo.Record
			for _, r := range from.PollFetches(nil).Records() { //nolint:staticcheck // with no context it does not wait
				copies = append(copies, &kgo.Record{Topic: "old." + r.Topic, Partition: r.Partition, Value: r.Value, Timestamp: r.Timestamp})
			}
			return to.ProduceSync(t.Context(), copies...).FirstErr()
		})
	})
}

// followMove is given the new cluster, and what copies the topic there. The table
// ignores an offset that it has, so it would lack any order that was mistaken for an old one.
func followMove(t *testing.T, broker string, startCopying func(*shop, *kgo.Client) (stop func())) {
	s := newShop(t, `CREATE TABLE orders (id int, kafka_partition int, kafka_offset bigint, PRIMARY KEY (kafka_partition, kafka_offset));
		SELECT create_pipeline('orders', %[1]s, 'orders', write_mode => 'ignore', max_parallelism => 2)`)
	from, to, copied := sandboxtest.Client(t), sandboxtest.Client(t, kgo.SeedBrokers(broker)), "old."+s.topic.Name
	_, err := kadm.NewClient(to).CreateTopic(t.Context(), 3, 1, nil, copied)
	s.must(err)
	s.removeBefore(from, s.topic.Name, 0, 500)
	s.removeBefore(to, copied, 1, 70)
	s.must(s.produce(from, s.topic.Name, 3600, time.Now()))
	s.launch()
	stopCopying := startCopying(s, to)
	defer stopCopying()
	s.Await("SELECT count(*) FROM orders", "3600")

	stopProducing, stopReading := s.keepProducing(), s.keepReading()
	defer stopProducing()
	defer stopReading()
	follow(t, sectionOf(t, "../../docs/changing.md", "Moving to another cluster"), s.Database, "new-kafka:9092", broker, "--to-cluster", "--timeout 2m --to-cluster")
	s.Await("SELECT count(DISTINCT kafka_partition) FROM orders WHERE kafka_offset >= 0", "3")
	stopProducing()
	s.Await("SELECT count(*) FROM orders", fmt.Sprint(s.sent))
	stopCopying()
	s.must(s.produce(to, copied, 30, time.Now()))
	s.Await("SELECT count(*), count(DISTINCT id), (SELECT sum(rows_loaded) FROM stream_offsets) FROM orders", fmt.Sprintf("%d|%[1]d|%[1]d", s.sent))
	each := s.sent / 3
	s.Expect("SELECT source_name, next_offset FROM stream_offsets ORDER BY source_partition", fmt.Sprint(copied, "|", each), fmt.Sprint(copied, "|", each+70), fmt.Sprint(copied, "|", each))
	s.Expect("SELECT count(*) FROM stream_events WHERE error_code = 'moved'", "1")
	s.expect(exitUnsure, "", "verify", "--microbatch", "orders")
	s.expect(1, "--allow doubled-rows", "rewind", "--microbatch", "orders", "--to", "1 hour", "--execute")
}
