// Package schema is the config schema: its migrations, a snapshot of what is
// configured in it, and the offsets and history that the scheduler keeps there.
//
// The rules of the config live in the migrations' SQL, so they hold for those
// who edit the tables by hand too.
package schema

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/pg"
)

// Default is the config schema's name unless another is given.
const Default Schema = "stream_config"

// Schema names a config schema, as the catalog spells it.
type Schema string

// DB is a connection or a pool.
type DB interface {
	BeginTx(ctx context.Context, options pgx.TxOptions) (pgx.Tx, error)
}

// Nested returns a DB whose transactions are savepoints of tx.
func Nested(tx pgx.Tx) DB { return savepoint{tx} }

type savepoint struct{ pgx.Tx }

func (s savepoint) BeginTx(ctx context.Context, _ pgx.TxOptions) (pgx.Tx, error) {
	tx, err := s.Begin(ctx)
	return savepoint{tx}, err
}

// Commit restores the search path, as the end of a transaction would.
func (s savepoint) Commit(ctx context.Context) error {
	if _, err := s.Exec(ctx, "SET LOCAL search_path TO DEFAULT"); err != nil {
		return err
	}
	return s.Tx.Commit(ctx)
}

// ErrNotFound means that there is no config schema of that name.
var ErrNotFound = errors.New("no scheduler is configured there; create one with: vkconf scheduler --create")

// ErrOutdated means that the config schema lacks migrations that this program has.
var ErrOutdated = errors.New("run: vkconf scheduler --upgrade")

// Transact runs work in a transaction whose search path is the schema, after
// checking that this program can run on the schema.
func (s Schema) Transact(ctx context.Context, db DB, work func(pgx.Tx) error) error {
	return s.within(ctx, db, pgx.ReadCommitted, func(tx pgx.Tx) error {
		version, err := s.version(ctx, tx)
		if err != nil {
			return err
		}
		if err := s.checkCompatible(ctx, tx, version); err != nil {
			return err
		}
		return work(tx)
	})
}

func (s Schema) within(ctx context.Context, db DB, level pgx.TxIsoLevel, work func(pgx.Tx) error) error {
	return pg.Transact(ctx, db, level, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL search_path = "+pg.Name(string(s))+", pg_temp"); err != nil {
			return err
		}
		return work(tx)
	})
}

func (s Schema) qualify(name string) string {
	return pg.Name(string(s), name)
}

// version returns the number of the last migration applied, or 0.
func (s Schema) version(ctx context.Context, tx pgx.Tx) (version int, err error) {
	var installed bool
	function := s.qualify("schema_version") + "()"
	if err := tx.QueryRow(ctx, "SELECT to_regprocedure($1) IS NOT NULL", function).Scan(&installed); err != nil || !installed {
		return 0, err
	}
	err = tx.QueryRow(ctx, "SELECT "+function).Scan(&version)
	return version, err
}

// checkCompatible accepts a newer schema too, if the migrations that this program lacks are additive.
func (s Schema) checkCompatible(ctx context.Context, tx pgx.Tx, version int) error {
	if version > latestVersion() {
		var oldest int
		if err := tx.QueryRow(ctx, "SELECT oldest_program()").Scan(&oldest); err != nil || oldest <= latestVersion() {
			return err
		}
	}
	return s.checkVersion(version)
}

// checkVersion accepts only this program's own version.
func (s Schema) checkVersion(version int) error {
	switch known := latestVersion(); {
	case version == 0:
		return fmt.Errorf("schema %s: %w", s, ErrNotFound)
	case version > known:
		return fmt.Errorf("schema %s is at version %d, newer than this vkconf, which knows up to %d; use a newer vkconf", s, version, known)
	case version < known:
		return fmt.Errorf("schema %s is at version %d, and this vkconf needs %d; %w", s, version, known, ErrOutdated)
	}
	return nil
}

// Create makes the schema and everything in it, then runs configure in the same
// transaction. A schema that someone made beforehand must be empty.
func (s Schema) Create(ctx context.Context, db DB, configure func(pgx.Tx) error) error {
	return s.exclusively(ctx, db, func(tx pgx.Tx, version int) error {
		if version > 0 {
			return errors.Join(fmt.Errorf("configuration already exists for schema %s", s), s.checkVersion(version))
		}
		var exists bool
		var tables []string
		if err := tx.QueryRow(ctx, listTables, s).Scan(&exists, &tables); err != nil {
			return err
		}
		if len(tables) > 0 {
			return fmt.Errorf("schema %s already holds tables, such as %s; the scheduler needs a schema of its own", s, tables[0])
		}
		if !exists {
			if _, err := tx.Exec(ctx, "CREATE SCHEMA "+pg.Name(string(s))); err != nil {
				return err
			}
		}
		if err := migrateUp(ctx, tx, version); err != nil || configure == nil {
			return err
		}
		return configure(tx)
	})
}

// Upgrade applies the migrations that the schema lacks, all or none.
func (s Schema) Upgrade(ctx context.Context, db DB) error {
	return s.exclusively(ctx, db, func(tx pgx.Tx, version int) error {
		if version == 0 || version >= latestVersion() {
			return s.checkCompatible(ctx, tx, version)
		}
		var isExtension bool
		err := tx.QueryRow(ctx, `
			SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'vkconf' AND extnamespace = quote_ident($1)::regnamespace)`, s).Scan(&isExtension)
		if err != nil {
			return err
		}
		if isExtension {
			return fmt.Errorf("schema %s belongs to the extension: install the files of 'vkconf extension', then run ALTER EXTENSION vkconf UPDATE", s)
		}
		return migrateUp(ctx, tx, version)
	})
}

const listTables = `
SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1::text),
       ARRAY(SELECT relname::text FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
             WHERE nspname = $1::text AND relkind IN ('r', 'p', 'm', 'f') ORDER BY 1)`

// exclusively keeps others from creating, upgrading or dropping the schema meanwhile.
func (s Schema) exclusively(ctx context.Context, db DB, work func(tx pgx.Tx, version int) error) error {
	return s.within(ctx, db, pgx.ReadCommitted, func(tx pgx.Tx) error {
		// Only a lock on a relation makes the backend notice what others committed while it waited.
		_, err := tx.Exec(ctx, fmt.Sprintf("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0)); SELECT FROM pg_namespace LIMIT 0",
			pg.Literal("vkconf schema "+string(s))))
		if err != nil {
			return err
		}
		version, err := s.version(ctx, tx)
		if err != nil {
			return err
		}
		return work(tx, version)
	})
}
