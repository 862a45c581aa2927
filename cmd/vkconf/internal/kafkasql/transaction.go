package kafkasql

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/loader"
)

// InTransaction reports whether a transaction is open.
func (s *Session) InTransaction() bool { return s.conn.PgConn().TxStatus() != 'I' }

// join returns the open transaction, or begins one. It is never ended through
// pgx, since a later statement may end it.
func (s *Session) join(ctx context.Context) (pgx.Tx, error) {
	options := pgx.TxOptions{BeginQuery: "-- open already"}
	if !s.InTransaction() {
		s.pending, options = nil, pgx.TxOptions{}
	}
	tx, err := s.conn.BeginTx(context.WithoutCancel(ctx), options) // or else pgx might close the connection
	return sharedTx{tx}, err
}

// atomically runs work in the open transaction, or else in one of its own.
func (s *Session) atomically(ctx context.Context, work func(pgx.Tx) error) error {
	wasOpen := s.InTransaction()
	tx, err := s.join(ctx)
	if err != nil {
		return err
	}
	if err := work(tx); err != nil || wasOpen {
		return err
	}
	return s.commit(ctx)
}

// commit commits with no command tag, since the user wrote no COMMIT.
func (s *Session) commit(ctx context.Context) error {
	if _, err := s.ask(ctx, "COMMIT"); err != nil {
		return err
	}
	return s.Track(ctx, "COMMIT")
}

// pendingSetting counts the pending COPYs. The server rolls it back together
// with their rows, so that a COPY that is rolled back moves no consumer group.
const pendingSetting = "vkconf.pending_copies"

func (s *Session) addPending(ctx context.Context, result *loader.CopyResult) error {
	if result.Group == "" {
		return nil
	}
	s.pending = append(s.pending, result)
	_, err := s.ask(ctx, fmt.Sprintf("SET LOCAL %s = %d", pendingSetting, len(s.pending)))
	return err
}

// MustTrack reports whether [Session.Track] needs the tags of statements that the session does not run.
func (s *Session) MustTrack() bool { return len(s.pending) > 0 || s.InImplicit() }

// Track learns from a statement's tag what became of the transaction and of its COPYs.
func (s *Session) Track(ctx context.Context, tag string) error {
	switch tag {
	case "BEGIN", "START TRANSACTION":
		s.state = explicit
		return s.dropUndone(ctx) // by a COMMIT that failed, which has no tag
	case "COMMIT":
		s.state = explicit
		return s.commitGroups(ctx)
	case "PREPARE TRANSACTION":
		if len(s.pending) > 0 {
			s.notify("WARNING", "a prepared transaction does not move the offsets of consumer group %s", s.pending[0].Group)
		}
		s.pending, s.state = nil, explicit
	case "ROLLBACK":
		if s.InTransaction() {
			return s.dropUndone(ctx)
		}
		s.pending, s.state = nil, explicit
	}
	return nil
}

// dropUndone forgets the COPYs that the open transaction does not hold.
func (s *Session) dropUndone(ctx context.Context) error {
	if len(s.pending) == 0 {
		return nil
	}
	x, err := s.ask(context.WithoutCancel(ctx), "SHOW "+pendingSetting) // unlike a SELECT, it takes no snapshot
	left, _ := strconv.ParseUint(x.value, 10, 31)                       // it is empty if none is left
	s.pending = s.pending[:min(int(left), len(s.pending))]
	return err
}

// ForgetCopies leaves the consumer groups of the pending COPYs where they are. It is for when their fate is unknown.
func (s *Session) ForgetCopies() { s.pending = nil }

const groupCommitTimeout = 30 * time.Second

// selectBegin gives the statement that begins a transaction like the open one.
const selectBegin = `SELECT concat('BEGIN ISOLATION LEVEL ', current_setting('transaction_isolation'),
	CASE WHEN current_setting('transaction_read_only')::boolean THEN ' READ ONLY' ELSE ' READ WRITE' END,
	CASE WHEN current_setting('transaction_deferrable')::boolean THEN ' DEFERRABLE' ELSE ' NOT DEFERRABLE' END)`

// commitGroups moves the consumer groups. The rows are committed, so an interruption does not stop it.
func (s *Session) commitGroups(ctx context.Context) (err error) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupCommitTimeout)
	defer cancel()
	copies := s.pending
	s.pending = nil
	// COMMIT AND CHAIN has begun a transaction that must get no snapshot and no locks from this, so it is begun again afterwards.
	var begin string
	if len(copies) > 0 && s.InTransaction() {
		if err = s.conn.QueryRow(detached, selectBegin).Scan(&begin); err == nil {
			_, err = s.conn.Exec(detached, "ROLLBACK")
		}
		if err != nil {
			return err
		}
	}
	for _, result := range copies {
		if err := result.CommitGroup(detached, s.conn); err != nil && !errors.Is(err, loader.ErrNotCommitted) {
			s.notify("WARNING", "the rows are committed, but %v", err)
		}
	}
	if begin != "" {
		_, err = s.conn.Exec(context.WithoutCancel(ctx), begin)
	}
	return err
}
