//go:build apache

package debezium

import (
	_ "embed"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/vkconf/vkconf/test/debeziumtest"
	"github.com/vkconf/vkconf/test/sandboxtest"
)

// Each value of each mode comes with schemas and without. The first two connectors capture every table.
var postgresModes = []modes{
	{"adaptive", "precise", "bytes", "json", "numeric", true, false, true},
	{"adaptive_time_microseconds", "string", "bytes", "map", "string", false, false, false},

	{"adaptive_time_microseconds", "string", "base64", "map", "string", true, true, false},
	{"connect", "double", "hex", "json", "numeric", true, true, false},
	{"isostring", "precise", "base64-url-safe", "map", "string", true, true, false},
	{"microseconds", "string", "bytes", "json", "string", true, true, false},
	{"nanoseconds", "double", "bytes", "map", "numeric", true, true, false},
	{"structured", "precise", "bytes", "json", "string", true, true, false},

	{"adaptive", "precise", "bytes", "json", "numeric", false, false, false},
	{"connect", "double", "base64", "map", "numeric", false, false, false},
	{"isostring", "precise", "hex", "json", "numeric", false, false, false},
	{"microseconds", "string", "base64-url-safe", "map", "string", false, false, false},
	{"nanoseconds", "precise", "bytes", "json", "numeric", false, false, false},
	{"structured", "double", "hex", "map", "string", false, false, false},
}

var mariaModes = []modes{
	{time: "adaptive_time_microseconds", decimal: "precise", binary: "bytes", schemas: true, defaults: true},
	{time: "microseconds", decimal: "string", binary: "hex", schemas: true, sourceTypes: true, defaults: true},
	{time: "adaptive_time_microseconds", decimal: "precise", binary: "bytes"},
	{time: "structured", decimal: "precise", binary: "base64"},
}

var (
	// In zoos each row has one value, and no row is updated.
	zoos = []string{"zoo", "rare"}
	// toasted have large values, which an update leaves alone.
	toasted = []string{"film", "parcel"}
	// The one table left out is audit_log, which has no key to load it by.
	others = []string{"country", "address", "customer", "actor", "film_actor", "rental", "payment", "OrderLines", "checking", "savings", "scratch", "evolving", "newcomer"}
)

//go:embed testdata/rare.sql
var rare string

func TestTargetEqualsSource(t *testing.T) {
	db := debeziumtest.NewSource(t, debeziumtest.Rentals("schema.sql"), debeziumtest.Rentals("seed.sql"), rare)
	loadAll(t, db, captureAll(t, db))
}

func loadAll(t *testing.T, db *sandboxtest.Database, captures []*capture) {
	program := filepath.Join(t.TempDir(), "vkconf")
	if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, "../../cmd/vkconf").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, c := range captures {
		try := func(name string, tables []string, test func(*load)) {
			t.Run(fmt.Sprintf("%s/%s/%s", c.namespace, c.modes, name), func(t *testing.T) {
				t.Parallel()
				db := db.For(t)
				l := &load{capture: c, t: t, db: db, program: program, schema: sandboxtest.Name("copy"), tables: tables}
				db.Exec("CREATE SCHEMA " + l.schema)
				test(l)
			})
		}
		only := func(tables ...string) []string {
			return slices.DeleteFunc(slices.Clone(c.tables), func(table string) bool { return !slices.Contains(tables, table) })
		}
		try("own types", c.tables, func(l *load) {
			l.intoOwnTypes(c.parameters())
			l.expectEqual(ownTypesLimits...)
		})
		if c.parameters() != "envelope=debezium" {
			try("no settings", only(zoos...), func(l *load) {
				l.intoOwnTypes("envelope=debezium")
				l.expectNoMisread()
			})
		}
		if c.schemas {
			tables := c.tables
			if !c.sourceTypes { // which alone tell the types in rare
				tables = slices.DeleteFunc(slices.Clone(tables), func(table string) bool { return table == "rare" })
			}
			try("ingest", tables, func(l *load) {
				l.intoNewTables()
				l.expectEqual(ingestLimits...)
			})
		}
	}
}

// captureAll has every connector read each value twice: in its snapshot, and from the log.
func captureAll(t *testing.T, db *sandboxtest.Database) (captures []*capture) {
	maria := debeziumtest.NewMariaDB(t)
	maria.Run(mariaTable() + mariaInserts())
	worker := debeziumtest.StartWorker(t)
	for i, m := range postgresModes {
		c, settings := &capture{modes: m, namespace: "public", tables: slices.Concat(zoos, toasted), losses: postgresLosses}, m.settings()
		if i < 2 {
			c.tables = append(c.tables, others...)
		}
		settings["table.include.list"] = `public\.(` + strings.Join(c.tables, "|") + ")"
		c.connector, captures = worker.CapturePostgres(db, settings), append(captures, c)
	}
	for _, m := range mariaModes {
		captures = append(captures, &capture{m, worker.CaptureMariaDB(maria, m.settings()), "source", []string{"zoo"}, mariaLosses})
	}
	var connectors []*debeziumtest.Connector
	for _, c := range captures {
		connectors = append(connectors, c.connector)
	}
	debeziumtest.CatchUp(connectors...)
	for _, script := range []string{"workload.sql", "ddl.sql", "workload2.sql"} {
		db.Exec(debeziumtest.Rentals(script))
	}
	db.Exec("CREATE TEMP TABLE again AS TABLE rare; UPDATE again SET id = id + 100; INSERT INTO rare TABLE again")
	maria.Run(mariaInserts())
	debeziumtest.CatchUp(connectors...)
	worker.Kill()
	copyMariaDB(maria, db)
	return captures
}
