package scheduler_test

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// rig is a database with a scheduler and a table t (id int).
type rig struct {
	*sandboxtest.Database
	t *testing.T
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return rigIn(t, sandboxtest.NewDatabase(t))
}

func rigIn(t *testing.T, db *sandboxtest.Database) *rig {
	t.Helper()
	db.Exec("CREATE TABLE t (id int)")
	if err := schema.Default.Create(t.Context(), db.Conn, nil); err != nil {
		t.Fatal(err)
	}
	db.Exec("SET search_path = public, stream_config; UPDATE stream_scheduler SET frame_duration = '400 ms'")
	return &rig{db, t}
}

// pipeline makes a new topic, and a DELIMITED pipeline from it into a table.
func (r *rig) pipeline(table string, partitions int32, arguments ...string) *sandboxtest.Topic {
	r.t.Helper()
	topic := sandboxtest.NewTopic(r.t, partitions)
	r.pipelineFrom(topic.Name, table, arguments...)
	return topic
}

// pipelineFrom names the microbatch after its table.
func (r *rig) pipelineFrom(topic, table string, arguments ...string) {
	r.t.Helper()
	arguments = append(arguments, fmt.Sprintf("consumer_group_id => '%s'", topic))
	r.Exec(fmt.Sprintf("SELECT create_pipeline('%[1]s', '%s', '%s', '%[1]s', 'DELIMITED', %[4]s)",
		table, strings.Join(sandboxtest.Brokers(r.t), ","), topic, strings.Join(arguments, ", ")))
}

// launched is a running instance.
type launched struct {
	cancel context.CancelFunc
	// wait returns what Run returned.
	wait func() error
}

func (r *rig) launch(config scheduler.Config) *launched {
	r.t.Helper()
	if config.Pool == nil {
		config.Pool = r.pool(6)
	}
	config.Logger = slog.New(slog.NewTextHandler(r.t.Output(), nil))
	ctx, cancel := context.WithCancel(context.Background())
	outcome := make(chan error)
	go func() { outcome <- scheduler.Run(ctx, config) }()
	l := &launched{cancel: cancel, wait: sync.OnceValue(func() error { return <-outcome })}
	r.t.Cleanup(func() { _ = l.stop() })
	return l
}

func (r *rig) pool(connections int) *pgxpool.Pool {
	r.t.Helper()
	pool, err := pgxpool.New(r.t.Context(), fmt.Sprintf("%s&default_query_exec_mode=exec&application_name=vkconf&pool_max_conns=%d", r.URL, connections))
	must(r.t, err)
	r.t.Cleanup(pool.Close)
	return pool
}

func (l *launched) stop() error {
	l.cancel()
	return l.wait()
}

func (r *rig) loadToEnd() error {
	r.t.Helper()
	return r.launch(scheduler.Config{StopOnEOF: true}).wait()
}

// awaitIDs waits until t holds just these ids.
func (r *rig) awaitIDs(ids string) {
	r.t.Helper()
	r.Await("SELECT string_agg(id::text, ' ' ORDER BY id) FROM t", ids)
}

// awaitStatus waits until a microbatch is in a state, with an error that holds some text.
func (r *rig) awaitStatus(microbatch, state, errorPart string) {
	r.t.Helper()
	sandboxtest.Await(r.t, func() error {
		got := r.Query("SELECT state, last_error FROM stream_status WHERE microbatch = '" + microbatch + "'")
		if !strings.HasPrefix(got, state+"|") || !strings.Contains(got, errorPart) {
			return fmt.Errorf("%s is %s, want %s with %q", microbatch, got, state, errorPart)
		}
		return nil
	})
}

// sendOld sends messages that were produced before any pipeline was set up.
func sendOld(topic *sandboxtest.Topic, partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value), Timestamp: time.Now().Add(-time.Hour)})
	}
	topic.SendRecords(records...)
}

func numbers(from, to int) []string {
	var values []string
	for n := from; n < to; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}

func must(t *testing.T, err error) {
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
