package gateway

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
)

const (
	// maxMessage is the server's own limit. Messages stream through, so their size costs no memory.
	maxMessage = 1 << 30
	// closeTimeout is how long a connection that is to be closed may take to finish its writes.
	closeTimeout = 10 * time.Second
)

// longAgo is a deadline that interrupts a read.
var longAgo = time.Unix(1, 0)

// client is one connection to the gateway, with its own to the server.
type client struct {
	gateway *Gateway
	conn    net.Conn
	db      *pgx.Conn
	session *kafkasql.Session
	// end closes both connections, once any Kafka statement has been cancelled.
	end context.CancelCauseFunc

	requests, replies stream
	backlog           backlog
	// unsent holds the gateway's own messages for the client.
	unsent []byte
	// warned holds the warnings that the present statement has given.
	warned []string

	pausing         atomic.Bool
	paused, resumed chan struct{}
	engine          engineReader
	// cancelWork is set while the engine runs.
	cancelWork atomic.Pointer[context.CancelFunc]
	// stopWatching ends [client.watch].
	stopWatching func()

	extended
}

func newClient(g *Gateway, conn net.Conn) *client {
	c := &client{gateway: g, paused: make(chan struct{}), resumed: make(chan struct{})}
	c.engine.replies, c.backlog.status = &c.replies, 'I'
	c.use(conn)
	return c
}

func (c *client) use(conn net.Conn) { c.conn, c.requests.from, c.replies.to = conn, conn, conn }

// server is the socket under db.
func (c *client) server() net.Conn { return c.db.PgConn().Conn() }

// serve returns why the connection has ended. Closing the server's rolls back all that is open.
func (c *client) serve(ctx context.Context) error {
	err := c.logIn(ctx)
	if c.db != nil {
		defer c.server().Close()
	}
	if err != nil {
		return err
	}
	key, err := c.gateway.admit(c)
	if err != nil {
		c.unsent = nil
		return err
	}
	defer c.gateway.remove(key)

	options := c.gateway.engine
	options.Connect, options.Authorize = c.connect, c.authorize
	c.session = kafkasql.New(c.db, c, options)
	c.requests.to, c.replies.from = c.server(), interruptible{c.replies.from, c.server()}
	c.send(&pgproto3.BackendKeyData{ProcessID: key.pid, SecretKey: key.secret[:]})
	c.sendReady()
	if err := c.flush(); err != nil {
		return err
	}
	return c.relay(ctx)
}

func (c *client) relay(ctx context.Context) (err error) {
	ctx, c.end = context.WithCancelCause(ctx)
	var running sync.WaitGroup
	running.Go(func() { c.end(c.relayReplies(ctx)) })
	running.Add(1)
	context.AfterFunc(ctx, func() {
		defer running.Done()
		_ = c.conn.SetReadDeadline(longAgo)
		_ = c.conn.SetWriteDeadline(time.Now().Add(closeTimeout))
		_ = c.server().SetWriteDeadline(time.Now().Add(closeTimeout))
	})
	defer func() { // also after a panic
		c.end(err)
		_ = c.server().Close()
		running.Wait()
		err = context.Cause(ctx)
	}()
	for err == nil {
		err = c.relayRequest(ctx)
	}
	return err
}

func (c *client) relayRequest(ctx context.Context) error {
	kind, size, err := c.nextRequest()
	if err != nil {
		return err
	}
	switch kind {
	case 'Q':
		return c.query(ctx, size)
	case 'P':
		return c.parse(ctx, size)
	case 'B':
		return c.bind(ctx, size)
	case 'D':
		return c.describe(ctx, size)
	case 'E':
		return c.execute(ctx, size)
	case 'C':
		return c.close(size)
	case 'S':
		return c.sync(ctx, size)
	case 'X':
		_, _ = c.requests.pass(size), c.requests.flush() // the connection ends either way
		return io.EOF
	}
	return c.pass(kind, size)
}

func (c *client) nextRequest() (kind byte, size int, err error) {
	if kind, size, err = c.requests.header(); size > maxMessage {
		err = fatalf(pgerrcode.ProgramLimitExceeded, "a message may have at most 1 GiB")
	}
	return kind, size, err
}

// pass relays a request as it is.
func (c *client) pass(kind byte, size int) error {
	c.backlog.request(kind)
	return c.requests.pass(size)
}

// fatal is an error that the client is told of before its connection is closed.
type fatal struct{ *pgproto3.ErrorResponse }

func (f *fatal) Error() string { return f.Message }

func asFatal(response *pgproto3.ErrorResponse) *fatal {
	response.Severity, response.SeverityUnlocalized = "FATAL", "FATAL"
	return &fatal{response}
}

func fatalf(code, format string, args ...any) error {
	return asFatal(&pgproto3.ErrorResponse{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (c *client) refuse(refusal *fatal) {
	if c.replies.rest > 0 { // the client is in the middle of a message
		return
	}
	_ = c.conn.SetDeadline(time.Now().Add(time.Second))
	c.send(refusal.ErrorResponse)
	// Closing a socket that has unread bytes resets it, and the client could lose the reason.
	if conn, ok := c.conn.(interface{ CloseWrite() error }); c.flush() == nil && ok && conn.CloseWrite() == nil && refusal.Code != pgerrcode.AdminShutdown {
		_, _ = io.Copy(io.Discard, c.conn)
	}
}
