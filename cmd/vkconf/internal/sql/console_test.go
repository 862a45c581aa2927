package sql

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// buffer is one that a test may read while a script writes it.
type buffer struct {
	mutex  sync.Mutex
	buffer bytes.Buffer
}

func (o *buffer) Write(p []byte) (int, error) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.buffer.Write(p)
}

func (o *buffer) String() string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	return o.buffer.String()
}

func (o *buffer) await(t *testing.T, text string) {
	t.Helper()
	sandboxtest.Await(t, func() error {
		if got := o.String(); !strings.Contains(got, text) {
			return errors.New("no " + text + " in " + got)
		}
		return nil
	})
}

// fixture runs scripts on one database, as with -Atq unless options are changed.
type fixture struct {
	*sandboxtest.Database
	t              *testing.T
	options        Options
	names          *strings.Replacer
	stdout, stderr *buffer
}

func newFixture(t *testing.T, statements ...string) *fixture {
	return &fixture{
		Database: sandboxtest.NewDatabase(t, statements...), t: t, names: strings.NewReplacer(),
		options: Options{Style: output.Style{Format: output.Unaligned, TuplesOnly: true}, Quiet: true, Kafka: kafkasql.Options{Connect: func([]string, map[string]string) (*source.Cluster, error) {
			return source.Connect(source.Config{Brokers: sandboxtest.Brokers(t)})
		}}},
	}
}

// start runs a script in the background, and returns a function that awaits its end.
func (f *fixture) start(ctx context.Context, script io.Reader) func() error {
	f.stdout, f.stderr = &buffer{}, &buffer{}
	options, conn := f.options, f.Connect()
	if options.Stderr = f.stderr; options.Stdout == nil {
		options.Stdout = f.stdout
	}
	done := make(chan error, 1)
	go func() { done <- Run(ctx, conn, script, "test.sql", options) }()
	return func() error { return <-done }
}

func (f *fixture) run(script string) error {
	return f.start(f.t.Context(), strings.NewReader(f.names.Replace(script)))()
}

func (f *fixture) prints(script string, lines ...string) {
	f.t.Helper()
	if err := f.run(script); err != nil {
		f.t.Fatalf("%s\n%v", script, err)
	}
	if got, want := strings.TrimSuffix(f.stdout.String(), "\n"), f.names.Replace(strings.Join(lines, "\n")); got != want {
		f.t.Errorf("%s\ngot:\n%s\nwant:\n%s", script, got, want)
	}
}

func (f *fixture) fails(script, text string) {
	f.t.Helper()
	failedWith(f.t, f.run(script), f.names.Replace(text))
}

func failedWith(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v\nwant %s", err, text)
	}
}

func TestStopsAtTheFirstErrorAndPointsAtIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (a int)")
	f.fails("\ufeffINSERT INTO t VALUES (1);\r\nSELECT 1; SELECT 'é',\r\n  get_num_accepted_rows(), 'é', nope;\r\nINSERT INTO t VALUES (2)",
		`test.sql: line 3, column 33: ERROR:  column "nope" does not exist
    get_num_accepted_rows(), 'é', nope
                                  ^`)
	f.fails("\nBEGIN; INSERT INTO t VALUES (3);\nSELECT 1/0", "line 3: ERROR:  division by zero\nthe open transaction was rolled back")
	f.fails("BEGIN; INSERT INTO t VALUES (4)", "ended with a transaction open")
	f.fails("SELECT (1", "line 1, column 10: ERROR:  syntax error at end of input")
	f.fails(`SET standard_conforming_strings = off; SELECT 'a\n'`, "standard_conforming_strings is off")
	f.fails("SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)", "terminating connection")
	f.Expect("TABLE t", "1")
}

func TestNoticesGoToStderr(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.prints(`DO $$ BEGIN RAISE NOTICE 'a;b' USING HINT = 'c'; END $$;
		CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; SELECT CASE WHEN true THEN 2 END; END; SELECT f()`, "2")
	if got := f.stderr.String(); got != "NOTICE:  a;b\nHINT:  c\n" {
		t.Errorf("got %q", got)
	}
}

func TestRunsAStatementOnceReadAndStopsWaitingWhenInterrupted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (a int)")
	for _, waiting := range []string{"", "COPY t FROM STDIN;\n2\n", "SELECT pg_sleep(600);"} {
		script, typed := io.Pipe()
		ctx, interrupt := context.WithCancel(t.Context())
		wait := f.start(ctx, script)
		_, _ = io.WriteString(typed, "BEGIN; INSERT INTO t VALUES (1) RETURNING 'inserted';")
		f.stdout.await(t, "inserted")
		if waiting != "" {
			_, _ = io.WriteString(typed, waiting)
			f.Await("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND backend_type = 'client backend'", "2")
		}
		interrupt()
		failedWith(t, wait(), "interrupted: context canceled\nthe open transaction was rolled back")
		f.Exec("BEGIN; LOCK t NOWAIT; END")
		f.Expect("TABLE t")
		_ = typed.Close()
	}
}

func TestPlainCopy(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (a int, b text)")
	f.prints("COPY t FROM STDIN;\n1\tit's;\n2\t\\N\n\\.\nSELECT get_num_accepted_rows(); COPY t TO STDOUT (FORMAT csv)", "2", "1,it's;", "2,")
	f.fails("COPY t FROM STDIN;\nx\ty\n"+strings.Repeat("1\ta\n", 500_000), "CONTEXT:  COPY t, line 1")
	f.fails("COPY t FROM STDIN; SELECT 1;\n3\tc\n", "start on the next line")
	f.fails("COPY t FROM STDIN (FORMAT binary)", "binary rows")
	f.options.Stdin = strings.NewReader("3\tc\n")
	f.prints("COPY t FROM STDIN; SELECT sum(a) FROM t", "6")
}

func TestCopyInWithANoticeForEachRow(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE t (a text)",
		"CREATE FUNCTION say() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE NOTICE '%', NEW.a; RETURN NEW; END $$",
		"CREATE TRIGGER say BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION say()")
	f.prints("COPY t FROM STDIN;\n"+strings.Repeat(strings.Repeat("x", 20_000)+"\n", 1000)+"\\.\nSELECT count(*) FROM t", "1000")
}

func TestStreamsRowsAndStopsWhenNobodyReads(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for _, format := range []output.Format{output.Unaligned, output.CSV, output.JSON} {
		rows, stdout := io.Pipe()
		f.options.Format, f.options.Stdout = format, stdout
		wait := f.start(t.Context(), strings.NewReader("SELECT generate_series(1, 1e15::bigint)"))
		if _, err := io.CopyN(io.Discard, rows, 100_000); err != nil {
			t.Fatal(err)
		}
		_ = rows.Close()
		if err := wait(); !errors.Is(err, io.ErrClosedPipe) || strings.Count(err.Error(), "closed pipe") != 1 {
			t.Errorf("got %v", err)
		}
	}
}
