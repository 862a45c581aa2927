package kafkasql

import (
	"context"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
)

// PostgreSQL runs the statements of one query, or of one batch up to its Sync, in
// an implicit transaction. The engine needs savepoints and many round trips, so it
// turns that into a transaction block, and ends the block where the server would have.

// implicitState says whether the open transaction is such a block.
type implicitState uint8

const (
	explicit implicitState = iota
	implicit
	// keptOpen is implicit after a COPY with NO COMMIT. Only an error ends it.
	keptOpen
)

// InImplicit reports whether [Session.EndImplicit] is due.
func (s *Session) InImplicit() bool { return s.state != explicit }

// BeginImplicit begins a block, unless one is open. It takes in what the batch has done so far.
func (s *Session) BeginImplicit(ctx context.Context) error {
	if s.InTransaction() {
		return nil
	}
	s.pending, s.state = nil, implicit
	_, err := s.ask(ctx, "BEGIN")
	return err
}

// BeginImplicitIfNone is [Session.BeginImplicit] for when the server has not said
// whether a block is open, as after a COMMIT in the same batch. Its warning then tells.
func (s *Session) BeginImplicitIfNone(ctx context.Context) error {
	before := s.state
	s.state = implicit
	x, err := s.ask(context.WithoutCancel(ctx), "SHOW client_min_messages; SET LOCAL client_min_messages = warning; BEGIN")
	if err != nil {
		return err
	}
	if x.wasInBlock {
		s.state = before
	}
	_, err = s.ask(ctx, "SET LOCAL client_min_messages = "+pg.Literal(x.value))
	return err
}

// RunImplicit runs one of a query's statements.
func (s *Session) RunImplicit(ctx context.Context, statement sqlscan.Statement) error {
	if first := sqlscan.At(statement.Text, 0); !first.Is("begin") && !first.Is("start") {
		if err := s.BeginImplicit(ctx); err != nil {
			return err
		}
	}
	return s.Run(ctx, statement)
}

// EndImplicit commits the block that stands for an implicit transaction, if there is one.
func (s *Session) EndImplicit(ctx context.Context) error {
	if s.state == implicit && s.InTransaction() {
		return s.commit(ctx)
	}
	s.state = explicit
	return nil
}

// Abort gives a statement's failure the effect that it would have in the server:
// an implicit transaction is rolled back, and the client's own block can only be.
func (s *Session) Abort(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	var err error
	switch {
	case s.InImplicit() && s.InTransaction():
		_, err = s.ask(ctx, "ROLLBACK")
	case s.conn.PgConn().TxStatus() != 'E':
		if _, failure := s.ask(ctx, "SELECT 'a statement failed in vkconf gateway'::pg_catalog.int4"); s.conn.IsClosed() {
			err = failure
		}
	}
	if s.state = explicit; !s.InTransaction() {
		s.pending = nil
	}
	return err
}
