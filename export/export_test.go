package export_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/vkconf/vkconf/export"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

const usualColumns = "key text, value text, partition int, headers jsonb"

// rig has an outbox, whose rows go to topic unless they name another, and its drainer.
type rig struct {
	*sandboxtest.Database
	t       testing.TB
	topic   *sandboxtest.Topic
	conn    *pgx.Conn
	drainer *export.Drainer
}

func newRig(t testing.TB, partitions int32, columns string, topicSettings ...string) *rig {
	t.Helper()
	r := &rig{Database: sandboxtest.NewDatabase(t), t: t, topic: sandboxtest.NewTopic(t, partitions, topicSettings...)}
	must(t, schema.Default.Create(t.Context(), r.Conn, nil))
	r.Exec(fmt.Sprintf(`SET search_path = public, stream_config;
		CREATE TABLE outbox (id bigserial PRIMARY KEY, topic text DEFAULT '%s', %s);
		INSERT INTO stream_clusters VALUES (1, 'main', '%s');
		INSERT INTO stream_exports VALUES (1, 'out', 1, 'public', 'outbox')`, r.topic.Name, columns, strings.Join(sandboxtest.Brokers(t), ",")))
	r.conn, r.drainer = r.Connect(), r.newDrainer()
	return r
}

func (r *rig) newDrainer() *export.Drainer {
	var id int64
	must(r.t, r.Conn.QueryRow(r.t.Context(), "SELECT id FROM stream_exports").Scan(&id))
	drainer := export.New(export.Options{Schema: schema.Default, ID: id, Connect: func(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: brokers})
	}})
	r.t.Cleanup(drainer.Close)
	return drainer
}

func (r *rig) round() (export.Outcome, error) { return r.drainer.Round(r.t.Context(), on(r.conn)) }

func on(conn *pgx.Conn) export.Transact {
	return func(ctx context.Context, work func(context.Context, pgx.Tx) error) error {
		return pg.Transact(ctx, conn, pgx.ReadCommitted, func(tx pgx.Tx) error { return work(ctx, tx) })
	}
}

func (r *rig) drain() {
	r.t.Helper()
	for more := true; more; {
		outcome, err := r.round()
		must(r.t, err)
		must(r.t, outcome.ClusterFailure)
		more = outcome.More
	}
}

// retry has the failed rows tried again, and waits until the outbox holds just these ids.
func (r *rig) retry(left ...string) {
	r.t.Helper()
	sandboxtest.Await(r.t, func() error {
		r.Exec("UPDATE stream_export_failures SET retry_at = now()")
		r.drain()
		if got := r.Query("SELECT id FROM outbox ORDER BY 1"); got != strings.Join(left, "\n") {
			return fmt.Errorf("the outbox holds %.100q", got)
		}
		return nil
	})
}

func expectValues(t *testing.T, records []*kgo.Record, want ...string) {
	t.Helper()
	var got []string
	for _, r := range records {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		t.Errorf("the topic has %.20q, want %q", got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestEachColumnArrivesAsItIs(t *testing.T) {
	t.Parallel()
	r := newRig(t, 2, `"Key" bytea, value json, partition smallint, headers json, note text`)
	r.Exec(`INSERT INTO outbox ("Key", value, partition, headers) VALUES
		('\x00ff', '{"é": 1.10}', 1, '{"b": "x\"", "a": ["", null, 2], "o": {"k": true}, "vkconf-outbox-id": "77"}'),
		('', NULL, 1, 'null'), (NULL, '""', 0, NULL)`)
	r.drain()
	var got []string
	for _, m := range r.topic.Records() {
		line := fmt.Sprintf("%d %q %t %s %t", m.Partition, m.Key, m.Key == nil, m.Value, m.Value == nil)
		for _, h := range m.Headers {
			line += fmt.Sprintf(" %s=%s%s", h.Key, h.Value, map[bool]string{true: "NULL"}[h.Value == nil])
		}
		got = append(got, line)
	}
	want := []string{
		`0 "" true "" false vkconf-outbox-id=3`,
		`1 "\x00\xff" false {"é": 1.10} false b=x" a= a=NULL a=2 o={"k": true} vkconf-outbox-id=1`,
		`1 "" false  true vkconf-outbox-id=2`,
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	r.Expect("SELECT rows_sent, (SELECT count(*) FROM outbox) FROM stream_export_status", "3|0")
}

func TestALowIDThatCommitsLateIsSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	slow := r.Connect()
	_, err := slow.Exec(t.Context(), "BEGIN; INSERT INTO outbox (value) VALUES ('slow')")
	must(t, err)
	r.Exec("INSERT INTO outbox (value) VALUES ('quick')")
	r.drain()
	_, err = slow.Exec(t.Context(), "COMMIT")
	must(t, err)
	r.drain()
	expectValues(t, r.topic.Records(), "quick", "slow")
}

func TestAFailedRowHoldsBackOnlyItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, usualColumns, "max.message.bytes=1000")
	r.Exec(`INSERT INTO outbox (key, value, partition, headers) VALUES
		('é', '1', NULL, NULL), ('é', repeat('x', 2000), NULL, NULL), ('b', '3', NULL, NULL), ('é', '4', NULL, NULL),
		(NULL, '5', 9, NULL), (NULL, '6', NULL, NULL), ('c', '7', NULL, '[]')`)
	outcome, err := r.round()
	must(t, err)
	expectError(t, outcome.NewFailure, "row 2: the message has")
	r.Exec("INSERT INTO outbox (key, value) VALUES ('é', '8'), ('c', '9'), ('b', '10'), (NULL, '11')")
	r.drain()
	expectValues(t, r.topic.Records(), "1", "3", "6", "10", "11")
	r.Expect("SELECT failed_row_id, rows_failed, last_error LIKE 'row 2: %too large%' FROM stream_export_status", "2|3|t")

	r.Exec("UPDATE outbox SET value = '2' WHERE id = 2")
	r.retry("5", "7", "9")
	r.Exec("DELETE FROM outbox WHERE id = 7")
	r.retry("5")
	expectValues(t, r.topic.Records(), "1", "3", "6", "10", "11", "2", "4", "8", "9")
	r.Expect("SELECT row_id, attempts > 1 FROM stream_export_failures", "5|t")
}

func TestMoreFailedRowsThanARoundTakesHoldNothingElseBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, usualColumns)
	absent := sandboxtest.Name("absent")
	r.Exec(`INSERT INTO outbox (topic, key, value) SELECT '` + absent + `', n, n FROM generate_series(1, 11000) AS n;
		INSERT INTO outbox (key, partition) SELECT n, 9 FROM generate_series(1, 11000) AS n;
		INSERT INTO outbox (topic) VALUES (NULL); INSERT INTO outbox (key, value) VALUES ('0', 'through')`)
	sandboxtest.Await(t, func() error {
		if outcome, err := r.round(); err != nil || outcome.Sent == 0 {
			return fmt.Errorf("nothing was sent: %w", err)
		}
		return nil
	})
	expectValues(t, r.topic.Records(), "through")
	r.Expect("SELECT holds_topic, count(*) FROM stream_export_failures GROUP BY 1 ORDER BY 1", "f|11000", "t|2")
	r.Expect("SELECT DISTINCT holds_topic, error_code FROM stream_export_failures ORDER BY 1", "f|invalid_record", "t|missing_topic")

	r.Exec("DELETE FROM outbox WHERE id > 11000; DELETE FROM stream_export_failures WHERE row_id > 11000")
	late := sandboxtest.NewNamedTopic(t, absent, 1)
	r.retry()
	expectValues(t, late.Records(), strings.Fields(r.Query("SELECT generate_series(1, 11000)"))...)
}

func TestLargeRowsAreTakenAFewAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	r.Exec("INSERT INTO outbox (value) SELECT repeat('x', 900000) FROM generate_series(1, 12)")
	if outcome, err := r.round(); err != nil || outcome.Sent != 10 {
		t.Errorf("got %+v, %v", outcome, err)
	}
}

func TestARowThatCannotBeDeletedIsNotSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	r.Exec(`INSERT INTO outbox (value) VALUES ('1');
		CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
		CREATE TRIGGER keep BEFORE DELETE ON outbox FOR EACH ROW EXECUTE FUNCTION keep()`)
	_, err := r.round()
	expectError(t, err, "row 1 could not be deleted")
	expectValues(t, r.topic.Records())
}

func TestASlowBrokerDoesNotCostTheTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t, 1, "value text")
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "sick", "well"))
	must(t, err)
	t.Cleanup(cluster.Close)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "sick", Err: kerr.NotEnoughReplicas, Count: 1000})
	r.Exec("UPDATE stream_clusters SET hosts = '" + cluster.ListenAddrs()[0] + "'; INSERT INTO outbox (topic) VALUES ('sick'), ('well'), ('sick')")
	_, err = r.conn.Exec(t.Context(), "SET idle_in_transaction_session_timeout = '4.5s'")
	must(t, err)
	outcome, err := r.round()
	must(t, err)
	expectError(t, outcome.NewFailure, "row 1: partition sick|0: no acknowledgement within 5s")
	expectError(t, outcome.NewFailure, "min.insync.replicas (1 of 1 replicas are in sync)")
	r.drain()
	r.Expect("SELECT id FROM outbox ORDER BY 1", "1", "3")
}

func TestShapes(t *testing.T) {
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	check := func() error {
		return pgx.BeginFunc(t.Context(), db.Conn, func(tx pgx.Tx) error { return export.Check(t.Context(), tx, "public", "Out") })
	}
	_, wanted, _ := strings.Cut(check().Error(), "like this:\n")
	db.Exec(wanted)
	must(t, check())
	for columns, want := range map[string]string{
		"id int PRIMARY KEY, topic text":                             `table public."Out" has no column value`,
		"id uuid PRIMARY KEY, topic text, value text":                "not an integer",
		"id int, topic text, value text, PRIMARY KEY (id, topic)":    "needs id, alone",
		"id int UNIQUE, topic text, value text":                      "needs id, alone",
		"id int PRIMARY KEY, topic int, value text":                  "topic that is not text",
		"id int PRIMARY KEY, topic text, value text, partition text": "partition that is not",
		"id int PRIMARY KEY, topic text, value text, headers text[]": "headers that are not JSON",
	} {
		db.Exec(`DROP TABLE "Out"; CREATE TABLE "Out" (` + columns + ")")
		expectError(t, check(), want)
	}
}

// BenchmarkDrain sends 200,000 keyed rows of 220 bytes to 4 partitions, from behind some that are held.
func BenchmarkDrain(b *testing.B) {
	const rows = 200_000
	for _, held := range []int{0, 200_000} {
		b.Run(fmt.Sprint("held=", held), func(b *testing.B) {
			r := newRig(b, 4, usualColumns)
			r.Exec(fmt.Sprintf("INSERT INTO outbox (topic) SELECT 'no topic' FROM generate_series(1, %d)", held))
			for b.Loop() {
				b.StopTimer()
				r.Exec(fmt.Sprintf("INSERT INTO outbox (key, value) SELECT n, lpad(n::text, 220) FROM generate_series(1, %d) AS n", rows))
				b.StartTimer()
				r.drain()
			}
			b.ReportMetric(float64(rows*b.N)/b.Elapsed().Seconds(), "rows/s")
		})
	}
}
