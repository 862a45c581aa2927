package rebuild_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/rebuild"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

var cases = map[string]func(*rig){
	"carries over":     carriesOver,
	"upserts":          rebuildsUpserts,
	"readers":          waitsForReaders,
	"cancel":           cancels,
	"obstacles":        refusesObstacles,
	"other writers":    refusesOtherWriters,
	"unfilled columns": refusesToEmptyColumns,
	"missing messages": refusesWithoutMessages,
}

// TestRebuild shares a database and a running scheduler among its cases, each of which has a schema of its own.
func TestRebuild(t *testing.T) {
	db := sandboxtest.NewDatabase(t)
	must(t, schema.Default.Create(t.Context(), db.Conn, nil))
	db.Exec("ALTER DATABASE " + db.Conn.Config().Database + " SET jit = off")
	pool, shared := newPool(t, db.URL, "", 4), newPool(t, db.URL, "", 80)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() {
		stopped <- scheduler.Run(ctx, scheduler.Config{Pool: pool, Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))})
	}()
	t.Cleanup(func() {
		cancel()
		must(t, <-stopped)
	})
	for name, run := range cases {
		t.Run(name, func(t *testing.T) {
			// pg_dump may fail at what another case drops, and a publication of all tables concerns them all.
			if !slices.Contains([]string{"carries over", "partitions", "published"}, name) {
				t.Parallel()
			}
			r := &rig{Database: db.For(t), t: t, name: sandboxtest.Name("s"), pool: shared}
			r.Exec(fmt.Sprintf("CREATE SCHEMA %s; SET search_path = %[1]s, stream_config", r.name))
			run(r)
			r.Exec("UPDATE stream_microbatches SET enabled = false WHERE starts_with(microbatch, current_schema)")
		})
	}
}

// rig has a microbatch with the name of its schema, from a topic of JSON into the table t there.
type rig struct {
	*sandboxtest.Database
	t     *testing.T
	name  string
	topic *sandboxtest.Topic
	pool  *pgxpool.Pool

	mu    sync.Mutex
	notes []string
}

func newPool(t *testing.T, url, role string, size int) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(fmt.Sprint(url, "&default_query_exec_mode=exec&pool_max_conns=", size))
	must(t, err)
	if role != "" {
		config.ConnConfig.User, config.ConnConfig.Password = role, role
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	return pool
}

// start makes the tables and the pipeline, whose arguments follow create_pipeline's fourth.
func (r *rig) start(tables string, arguments ...string) {
	r.t.Helper()
	if r.Exec(tables); r.topic == nil {
		r.topic = sandboxtest.NewTopic(r.t, 1)
	}
	r.pipeline(r.name, r.topic.Name, "t", arguments...)
}

func (r *rig) pipeline(name, topic, table string, arguments ...string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT create_pipeline('%s', '%s', '%s', '%s', %s)", name, strings.Join(sandboxtest.Brokers(r.t), ","), topic, table,
		strings.Join(append(arguments, "consumer_group_id => '', batch_duration => '0'"), ", ")))
}

func (r *rig) alter(options string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT alter_pipeline('%s', $$%s$$)", r.name, options))
}

// own picks the microbatch's rows from a table of the config schema.
func (r *rig) own(table string) string {
	return fmt.Sprintf("%s WHERE microbatch = _microbatch_named('%s')", table, r.name)
}

func (r *rig) rejects() string { return fmt.Sprintf("stream_rejects WHERE microbatch = '%s'", r.name) }

// load sends values, or "KEY => VALUE", to partition 0, and waits until the microbatch has read them.
func (r *rig) load(messages ...string) {
	r.t.Helper()
	var records []*kgo.Record
	for _, message := range messages {
		record := &kgo.Record{Value: []byte(message)}
		if key, value, keyed := strings.Cut(message, " =>"); keyed {
			record = &kgo.Record{Key: []byte(key), Value: append([]byte(nil), value...)}
		}
		records = append(records, record)
	}
	r.topic.SendRecords(records...)
	r.Await("SELECT next_offset FROM "+r.own("stream_offsets")+" AND source_partition = 0", fmt.Sprint(records[len(records)-1].Offset+1))
}

func (r *rig) options(o rebuild.Options) rebuild.Options {
	o.DB, o.Schema, o.Microbatch = r.pool, schema.Default, r.name
	o.Connect = func(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
		return source.Connect(source.Config{Brokers: brokers})
	}
	o.Note = func(message string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes = append(r.notes, message)
		r.t.Log(message)
	}
	return o
}

func (r *rig) rebuild(o rebuild.Options) *rebuild.Result {
	r.t.Helper()
	result, err := rebuild.Run(r.t.Context(), r.options(o))
	must(r.t, err)
	return result
}

// begin runs a rebuild in the background, and returns a function that waits for its outcome.
func (r *rig) begin() func() error {
	outcome := make(chan error)
	go func() {
		_, err := rebuild.Run(r.t.Context(), r.options(rebuild.Options{}))
		outcome <- err
	}()
	wait := sync.OnceValue(func() error { return <-outcome })
	r.t.Cleanup(func() { _ = wait() })
	return wait
}

func (r *rig) refuses(o rebuild.Options, reasons ...string) {
	r.t.Helper()
	_, err := rebuild.Run(r.t.Context(), r.options(o))
	expectError(r.t, err, reasons...)
}

func (r *rig) dropOld() {
	r.t.Helper()
	_, err := rebuild.DropOld(r.t.Context(), r.options(rebuild.Options{}))
	must(r.t, err)
}

func (r *rig) noted(part string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Contains(strings.Join(r.notes, "\n"), part)
}

func (r *rig) expectNote(part string, wanted bool) {
	r.t.Helper()
	if r.noted(part) != wanted {
		r.t.Errorf("a note with %q: got %t, want %t", part, !wanted, wanted)
	}
}

// awaitBlocker waits until the rebuild says that it waits for a session.
func (r *rig) awaitBlocker(conn *pgx.Conn) {
	r.t.Helper()
	sandboxtest.Await(r.t, func() error {
		if pid := conn.PgConn().PID(); !r.noted(fmt.Sprintf(" %d.", pid)) && !r.noted(fmt.Sprintf(" %d,", pid)) {
			return fmt.Errorf("the rebuild does not wait for process %d", pid)
		}
		return nil
	})
}

func allowing(risks ...rebuild.Risk) rebuild.Options { return rebuild.Options{Allow: risks} }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %v, want one with %q", err, part)
		}
	}
}
