package kafkasql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgconn/ctxwatch"
	"github.com/jackc/pgx/v5/pgproto3"
)

// exchange runs one statement on the server. It speaks the protocol itself,
// because only the reply shows whether rows, a COPY or neither follow.
type exchange struct {
	*Session
	// internal is true for a statement that the user did not write. Only its notices are passed on.
	internal bool
	// value is the first of an internal statement's last row.
	tag, value string
	// wasInBlock is true if a BEGIN found the implicit transaction's block open.
	wasInBlock bool
	// copyIn gets the outcome of sending a COPY's rows.
	copyIn chan error
	err    error
}

// send runs a statement, passes on its results, and returns its tag.
func (s *Session) send(ctx context.Context, sql string) (string, error) {
	return (&exchange{Session: s}).run(ctx, sql)
}

// ask runs a statement that the user did not write.
func (s *Session) ask(ctx context.Context, sql string) (*exchange, error) {
	x := &exchange{Session: s, internal: true}
	_, err := x.run(ctx, sql)
	return x, err
}

func (x *exchange) run(ctx context.Context, sql string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	conn := x.conn.PgConn()
	conn.Frontend().SendQuery(&pgproto3.Query{String: sql})
	if err := conn.Frontend().Flush(); err != nil {
		return "", x.disconnect(ctx, err)
	}
	running, cancel := context.WithCancel(ctx)
	defer cancel()
	answered := cancelWhenDone(running, conn)
	err := x.receive(running, cancel)
	answered()
	if err != nil {
		x.err = x.disconnect(ctx, err)
	}
	if x.copyIn != nil {
		if x.err != nil {
			cancel()
		}
		if sending := <-x.copyIn; err == nil && sending != nil && !errors.Is(sending, context.Canceled) {
			return "", sending
		}
	}
	return x.tag, x.err
}

// cancelWhenDone asks the server to cancel its statement once ctx ends. The
// caller still reads the whole reply, since the statement may commit first, and
// then calls answered.
func cancelWhenDone(ctx context.Context, conn *pgconn.PgConn) (answered func()) {
	answer, finished := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(finished)
		timeout, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		for {
			_ = conn.CancelRequest(timeout) // repeated, as one that comes before the statement starts is lost
			select {
			case <-answer:
				return
			case <-timeout.Done():
				_ = conn.Conn().Close()
				return
			case <-time.After(cleanupTimeout / 20):
			}
		}
	})
	return func() {
		if close(answer); !stop() {
			<-finished
		}
	}
}

// CancelHandler makes pgx cancel its statements as the engine does, so that the connection outlives a context.
func CancelHandler(conn *pgconn.PgConn) ctxwatch.Handler { return &cancelHandler{conn: conn} }

type cancelHandler struct {
	conn     *pgconn.PgConn
	answered func()
}

func (h *cancelHandler) HandleCancel(ctx context.Context) { h.answered = cancelWhenDone(ctx, h.conn) }
func (h *cancelHandler) HandleUnwatchAfterCancel()        { h.answered() }

func (x *exchange) disconnect(ctx context.Context, cause error) error {
	_ = x.conn.PgConn().Conn().Close() // first, so that nothing below can block
	_ = x.conn.Close(ctx)
	return outcomeError{fmt.Errorf("the server did not finish its answer, so check whether the statement took effect: %w", cmp.Or(x.err, cause))}
}

// receive handles replies until the server is ready again. It calls cancel if Results fails.
func (x *exchange) receive(ctx context.Context, cancel func()) error {
	for {
		message, err := x.conn.PgConn().ReceiveMessage(context.Background())
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *pgproto3.ReadyForQuery:
			return nil
		case *pgproto3.NoticeResponse:
			if x.InImplicit() && message.Code == pgerrcode.ActiveSQLTransaction {
				x.wasInBlock = true
			} else {
				_ = x.results.Send(message) // as in notify
			}
			continue
		case *pgproto3.NotificationResponse:
			_ = x.results.Send(message)
			continue
		case *pgproto3.DataRow:
			if x.internal {
				x.value = string(message.Values[0])
			}
		case *pgproto3.ErrorResponse:
			x.err = cmp.Or[error](x.err, serverError{pgconn.ErrorResponseToPgError(message)})
		case *pgproto3.CopyInResponse:
			x.copyIn = make(chan error, 1)
			go func(binary bool) { x.copyIn <- x.sendRows(ctx, binary) }(message.OverallFormat != 0)
		case *pgproto3.CommandComplete:
			if x.tag = string(message.CommandTag); x.copyIn != nil {
				x.CountCopyIn(x.tag)
			}
		}
		if x.err == nil && !x.internal {
			if x.err = x.results.Send(message); x.err != nil {
				cancel()
			}
		}
	}
}

// CountCopyIn makes a COPY FROM STDIN the latest load, given its tag.
func (s *Session) CountCopyIn(tag string) {
	s.lastCopy.Loaded, s.lastCopy.Rejected = pgconn.NewCommandTag(tag).RowsAffected(), 0
}

// sendRows sends the rows of a COPY FROM STDIN. It runs concurrently with receive,
// or else a server that sends notices and a client that sends rows could both block.
func (x *exchange) sendRows(ctx context.Context, binary bool) error {
	to := copyWriter{x.conn.PgConn().Conn()}
	if err := x.results.CopyIn(ctx, to, binary); err != nil {
		return errors.Join(err, to.send(&pgproto3.CopyFail{Message: "the client stopped sending"}))
	}
	return to.send(&pgproto3.CopyDone{})
}

type copyWriter struct{ server io.Writer }

func (w copyWriter) Write(rows []byte) (int, error) {
	return len(rows), w.send(&pgproto3.CopyData{Data: rows})
}

func (w copyWriter) send(message pgproto3.FrontendMessage) error {
	encoded, err := message.Encode(nil)
	if err == nil {
		_, err = w.server.Write(encoded)
	}
	return err
}

// serverError is an error of the server, worded as psql words it.
type serverError struct{ *pgconn.PgError }

func (e serverError) Unwrap() error { return e.PgError }

func (e serverError) Error() string {
	return NoticeText(&pgproto3.NoticeResponse{Severity: e.Severity, Message: e.Message, Detail: e.Detail, Hint: e.Hint}) + labelled("CONTEXT", e.Where)
}

// NoticeText words a notice as psql does.
func NoticeText(n *pgproto3.NoticeResponse) string {
	return n.Severity + ":  " + n.Message + labelled("DETAIL", n.Detail) + labelled("HINT", n.Hint)
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return "\n" + label + ":  " + text
}
