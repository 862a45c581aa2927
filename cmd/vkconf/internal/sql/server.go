package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// exchange is one statement's talk with the server. It speaks the protocol
// itself, because only the reply tells whether rows, a COPY or neither follow.
type exchange struct {
	*session
	printer printer
	tag     string
	// silent is true when the tag is not to be printed.
	silent bool
	// fed gets the outcome of sending a COPY's rows.
	fed chan error
	err error
}

// send runs a statement, prints its result and notices, and returns its tag.
func (s *session) send(ctx context.Context, sql string) (string, error) {
	x := &exchange{session: s, silent: s.Quiet || s.Format == JSON}
	return x.run(ctx, sql)
}

// sendSilently is send for a statement that the script did not write.
func (s *session) sendSilently(ctx context.Context, sql string) error {
	_, err := (&exchange{session: s, silent: true}).run(ctx, sql)
	return err
}

func (x *exchange) run(ctx context.Context, sql string) (string, error) {
	if err := ctx.Err(); err != nil {
		return "", err
	}
	conn := x.conn.PgConn()
	conn.Frontend().SendQuery(&pgproto3.Query{String: sql})
	if err := conn.Frontend().Flush(); err != nil {
		return "", x.hangUp(ctx, err)
	}
	wanted, giveUp := context.WithCancel(ctx)
	defer giveUp()
	answered := cancelWhenDone(wanted, conn)
	err := x.receive(giveUp)
	answered()
	if err != nil {
		return "", x.hangUp(ctx, err)
	}
	if x.fed != nil {
		if x.err != nil {
			x.stopReading()
		}
		if err := <-x.fed; err != nil && !errors.Is(err, context.Canceled) {
			return "", err
		}
	}
	return x.tag, x.err
}

// cancelWhenDone asks the server to cancel its statement once ctx ends. The
// caller still hears the server out, since the statement may commit first, and
// then calls answered.
func cancelWhenDone(ctx context.Context, conn *pgconn.PgConn) (answered func()) {
	answer, finished := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(finished)
		patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
		defer cancel()
		for {
			_ = conn.CancelRequest(patience) // repeated, as one that comes before the statement starts is lost
			select {
			case <-answer:
				return
			case <-patience.Done():
				_ = conn.Conn().Close()
				return
			case <-time.After(grace / 20):
			}
		}
	})
	return func() {
		if close(answer); !stop() {
			<-finished
		}
	}
}

func (x *exchange) hangUp(ctx context.Context, cause error) error {
	_ = x.conn.PgConn().Conn().Close() // first, so that nothing below can block
	_ = x.conn.Close(ctx)
	return outcomeError{fmt.Errorf("the server did not finish its answer, so check whether the statement took effect: %w", cmp.Or(x.err, cause))}
}

// receive handles replies until the server is ready again. It calls giveUp if printing fails.
func (x *exchange) receive(giveUp func()) error {
	for {
		message, err := x.conn.PgConn().ReceiveMessage(context.Background())
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *pgproto3.ReadyForQuery:
			return nil
		case *pgproto3.NoticeResponse:
			fmt.Fprintln(x.Stderr, serverError{pgconn.ErrorResponseToPgError((*pgproto3.ErrorResponse)(message))}.brief())
		case *pgproto3.NotificationResponse:
			fmt.Fprintf(x.Stderr, "NOTIFY:  %s %q\n", message.Channel, message.Payload)
		case *pgproto3.ErrorResponse:
			if x.err == nil {
				x.err = serverError{pgconn.ErrorResponseToPgError(message)}
			}
		default:
			if x.err != nil {
				continue
			}
			x.handle(message)
			if _, x.err = x.out.Write(nil); x.err != nil { // a buffered writer keeps its first error
				giveUp()
			}
		}
	}
}

func (x *exchange) handle(message pgproto3.BackendMessage) {
	switch message := message.(type) {
	case *pgproto3.RowDescription:
		columns := make([]column, len(message.Fields))
		for i, field := range message.Fields {
			columns[i] = column{string(field.Name), field.DataTypeOID}
		}
		x.printer = x.newPrinter(columns)
	case *pgproto3.DataRow:
		x.printer.row(message.Values)
	case *pgproto3.CopyOutResponse:
		x.silent = true
	case *pgproto3.CopyData:
		_, _ = x.out.Write(message.Data)
	case *pgproto3.CopyInResponse:
		x.fed = make(chan error, 1)
		go func(binary bool) { x.fed <- x.feed(binary) }(message.OverallFormat != 0)
	case *pgproto3.CommandComplete:
		x.complete(string(message.CommandTag))
	}
}

func (x *exchange) complete(tag string) {
	x.tag = tag
	if x.fed != nil {
		x.lastLoad.accepted, x.lastLoad.rejected = pgconn.NewCommandTag(tag).RowsAffected(), 0
	}
	if x.printer != nil {
		x.printer.end()
	}
	verb, _, _ := strings.Cut(tag, " ")
	if changesRows := verb == "INSERT" || verb == "UPDATE" || verb == "DELETE" || verb == "MERGE"; !x.silent && (x.printer == nil || changesRows) {
		fmt.Fprintln(x.out, tag)
	}
}

// feed sends the rows of a COPY FROM STDIN. It runs beside receive, or else a
// server that sends notices and a client that sends rows could both block.
func (x *exchange) feed(binary bool) error {
	to := copyWriter{x.conn.PgConn().Conn()}
	rows, err := x.Stdin, error(nil)
	if rows == nil && binary {
		err = errors.New("a script cannot hold binary rows; give the COPY with -c, and its rows on standard input")
	} else if rows == nil {
		rows, err = x.script.Data()
	}
	if err == nil {
		_, err = io.Copy(to, rows)
	}
	if err != nil {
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

// serverError is an error or a notice, worded as psql words it.
type serverError struct{ *pgconn.PgError }

func (e serverError) Unwrap() error { return e.PgError }

func (e serverError) Error() string { return e.brief() + labelled("CONTEXT", e.Where) }

func (e serverError) brief() string {
	return e.Severity + ":  " + e.Message + labelled("DETAIL", e.Detail) + labelled("HINT", e.Hint)
}

func labelled(label, text string) string {
	if text == "" {
		return ""
	}
	return "\n" + label + ":  " + text
}
