package gateway

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The first message has no type, but a length and a code, which is else the protocol's version.
const (
	cancelCode = 80877102
	tlsCode    = 80877103
	gssCode    = 80877104

	maxStartup = 10000
	// tlsHandshake is the first byte from a client with sslnegotiation=direct.
	tlsHandshake = 0x16
	alpnName     = "postgresql"
)

func tlsConfig(config Config) (*tls.Config, error) {
	var latest atomic.Pointer[tls.Certificate]
	load := func() error {
		certificate, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
		if err != nil {
			return fmt.Errorf("--tls-cert and --tls-key must name a certificate and its unencrypted key, as PEM: %w", err)
		}
		latest.Store(&certificate)
		return nil
	}
	return &tls.Config{NextProtos: []string{alpnName}, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		if err := load(); err != nil { // a renewal may be half done
			config.Logger.Warn("the gateway keeps its earlier certificate", "error", err)
		}
		return latest.Load(), nil
	}}, load()
}

// readStartup returns the client's start-up parameters, or io.EOF once it has served a cancel
// request. It never reads ahead, or else bytes that were sent in the clear could pass for encrypted.
func (c *client) readStartup(ctx context.Context) (map[string]string, error) {
	for {
		head := make([]byte, 8)
		if _, err := io.ReadFull(c.conn, head); err != nil {
			return nil, err
		}
		mayEncrypt := c.gateway.tls != nil && !c.encrypted()
		var err error
		switch size, code := binary.BigEndian.Uint32(head), binary.BigEndian.Uint32(head[4:]); {
		case head[0] == tlsHandshake && mayEncrypt:
			err = c.encryptDirectly(ctx, head)
		case size < 8 || size > maxStartup:
			err = fatalf(pgerrcode.ProtocolViolation, "a start-up message must have 8 to %d bytes", maxStartup)
		case code == tlsCode && mayEncrypt:
			_, err = c.conn.Write([]byte("S"))
			c.use(tls.Server(c.conn, c.gateway.tls))
		case code == tlsCode || code == gssCode:
			_, err = c.conn.Write([]byte("N"))
		default:
			body := make([]byte, size-8)
			if _, err := io.ReadFull(c.conn, body); err != nil {
				return nil, err
			}
			if code == cancelCode {
				c.gateway.cancel(ctx, body)
				return nil, io.EOF
			}
			return c.negotiate(code, body)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (c *client) encrypted() bool {
	_, is := c.conn.(*tls.Conn)
	return is
}

// resumedConn is a connection with the bytes that were read from it put back.
type resumedConn struct {
	net.Conn
	reader io.Reader
}

func (r resumedConn) Read(p []byte) (int, error) { return r.reader.Read(p) }

func (c *client) encryptDirectly(ctx context.Context, read []byte) error {
	conn := tls.Server(resumedConn{c.conn, io.MultiReader(bytes.NewReader(read), c.conn)}, c.gateway.tls)
	c.use(conn)
	if err := conn.HandshakeContext(ctx); err != nil {
		return err
	}
	if conn.ConnectionState().NegotiatedProtocol != alpnName {
		return fatalf(pgerrcode.ProtocolViolation, "a client that begins with TLS must ask for the protocol %s by ALPN", alpnName)
	}
	return nil
}

// negotiate reads a start-up message, and tells a newer client to speak version 3.0, with no extensions.
func (c *client) negotiate(version uint32, body []byte) (map[string]string, error) {
	const ours = pgproto3.ProtocolVersion30
	var startup pgproto3.StartupMessage
	if version>>16 != ours>>16 {
		return nil, fatalf(pgerrcode.FeatureNotSupported, "the gateway speaks version 3 of PostgreSQL's protocol, not %d", version>>16)
	}
	if startup.Decode(append(binary.BigEndian.AppendUint32(nil, ours), body...)) != nil || startup.Parameters["user"] == "" {
		return nil, fatalf(pgerrcode.InvalidAuthorizationSpecification, "the start-up message names no user")
	}
	parameters := startup.Parameters
	if value, given := parameters["replication"]; given && !slices.Contains([]string{"0", "false", "off", "no"}, strings.ToLower(value)) {
		return nil, fatalf(pgerrcode.FeatureNotSupported, "the gateway does not relay replication; connect to the server itself")
	}
	var extensions []string
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
			delete(parameters, name)
		}
	}
	if version != ours || len(extensions) > 0 {
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: ours, UnrecognizedOptions: extensions}) // the server too sends the whole version
	}
	return parameters, nil
}

// cancel serves a cancel request. Like the server, it does not say whether the key was right.
func (g *Gateway) cancel(ctx context.Context, request []byte) {
	if len(request) != 8 {
		return
	}
	c := g.find(cancelKey{binary.BigEndian.Uint32(request), [4]byte(request[4:])})
	if c == nil {
		return
	}
	if cancel := c.cancelWork.Load(); cancel != nil {
		(*cancel)()
	} else if err := c.db.PgConn().CancelRequest(ctx); err != nil {
		g.config.Logger.Warn("the gateway could not pass on a cancel request", "error", err)
	}
}
