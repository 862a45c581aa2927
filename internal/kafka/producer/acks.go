package producer

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Acks says which replicas must have a message before it counts as sent.
type Acks int8

const (
	// AcksAll waits for all replicas that are in sync.
	AcksAll Acks = iota
	// AcksLeader is acks=1. A retry still makes no duplicate, but what a leader has
	// acknowledged is lost if it fails before its followers have it.
	AcksLeader
	// AcksNone is acks=0. A broker that refuses a message only closes the connection.
	AcksNone
)

func (a Acks) options(cluster Cluster) []kgo.Opt {
	wrap := func(wrapper func(net.Conn) net.Conn) kgo.Opt {
		return kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := cluster.Dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return wrapper(conn), nil
		})
	}
	switch a {
	case AcksLeader:
		return []kgo.Opt{wrap(func(conn net.Conn) net.Conn { return leaderAckConn{conn} })}
	case AcksNone:
		return []kgo.Opt{
			kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite(), kgo.RecordRetries(0), // a retry could repeat messages
			wrap(func(conn net.Conn) net.Conn { return &noAckConn{Conn: conn, answered: make(chan error, 1)} }),
		}
	default:
		return nil
	}
}

// isProduce relies on kgo writing each request in one call.
func isProduce(request []byte) bool {
	return int16(binary.BigEndian.Uint16(request[4:])) == kmsg.Produce.Int16()
}

// leaderAckConn turns acks=all into acks=1. Brokers drop repeated batches under
// either, but kgo offers idempotence only with acks=all.
type leaderAckConn struct{ net.Conn }

func (c leaderAckConn) Write(request []byte) (int, error) {
	if isProduce(request) {
		// The client id ends the header. Two bytes follow it in every version: a null
		// transactional id, or else no tags and a compact null. Then come the acks.
		const clientIDAt = 12
		clientIDEnd := clientIDAt + 2 + int(binary.BigEndian.Uint16(request[clientIDAt:]))
		binary.BigEndian.PutUint16(request[clientIDEnd+2:], 1)
	}
	return c.Conn.Write(request)
}

// noAckConn makes the write of a produce request fail if the broker closes the
// connection over it. It sends a second request behind the first, and waits for
// the answer to that one, which kgo reads and discards.
type noAckConn struct {
	net.Conn
	answered chan error
	unread   int // bytes of the current answer
}

func (c *noAckConn) Write(request []byte) (int, error) {
	if !isProduce(request) {
		return c.Conn.Write(request)
	}
	select {
	case <-c.answered: // from the handshake
	default:
	}
	probe := kmsg.NewRequestFormatter().AppendRequest(nil, kmsg.NewPtrApiVersionsRequest(), 0)
	n, err := c.Conn.Write(slices.Concat(request, probe))
	if err == nil {
		select {
		case err = <-c.answered:
		case <-time.After(inFlightTimeout):
			err = os.ErrDeadlineExceeded
		}
	}
	return min(n, len(request)), err
}

func (c *noAckConn) Read(p []byte) (n int, err error) {
	const sizeBytes = 4
	if c.unread > 0 {
		n, err = c.Conn.Read(p[:min(len(p), c.unread)])
		if c.unread -= n; err == nil {
			return n, nil
		}
	} else if n, err = io.ReadFull(c.Conn, p[:sizeBytes]); err == nil {
		c.unread = int(binary.BigEndian.Uint32(p))
	}
	select {
	case c.answered <- err:
	default:
	}
	return n, err
}
