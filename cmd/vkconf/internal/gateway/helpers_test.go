package gateway

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/test/certtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// The server has a role for each way of logging in, which is named after it.
const hba = `
host    all by_trust    127.0.0.1/32 trust
host    all by_password 127.0.0.1/32 password
host    all by_md5      127.0.0.1/32 md5
hostssl all by_cert     127.0.0.1/32 cert
local   all by_peer                  peer map=anyone
host    all by_nothing  127.0.0.1/32 reject
host    all all         127.0.0.1/32 scram-sha-256
local   all all                      scram-sha-256
`

// shared is the server of all tests. Its folder has its socket, and the certificates.
var shared struct {
	once   sync.Once
	server *sandbox.Postgres
	dir    string
	err    error
}

func TestMain(m *testing.M) {
	status := sandboxtest.Run(m)
	if shared.server != nil {
		_ = shared.server.Stop()
	}
	_ = os.RemoveAll(shared.dir)
	os.Exit(status)
}

func file(name string) string { return filepath.Join(shared.dir, name) }

func startServer(t *testing.T) (err error) {
	if shared.dir, err = os.MkdirTemp("", "vkconf-gateway-"); err != nil { //nolint:usetesting // the server outlives the test that starts it
		return err
	}
	owner, err := sandbox.ServerOwner(shared.dir)
	ca := certtest.NewAuthority(t)
	server, client := ca.Issue("127.0.0.1"), ca.Issue("by_cert")
	for name, text := range map[string]string{
		"hba": hba, "ident": "anyone /.* by_peer\n", "ca.crt": ca.PEM(),
		"server.crt": server.PEM(), "server.key": server.KeyPEM(""), "client.crt": client.PEM(), "client.key": client.KeyPEM(""),
	} {
		if err = errors.Join(err, os.WriteFile(file(name), []byte(text), 0o600)); owner != nil {
			err = errors.Join(err, os.Chown(file(name), int(owner.Uid), int(owner.Gid)))
		}
	}
	if err != nil {
		return err
	}
	shared.server, err = sandbox.StartPostgres(context.WithoutCancel(t.Context()), "fsync=off", "max_connections=200", "max_prepared_transactions=1",
		"hba_file="+file("hba"), "ident_file="+file("ident"), "unix_socket_directories="+shared.dir,
		"ssl=on", "ssl_cert_file="+file("server.crt"), "ssl_key_file="+file("server.key"), "ssl_ca_file="+file("ca.crt"))
	return err
}

// fixture is a database, and a gateway to it.
type fixture struct {
	*sandboxtest.Database
	t       *testing.T
	config  Config
	address string
	// remote makes the next gateway take its clients for ones from another machine.
	remote bool
	stop   func()
	topic  *sandboxtest.Topic
}

func newFixture(t *testing.T, statements ...string) *fixture {
	t.Helper()
	shared.once.Do(func() { shared.err = startServer(t) })
	must(t, shared.err)
	f := &fixture{t: t, Database: sandboxtest.NewNamedDatabase(t, shared.server, sandboxtest.Name("test"), statements...)}
	f.config = Config{
		Database: pg.Options{Environment: f.URL}, Kafka: &kafkaconn.Connector{Warn: func(string) {}}, Schema: schema.Default,
		CertFile: file("server.crt"), KeyFile: file("server.key"), MaxClients: DefaultMaxClients, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
	}
	f.start()
	return f
}

// newKafkaFixture has a table t, and a topic of three rows and a bad record.
func newKafkaFixture(t *testing.T, statements ...string) *fixture {
	t.Helper()
	t.Parallel()
	f := newFixture(t, append([]string{"CREATE TABLE t (n int)"}, statements...)...)
	f.topic = sandboxtest.NewTopic(t, 2)
	f.topic.Send(0, "1", "2", "bad")
	f.topic.Send(1, "3")
	return f
}

// sql fills in @COPY, which lacks only its closing parenthesis, @TOPIC and @BROKERS.
func (f *fixture) sql(text string) string {
	text = strings.ReplaceAll(text, "@COPY", "COPY t SOURCE KafkaSource(stream='@TOPIC|*|-2', brokers='@BROKERS', stop_on_eof=true")
	return strings.NewReplacer("@TOPIC", f.topic.Name, "@BROKERS", strings.Join(sandboxtest.Brokers(f.t), ",")).Replace(text)
}

