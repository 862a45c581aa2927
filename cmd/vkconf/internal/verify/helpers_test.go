package verify_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/verify"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// rig has a microbatch m, from a topic of JSON into a table t.
type rig struct {
	*sandboxtest.Database
	t       *testing.T
	topic   *sandboxtest.Topic
	Options verify.Options
}

const (
	withOffsets = "CREATE TABLE t (id int CONSTRAINT small CHECK (id < 1000000), note text, kafka_partition int, kafka_offset bigint)"
	plain       = "CREATE TABLE t (id int, note text)"
	keyed       = "CREATE TABLE t (id int PRIMARY KEY, note text)"
	upsert      = "write_mode => 'upsert'"
)

func newRig(t *testing.T, tables string, arguments ...string) *rig {
	t.Helper()
	t.Parallel()
	return rigOn(t, sandboxtest.NewTopic(t, 1), tables, arguments...)
}

func rigOn(t *testing.T, topic *sandboxtest.Topic, tables string, arguments ...string) *rig {
	t.Helper()
	r := emptyRig(t, tables)
	r.topic = topic
	r.pipeline("m", topic.Name, arguments...)
	return r
}

func emptyRig(t *testing.T, tables string) *rig {
	t.Helper()
	db := sandboxtest.NewDatabase(t, tables)
	must(t, schema.Default.Create(t.Context(), db.Conn, nil))
	db.Exec("SET search_path = public, stream_config; UPDATE stream_scheduler SET frame_duration = '24 hours', consumer_group_id = ''")
	r := &rig{Database: db, t: t}
	r.Options = verify.Options{DB: r.pool(""), Schema: schema.Default, Microbatch: "m", Limit: 5}
	r.Options.Connect = func(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: brokers})
	}
	return r
}

func (r *rig) pipeline(name, topic string, arguments ...string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT create_pipeline('%s', '%s', '%s', 't', %s)",
		name, strings.Join(sandboxtest.Brokers(r.t), ","), topic, strings.Join(append(arguments, "consumer_group_id => ''"), ", ")))
}

func (r *rig) pool(parameters string) *pgxpool.Pool {
	r.t.Helper()
	pool, err := pgxpool.New(r.t.Context(), r.URL+"&default_query_exec_mode=exec&pool_max_conns=4"+parameters)
	must(r.t, err)
	r.t.Cleanup(pool.Close)
	return pool
}

func (r *rig) launch(ctx context.Context, stopOnEOF bool) error {
	pool := r.pool("")
	defer pool.Close()
	return scheduler.Run(ctx, scheduler.Config{Pool: pool, StopOnEOF: stopOnEOF, Logger: slog.New(slog.NewTextHandler(r.t.Output(), nil))})
}

// load sends messages to partition 0, and loads all there is under a new row of history.
func (r *rig) load(values ...string) {
	r.t.Helper()
	if len(values) > 0 {
		r.topic.Send(0, values...)
	}
	r.Exec("UPDATE stream_microbatch_history SET frame_start = frame_start - interval '1 second'")
	must(r.t, r.launch(r.t.Context(), true))
}

func ids(from, to int) (values []string) {
	for id := from; id < to; id++ {
		values = append(values, fmt.Sprintf(`{"id":%d,"note":"n%[1]d"}`, id))
	}
	return values
}

// transaction writes messages and a marker to partition 0.
func (r *rig) transaction(end kgo.TransactionEndTry, values ...string) {
	r.t.Helper()
	client := sandboxtest.Client(r.t, kgo.TransactionalID(sandboxtest.Name("writer")))
	must(r.t, client.BeginTransaction())
	for _, value := range values {
		must(r.t, client.ProduceSync(r.t.Context(), &kgo.Record{Topic: r.topic.Name, Value: []byte(value)}).FirstErr())
	}
	must(r.t, client.EndTransaction(r.t.Context(), end))
	sandboxtest.Await(r.t, func() error { // a real broker writes the marker later
		stable, err := r.topic.Admin.ListCommittedOffsets(r.t.Context(), r.topic.Name)
		ends, endErr := r.topic.Admin.ListEndOffsets(r.t.Context(), r.topic.Name)
		if err != nil || endErr != nil || stable[r.topic.Name][0].Offset != ends[r.topic.Name][0].Offset {
			return fmt.Errorf("the transaction is open: %w, %w", err, endErr)
		}
		return nil
	})
}

