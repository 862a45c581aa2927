package sandboxtest

import (
	"context"
	"errors"
	"net/url"
	"os"
	"testing"
)

// ExistingDatabase connects to the database whose URL is in an environment variable. It is for a
// server that the tests cannot start. Other tests share it, so work in a [Database.NewSchema].
func ExistingDatabase(t testing.TB, variable string) *Database {
	t.Helper()
	address := os.Getenv(variable)
	if address == "" {
		t.Fatalf("set %s to a superuser's URL, such as postgres://postgres@127.0.0.1:5432/postgres", variable)
	}
	db := &Database{URL: withSearchPath(t, address, "public"), t: t}
	db.Conn = db.Connect()
	return db
}

// NewSchema makes a schema, and returns the database with that schema first
// in its search path. drop removes the schema and closes the connection.
func (db *Database) NewSchema(t testing.TB) (within *Database, drop func()) {
	t.Helper()
	name := Name("test")
	within = &Database{URL: withSearchPath(t, db.URL, name+",public"), Bin: db.Bin, t: t}
	within.Conn = within.Connect()
	within.Exec("CREATE SCHEMA " + name)
	return within, func() {
		if within.Conn.IsClosed() {
			return // the test has failed, and says why
		}
		ctx := context.WithoutCancel(t.Context()) // drop may be a cleanup
		sql := "DROP SCHEMA " + name + " CASCADE"
		if within.Conn.PgConn().TxStatus() != 'I' {
			sql = "ROLLBACK; " + sql
		}
		_, err := within.Conn.Exec(ctx, sql)
		must(t, errors.Join(err, within.Conn.Close(ctx)))
	}
}

func withSearchPath(t testing.TB, address, path string) string {
	t.Helper()
	parsed, err := url.Parse(address)
	if err != nil {
		t.Fatal("the database's address is not a URL") // the error would show its password
	}
	query := parsed.Query()
	query.Set("search_path", path)
	parsed.RawQuery = query.Encode()
	return parsed.String()
}
