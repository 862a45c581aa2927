package debeziumtest

import (
	"embed"
	"fmt"
	"maps"
	"strconv"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/vkconf/vkconf/internal/sandbox"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

//go:embed rentals
var rentals embed.FS

// Rentals returns a script for a video shop's database, which needs PostGIS. Their order is
// schema.sql, seed.sql, workload.sql, ddl.sql and workload2.sql; transfer.pgbench needs the first two.
func Rentals(file string) string {
	text, err := rentals.ReadFile("rentals/" + file)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// NewSource makes a database on a server of the test's own, with wal_level=logical.
// Make it before the worker, so that it stops after it.
func NewSource(t testing.TB, statements ...string) *sandboxtest.Database {
	t.Helper()
	server, err := sandbox.StartPostgres(t.Context(), "fsync=off", "max_connections=200", "wal_level=logical", "max_replication_slots=20", "max_wal_senders=20")
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	return sandboxtest.NewNamedDatabase(t, server, "source", statements...)
}

// PostgresSettings are those of a connector that captures all of a database's tables.
func PostgresSettings(name string, source *pgx.ConnConfig) map[string]string {
	settings := CommonSettings(name)
	maps.Copy(settings, map[string]string{
		"connector.class":             "io.debezium.connector.postgresql.PostgresConnector",
		"database.hostname":           source.Host,
		"database.port":               strconv.Itoa(int(source.Port)),
		"database.user":               source.User,
		"database.password":           source.Password,
		"database.dbname":             source.Database,
		"plugin.name":                 "pgoutput",
		"slot.name":                   name,
		"publication.name":            name,
		"message.prefix.exclude.list": "catch_up",
	})
	return settings
}

// CapturePostgres starts a connector with [PostgresSettings] and the given ones.
// A table's topic is NAME.SCHEMA.TABLE. Its CatchUp commits an empty transaction.
func (w *Worker) CapturePostgres(source *sandboxtest.Database, settings map[string]string) *Connector {
	w.t.Helper()
	name := sandboxtest.Name("pg")
	c := w.add(name, PostgresSettings(name, source.Conn.Config()), settings)
	holds := func(condition string) func() bool {
		query := fmt.Sprintf("SELECT %s FROM pg_replication_slots LEFT JOIN pg_stat_replication ON pid = active_pid WHERE slot_name = '%s'", condition, name)
		return func() bool { return source.Query(query) == "t" }
	}
	c.mark = func() func() bool {
		c.await(holds("state = 'streaming'")) // which it does once the snapshot is read
		return holds("confirmed_flush_lsn >= '" + source.Query("SELECT pg_logical_emit_message(true, 'catch_up', '')") + "'")
	}
	return c
}
