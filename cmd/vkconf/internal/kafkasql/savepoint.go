package kafkasql

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// sharedTx is a transaction that the user has savepoints in too. pgx leaves its own
// behind after a rollback, where they would hide those of a client that uses pgx.
type sharedTx struct{ pgx.Tx }

func (tx sharedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	if _, err := tx.Exec(ctx, "SAVEPOINT vkconf_statement"); err != nil {
		return nil, err
	}
	return &savepoint{sharedTx: tx}, nil
}

type savepoint struct {
	sharedTx
	released bool
}

func (s *savepoint) Commit(ctx context.Context) error {
	return s.release(ctx, "RELEASE vkconf_statement")
}

func (s *savepoint) Rollback(ctx context.Context) error {
	return s.release(ctx, "ROLLBACK TO vkconf_statement; RELEASE vkconf_statement")
}

func (s *savepoint) release(ctx context.Context, sql string) error {
	if s.released {
		return pgx.ErrTxClosed
	}
	_, err := s.Exec(ctx, sql)
	s.released = err == nil
	return err
}
