// Package pg connects to PostgreSQL, runs transactions, quotes names and
// classifies errors.
package pg

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// Name quotes a name, or a qualified one. Empty parts are left out.
func Name(parts ...string) string {
	var name pgx.Identifier
	for _, part := range parts {
		if part != "" {
			name = append(name, part)
		}
	}
	return name.Sanitize()
}

var literalEscapes = strings.NewReplacer(`\`, `\\`, `'`, `''`)

// Literal quotes text for the places where SQL takes no parameter.
func Literal(text string) string {
	return "E'" + literalEscapes.Replace(text) + "'"
}

// Beginner is a connection or a pool.
type Beginner interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Transact runs work in a transaction and commits it if work succeeds. The
// isolation level is always named, since the server's default may be any.
func Transact(ctx context.Context, db Beginner, level pgx.TxIsoLevel, work func(pgx.Tx) error) error {
	tx, err := db.BeginTx(ctx, pgx.TxOptions{IsoLevel: level})
	if err != nil {
		return err
	}
	defer Rollback(ctx, tx)
	if err := work(tx); err != nil {
		return err
	}
	return tx.Commit(ctx)
}

// Rollback ends tx, if it is still open, even when ctx is done. Should that
// fail, pgx closes the connection, which rolls back too.
func Rollback(ctx context.Context, tx pgx.Tx) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_ = tx.Rollback(ctx)
}
