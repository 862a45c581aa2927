package debeziumtest

import (
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/sandboxtest"
	"github.com/vkconf/vkconf/test/servers"
)

// MariaDB is a source server that ends with its test.
type MariaDB struct {
	*servers.MariaDB
	t testing.TB
}

// NewMariaDB starts a server, with any further options, that has an empty database named source.
func NewMariaDB(t testing.TB, options ...string) *MariaDB {
	t.Helper()
	server, err := servers.StartMariaDB(t.Context(), options...)
	must(t, err)
	t.Cleanup(func() { must(t, server.Stop()) })
	_, err = server.Query(t.Context(), "CREATE DATABASE source; CREATE DATABASE catch_up; CREATE TABLE catch_up.marks (n int)")
	must(t, err)
	return &MariaDB{server, t}
}

// Run is [servers.MariaDB.Query] in the database source.
func (m *MariaDB) Run(sql string) string {
	m.t.Helper()
	rows, err := m.Query(m.t.Context(), "USE source;\n"+sql)
	must(m.t, err)
	return rows
}

// CaptureMariaDB starts a connector for the database source. A table's topic is NAME.source.TABLE.
func (w *Worker) CaptureMariaDB(source *MariaDB, settings map[string]string) *Connector {
	w.t.Helper()
	name := sandboxtest.Name("maria")
	base := CommonSettings(name)
	w.replicas++
	maps.Copy(base, map[string]string{
		"connector.class":                       "io.debezium.connector.mariadb.MariaDbConnector",
		"database.hostname":                     "127.0.0.1",
		"database.port":                         strconv.Itoa(source.Port),
		"database.user":                         source.User,
		"database.password":                     source.Password,
		"database.server.id":                    strconv.Itoa(100 + w.replicas),
		"database.include.list":                 "source",
		"schema.history.internal":               "io.debezium.storage.file.history.FileSchemaHistory",
		"schema.history.internal.file.filename": name + ".history",
	})
	c := w.add(name, base, settings)
	c.mark = func() func() bool {
		end, err := strconv.ParseInt(strings.Fields(source.Run("SHOW MASTER STATUS"))[1], 10, 64)
		must(w.t, err)
		return func() bool {
			var offset struct {
				Pos      int64
				Snapshot any
			}
			must(w.t, w.Offset(w.t.Context(), name, &offset))
			source.Run("INSERT INTO catch_up.marks VALUES (1)") // only an event moves the offset
			return offset.Snapshot == nil && offset.Pos > end
		}
	}
	return c
}
