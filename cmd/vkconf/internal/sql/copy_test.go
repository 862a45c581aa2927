package sql

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// kafkaFixture has a table t, and a topic that holds 0, 1 and 2 in partition 0,
// 10 in partition 1, and nothing in partition 2. Scripts call it TOPIC.
type kafkaFixture struct {
	*fixture
	topic *sandboxtest.Topic
	group string
}

const (
	copyAll  = "COPY t SOURCE KafkaSource(stream='TOPIC|*|-2', stop_on_eof=true) "
	copyNext = "COPY t SOURCE KafkaSource(stream='TOPIC|*|-3', stop_on_eof=true) "
	offsets  = "; SELECT kpartition, start_offset, end_offset, msg_count, ending FROM (SELECT KafkaOffsets() OVER ()) AS o"
)

func newKafkaFixture(t *testing.T) *kafkaFixture {
	f := &kafkaFixture{fixture: newFixture(t, "CREATE TABLE t (a int)"), topic: sandboxtest.NewTopic(t, 3)}
	f.names = strings.NewReplacer("TOPIC", f.topic.Name)
	f.group = "vkconf-" + f.Query("SELECT current_database()")
	f.topic.Send(0, "0", "1", "2")
	f.topic.Send(1, "10")
	return f
}

// groupIs checks the default group's offsets, in the order of the partitions.
func (f *kafkaFixture) groupIs(want ...int64) {
	f.t.Helper()
	stored, err := f.topic.Admin.FetchOffsets(f.t.Context(), f.group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		f.t.Fatal(err)
	}
	var got []int64
	for _, offset := range stored.Sorted() {
		got = append(got, offset.At)
	}
	if !slices.Equal(got, want) {
		f.t.Errorf("the group is at %v, not %v", got, want)
	}
}

func TestCopyAsAVerticaScriptWritesIt(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.topic.Send(1, "ten")
	f.options.Format, f.options.TuplesOnly, f.options.Quiet = output.Aligned, false, false
	f.prints(`COPY t SOURCE KafkaSource(stream='TOPIC|0|-2,TOPIC|1|-2', stop_on_eof=true, executionparallelism='1')
		  FILTER KafkaInsertDelimiters(delimiter =E'\n') RECORD_TERMINATOR E'\n'
		  REJECTED DATA AS TABLE loader_rejects DIRECT NO COMMIT;
		COMMIT;`,
		" Rows Loaded ", "-------------", "           4", "(1 row)", "", "COMMIT")
	f.stderr.await(t, "records rejected, and kept in loader_rejects: 1")
	f.Expect("SELECT a FROM t ORDER BY a", "0", "1", "2", "10")
	f.Expect("SELECT kafka_partition, kafka_offset, rejected_data FROM loader_rejects", "1|1|ten")
	f.groupIs(3, 2)
}

func TestGroupMovesOnlyWithACommit(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.fails(copyAll+"NO COMMIT", "ended with a transaction open")
	f.prints(copyAll+"NO COMMIT; ROLLBACK; COMMIT", "4")
	f.prints(copyAll+"NO COMMIT; ROLLBACK AND CHAIN; COMMIT", "4")
	f.prints(`BEGIN; SAVEPOINT A; `+copyAll+`NO COMMIT; SAVEPOINT a; RELEASE a; SAVEPOINT "A"; ROLLBACK TO a; COMMIT`, "4")
	f.fails(copyAll+`NO COMMIT; CREATE TABLE u (a int UNIQUE DEFERRABLE); SET CONSTRAINTS ALL DEFERRED; INSERT INTO u VALUES (1), (1); COMMIT`, "duplicate key")
	f.Expect("TABLE t")
	for _, off := range []string{"''", "NULL"} {
		f.prints("COPY t SOURCE KafkaSource(stream='TOPIC|0|-2', stop_on_eof=true, group_id="+off+"); TRUNCATE t", "3")
	}
	f.groupIs()

	script, typed := io.Pipe()
	wait := f.start(t.Context(), script)
	fmt.Fprint(typed, f.names.Replace("COPY t SOURCE KafkaSource(stream='TOPIC|0|0|2') NO COMMIT; SAVEPOINT a;"+copyNext+"NO COMMIT; ROLLBACK TO a; SELECT 'open';"))
	f.stdout.await(t, "2\n2\nopen")
	f.groupIs()
	fmt.Fprint(typed, "COMMIT AND CHAIN; SELECT 'committed';")
	f.stdout.await(t, "committed")
	f.groupIs(2)
	fmt.Fprint(typed, f.names.Replace("INSERT INTO t VALUES (99);"+copyNext+"; ROLLBACK"))
	if err := errors.Join(typed.Close(), wait()); err != nil {
		t.Fatal(err)
	}
	f.groupIs(3, 1, 0)
	f.Expect("SELECT a FROM t ORDER BY a", "0", "1", "2", "10", "99")
}

