package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/loader"
)

// send queues a message of the gateway's own.
func (c *client) send(message pgproto3.BackendMessage) {
	if encoded, err := message.Encode(c.unsent); err == nil { // it fails only past the protocol's limits
		c.unsent = encoded
	}
}

func (c *client) sendReady() {
	c.send(&pgproto3.ReadyForQuery{TxStatus: c.db.PgConn().TxStatus()})
}

func (c *client) flush() (err error) {
	if len(c.unsent) > 0 {
		_, err = c.conn.Write(c.unsent)
	}
	c.unsent = nil
	return err
}

// warn gives each warning once, although a statement may connect to Kafka several times.
func (c *client) warn(message string) {
	if !slices.Contains(c.warned, message) {
		c.warned = append(c.warned, message)
		_ = c.Send(&pgproto3.NoticeResponse{Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: pgerrcode.Warning, Message: message})
	}
}

// Send passes on a result of the engine.
func (c *client) Send(message pgproto3.BackendMessage) (err error) {
	urgent := false
	switch message.(type) {
	case *pgproto3.ParameterStatus, *pgproto3.NotificationResponse: // see observeForEngine
		return nil
	case *pgproto3.NoticeResponse, *pgproto3.CopyInResponse:
		urgent = true
	}
	if c.unsent, err = message.Encode(c.unsent); err != nil {
		c.end(err)
	} else if urgent || len(c.unsent) > largeBuffer {
		buffer := c.unsent
		if err = c.flush(); err != nil {
			c.end(err)
		}
		c.unsent = buffer[:0]
	}
	return err
}

// Progress shows nothing: the protocol has no place for it.
func (*client) Progress(float64, loader.Counts) {}

// CopyIn gives the engine the rows of a COPY FROM STDIN that shares a query with a Kafka statement.
func (c *client) CopyIn(ctx context.Context, server io.Writer, _ bool) error {
	c.stopWatching()
	defer c.watch()
	interrupted := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(interrupted)
		_ = c.conn.SetReadDeadline(longAgo)
	})
	rows := bufio.NewWriterSize(server, largeBuffer)
	c.requests.to = rows
	err := c.readRows(rows)
	if c.requests.to = c.server(); !stop() {
		<-interrupted
		return cmp.Or(c.conn.SetReadDeadline(time.Time{}), ctx.Err())
	}
	return err
}

// readRows leaves nothing passed but unwritten. What it leaves of a message is in the stream's rest.
func (c *client) readRows(rows *bufio.Writer) error {
	for {
		if len(c.requests.unread()) == 0 { // the next may be long in coming
			if err := rows.Flush(); err != nil {
				return err
			}
		}
		kind, size, err := c.nextRequest()
		if err != nil {
			return err
		}
		switch kind {
		case 'd':
			if err = c.requests.skip(headerSize); err == nil {
				err = cmp.Or(c.requests.pass(size-headerSize), c.requests.flush())
			}
		case 'H', 'S':
			err = c.requests.skip(size)
		case 'c':
			return cmp.Or(c.requests.skip(size), rows.Flush())
		case 'f':
			message, err := c.requests.peek(min(size, smallBuffer))
			if err != nil {
				return err
			}
			reason, _, _ := bytes.Cut(message[headerSize:], nul)
			failure := statementError(pgerrcode.QueryCanceled, "COPY from stdin failed: %s", reason)
			return cmp.Or(c.requests.skip(size), failure)
		default:
			return statementError(pgerrcode.ProtocolViolation, "unexpected message type 0x%02X during COPY from stdin", kind)
		}
		if err != nil {
			return err
		}
	}
}

// statementError fails a statement, and leaves the connection open.
func statementError(code, format string, args ...any) error {
	return &pgconn.PgError{Severity: "ERROR", SeverityUnlocalized: "ERROR", Code: code, Message: fmt.Sprintf(format, args...)}
}
