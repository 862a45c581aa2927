package kafkasql

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/loader"
	"github.com/vkconf/vkconf/loadspec"
)

// InTransaction reports whether a transaction is open.
func (s *Session) InTransaction() bool { return s.conn.PgConn().TxStatus() != 'I' }

// join returns the open transaction, or begins one. It is never ended through
// pgx, since a later statement may end it.
func (s *Session) join(ctx context.Context) (pgx.Tx, error) {
	if s.InTransaction() {
		return s.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: "-- open already"})
	}
	return s.conn.Begin(ctx)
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
	if _, err := (&exchange{Session: s, internal: true}).run(ctx, "COMMIT"); err != nil {
		return err
	}
	return s.commitGroups(ctx)
}

// pendingCopies are the Kafka COPYs of the open transaction. They follow its
// savepoints, so that a COPY that is rolled back moves no consumer group.
type pendingCopies struct {
	copies     []*loader.CopyResult
	savepoints []savepoint
}

type savepoint struct {
	name string
	// copies is how many were pending when the savepoint was set.
	copies int
}

// find returns the index of the newest savepoint of a name, or -1.
func (p *pendingCopies) find(name string) int {
	for i, point := range slices.Backward(p.savepoints) {
		if point.name == name {
			return i
		}
	}
	return -1
}

// trackTransaction learns from a statement's tag what became of the pending COPYs.
func (s *Session) trackTransaction(ctx context.Context, tag, text string, tokens []sqlscan.Token) error {
	p := &s.pending
	savepointName := func() string {
		last := tokens[len(tokens)-2]
		name, _ := loadspec.ParseName(text[last.Start:last.End]) // the server has accepted it
		return name
	}
	switch tag {
	case "COMMIT":
		return s.commitGroups(ctx)
	case "PREPARE TRANSACTION":
		if i := slices.IndexFunc(p.copies, func(c *loader.CopyResult) bool { return c.Group != "" }); i >= 0 {
			s.notify("WARNING", "a prepared transaction does not move the offsets of consumer group %s", p.copies[i].Group)
		}
		*p = pendingCopies{}
	case "SAVEPOINT":
		p.savepoints = append(p.savepoints, savepoint{savepointName(), len(p.copies)})
	case "RELEASE":
		if i := p.find(savepointName()); i >= 0 {
			p.savepoints = p.savepoints[:i]
		}
	case "ROLLBACK":
		if i := p.find(savepointName()); i >= 0 && slices.ContainsFunc(tokens, func(t sqlscan.Token) bool { return t.Is("to") }) {
			p.copies, p.savepoints = p.copies[:p.savepoints[i].copies], p.savepoints[:i+1]
		} else {
			*p = pendingCopies{}
		}
	}
	return nil
}

const groupCommitTimeout = 30 * time.Second

// selectBegin gives the statement that begins a transaction like the open one.
const selectBegin = `SELECT concat('BEGIN ISOLATION LEVEL ', current_setting('transaction_isolation'),
	CASE WHEN current_setting('transaction_read_only')::boolean THEN ' READ ONLY' ELSE ' READ WRITE' END,
	CASE WHEN current_setting('transaction_deferrable')::boolean THEN ' DEFERRABLE' ELSE ' NOT DEFERRABLE' END)`

// commitGroups moves the consumer groups. The rows are committed, so an interruption does not stop it.
func (s *Session) commitGroups(ctx context.Context) (err error) {
	detached, cancel := context.WithTimeout(context.WithoutCancel(ctx), groupCommitTimeout)
	defer cancel()
	copies := s.pending.copies
	s.pending = pendingCopies{}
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
		if err := result.CommitGroup(detached, s.conn); err != nil {
			s.notify("WARNING", "the rows are committed, but %v", err)
		}
	}
	if begin != "" {
		_, err = s.conn.Exec(ctx, begin)
	}
	return err
}
