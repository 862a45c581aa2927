package doctor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

func TestMain(m *testing.M) {
	// No name resolves, and no name server is asked.
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return nil, errors.New("no name server")
	}}
	sandboxtest.Main(m)
}

// rig examines a database as a role of its own. The embedded connection is a superuser's.
type rig struct {
	*sandboxtest.Database
	Options
	t *testing.T
	// role needs quoting, and roleSQL has it.
	role, roleSQL string
	login         *url.URL
	settings      map[string]string
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	r := bareRig(t, sandboxtest.NewDatabase(t))
	r.configure()
	return r
}

const password = "pass-w0rd"

func bareRig(t *testing.T, db *sandboxtest.Database) *rig {
	t.Helper()
	r := &rig{Database: db, t: t, role: sandboxtest.Name(`Lo'ad\er "`)}
	r.roleSQL = pg.Name(r.role)
	r.Exec("CREATE ROLE " + r.roleSQL + " LOGIN PASSWORD '" + password + "'; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
	r.reachAt(db.URL)
	r.Options = Options{
		Schema: schema.Default, Timeout: time.Minute, Quote: func(word string) string { return word },
		Registries: func() ([]map[string]string, error) { return nil, nil },
		OpenDatabase: func() (*pgxpool.Pool, error) {
			return pg.NewPool(t.Context(), pg.Options{Environment: r.login.String()}, 1)
		},
		Connect: func(_ string, brokers []string, _ map[string]string) (*source.Cluster, error) {
			return source.Connect(source.Config{Brokers: brokers, Settings: r.settings})
		},
	}
	return r
}

func (r *rig) reachAt(address string) {
	var err error
	r.login, err = url.Parse(address)
	must(r.t, err)
	r.login.User = url.UserPassword(r.role, password)
}

// configure makes a scheduler that the role operates, and a table t that it may load.
func (r *rig) configure() {
	must(r.t, schema.Default.Create(r.t.Context(), r.Conn, nil))
	r.Exec(fmt.Sprintf("SET search_path = public, stream_config; CREATE TABLE t (id int); GRANT INSERT ON t TO %s; SELECT add_operator(%s)", r.roleSQL, pg.Literal(r.roleSQL)))
}

// pipeline loads a new topic of the shared cluster.
func (r *rig) pipeline(name, table string, arguments ...string) *sandboxtest.Topic {
	r.t.Helper()
	topic := sandboxtest.NewTopic(r.t, 1)
	r.pipelineFrom(name, strings.Join(sandboxtest.Brokers(r.t), ","), topic.Name, table, arguments...)
	return topic
}

func (r *rig) pipelineFrom(name, hosts, topic, table string, arguments ...string) {
	r.t.Helper()
	r.Exec(fmt.Sprintf("SELECT create_pipeline('%s', '%s', '%s', %s, %s)", name, hosts, topic, pg.Literal(table), strings.Join(append(arguments, "consumer_group_id => ''"), ", ")))
}

// examine checks that each finding that is not ok begins as one of want does, in order, and returns them.
// It skips the two that every test would have: no fsync, and no scheduler running.
func (r *rig) examine(want ...string) []Finding {
	r.t.Helper()
	found := Run(r.t.Context(), r.Options)
	var printed strings.Builder
	must(r.t, errors.Join(Print(&printed, found, false), Print(&printed, found, true)))
	if strings.Contains(printed.String(), password) {
		r.t.Errorf("a password is printed:\n%s", &printed)
	}
	found = slices.DeleteFunc(found, func(f Finding) bool { return f.Status == OK || f.Subject == "fsync" || f.Subject == "scheduler" })
	if !slices.EqualFunc(found, want, func(f Finding, want string) bool {
		start, later, _ := strings.Cut(want, "...")
		text := fmt.Sprintf("%s %s: %s", f.Status, f.Subject, f.Detail)
		return strings.HasPrefix(text, start) && strings.Contains(text, later)
	}) {
		printed.Reset()
		must(r.t, Print(&printed, found, false))
		r.t.Fatalf("got:\n%s\nwant:\n%s", &printed, strings.Join(want, "\n"))
	}
	return found
}

// fix runs the printed SQL as psql would, a statement at a time.
func (r *rig) fix(found []Finding) {
	r.t.Helper()
	for _, f := range found {
		for statement := range strings.SplitAfterSeq(f.SQL, ";") {
			r.Exec(statement)
		}
	}
}

// expectFixable expects findings, and none once their fixes have run.
func (r *rig) expectFixable(want ...string) {
	r.t.Helper()
	r.fix(r.examine(want...))
	r.examine()
}

// hangs returns an address that takes connections and never answers.
func hangs(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener.Addr().String()
}

// hangsUp returns an address that ends each connection.
func hangsUp(t *testing.T) string { return sandboxtest.NewProxy(t, "").Address }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
