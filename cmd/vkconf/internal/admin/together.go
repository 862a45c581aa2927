package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
	"github.com/vkconf/vkconf/internal/sqlscan"
	"github.com/vkconf/vkconf/schema"
)

// Atomically runs work with an Admin whose edits all join tx. A target that it
// creates must name its schema.
func (a *Admin) Atomically(ctx context.Context, work func(joined *Admin, tx pgx.Tx) error) error {
	err := pg.Transact(ctx, a.DB, pgx.ReadCommitted, func(tx pgx.Tx) error {
		joined := *a
		joined.outer = tx
		return work(&joined, tx)
	})
	if invalid, ok := errors.AsType[validationError](err); ok {
		return fmt.Errorf("%w\nnothing was changed", invalid.error)
	}
	return err
}

func (a *Admin) db() schema.DB {
	if a.outer != nil {
		return savepoint{a.outer}
	}
	return a.DB
}

// savepoint stands for a transaction within another.
type savepoint struct{ pgx.Tx }

func (s savepoint) BeginTx(ctx context.Context, _ pgx.TxOptions) (pgx.Tx, error) {
	tx, err := s.Begin(ctx)
	return savepoint{tx}, err
}

// Commit gives the search path back, as the end of a transaction would.
func (s savepoint) Commit(ctx context.Context) error {
	if _, err := s.Exec(ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
		return err
	}
	return s.Tx.Commit(ctx)
}

// Exists reports whether the config schema has been created. It fails if that is of another version.
func (a *Admin) Exists(ctx context.Context) (bool, error) {
	err := a.transact(ctx, func(pgx.Tx) error { return nil })
	if errors.Is(err, schema.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// Spelt checks the forms of some flags, and returns them as they would be stored.
func (o *Object) Spelt(flags map[string]string) (map[string]string, error) {
	e := new(Admin).newEdit(o, Create)
	return e.values, e.take(flags, nil)
}

// Difference is a flag whose value is not the stored one.
type Difference struct {
	// Stored is empty for NULL, and holds no secret.
	Flag, Stored string
}

// Differences compares flags with the object of an id. It passes over those that have no column of their own.
func (a *Admin) Differences(ctx context.Context, o *Object, id int64, flags map[string]string) (found []Difference, err error) {
	e := a.newEdit(o, Create)
	if err := e.take(flags, nil); err != nil {
		return nil, err
	}
	err = a.transact(ctx, func(tx pgx.Tx) error {
		for _, f := range o.Fields {
			value, stores := e.columns[f.column]
			if _, given := flags[f.Flag]; !given || !stores || f.key {
				continue
			}
			var differs bool
			var stored string
			query := fmt.Sprintf("SELECT %[1]s IS DISTINCT FROM $1, coalesce(%[1]s::text, '') FROM %s WHERE id = %d", f.column, o.table, id)
			if err := tx.QueryRow(ctx, query, value).Scan(&differs, &stored); err != nil {
				return err
			}
			if differs && (f.column != "parser" || !strings.EqualFold(stored, *value)) {
				found = append(found, Difference{f.Flag, sqlscan.WithoutSecrets(stored)})
			}
		}
		return nil
	})
	return found, err
}

// Microbatch reads a microbatch and its positions, by its name.
func (a *Admin) Microbatch(ctx context.Context, name string) (*schema.Microbatch, []schema.Position, error) {
	var id int64
	err := a.transact(ctx, func(tx pgx.Tx) (err error) {
		id, err = findMicrobatch(ctx, tx, name)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	return a.Schema.Snapshot(ctx, a.db(), id)
}
