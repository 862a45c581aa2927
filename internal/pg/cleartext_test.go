package pg

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/internal/fault"
)

// pipeTo is one end of a pipe that claims to lead to an address.
type pipeTo struct {
	net.Conn
	address net.Addr
}

func (p pipeTo) RemoteAddr() net.Addr { return p.address }

// askForCleartext plays a server that declines TLS, and returns the password that it is given.
func askForCleartext(conn net.Conn) string {
	defer conn.Close()
	server := pgproto3.NewBackend(conn, conn)
	first, _ := server.ReceiveStartupMessage()
	if _, wantsTLS := first.(*pgproto3.SSLRequest); wantsTLS {
		_, _ = conn.Write([]byte("N"))
		return ""
	}
	server.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = server.Flush()
	answer, _ := server.Receive()
	if password, ok := answer.(*pgproto3.PasswordMessage); ok {
		return password.Password
	}
	return ""
}

func TestCleartextPasswordLeavesTheMachineOnlyWithAnSSLMode(t *testing.T) {
	clearEnvironment(t)
	for _, c := range []struct {
		peer, query, variable string
		sent                  bool
	}{
		{"192.0.2.1:5432", "", "", false},
		{"192.0.2.1:5432", "?sslmode=prefer", "", true},
		{"192.0.2.1:5432", "?sslmode=disable", "", true},
		{"192.0.2.1:5432", "", "prefer", true},
		{"127.0.0.1:5432", "", "", true},
		{"[::1]:5432", "", "", true},
	} {
		t.Setenv("PGSSLMODE", c.variable)
		pool, err := Options{Environment: "postgres://me:hunter2@127.0.0.1/db" + c.query}.config()
		if err != nil {
			t.Fatal(err)
		}
		var servers sync.WaitGroup
		received := make(chan string, 2)
		pool.ConnConfig.DialFunc = func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			servers.Go(func() {
				if password := askForCleartext(server); password != "" {
					received <- password
				}
			})
			return pipeTo{client, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(c.peer))}, nil
		}
		_, err = pgx.ConnectConfig(t.Context(), pool.ConnConfig)
		if servers.Wait(); (len(received) > 0) != c.sent {
			t.Errorf("%+v: the server got %d passwords", c, len(received))
		}
		if !c.sent && (!strings.Contains(err.Error(), "sslmode=") || fault.Of(Classify(err)) != fault.Config) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
