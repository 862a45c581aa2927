package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) {
	testscript.Main(withServers{m}, map[string]func(){"vkconf": main, "vkconfig": main})
}

type withServers struct{ m *testing.M }

func (w withServers) Run() int { return sandboxtest.Run(w.m) }

// TestScripts gives each script in testdata an empty database, in DATABASE_URL,
// and the brokers, in BROKERS. Topics are shared, so each script has its own names.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts("testdata", func(t testing.TB, _ *testscript.Env) *sandboxtest.Database {
		return sandboxtest.NewDatabase(t)
	}))
}

// TestExtension runs its script on a server whose extension folder is EXTENSIONS.
func TestExtension(t *testing.T) {
	t.Parallel()
	testscript.Run(t, scripts("testdata/extension", extensibleDatabase))
}

func extensibleDatabase(t testing.TB, env *testscript.Env) *sandboxtest.Database {
	db, dir := sandboxtest.NewExtensibleDatabase(t)
	env.Setenv("EXTENSIONS", dir)
	return db
}

// stage is what one script's commands work on.
type stage struct {
	t      testing.TB
	db     *sandboxtest.Database
	topics map[string]*sandboxtest.Topic
}

type stageKey struct{}

func scripts(dir string, database func(testing.TB, *testscript.Env) *sandboxtest.Database) testscript.Params {
	commands := map[string]func(*testscript.TestScript, bool, []string){}
	for name, command := range map[string]func(*stage, *testscript.TestScript, []string){
		"topic": (*stage).topic, "grow": (*stage).grow, "send": (*stage).send,
		"sendfile": (*stage).sendFile, "sendat": (*stage).sendAt,
		"sql": (*stage).sql, "rows": (*stage).rows, "await": (*stage).await,
		"status": (*stage).status, "expand": (*stage).expand,
	} {
		commands[name] = func(ts *testscript.TestScript, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			command(ts.Value(stageKey{}).(*stage), ts, args)
		}
	}
	return testscript.Params{Dir: dir, Cmds: commands, Setup: func(env *testscript.Env) error {
		t := env.T().(testing.TB)
		db := database(t, env)
		env.Values[stageKey{}] = &stage{t, db, map[string]*sandboxtest.Topic{}}
		config := db.Conn.Config()
		port, err := closedPort(t)
		home, homeErr := os.Getwd()
		for name, value := range map[string]string{
			"DATABASE_URL": db.URL, "DBPORT": fmt.Sprint(config.Port), "DBNAME": config.Database, "DBPASSWORD": config.Password,
			"BROKERS": strings.Join(sandboxtest.Brokers(t), ","), "BROKER": sandboxtest.Brokers(t)[0], "CLOSED": port,
			"PATH":     strings.Replace(env.Getenv("PATH"), ":", ":"+db.Bin+":", 1), // after vkconf, and before another version's pg_dump
			"EXAMPLES": home + "/../../examples",
			"GORACE":   "atexit_sleep_ms=0",
		} {
			env.Setenv(name, value)
		}
		return errors.Join(err, homeErr)
	}}
}

func number(ts *testscript.TestScript, text string) int32 {
	n, err := strconv.ParseInt(text, 10, 32)
	ts.Check(err)
	return int32(n)
}

// topic NAME PARTITIONS [SETTING...] makes a topic.
func (s *stage) topic(ts *testscript.TestScript, args []string) {
	s.topics[args[0]] = sandboxtest.NewNamedTopic(s.t, args[0], number(ts, args[1]), args[2:]...)
}

// grow TOPIC PARTITIONS gives a topic that many partitions.
func (s *stage) grow(ts *testscript.TestScript, args []string) {
	count := int(number(ts, args[1]))
	_, err := s.topics[args[0]].Admin.UpdatePartitions(s.t.Context(), count, args[0])
	ts.Check(err)
	sandboxtest.Await(s.t, func() error {
		// A new client has no cached metadata.
		ends, err := kadm.NewClient(sandboxtest.Client(s.t)).ListEndOffsets(s.t.Context(), args[0])
		if err == nil && len(ends[args[0]]) != count {
			err = errors.New("the topic has not grown")
		}
		return errors.Join(err, ends.Error())
	})
}

// send TOPIC PARTITION VALUE... produces messages.
func (s *stage) send(ts *testscript.TestScript, args []string) {
	s.topics[args[0]].Send(number(ts, args[1]), args[2:]...)
}

// sendfile TOPIC FILE produces a message for each line: a key, a tab and a value. No value is a tombstone.
func (s *stage) sendFile(ts *testscript.TestScript, args []string) {
	for line := range strings.Lines(ts.ReadFile(args[1])) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		s.topics[args[0]].SendRecords(&kgo.Record{Key: []byte(key), Value: append([]byte(nil), value...)})
	}
}

// sendat TOPIC TIME VALUE produces a message with a timestamp.
func (s *stage) sendAt(ts *testscript.TestScript, args []string) {
	at, err := time.Parse(time.RFC3339, args[1])
	ts.Check(err)
	s.topics[args[0]].SendRecords(&kgo.Record{Timestamp: at, Value: []byte(args[2])})
}

// sql STATEMENTS runs them.
func (s *stage) sql(_ *testscript.TestScript, args []string) {
	s.db.Exec(strings.Join(args, ";"))
}

// rows QUERY ROW... checks a result, with | between a row's values.
func (s *stage) rows(ts *testscript.TestScript, args []string) {
	if got, want := s.db.Query(args[0]), strings.Join(args[1:], "\n"); got != want {
		ts.Fatalf("got:\n%s\nwant:\n%s", got, want)
	}
}

// await QUERY ROW... waits for a result.
func (s *stage) await(_ *testscript.TestScript, args []string) {
	s.db.Await(args[0], args[1:]...)
}

// status N PROGRAM ARG... runs a program that must fail with that exit status.
func (*stage) status(ts *testscript.TestScript, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != int(number(ts, args[0])) {
		ts.Fatalf("want exit status %s, got: %v", args[0], err)
	}
}

// expand FILE... replaces each @NAME@ with that variable.
func (*stage) expand(ts *testscript.TestScript, files []string) {
	for _, file := range files {
		text := placeholder.ReplaceAllStringFunc(ts.ReadFile(file), func(name string) string { return ts.Getenv(strings.Trim(name, "@")) })
		ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o600))
	}
}

var placeholder = regexp.MustCompile(`@[A-Z]+@`)

// closedPort returns a loopback port that is ours until the test ends, and refuses connections.
func closedPort(t testing.TB) (string, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return "", err
	}
	t.Cleanup(func() { _ = syscall.Close(socket) })
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return "", err
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		return "", err
	}
	return strconv.Itoa(address.(*syscall.SockaddrInet4).Port), nil
}
