package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
)

const (
	loginTimeout = 30 * time.Second
	// maxPassword is the server's own limit, which leaves room for a cloud's token.
	maxPassword = 64 << 10
)

// login is a client's way in. The server decides, as pgconn logs in with the client's role and password.
type login struct {
	*client
	abandon context.CancelCauseFunc
	user    string
	// password is nil until the client has been asked, which is only once the server has asked.
	password *string
	// failure ends the login, although pgconn may go on to another host.
	failure error
	hostLogin
}

// hostLogin is pgconn's attempt at one host.
type hostLogin struct {
	config      *pgconn.Config
	overTCP     bool
	hasPassword bool
	// greeting holds the server's settings and notices, for the client.
	greeting []byte
}

// logIn gives the client its connection to the server.
func (c *client) logIn(ctx context.Context) error {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	l, socket := &login{client: c, abandon: abandon}, c.conn
	defer c.gateway.beginLogin(l)()
	defer time.AfterFunc(loginTimeout, func() { abandon(fatalf(pgerrcode.QueryCanceled, "the login took more than %v", loginTimeout)) }).Stop()
	stop := context.AfterFunc(ctx, func() { _ = socket.SetReadDeadline(longAgo) })
	_ = socket.SetWriteDeadline(time.Now().Add(loginTimeout))
	err := l.run(ctx)
	if !stop() {
		return context.Cause(ctx)
	}
	return cmp.Or(err, socket.SetWriteDeadline(time.Time{}))
}

func (l *login) run(ctx context.Context) error {
	parameters, err := l.readStartup(ctx)
	if err != nil {
		return err
	}
	if !l.encrypted() && !l.onLoopback() {
		return fatalf(pgerrcode.InvalidAuthorizationSpecification, "a client that is not on loopback must use TLS; set sslmode=verify-full")
	}
	if err := l.gateway.checkRoom(); err != nil {
		return err
	}
	l.engine.observe = l.observe
	if l.db, err = pgx.ConnectConfig(ctx, l.configure(parameters)); err != nil {
		return l.explain(err)
	}
	l.config.Password, l.config.AfterNetConnect, l.config.BuildFrontend, l.engine.observe = "", nil, nil, l.observeForEngine
	if !l.hasPassword {
		if err := l.refuseIdent(ctx); err != nil {
			return err
		}
	}
	l.send(&pgproto3.AuthenticationOk{})
	l.unsent = append(l.unsent, l.greeting...)
	return nil
}

func (c *client) onLoopback() bool {
	address, overTCP := c.conn.RemoteAddr().(*net.TCPAddr)
	return overTCP && address.IP.IsLoopback()
}

func (l *login) configure(parameters map[string]string) *pgx.ConnConfig {
	config := l.gateway.server.Copy()
	l.user = parameters["user"]
	config.User, config.Database, config.RuntimeParams = l.user, parameters["database"], parameters
	config.BuildContextWatcherHandler = kafkasql.CancelHandler
	config.OnNotification = func(*pgconn.PgConn, *pgconn.Notification) {} // or else pgx would keep each
	guard := config.AfterNetConnect
	config.AfterNetConnect = func(ctx context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
		if conn.RemoteAddr().String() == l.conn.LocalAddr().String() {
			l.failure = fatalf(pgerrcode.ConfigFileError, "the gateway has its own address as the database's; give it the server's, as with --dbport")
		}
		_, overTCP := conn.RemoteAddr().(*net.TCPAddr)
		if l.hostLogin = (hostLogin{config: config, overTCP: overTCP}); l.failure != nil || guard == nil {
			return conn, l.failure
		}
		return guard(ctx, config, conn)
	}
	config.BuildFrontend = func(server io.Reader, w io.Writer) *pgproto3.Frontend {
		l.replies.restart(server)
		l.engine.rest = 0
		return pgproto3.NewFrontend(&l.engine, w)
	}
	return config
}

// observe sees the server's messages before pgconn does.
func (l *login) observe(message []byte) error {
	switch kind := message[0]; {
	case kind == 'S' || kind == 'N':
		l.greeting = append(l.greeting, message...)
	case kind == 'R' && len(message) >= headerSize+4:
		l.failure = l.authenticate(binary.BigEndian.Uint32(message[headerSize:]))
	}
	return l.failure
}

func (l *login) authenticate(request uint32) error {
	switch request {
	case pgproto3.AuthTypeCleartextPassword, pgproto3.AuthTypeMD5Password, pgproto3.AuthTypeSASL:
		if l.password == nil {
			if err := l.askPassword(); err != nil {
				return err
			}
		}
		l.config.Password, l.hasPassword = *l.password, true
	case pgproto3.AuthTypeSASLContinue, pgproto3.AuthTypeSASLFinal:
	case pgproto3.AuthTypeOk:
		if !l.hasPassword && !l.onLoopback() {
			return l.noPassword("so only a client on loopback may log in as it")
		} else if !l.hasPassword && !l.overTCP {
			return l.noPassword("and may be going by the gateway's own identity on the Unix socket")
		}
	default:
		return fatalf(pgerrcode.InvalidAuthorizationSpecification,
			"the server wants role %q to log in by a method that takes no password, which the gateway cannot relay; connect to the server itself", l.user)
	}
	return nil
}

func (l *login) noPassword(consequence string) error {
	return fatalf(pgerrcode.InvalidAuthorizationSpecification,
		"the server asks no password for role %q, %s; give the role a password, and a line in pg_hba.conf that asks for it", l.user, consequence)
}

func (l *login) askPassword() error {
	l.send(&pgproto3.AuthenticationCleartextPassword{})
	if err := l.flush(); err != nil {
		return err
	}
	kind, size, err := l.requests.header()
	switch {
	case err != nil:
		return err
	case kind == 'X':
		return io.EOF
	case kind != 'p' || size > maxPassword:
		return fatalf(pgerrcode.ProtocolViolation, "expected a password of less than 64 KiB")
	}
	message, err := l.requests.peek(size)
	if err != nil {
		return err
	}
	l.password = new(string(bytes.TrimSuffix(message[headerSize:], nul)))
	clear(message)
	return l.requests.skip(size)
}

// refuseIdent tells trust from ident, where the server asks which user owns our socket. Before version 16, it does not say.
func (l *login) refuseIdent(ctx context.Context) error {
	version := l.db.PgConn().ParameterStatus("server_version")
	if major, _ := strconv.Atoi(version[:len(version)-len(strings.TrimLeft(version, "0123456789"))]); major < 16 {
		return nil
	}
	var identified bool
	if err := l.db.QueryRow(ctx, "SELECT system_user IS NOT NULL", pgx.QueryExecModeExec).Scan(&identified); err != nil {
		return l.explain(err)
	}
	if l.lostUnnamed = true; identified {
		return l.noPassword("but goes by the gateway's own identity")
	}
	return nil
}

// explain passes on the server's refusal. Other causes are for the log, since the client has not logged in.
func (l *login) explain(err error) error {
	if l.failure != nil {
		return l.failure
	}
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return asFatal(kafkasql.ErrorResponse(refusal, ""))
	}
	l.gateway.config.Logger.Error("the gateway cannot log in to the database", "error", err)
	return fatalf(pgerrcode.SQLClientUnableToEstablishSQLConnection, "the gateway cannot log in to the database; its log says why")
}