func TestAChainedTransactionStartsUnused(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	f.prints("BEGIN;"+copyAll+"NO COMMIT; COMMIT AND CHAIN; SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; TRUNCATE t; ROLLBACK", "4")
	f.groupIs(3, 1, 0)
	f.Expect("SELECT count(*) FROM t", "4")

	f.group = f.topic.Name
	f.prints("BEGIN ISOLATION LEVEL REPEATABLE READ;"+next("t", "group_id='TOPIC'")+"NO COMMIT; COMMIT AND CHAIN; SHOW transaction_isolation;"+
		"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; ROLLBACK", "4", "repeatable read")
	f.groupIs(3, 1, 0)
	f.Expect("SELECT count(unmoved_group_offset) FROM vkconf_copy_offsets", "0")
}

func TestGroupThatCannotMove(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	member := sandboxtest.Client(t, kgo.ConsumerGroup(f.group), kgo.ConsumeTopics(f.topic.Name), kgo.DisableAutoCommit())
	if err := member.PollFetches(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	f.prints(copyNext+";"+copyNext, "4", "0")
	f.stderr.await(t, "did not move")
}

func TestStopRules(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	source := func(parameters string) string {
		return "SET timezone = 'UTC'; COPY t SOURCE KafkaSource(" + parameters + ")" + offsets
	}
	f.prints(source("stream='TOPIC|*|-2', stop_on_eof=true, duration=interval '1 hour'"),
		"4", "0|0|2|3|END_OF_STREAM", "1|0|0|1|END_OF_STREAM", "2|0|-1|0|END_OF_STREAM")
	f.prints(source("stream='TOPIC|0|1|2'"), "1", "0|1|1|1|END_OFFSET")
	f.prints(source("stream=' TOPIC|0|1|2, TOPIC | 1 | -2 | 50,', stop_on_eof=true"), "2", "0|1|1|1|END_OFFSET", "1|0|0|1|END_OF_STREAM")
	f.prints(source("stream='TOPIC|0|-1', duration=INTERVAL'20 milliseconds'"), "0", "0|3|2|0|DEADLINE")
	f.prints(source("stream='TOPIC|0|-2', stop_on_eof=true, eof_timeout='1 us'"), "3", "0|0|2|3|END_OF_STREAM")
	f.prints(source("stream='TOPIC|0|3', stop_on_eof=false, eof_timeout='1 us', duration='20 ms'"), "0", "0|3|2|0|DEADLINE")

	for hour := range 4 {
		f.topic.SendRecords(&kgo.Record{Partition: 2, Value: []byte("7"), Timestamp: time.Now().Add(time.Duration(hour-9) * time.Hour)})
	}
	ago := func(d time.Duration, layout string, zone int) string {
		return time.Now().Add(-d).In(time.FixedZone("", zone)).Format(layout)
	}
	f.prints(source("stream='TOPIC|2|-2', start_timestamp=TIMESTAMP '"+ago(510*time.Minute, "2006-01-02 15:04", 0)+"', end_timestamp='"+ago(390*time.Minute, time.RFC3339Nano, 7200)+"'"),
		"2", "2|1|2|2|END_OFFSET")
}

func TestATimeWithNoOffsetNeedsASessionInUTC(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	from := func(zone, at string) string {
		return "SET timezone = '" + zone + "'; COPY t SOURCE KafkaSource(stream='TOPIC|0|-2', stop_on_eof=true, start_timestamp='" + at + "')"
	}
	f.fails(from("Asia/Tokyo", "2024-03-01 10:00"), "start_timestamp has no offset from UTC, and the session's time zone is Asia/Tokyo")
	f.prints(from("Asia/Tokyo", "2024-03-01 10:00+09"), "3")
	f.prints(from("Asia/Tokyo", "2024-03-01 10:00 UTC"), "3")
	f.prints(from("Europe/London", "2024-03-01 10:00"), "3")
}

func TestTimesAndTheEndLiePastAnOpenTransaction(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	open := sandboxtest.Client(t, kgo.TransactionalID(f.topic.Name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	err := errors.Join(open.BeginTransaction(), open.ProduceSync(t.Context(), &kgo.Record{Topic: f.topic.Name, Value: []byte("3")}).FirstErr())
	if err != nil {
		t.Fatal(err)
	}
	f.topic.Send(0, "4")
	f.prints("COPY t SOURCE KafkaSource(stream='TOPIC|0|-1', stop_on_eof=true)"+offsets, "0", "0|5|4|0|END_OF_STREAM")

	var waits []func() error
	for _, more := range []string{"", ", eof_timeout='1 us'"} {
		terminal := &buffer{}
		f.options.Terminal = terminal
		waits = append(waits, f.start(t.Context(), strings.NewReader(f.names.Replace("COPY t SOURCE KafkaSource(stream='TOPIC|0|0|5', stop_on_eof=true"+more+")"))))
		terminal.await(t, " 3 rows")
	}
	if err := errors.Join(open.EndTransaction(t.Context(), kgo.TryCommit), waits[0](), waits[1]()); err != nil {
		t.Fatal(err)
	}
	f.Expect("SELECT count(*), max(a) FROM t", "10|4")
}

func TestWaitsForItsEndOffsetShowsProgressAndRollsBackWhenInterrupted(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	var terminal *buffer
	copyTo := func(ctx context.Context, end string) func() error {
		terminal = &buffer{}
		f.options.Terminal = terminal
		wait := f.start(ctx, strings.NewReader(f.names.Replace("COPY t SOURCE KafkaSource(stream='TOPIC|0|0|"+end+"')")))
		terminal.await(t, " 50%  3 rows, 0 rejected")
		return wait
	}
	ctx, interrupt := context.WithCancel(t.Context())
	wait := copyTo(ctx, "6")
	interrupt()
	failedWith(t, wait(), "interrupted: context canceled\nthe open transaction was rolled back")
	f.Expect("TABLE t")
	f.groupIs()

	wait = copyTo(t.Context(), "6")
	f.topic.Send(0, "3", "4", "5", "6")
	if err := wait(); err != nil || !strings.HasSuffix(terminal.String(), eraseLine) {
		t.Errorf("got %v after %q", err, terminal)
	}
	f.Expect("SELECT count(*), max(a) FROM t", "6|5")
}

func TestRefusedLoads(t *testing.T) {
	t.Parallel()
	f := newKafkaFixture(t)
	var deleted kadm.Offsets
	deleted.AddOffset(f.topic.Name, 0, 2, -1)
	if _, err := f.topic.Admin.DeleteRecords(t.Context(), deleted); err != nil {
		t.Fatal(err)
	}
	const eof = ", stop_on_eof=true"
	for parameters, text := range map[string]string{
		"":                                                                    "stream must list",
		"stream='TOPIC|0|-2'":                                                 "would never end",
		"stream='TOPIC|0|-2', stop_on_eo=true":                                "did you mean stop_on_eof",
		"stream='TOPIC|0|-2', duration=10":                                    "with a unit",
		"stream='TOPIC|0|-2', duration='0 s'":                                 "more than zero",
		"stream='TOPIC|0'" + eof:                                              "write topic|partition|start",
		"stream='TOPIC|-1|0'" + eof:                                           "write topic|partition|start",
		"stream='TOPIC|0|2|1'":                                                "no less than start",
		"stream='TOPIC|0|2|3,TOPIC|1|0'" + eof:                                "for every partition or for none",
		"stream='TOPIC|*|-2,TOPIC|1|0'" + eof:                                 "names TOPIC|1 twice",
		"stream='TOPIC|3|0'" + eof:                                            "partitions are 0 to 2",
		"stream='TOPICx|0|0'" + eof:                                           "TOPICx",
		"stream='TOPIC|0|4'" + eof:                                            "past the partition's end at 3",
		"stream='TOPIC|0|0'" + eof:                                            "offsets 0 to 1 are gone",
		"stream='TOPIC|0|-2', start_timestamp='2999-01-01'" + eof:             "start_timestamp is in the future",
		"stream='TOPIC|0|-3', group_id=''" + eof:                              "must name a group",
		"stream='TOPIC|0|2', start_timestamp='2024-01-01'" + eof:              "needs -2 or -3",
		"stream='TOPIC|0|2', end_timestamp='03/04/2024'":                      "such as",
		"stream='TOPIC|0|2', end_timestamp='2999-01-01'":                      "in the future",
		"stream='TOPIC|0|2|3', kafka_conf='{', fail_on_conf_parse_error=true": "kafka_conf cannot be read",
	} {
		f.fails("COPY t SOURCE KafkaSource("+parameters+")", text)
	}
	f.fails("COPY t SOURCE KafkaSorce()", "did you mean KafkaSource")
	f.fails("COPY other.public.t SOURCE KafkaSource()", "names database other")
	f.fails("SELECT 1;\n\n  COPY t FROM KafkaSource(kafka_conf_secret='hunter2')", `line 3, column 10: syntax error: a load from Kafka has no FROM; write SOURCE KafkaSource(...)
  COPY t FROM KafkaSource(kafka_conf_secret=***)
         ^`)
	f.Expect("TABLE t")
}

func TestSettingsReachConnect(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (a int)")
	f.options.Kafka.Connect = func(brokers []string, conf map[string]string) (*source.Cluster, error) {
		if !slices.Equal(brokers, []string{"a:1", "b"}) || !maps.Equal(conf, map[string]string{"x": "1", "y": "secret"}) {
			t.Errorf("got %v and %v", brokers, conf)
		}
		return nil, errors.New("not connecting")
	}
	const settings = `brokers='a:1, b', kafka_conf='x=1;y=2', kafka_conf_secret='{"y":"secret"}'`
	f.fails("COPY t SOURCE KafkaSource(stream='t|0|0|1', "+settings+")", "not connecting")
	f.fails("SELECT KafkaListTopics(USING PARAMETERS "+settings+")", "not connecting")
	err := f.run("SELECT KafkaListTopics(USING PARAMETERS kafka_topic_conf='hunter2')")
	if got := fmt.Sprint(err); !strings.Contains(got, "kafka_topic_conf cannot be read") || strings.Contains(got, "hunter2") {
		t.Errorf("got %s", got)
	}
}
