package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// readChunkBytes is how much of an answer must arrive within each request timeout.
	readChunkBytes = 256 << 10

	maxResponseBytes = 1 << 30
)

var (
	// ErrTimeout is wrapped by the error of a broker that took a request and did not answer in time.
	ErrTimeout   = errors.New("no answer")
	errTruncated = errors.New("the connection broke in the middle of an answer")
	// errClosedByBroker is routine: brokers close connections that are idle or whose session is over.
	errClosedByBroker = errors.New("the connection was closed")
)

// exchange is one request and its response, on a connection that the Transport lends.
type exchange struct {
	ctx         context.Context
	dialer      *dialer
	deadline    *time.Timer // cancels ctx
	pool        *pool
	request     kmsg.Request
	correlation int32
	allocate    Allocator

	running  sync.Mutex
	response kmsg.Response
}

// ApiKey makes an exchange a [protocol.Message].
func (e *exchange) ApiKey() protocol.ApiKey { return protocol.ApiKey(e.request.Key()) } //nolint:revive // kafka-go's name

// Required asks the Transport for the raw connection, always.
func (e *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

// RawExchange runs in the connection's goroutine. After an error, the Transport drops the connection.
func (e *exchange) RawExchange(lent io.ReadWriter) (protocol.Message, error) {
	e.running.Lock()
	defer e.running.Unlock()
	if err := e.ctx.Err(); err != nil {
		return nil, err
	}
	conn := lent.(net.Conn)
	keep := context.AfterFunc(e.ctx, func() { _ = conn.Close() })
	err := e.run(conn)
	if !keep() {
		err = e.ctx.Err()
	}
	return e, err
}

// wait returns once the exchange has let go of the request and the memory. Its ctx must be done.
func (e *exchange) wait() {
	e.running.Lock()
	defer e.running.Unlock()
}

func (e *exchange) run(conn net.Conn) error {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID(e.dialer.clientID()))
	if _, err := conn.Write(formatter.AppendRequest(nil, e.request, e.correlation)); err != nil {
		return errClosedByBroker
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return errClosedByBroker
	}
	size := int64(binary.BigEndian.Uint32(head[:])) - 4
	if got := int32(binary.BigEndian.Uint32(head[4:])); got != e.correlation {
		return fmt.Errorf("request %d got the answer to request %d", e.correlation, got)
	}
	if size < 0 || size > maxResponseBytes {
		return fmt.Errorf("it announced an answer of %d bytes, and the limit is %d", size, maxResponseBytes)
	}

	e.deadline.Stop() // a wait for memory is not the broker's fault
	body, err := e.allocate(e.ctx, int(size))
	if err != nil {
		return err
	}
	for part := range slices.Chunk(body, readChunkBytes) {
		e.deadline.Reset(e.dialer.requestTimeout())
		if _, err := io.ReadFull(conn, part); err != nil {
			return errTruncated
		}
	}
	return e.decode(body)
}

func (e *exchange) decode(body []byte) error {
	e.response = e.request.ResponseKind()
	reader := kbin.Reader{Src: body}
	if e.response.IsFlexible() && e.request.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&reader) // the rest of the header
	}
	if err := e.response.ReadFrom(reader.Src); err != nil {
		return fmt.Errorf("its %s answer is malformed: %w", kmsg.NameForKey(e.request.Key()), err)
	}
	e.pool.noteThrottle(e.response)
	return nil
}
