package pg

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

var errCleartext = errors.New("the server declines TLS and asks for the password in cleartext, so it was not sent; " +
	"turn TLS on at the server and set sslmode=verify-full, or set sslmode=disable if the network is safe")

// withholdCleartext keeps the password from crossing a network unencrypted when
// nobody chose that. libpq's default falls back to plaintext, and whoever is on
// the path can cause the fallback.
func withholdCleartext(config *pgconn.Config) {
	triesTLS := func(host *pgconn.FallbackConfig) bool { return host.TLSConfig != nil }
	if config.TLSConfig == nil && !slices.ContainsFunc(config.Fallbacks, triesTLS) {
		return // a service file says sslmode=disable
	}
	config.AfterNetConnect = func(_ context.Context, config *pgconn.Config, conn net.Conn) (net.Conn, error) {
		peer, overTCP := conn.RemoteAddr().(*net.TCPAddr)
		if _, encrypted := conn.(*tls.Conn); encrypted || !overTCP || peer.IP.IsLoopback() {
			return conn, nil
		}
		return withholdingConn{conn, config}, nil
	}
}

// withholdingConn refuses to send one message, which pgconn writes in a single call.
// Unlike require_auth, it can say why, and applies to one attempt only.
type withholdingConn struct {
	net.Conn
	// config may get its password only once the server has asked for one.
	config *pgconn.Config
}

func (c withholdingConn) Write(p []byte) (int, error) {
	if bytes.HasPrefix(p, []byte("p")) && c.config.Password != "" {
		if message, _ := (&pgproto3.PasswordMessage{Password: c.config.Password}).Encode(nil); bytes.Equal(p, message) {
			return 0, errCleartext
		}
	}
	return c.Conn.Write(p)
}
