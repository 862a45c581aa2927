package gateway

import (
	"context"
	"errors"
	"net"
	"os"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vkconf/vkconf/cmd/vkconf/internal/kafkasql"
)

var flushMessage = []byte{'H', 0, 0, 0, 4}

// takeOver waits until the server has answered all, and runs work with the replies paused. An error ends the connection.
func (c *client) takeOver(ctx context.Context, work func() error) error {
	if err := c.pause(ctx); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	if err := c.flush(); err != nil {
		return err
	}
	c.backlog.tag = ""
	c.pausing.Store(false)
	select {
	case c.resumed <- struct{}{}:
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (c *client) pause(ctx context.Context) error {
	if err := c.requests.flush(); err != nil {
		return err
	}
	if !c.backlog.empty() { // a Sync would commit the client's batch
		if _, err := c.server().Write(flushMessage); err != nil {
			return err
		}
	}
	c.pausing.Store(true)
	_ = c.server().SetReadDeadline(longAgo) // if it is closed, the replies end
	select {
	case <-c.paused:
	case <-ctx.Done():
		return ctx.Err()
	}
	_ = c.server().SetReadDeadline(time.Time{})

	if c.backlog.copyTag != "" {
		c.session.CountCopyIn(c.backlog.copyTag)
		c.backlog.copyTag = ""
	}
	status := c.backlog.status
	if status == unknownStatus {
		status = 'T'
	}
	for c.engine.catchUp(status); ; {
		message, err := c.db.PgConn().ReceiveMessage(context.Background())
		if _, ready := message.(*pgproto3.ReadyForQuery); ready || err != nil {
			return err
		}
	}
}

// attempt has the engine do some work for a query, during a takeover. If that
// fails, it tells the client, and fails the transaction as the server would.
func (c *client) attempt(ctx context.Context, query string, work func(context.Context) error) (ok bool, _ error) {
	if c.backlog.copying != 0 {
		return false, fatalf(pgerrcode.ProtocolViolation, "a statement came while the server was waiting for the rows of a COPY")
	}
	working, cancel := context.WithCancel(ctx)
	defer cancel()
	c.warned = nil
	c.cancelWork.Store(&cancel)
	c.watch()
	failure := work(working)
	c.stopWatching()
	c.cancelWork.Store(nil)
	if failure == nil || ctx.Err() != nil {
		return failure == nil, ctx.Err()
	}
	response := kafkasql.ErrorResponse(failure, query)
	if c.lostUnnamed = true; c.db.IsClosed() || c.session.Abort(ctx) != nil {
		if _, fromServer := errors.AsType[*pgconn.PgError](failure); !fromServer && working.Err() == nil {
			response.Code, response.Message = pgerrcode.ConnectionFailure, "the gateway has lost its connection to the database: "+response.Message
		}
		c.send(asFatal(response).ErrorResponse) // here, since it may quote data and must not be logged
		return false, errors.Join(net.ErrClosed, c.flush())
	}
	c.send(response)
	return false, nil
}

// track gives the engine the tag of a statement that was relayed. Right after such a statement, a Sync commits nothing.
func (c *client) track(ctx context.Context, tag string) error {
	ctx, c.lostUnnamed = context.WithoutCancel(ctx), true
	if err := c.session.Request(ctx, &pgproto3.Sync{}); err != nil {
		return err
	}
	return c.session.Track(ctx, tag)
}

// maxReadAhead is how much of a pipeline is read during a Kafka statement, to see a disconnect behind it.
const maxReadAhead = 2 * maxQuery

// watch cancels the engine's work if the client disconnects.
func (c *client) watch() {
	done := make(chan struct{})
	go func() {
		defer close(done)
		var err error
		for err == nil && len(c.requests.unread()) < maxReadAhead {
			err = c.requests.fill()
		}
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			c.end(err)
		}
	}()
	c.stopWatching = func() {
		_ = c.conn.SetReadDeadline(longAgo)
		<-done
		_ = c.conn.SetReadDeadline(time.Time{})
	}
}
