package verify

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/schema"
)

// prepareSession knows a pooler by the process id that it makes up. One may give each transaction another
// session, without the scratch tables. A repair cannot do with one transaction, and so needs a session to itself.
func (a *audit) prepareSession(ctx context.Context) (err error) {
	switch {
	case a.conn.PgConn().PID() == uint32(a.backend):
		// The default is too small for a scratch table's index. A session that has used its buffers refuses, and keeps them.
		_, _ = a.conn.Exec(ctx, "SET temp_buffers = '128MB'")
	case a.Repair == nil:
		a.whole, err = a.conn.BeginTx(ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	}
	return err
}

func (a *audit) close(ctx context.Context) {
	if a.cluster != nil {
		a.cluster.Close()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if a.whole != nil {
		pg.Rollback(ctx, a.whole)
	} else { // in case a pooler keeps the session
		_, _ = a.conn.Exec(ctx, fmt.Sprintf("DO 'BEGIN IF pg_backend_pid() = %d THEN DISCARD TEMP; END IF; END'", a.backend))
	}
	_ = a.conn.Close(ctx)
}

const setTimeouts = "SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;"

// transact runs work in a snapshot, after the statements in first.
func (a *audit) transact(ctx context.Context, first string, work func(pgx.Tx) error) error {
	begun := func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, setTimeouts+first); err != nil {
			return err
		}
		var backend int32
		if err := tx.QueryRow(ctx, "SELECT pg_backend_pid()").Scan(&backend); err != nil {
			return err
		}
		if backend != a.backend && a.whole == nil {
			return errors.New("a repair keeps temporary tables between transactions, which a pooler in transaction mode does not allow; connect to the server itself")
		}
		return work(tx)
	}
	if a.whole != nil {
		return pgx.BeginFunc(ctx, a.whole, begun)
	}
	return pg.Transact(ctx, a.conn, pgx.RepeatableRead, begun)
}

// inConfig runs work with the config schema as its search path.
func (a *audit) inConfig(ctx context.Context, tx pgx.Tx, work func(pgx.Tx) error) error {
	return a.Schema.Transact(ctx, schema.Nested(tx), work)
}
