package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/vkconf/vkconf/internal/fault"
	"github.com/vkconf/vkconf/internal/kafka/conf"
)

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
