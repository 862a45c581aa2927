package kafkasql

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// Request sends Parse, Bind, Describe, Close or Sync messages, and passes on only
// the server's notices. It adds no Sync, which would end the implicit transaction
// of the client's batch, unless an error has ended that anyway.
func (s *Session) Request(ctx context.Context, messages ...pgproto3.FrontendMessage) error {
	_, err := s.request(ctx, messages...)
	return err
}

// request also returns the parameters' types, if it describes a statement.
func (s *Session) request(ctx context.Context, messages ...pgproto3.FrontendMessage) (types []uint32, _ error) {
	x, conn := &exchange{Session: s, internal: true}, s.conn.PgConn()
	for _, message := range messages {
		conn.Frontend().Send(message)
	}
	_, syncs := messages[len(messages)-1].(*pgproto3.Sync)
	if !syncs {
		conn.Frontend().Send(&pgproto3.Flush{})
	}
	defer cancelWhenDone(ctx, conn)()
	for awaited := len(messages); awaited > 0; {
		if err := conn.Frontend().Flush(); err != nil {
			return nil, x.disconnect(ctx, err)
		}
		message, err := conn.ReceiveMessage(context.Background())
		if err != nil {
			return nil, x.disconnect(ctx, err)
		}
		switch message := message.(type) {
		case *pgproto3.ErrorResponse:
			if x.err == nil && !syncs {
				conn.Frontend().Send(&pgproto3.Sync{})
			}
			x.err, awaited = serverError{pgconn.ErrorResponseToPgError(message)}, 1
		case *pgproto3.ParameterDescription:
			types = slices.Clone(message.ParameterOIDs)
		case *pgproto3.NoticeResponse, *pgproto3.NotificationResponse, *pgproto3.ParameterStatus:
			_ = s.results.Send(message) // as in notify
		default:
			awaited--
		}
	}
	return types, x.err
}
