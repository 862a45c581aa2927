package sandboxtest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox"
)

// postgres has autovacuum off, which would keep visiting the databases of finished tests.
var postgres = sync.OnceValues(func() (*sandbox.Postgres, error) {
	server, err := sandbox.StartPostgres(context.Background(), "fsync=off", "autovacuum=off", "max_connections=200")
	if err == nil {
		cleanups <- server.Stop
	}
	return server, err
})

// Database is an empty database, with a superuser's connection to it.
type Database struct {
	URL  string
	Conn *pgx.Conn
	// Bin is the folder of the server's programs, psql and pg_dump among them.
	Bin string

	t testing.TB
}

// NewDatabase makes a database and runs the given statements in it.
func NewDatabase(t testing.TB, statements ...string) *Database {
	t.Helper()
	server, err := postgres()
	must(t, err)
	return newDatabase(t, server, statements)
}

// NewExtensibleDatabase makes a database on a server of the test's own, and
// returns the folder in which that server looks for extensions.
func NewExtensibleDatabase(t testing.TB) (db *Database, extensions string) {
	t.Helper()
	server, err := sandbox.StartExtensiblePostgres(t.Context(), "fsync=off")
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	db = newDatabase(t, server, nil)
	return db, db.Query("SELECT setting || '/extension' FROM pg_config WHERE name = 'SHAREDIR'")
}

func newDatabase(t testing.TB, server *sandbox.Postgres, statements []string) *Database {
	t.Helper()
	return NewNamedDatabase(t, server, Name("test"), statements...)
}

// NewNamedDatabase is [NewDatabase] for a test that chooses the server and the name.
func NewNamedDatabase(t testing.TB, server *sandbox.Postgres, name string, statements ...string) *Database {
	t.Helper()
	admin, err := pgx.Connect(t.Context(), server.URL("postgres"))
	must(t, err)
	defer admin.Close(t.Context())
	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name)
	must(t, err)

	db := &Database{URL: server.URL(name), Bin: server.Bin, t: t}
	db.Conn = db.Connect()
	for _, statement := range statements {
		db.Exec(statement)
	}
	return db
}

// For returns the database for a subtest, with a connection of its own.
func (db *Database) For(t testing.TB) *Database {
	t.Helper()
	own := &Database{URL: db.URL, Bin: db.Bin, t: t}
	own.Conn = own.Connect()
	return own
}

// Connect opens one more connection, which closes with the test.
func (db *Database) Connect() *pgx.Conn {
	db.t.Helper()
	conn, err := pgx.Connect(db.t.Context(), db.URL+"&default_query_exec_mode=exec")
	must(db.t, err)
	db.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs statements.
func (db *Database) Exec(sql string) {
	db.t.Helper()
	_, err := db.Conn.Exec(db.t.Context(), sql)
	must(db.t, err)
}

// Query returns a result as text: a line for each row, | between the values,
// and NULL for null.
func (db *Database) Query(sql string) string {
	db.t.Helper()
	result := db.Conn.PgConn().ExecParams(db.t.Context(), sql, nil, nil, nil, nil).Read()
	must(db.t, result.Err)
	lines := make([]string, len(result.Rows))
	for i, row := range result.Rows {
		values := make([]string, len(row))
		for j, value := range row {
			values[j] = string(value)
			if value == nil {
				values[j] = "NULL"
			}
		}
		lines[i] = strings.Join(values, "|")
	}
	return strings.Join(lines, "\n")
}

// Expect checks that a query gives the wanted rows, written as [Database.Query] does.
func (db *Database) Expect(sql string, rows ...string) {
	db.t.Helper()
	if err := db.compare(sql, rows); err != nil {
		db.t.Error(err)
	}
}

// Await waits until a query gives the wanted rows.
func (db *Database) Await(sql string, rows ...string) {
	db.t.Helper()
	Await(db.t, func() error { return db.compare(sql, rows) })
}

func (db *Database) compare(sql string, rows []string) error {
	db.t.Helper()
	if got, want := db.Query(sql), strings.Join(rows, "\n"); got != want {
		return fmt.Errorf("%s\ngot:\n%s\nwant:\n%s", sql, got, want)
	}
	return nil
}