// with returns the fixture for a subtest, with a gateway of its own.
func (f *fixture) with(t *testing.T, change func(*fixture)) *fixture {
	t.Helper()
	own := *f
	own.t, own.Database = t, f.For(t)
	change(&own)
	own.start()
	return &own
}

type remoteListener struct{ net.Listener }

func (l remoteListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return remoteConn{conn}, err
}

type remoteConn struct{ net.Conn }

func (remoteConn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1} }

func (f *fixture) start() {
	f.t.Helper()
	g, err := New(f.config)
	must(f.t, err)
	listener, err := g.Listen("127.0.0.1:0")
	must(f.t, err)
	if f.address = listener.Addr().String(); f.remote {
		listener = remoteListener{listener}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(f.t.Context()))
	var serving sync.WaitGroup
	serving.Go(func() { g.Serve(ctx, listener) })
	f.stop = func() { cancel(); serving.Wait() }
	f.t.Cleanup(f.stop)
}

// url leads through the gateway. The options override the superuser's login, without TLS.
func (f *fixture) url(options ...string) string {
	return strings.Join(append([]string{strings.Replace(f.URL, shared.server.Address(), f.address, 1)}, options...), "&")
}

func (f *fixture) tryConnect(options ...string) (*pgx.Conn, error) {
	conn, err := pgx.Connect(f.t.Context(), f.url(options...))
	if err == nil {
		f.t.Cleanup(func() { _ = conn.Close(context.WithoutCancel(f.t.Context())) })
	}
	return conn, err
}

func (f *fixture) connect(options ...string) *pgx.Conn {
	f.t.Helper()
	conn, err := f.tryConnect(options...)
	must(f.t, err)
	return conn
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func failsWith(t *testing.T, err error, code, text string) {
	t.Helper()
	if e, ok := errors.AsType[*pgconn.PgError](err); !ok || e.Code != code || !strings.Contains(e.Message, text) {
		t.Errorf("got %v\nwant %s: %s", err, code, text)
	}
}

// wire is a client that sends the protocol's messages as they are given.
type wire struct {
	*pgconn.PgConn
	t *testing.T
}

func (f *fixture) wire(options ...string) wire { return wire{f.connect(options...).PgConn(), f.t} }

type messages = []pgproto3.FrontendMessage

func query(sql string) messages { return messages{&pgproto3.Query{String: sql}} }

func unnamed(sql string) messages {
	return messages{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{}}
}

func prepared(name string) messages {
	return messages{&pgproto3.Bind{PreparedStatement: name}, &pgproto3.Execute{}}
}

var syncs = messages{&pgproto3.Sync{}}

func (w wire) send(parts ...messages) {
	w.t.Helper()
	for _, part := range parts {
		for _, message := range part {
			w.Frontend().Send(message)
		}
	}
	must(w.t, w.Frontend().Flush())
}

// read returns a word for each reply but notices and settings, up to a number of ReadyForQuery messages or a FATAL error.
func (w wire) read(ready int) string {
	w.t.Helper()
	must(w.t, w.Conn().SetReadDeadline(time.Now().Add(90*time.Second)))
	var words []string
	for ready > 0 {
		message, err := w.Frontend().Receive()
		if err != nil {
			w.t.Fatalf("after %q: %v", words, err)
		}
		encoded, _ := message.Encode(nil)
		word := string(encoded[:1])
		switch message := message.(type) {
		case *pgproto3.NoticeResponse, *pgproto3.ParameterStatus:
			continue
		case *pgproto3.ReadyForQuery:
			word, ready = "Z"+string(message.TxStatus), ready-1
		case *pgproto3.ErrorResponse:
			if word = "E" + message.Code; message.Severity == "FATAL" {
				ready = 0
			}
		case *pgproto3.CommandComplete:
			word = "<" + string(message.CommandTag) + ">"
		case *pgproto3.DataRow:
			word = fmt.Sprintf("%s", message.Values)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func (w wire) expect(want string, parts ...messages) {
	w.t.Helper()
	w.send(parts...)
	if got := w.read(max(1, strings.Count(" "+want, " Z"))); got != want {
		w.t.Errorf("got  %s\nwant %s", got, want)
	}
}
