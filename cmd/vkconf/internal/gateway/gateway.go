package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkaconn"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
	"github.com/vkconf/vkconf/cmd/vkconf/internal/output"
	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
	"github.com/vkconf/vkconf/source"
)

// DefaultMaxClients is the default of [Config.MaxClients].
const DefaultMaxClients = 1000

const (
	defaultMemoryBytes = 256 << 20
	// spareLogins are how many more than MaxClients may be logging in, or asking to cancel.
	spareLogins = 16
)

// Config says where clients are led, and which may run Kafka statements.
type Config struct {
	// Database gives the server's address. Its login is never used.
	Database pg.Options
	Kafka    *kafkaconn.Connector
	// Schema is that of the scheduler whose operators may run Kafka statements.
	Schema schema.Schema
	// TrustSchema is false if the schema is only the default, which any role might have created.
	TrustSchema bool
	// KafkaRole, unless empty, is a role whose members may too.
	KafkaRole string
	// CertFile and KeyFile are for TLS with the clients. They are read for each connection.
	CertFile, KeyFile string
	MaxClients        int
	// MemoryBytes is for the fetched messages of all clients together. Zero is the default.
	MemoryBytes int64
	Logger      *slog.Logger
}

// Gateway serves clients.
type Gateway struct {
	config      Config
	server      *pgx.ConnConfig
	tls         *tls.Config // nil without a certificate
	accessQuery string
	engine      kafkasql.Options

	mu sync.Mutex
	// logins are the connections that have not yet logged in, the oldest first.
	logins  []*login
	clients map[cancelKey]*client
}

// cancelKey has the server's process id, so that a client can find itself in pg_stat_activity, and our own secret.
type cancelKey struct {
	pid    uint32
	secret [4]byte
}

// New checks a configuration. It connects to nothing.
func New(config Config) (_ *Gateway, err error) {
	g := &Gateway{config: config, clients: map[cancelKey]*client{}}
	if config.CertFile != "" {
		if g.tls, err = tlsConfig(config); err != nil {
			return nil, err
		}
	}
	if err := config.Kafka.Check(); err != nil {
		return nil, err
	}
	if g.engine.Registries, err = config.Kafka.Settings.Registries(); err != nil {
		return nil, err
	}
	g.engine.Budget = source.NewBudget(cmp.Or(config.MemoryBytes, defaultMemoryBytes))
	var role, database string
	if g.server, role, database, err = config.Database.ForClients(); err != nil {
		return nil, err
	}
	dial := g.server.DialFunc
	g.server.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return withRawCalls(conn), err
	}
	g.accessQuery = accessQuery(config, role, database)
	return g, nil
}

// Listen opens a host:port for [Gateway.Serve].
func (g *Gateway) Listen(address string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	if g.tls == nil && !resolved.IP.IsLoopback() {
		return nil, output.Usagef("--listen %s is not on loopback, so passwords need TLS; give --tls-cert and --tls-key", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w; choose another address", err)
	}
	return listener, nil
}

// Serve serves clients until ctx ends. It then cancels their Kafka statements,
// closes their connections and the listener, and returns once all that is done.
func (g *Gateway) Serve(ctx context.Context, listener net.Listener) {
	serving, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var clients sync.WaitGroup
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			break
		} else if err != nil { // such as a lack of file descriptors, which passes
			g.config.Logger.Warn("the gateway cannot accept a client", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		clients.Go(func() { g.serve(serving, conn) })
	}
	stop(fatalf(pgerrcode.AdminShutdown, "terminating connection because the gateway is shutting down"))
	clients.Wait()
}

func (g *Gateway) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	c := newClient(g, withRawCalls(conn))
	defer func() {
		if cause := recover(); cause != nil { // the other clients, and a scheduler, go on
			g.config.Logger.Error("the gateway dropped a client after an internal error", "error", cause, "stack", string(debug.Stack()))
		}
	}()
	err := c.serve(ctx)
	if refusal, ok := errors.AsType[*fatal](err); ok {
		if refusal.Code != pgerrcode.AdminShutdown {
			g.config.Logger.Warn("the gateway closed a connection", "client", conn.RemoteAddr().String(), "code", refusal.Code, "reason", refusal.Message)
		}
		c.refuse(refusal)
	}
	_ = c.conn.Close() // which ends TLS in good order
}

// beginLogin makes room by ending the oldest login, so that connections which say nothing keep nobody out.
func (g *Gateway) beginLogin(l *login) (end func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.logins) >= g.config.MaxClients+spareLogins {
		g.logins[0].abandon(fatalf(pgerrcode.TooManyConnections, "too many clients are logging in to the gateway"))
		g.logins = slices.Delete(g.logins, 0, 1)
	}
	g.logins = append(g.logins, l)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.logins = slices.DeleteFunc(g.logins, func(other *login) bool { return other == l })
	}
}

func (g *Gateway) checkRoom() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.checkRoomLocked()
}

func (g *Gateway) checkRoomLocked() error {
	if len(g.clients) >= g.config.MaxClients {
		return fatalf(pgerrcode.TooManyConnections, "the gateway has %d clients already; close one, or raise --max-clients", len(g.clients))
	}
	return nil
}

// admit gives a client that has logged in its place and its key.
func (g *Gateway) admit(c *client) (key cancelKey, _ error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if err := g.checkRoomLocked(); err != nil {
		return key, err
	}
	key.pid = c.db.PgConn().PID()
	_, _ = rand.Read(key.secret[:]) // it never fails
	g.clients[key] = c
	return key, nil
}

func (g *Gateway) remove(key cancelKey) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.clients, key)
}

func (g *Gateway) find(key cancelKey) *client {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.clients[key]
}
