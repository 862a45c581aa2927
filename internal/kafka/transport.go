package kafka

import (
	"context"
	"errors"
	"net"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	clientID = "vkconf"

	dialTimeout = 3 * time.Second
	// greetingTimeout covers the dial and all that precedes the first request.
	greetingTimeout = 5 * time.Second
)

var errNotKafka = errors.New("it does not answer as a plain-text Kafka listener does")

// newTransport is the one place that says how a connection is made and secured.
func newTransport() *kafkago.Transport {
	return &kafkago.Transport{
		ClientID:    clientID,
		Dial:        dial,
		DialTimeout: greetingTimeout,
		// The Transport's own metadata cannot be turned off, only made cheap.
		MetadataTopics: []string{},
		MetadataTTL:    5 * time.Minute,
	}
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &screenedConn{Conn: conn}, nil
}

// screenedConn refuses a first reply that is not Kafka's. kafka-go would read
// the text of a web server as sizes, and allocate gigabytes. It must see plain
// text, so encryption belongs beneath it.
type screenedConn struct {
	net.Conn
	passed bool
}

func (c *screenedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.passed {
		if p[0] != 0 { // the top byte of the reply's size
			return 0, errNotKafka
		}
		c.passed = true
	}
	return n, err
}
