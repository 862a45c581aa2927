package schema

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"

	"github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/jackc/pgx/v5"
)

// The migrations are numbered from 1, with no gaps. They name no schema: the
// search path places them, whether this package or CREATE EXTENSION runs them.
// One that the previous program can run on begins with [additiveMark].
//
//go:embed migrations/*.up.sql
var migrationFiles embed.FS

const (
	additiveMark = "-- Additive:"
	// firstRelease is the oldest version that any database has.
	firstRelease = 7
	// firstWithOldestProgram is the version that added oldest_program().
	firstWithOldestProgram = 13
)

// migrations returns each migration's SQL, in order.
var migrations = sync.OnceValue(func() []string {
	entries, _ := migrationFiles.ReadDir("migrations") // embedded, so it cannot fail
	scripts := make([]string, len(entries))
	for _, entry := range entries {
		var version int
		_, _ = fmt.Sscanf(entry.Name(), "%d_", &version)
		script, _ := migrationFiles.ReadFile("migrations/" + entry.Name())
		scripts[version-1] = string(script)
	}
	return scripts
})

func latestVersion() int {
	return len(migrations())
}

// ownTables returns the names of the tables that the migrations create.
func ownTables() []string {
	creation := regexp.MustCompile(`(?m)^CREATE TABLE (\w+)`)
	var names []string
	for _, script := range migrations() {
		for _, match := range creation.FindAllStringSubmatch(script, -1) {
			names = append(names, match[1])
		}
	}
	return names
}

// setVersion is a function and not a row, so that a restored extension does
// not get the version of the database that was dumped.
func setVersion(version int) string {
	sql := fmt.Sprintf("CREATE OR REPLACE FUNCTION schema_version() RETURNS integer LANGUAGE sql STABLE AS 'SELECT %d';\n"+
		"COMMENT ON FUNCTION schema_version IS 'The number of the last migration applied.';\n", version)
	if version < firstWithOldestProgram {
		return sql
	}
	return sql + setOldestProgram(migrations()[:version])
}

// setOldestProgram goes back one version for each additive migration at the end of those applied.
func setOldestProgram(applied []string) string {
	additive := 0
	for strings.HasPrefix(applied[len(applied)-1-additive], additiveMark) {
		additive++
	}
	return fmt.Sprintf("CREATE OR REPLACE FUNCTION oldest_program() RETURNS integer "+
		"LANGUAGE sql STABLE SET search_path FROM CURRENT AS 'SELECT schema_version() - %d';\n", additive)
}

func migrateUp(ctx context.Context, tx pgx.Tx, from int) error {
	files, err := iofs.New(migrationFiles, "migrations")
	if err != nil {
		return err
	}
	exec := func(sql string) error {
		_, err := tx.Exec(ctx, sql)
		return err
	}
	migrator, err := migrate.NewWithInstance("embedded", files, "transaction", &txDriver{exec: exec, version: from})
	if err != nil {
		return err
	}
	return migrator.Up()
}

// txDriver has golang-migrate work in one transaction, which holds the lock.
// Its own drivers take a session lock, which a transaction pooler breaks, and
// leave a dirty mark after a failure although PostgreSQL has rolled back.
type txDriver struct {
	exec    func(sql string) error
	version int
}

func (d *txDriver) Run(migration io.Reader) error {
	sql, err := io.ReadAll(migration)
	if err != nil {
		return err
	}
	return d.exec(string(sql))
}

func (d *txDriver) Version() (version int, dirty bool, err error) {
	if d.version == 0 {
		return database.NilVersion, false, nil
	}
	return d.version, false, nil
}

func (d *txDriver) SetVersion(version int, dirty bool) error {
	if dirty {
		return nil
	}
	d.version = version
	return d.exec(setVersion(version))
}

func (*txDriver) Open(string) (database.Driver, error) { return nil, errors.ErrUnsupported }
func (*txDriver) Drop() error                          { return errors.ErrUnsupported }
func (*txDriver) Lock() error                          { return nil }
func (*txDriver) Unlock() error                        { return nil }
func (*txDriver) Close() error                         { return nil }