func (r *rig) expire(before int64) {
	r.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(r.topic.Name, 0, before, -1)
	deleted, err := r.topic.Admin.DeleteRecords(r.t.Context(), offsets)
	must(r.t, err)
	must(r.t, deleted.Error())
}

// prune drops all history but each partition's newest row.
func (r *rig) prune() {
	r.t.Helper()
	r.Exec("UPDATE stream_microbatch_history SET frame_start = '2000-01-01', batch_end = '2000-01-01'; SELECT _prune()")
	r.Expect("SELECT count(*) FROM stream_microbatch_history", r.Query("SELECT count(*) FROM stream_offsets"))
}

// put sends a value under a key to partition 0. An empty one is a tombstone.
func (r *rig) put(key int, value string) {
	r.t.Helper()
	record := &kgo.Record{Key: fmt.Append(nil, key)}
	if value != "" {
		record.Value = []byte(value)
	}
	r.topic.SendRecords(record)
}

func (r *rig) run(options verify.Options) *verify.Report {
	r.t.Helper()
	report, err := verify.Run(r.t.Context(), options)
	must(r.t, err)
	return report
}

// expect checks the report, as summary gives it.
func (r *rig) expect(want string) {
	r.t.Helper()
	r.check(r.run(r.Options), want)
}

// repair checks the report that follows a repair.
func (r *rig) repair(want string) {
	r.t.Helper()
	options := r.Options
	options.Repair = func(*verify.Report) (bool, error) { return true, nil }
	r.check(r.run(options), want)
}

func (r *rig) check(report *verify.Report, want string) {
	r.t.Helper()
	if got := r.summary(report); got != want {
		var printed strings.Builder
		must(r.t, report.Print(&printed, false))
		r.t.Errorf("got:  %s\nwant: %s\n%s", got, want, &printed)
	}
}

// summary is the exit status, and then each finding with its offsets or its rows.
func (r *rig) summary(report *verify.Report) string {
	text := "3"
	if _, verified := report.Conclusion(); verified {
		text = "0"
	} else if report.Mismatched() {
		text = "1"
	}
	for _, p := range report.Partitions {
		for _, f := range p.Findings {
			text += fmt.Sprintf(" %s(%s)", f.Kind, f.Offsets)
		}
	}
	for _, table := range report.Tables {
		for _, f := range table.Findings {
			names := f.Columns
			for _, row := range f.Rows {
				if row.Topic = ""; row.CTID != "" {
					row.CTID = "?"
				}
				names = append(names, strings.ReplaceAll(row.String(), "|0 at ", "@"))
			}
			text += fmt.Sprintf(" %s(%s)", f.Kind, strings.Join(names, "; "))
		}
	}
	return text
}

func (r *rig) rows() string {
	return r.Query("SELECT t::text FROM t ORDER BY t::text COLLATE \"C\"")
}

// damage makes each change to table t, and checks that it is found and that a repair brings the rows back.
func (r *rig) damage(sound string, cases ...[2]string) {
	r.t.Helper()
	r.expect(sound)
	before := r.rows()
	for _, c := range cases {
		r.t.Log(c[0])
		r.Exec(c[0])
		r.expect(c[1])
		r.repair(sound)
		if after := r.rows(); after != before {
			r.t.Fatalf("after a repair of %q, the table has:\n%s\nand it had:\n%s", c[0], after, before)
		}
	}
}

// leaves makes a change, and checks that no repair acts on it.
func (r *rig) leaves(change, want string) {
	r.t.Helper()
	r.Exec(change)
	before := r.rows()
	if r.repair(want); r.rows() != before {
		r.t.Errorf("after %q, a repair changed the rows from:\n%s\nto:\n%s", change, before, r.rows())
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
