package monitor_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/monitor"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/scheduler"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// rig is a database with a config schema. What it launches connects to url.
type rig struct {
	*sandboxtest.Database
	t   *testing.T
	url string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	db := sandboxtest.NewDatabase(t)
	must(t, schema.Default.Create(t.Context(), db.Conn, nil))
	db.Exec("SET search_path = public, stream_config; UPDATE stream_scheduler SET frame_duration = '400 ms'")
	return &rig{db, t, db.URL}
}

// pipeline makes a table, and a microbatch that loads JSON into it from a new topic.
func (r *rig) pipeline(name, table string, partitions int32) *sandboxtest.Topic {
	r.t.Helper()
	topic := sandboxtest.NewTopic(r.t, partitions)
	r.Exec("CREATE TABLE " + table + " (id int CONSTRAINT positive CHECK (id > 0), note text)")
	r.Exec(fmt.Sprintf("SELECT create_pipeline(%s, '%s', '%s', '%s', 'KafkaJSONParser', consumer_group_id => '%[3]s')",
		pg.Literal(name), strings.Join(sandboxtest.Brokers(r.t), ","), topic.Name, table))
	return topic
}

// failEveryRow makes every batch of a table fail, with an error that quotes its note.
func (r *rig) failEveryRow(table string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf(`
		CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'not now: %%', NEW.note USING ERRCODE = '40001'; END$$;
		CREATE TRIGGER refuse BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION refuse()`, table))
}

func (r *rig) pool(size int32) *pgxpool.Pool {
	r.t.Helper()
	pool, err := pg.NewPool(r.t.Context(), pg.Options{Environment: r.url}, size)
	must(r.t, err)
	r.t.Cleanup(pool.Close)
	return pool
}

// instance is a scheduler and its server.
type instance struct {
	t    *testing.T
	page string
	log  *transcript
	stop func()
}

func (r *rig) launch(showMessages bool) *instance {
	r.t.Helper()
	in := &instance{t: r.t, log: new(transcript)}
	logger := slog.New(slog.NewTextHandler(io.MultiWriter(in.log, r.t.Output()), nil))
	server := &monitor.Server{DB: r.pool(1), Schema: schema.Default, ShowMessages: showMessages, Version: "v1.2.3", Logger: logger}
	config := scheduler.Config{Pool: r.pool(4), Logger: logger, Probe: server.Probe()}
	ctx, cancel := context.WithCancel(context.Background())
	page, stopServing, err := server.Start(ctx, "127.0.0.1:0")
	must(r.t, err)
	outcome := make(chan error)
	go func() { outcome <- scheduler.Run(ctx, config) }()
	in.page, in.stop = page, sync.OnceFunc(func() {
		cancel()
		if err := <-outcome; err != nil {
			r.t.Error(err)
		}
		stopServing()
	})
	r.t.Cleanup(in.stop)
	return in
}

// ask returns the status code and the body, with a space between.
func (in *instance) ask(method, host, path string) string {
	in.t.Helper()
	request, err := http.NewRequestWithContext(in.t.Context(), method, in.page+path, nil)
	must(in.t, err)
	request.Host = host
	response, err := http.DefaultClient.Do(request)
	must(in.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(in.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// await waits until the answer at a path holds all the parts, and returns it.
func (in *instance) await(path string, parts ...string) string {
	in.t.Helper()
	return awaitText(in.t, func() string { return in.ask(http.MethodGet, "", path) }, parts...)
}

func awaitText(t *testing.T, read func() string, parts ...string) (text string) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		text = read()
		return holds(text, parts...)
	})
	return text
}

func holds(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("no %q in:\n%s", part, text)
		}
	}
	return nil
}

func expectNone(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in:\n%s", part, text)
		}
	}
}

// transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(b []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(b)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
