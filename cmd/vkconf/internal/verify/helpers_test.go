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
	t     *testing.T
	topic *sandboxtest.Topic
}

func newRig(t *testing.T, arguments ...string) *rig {
	t.Helper()
	t.Parallel()
	return rigOn(t, sandboxtest.NewTopic(t, 1), arguments...)
}

func rigOn(t *testing.T, topic *sandboxtest.Topic, arguments ...string) *rig {
	t.Helper()
	r := emptyRig(t)
	r.topic = topic
	r.pipeline("m", topic.Name, arguments...)
	return r
}

func emptyRig(t *testing.T) *rig {
	t.Helper()
	db := sandboxtest.NewDatabase(t, "CREATE TABLE t (id int CONSTRAINT small CHECK (id < 1000000), kafka_partition int, kafka_offset bigint)")
	must(t, schema.Default.Create(t.Context(), db.Conn, nil))
	db.Exec("SET search_path = public, stream_config; UPDATE stream_scheduler SET frame_duration = '24 hours'")
	return &rig{Database: db, t: t}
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
		values = append(values, fmt.Sprintf(`{"id":%d}`, id))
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

func (r *rig) options(db schema.DB) verify.Options {
	return verify.Options{DB: db, Schema: schema.Default, Microbatch: "m", Connect: func(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: brokers})
	}}
}

// expect checks the reports, each as summary gives it.
func (r *rig) expect(want ...string) {
	r.t.Helper()
	r.expectOf(r.options(r.Conn), want...)
}

func (r *rig) expectOf(options verify.Options, want ...string) {
	r.t.Helper()
	reports, err := verify.Run(r.t.Context(), options)
	must(r.t, err)
	var got []string
	for _, report := range reports {
		got = append(got, summary(report))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		var printed strings.Builder
		must(r.t, verify.Print(&printed, reports, false))
		r.t.Errorf("got:\n%s\nwant:\n%s\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"), &printed)
	}
}

// summary is the two statuses with their offsets, then each finding with its offsets and its count.
func summary(r *verify.Report) string {
	text := fmt.Sprintf("%s(%s) %s(%s)", r.Counts.Status, r.Counts.Offsets, r.Rows.Status, r.Rows.Offsets)
	for _, f := range r.Findings {
		if text += fmt.Sprintf(" %s(%s)", f.Kind, f.Offsets); f.Count > 0 {
			text += fmt.Sprint("x", f.Count)
		}
	}
	return text
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
