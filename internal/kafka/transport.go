package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/certs"
	"github.com/vkconf/vkconf/internal/kafka/conf"
	"github.com/vkconf/vkconf/internal/kafka/login"
)

const (
	clientID = "vkconf"

	dialTimeout = 3 * time.Second
	// handshakeTimeout covers the dial and all that precedes the first request.
	handshakeTimeout = 5 * time.Second
)

// dialer is the one place that says how a connection is made and secured.
type dialer struct {
	settings conf.Settings
	login    *login.Login // nil without SASL
}

func newDialer(settings conf.Settings) (d *dialer, err error) {
	if settings.TLS() {
		if _, err := certs.Load(settings); err != nil {
			return nil, err
		}
	}
	d = &dialer{settings: settings}
	d.login, err = login.New(settings)
	return d, err
}

func (d *dialer) newTransport() *kafkago.Transport {
	return &kafkago.Transport{
		ClientID:    clientID,
		Dial:        d.dial,
		DialTimeout: handshakeTimeout,
		// The Transport's own metadata cannot be turned off, only made cheap.
		MetadataTopics: []string{},
		MetadataTTL:    5 * time.Minute,
	}
}

// dial also authenticates: the Transport's own SASL has no deadline, and mistakes any
// broken connection for a wrong password.
func (d *dialer) dial(ctx context.Context, _, address string) (net.Conn, error) {
	conn, err := d.open(ctx, address, d.settings.TLS())
	if err != nil {
		return nil, err
	}
	if d.login != nil {
		if err := logIn(ctx, conn, address, d.login); err != nil {
			_ = conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// open connects, and sends no credential but the client's certificate.
func (d *dialer) open(ctx context.Context, address string, encrypted bool) (*checkedConn, error) {
	host, _, _ := net.SplitHostPort(address)
	if allowed := splitList(d.settings[conf.AllowedHosts]); len(allowed) > 0 && !matchesAny(allowed, address) {
		return nil, explained(fmt.Errorf("it is not among the %s", conf.AllowedHosts))
	}
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	if !encrypted {
		return &checkedConn{Conn: conn}, nil
	}
	config, err := certs.Load(d.settings) // each time, so that renewed certificates need no restart
	if err != nil {
		_ = conn.Close()
		return nil, explained(err)
	}
	config.ServerName = host
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, explainTLS(err)
	}
	return &checkedConn{Conn: secured}, nil
}

var errUntrusted = errors.New("its certificate is not trusted")

func explainTLS(err error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return explained(fmt.Errorf("%w: %w; check %s and the broker's host name", errUntrusted, untrusted.Err, conf.CALocation))
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return explained(errNoTLS)
	}
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if cause := alert.Err.Error(); cause == "tls: internal error" || cause == "tls: user canceled" { // as when it stops
			return explained(fault.KafkaUnavailable.Wrap(alert))
		}
		return explained(fmt.Errorf("it refused the TLS handshake (%w); check the client's certificate, in %s or %s",
			alert.Err, conf.KeyStoreLocation, conf.CertificateLocation))
	}
	return err
}

var errNotKafka = errors.New("it does not answer as a Kafka listener does")

// checkedConn refuses a first reply that is not Kafka's. kafka-go would read
// the text of a web server as sizes, and allocate gigabytes. It must see plain
// text, so encryption belongs beneath it.
type checkedConn struct {
	net.Conn
	passed  bool
	refusal error // why the first read failed
}

const tlsAlert = 21

func (c *checkedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	switch {
	case c.passed:
		return n, err
	case n == 0:
		c.refusal = explainTLS(err) // TLS 1.3 refuses a client's certificate only after the handshake
	case p[0] == 0: // the top byte of the reply's size
		c.passed = true
		return n, err
	case p[0] == tlsAlert:
		c.refusal = explained(errWantsTLS)
	default:
		c.refusal = errNotKafka
	}
	return 0, c.refusal
}

// Write leaves it to the first read to fail, since the broker may have said why it closed the connection.
func (c *checkedConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if !c.passed {
		return len(p), nil
	}
	return n, err
}
